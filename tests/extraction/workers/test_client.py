import gc
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers import client
from eventsift.extraction.workers.client import DecoderClient, DecoderClosedError
from eventsift.extraction.workers.frame_batches import BatchOptions
from tests.support.clips import write_clip

EVERY_FRAME = Sampling(fps=10)
# Blocks in C while holding the GIL, so that no other thread of the server can run.
BLOCKED_SERVER_SCRIPT = """
import ctypes, extraction.workers.server as server
def block(path, *_, **__):
    path.touch()
    ctypes.PyDLL(None).sleep(60)
server.read_frames = block
server.main()
"""


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "video.mp4"
    return write_clip(path, seconds=6, size=(64, 48), options={"g": 10})


def has_exited(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert condition()


def start_reading(decoder, video_path):
    frames = iter(decoder.read(video_path, EVERY_FRAME))
    next(frames)
    return frames


def test_read_rejects_negative_chunk_index(decoder, video_path):
    with pytest.raises(ValueError, match="at least 0, not -1"):
        decoder.read(video_path, Sampling(), chunk_index=-1)


def test_read_accepts_numpy_scalars(decoder, video_path):
    assert len(list(decoder.read(video_path, Sampling(np.float32(2), np.int64(4))))) == 4


def test_read_applies_cell_options(video_path):
    with DecoderClient(cell_pixels=14, max_cells=192) as decoder:
        assert {frame.pixels.shape for frame in decoder.read(video_path, Sampling())} == {
            (168, 224, 3)
        }


def test_read_cancels_unfinished_stream(decoder, video_path):
    unfinished = start_reading(decoder, video_path)
    assert [frame.seconds for frame in decoder.read(video_path, Sampling())] == list(range(6))
    with pytest.raises(DecoderClosedError):
        list(unfinished)


def test_read_recovers_after_crash(decoder, video_path):
    frames = start_reading(decoder, video_path)
    os.kill(decoder.pid, signal.SIGKILL)
    with pytest.raises(UnreadableVideoError, match=r"crashed \(Killed"):
        list(frames)
    assert len(list(decoder.read(video_path, Sampling()))) == 6


def test_read_restarts_server_killed_while_idle(decoder, video_path):
    list(decoder.read(video_path, Sampling()))
    os.kill(decoder.pid, signal.SIGKILL)
    wait_until(lambda: not psutil.pid_exists(decoder.pid))
    assert len(list(decoder.read(video_path, Sampling()))) == 6


def test_read_times_out_on_hang_but_not_on_slow_consumer(video_path):
    with DecoderClient(timeout_seconds=3) as decoder:
        frames, server = start_reading(decoder, video_path), decoder.pid
        os.kill(server, signal.SIGSTOP)
        with pytest.raises(UnreadableVideoError, match="hung"):
            list(frames)
        wait_until(lambda: has_exited(server))
        frames = start_reading(decoder, video_path)
        time.sleep(3.5)
        assert len(list(frames)) == 59


def test_read_bounds_queued_frames(decoder, video_path):
    frames = start_reading(decoder, video_path)
    time.sleep(0.3)
    os.kill(decoder.pid, signal.SIGKILL)
    received = []
    with pytest.raises(UnreadableVideoError):
        received.extend(frames)
    assert len(received) <= 2 * BatchOptions().batch_size


def test_server_ignores_sigint(decoder, video_path):
    frames = start_reading(decoder, video_path)
    os.kill(decoder.pid, signal.SIGINT)
    assert len(list(frames)) == 59


def test_close_interrupts_blocked_stream_from_another_thread(video_path):
    decoder = DecoderClient()
    frames = start_reading(decoder, video_path)
    os.kill(decoder.pid, signal.SIGSTOP)
    threading.Timer(0.2, decoder.close).start()
    with pytest.raises(DecoderClosedError):
        list(frames)
    wait_until(lambda: has_exited(decoder.pid))
    with pytest.raises(DecoderClosedError):
        decoder.read(video_path, Sampling())


def test_server_outlives_creating_thread(video_path):
    def start_client():
        decoder = DecoderClient()
        return decoder, start_reading(decoder, video_path)

    with ThreadPoolExecutor(1) as pool:
        decoder, frames = pool.submit(start_client).result()
    with decoder:
        assert len(list(frames)) == 59


def test_read_raises_runtime_error_on_startup_failure(video_path, monkeypatch):
    monkeypatch.setattr(client, "SERVER_COMMAND", (sys.executable, "-c", "exit(3)"))
    with DecoderClient() as decoder, pytest.raises(RuntimeError, match=r"starting.*exit status 3"):
        list(decoder.read(video_path, Sampling()))


@pytest.mark.skipif(sys.platform != "linux", reason="requires PR_SET_PDEATHSIG")
def test_server_exits_with_killed_parent_while_holding_gil(tmp_path):
    marker = tmp_path / "blocked"
    script = f"""
import sys, extraction.workers.client as module
module.SERVER_COMMAND = (sys.executable, "-c", {BLOCKED_SERVER_SCRIPT!r})
list(module.DecoderClient().read({str(marker)!r}, module.Sampling()))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            wait_until(marker.exists)
            (server,) = psutil.Process(parent.pid).children()
        finally:
            parent.kill()
    wait_until(lambda: has_exited(server.pid))


def test_modules_import_minimal_dependencies_and_print_nothing(tmp_path):
    (tmp_path / "noisy.mp4").write_bytes(b"\0\0\0\x10ftypisom\0\0\0\0")
    script = """
import contextlib, sys, extraction.sampling
assert "numpy" not in sys.modules
from eventsift.extraction.workers.client import DecoderClient, UnreadableVideoError
with DecoderClient() as decoder, contextlib.suppress(UnreadableVideoError):
    list(decoder.read("noisy.mp4", extraction.sampling.Sampling()))
assert "av" not in sys.modules
import eventsift.extraction.workers.server
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"", b"")


def test_server_leaks_no_memory_or_descriptors(decoder, video_path, tmp_path):
    truncated = tmp_path / "truncated.mp4"
    truncated.write_bytes(video_path.read_bytes()[:2000])

    def measure_usage(iteration_count):
        for _ in range(iteration_count):
            list(decoder.read(video_path, Sampling(max_frames=1)))
            with pytest.raises(UnreadableVideoError):
                list(decoder.read(truncated, Sampling()))
        server = psutil.Process(decoder.pid)
        return server.memory_info().rss, server.num_fds()

    (bytes_before, files_before), (bytes_after, files_after) = measure_usage(50), measure_usage(400)
    assert bytes_after - bytes_before < 4 << 20
    assert files_after == files_before


def test_closed_client_leaks_no_descriptors(video_path):
    process = psutil.Process()
    gc.collect()
    initial_count = process.num_fds()
    with DecoderClient() as decoder:
        start_reading(decoder, video_path)
    del decoder
    assert process.num_fds() <= initial_count


def test_read_reports_python_exception_in_server(video_path):
    with DecoderClient(max_cells=0) as decoder:
        server_pid = decoder.pid
        for _ in range(2):
            with pytest.raises(
                UnreadableVideoError, match=r"ValueError.*empty.*\.py:\d+"
            ) as caught:
                list(decoder.read(video_path, Sampling()))
        assert decoder.pid == server_pid
    assert "in compute_grid_shape" in caught.value.__notes__[0]
