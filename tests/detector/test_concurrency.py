"""Cancellation of training, and scoring during another thread's training."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from eventsift.detector.cancellation import cancellation_hook, poll_cancellation
from eventsift.detector.labels import IMPLIED, POSITIVE
from eventsift.detector.parallel import map_parallel
from tests.detector.synthetic import FeatureGenerator, score_videos, train_events

TIMEOUT_SECONDS = 20


def train_two_events(**options):
    classes = np.repeat(np.arange(4), 9)
    labels = np.where(classes[:, None] == np.arange(2), POSITIVE, IMPLIED)
    return train_events(FeatureGenerator().make_videos(classes), labels, **options)[0]


def test_sigterm_aborts_running_events(monkeypatch):
    eigh, handled, calls = np.linalg.eigh, threading.Event(), []

    def exit_on_signal(*_):
        handled.set()
        raise SystemExit

    def signal_at_first_call(matrix):
        calls.append(threading.current_thread())
        if len(calls) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        # Yield the processor, so that the main thread unwinds meanwhile.
        handled.wait(TIMEOUT_SECONDS)
        threading.Event().wait(0.02)
        return eigh(matrix)

    monkeypatch.setattr(np.linalg, "eigh", signal_at_first_call)
    previous_handler = signal.signal(signal.SIGTERM, exit_on_signal)
    try:
        with pytest.raises(SystemExit):
            train_two_events()
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    # An executor does not join the thread that it was starting when the signal arrived.
    for thread in set(calls):
        thread.join(TIMEOUT_SECONDS)
        assert not thread.is_alive()
    assert len(calls) < 30  # One complete event makes more than 90 calls.


def test_score_does_not_wait_for_training_and_blas_limit_is_restored():
    bank, videos = train_two_events(), FeatureGenerator().make_negatives(70)
    expected = score_videos(bank, videos)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as executor:
        original_info = threadpool_info()

        def score_in_other_thread(*_):
            scores = executor.submit(score_videos, bank, videos).result(TIMEOUT_SECONDS)
            np.testing.assert_allclose(scores, expected, rtol=1e-4)

        train_two_events(progress=score_in_other_thread)
        assert threadpool_info() == original_info


def test_progress_exception_cancels_before_first_event_completes():
    reports = []

    def cancel(completed_count, total_count):
        reports.append((completed_count, total_count))
        raise InterruptedError

    with pytest.raises(InterruptedError):
        train_two_events(progress=cancel)
    assert reports == [(0, 2)]


def test_map_parallel_polls_caller_and_aborts_running_tasks():
    started = threading.Event()

    def poll_until_cancelled(_):
        started.set()
        for _ in range(100 * TIMEOUT_SECONDS):
            poll_cancellation()
            threading.Event().wait(0.01)
        completed.append(True)

    def cancel_after_start():
        if started.is_set():
            raise InterruptedError

    completed = []
    with cancellation_hook.set(cancel_after_start), pytest.raises(InterruptedError):
        map_parallel(poll_until_cancelled, range(3))
    assert completed == []
