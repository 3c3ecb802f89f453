from dataclasses import replace

import numpy as np
import pytest

from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.inference import DetectorBank, compute_probabilities
from eventsift.detector.labels import NEGATIVE, POSITIVE, UNLABELED
from eventsift.detector.metrics import compute_best_f1, compute_f1
from tests.detector.synthetic import (
    FRAME_COUNT,
    VIEW_SIZES,
    FeatureGenerator,
    normalize_rows,
    score_videos,
    split_views,
    train_event,
    train_events,
)


def test_compute_probabilities_is_strictly_monotonic_in_open_unit_interval():
    scores = compute_probabilities(np.linspace(-300, 300, 2001), DEFAULT_CONFIG.scoring)
    assert (np.diff(scores) > 0).all()
    assert scores[0] > 0
    assert scores[-1] < 1


@pytest.mark.parametrize("strength", [0.33, 0.6])
def test_threshold_gives_near_best_f1(strength):
    generator = FeatureGenerator(strength=strength)
    bank, _ = train_event(generator.make_positives(10), generator.make_negatives(40), gamma=0.1)
    scores = score_videos(
        bank, np.vstack([generator.make_positives(100), generator.make_negatives(1900)])
    )[:, 0]
    y_true = np.arange(2000) < 100
    assert compute_f1(y_true, scores >= bank.thresholds[0]) > 0.85 * compute_best_f1(y_true, scores)
    assert 0.5 < scores.sum() / 100 < 2


def test_prevalence_is_estimated_from_large_unlabeled_set():
    generator = FeatureGenerator(strength=0.36)
    positives, negatives = generator.make_positives(10), generator.make_negatives(40)
    unlabeled = np.vstack([generator.make_positives(20), generator.make_negatives(3980)])
    bank, diagnostics = train_event(positives, negatives, unlabeled, gamma=0.1)
    assert 0.004 < diagnostics.prevalence < DEFAULT_CONFIG.mixture.default_prevalence / 2
    test_videos = np.vstack([generator.make_positives(20), generator.make_negatives(3980)])
    assert (
        compute_f1(np.arange(4000) < 20, score_videos(bank, test_videos)[:, 0] >= bank.thresholds)
        > 0.6
    )


def test_prevalence_setting_shifts_scores_monotonically():
    generator = FeatureGenerator()
    positives, negatives, test_videos = (
        generator.make_positives(3),
        generator.make_negatives(30),
        generator.make_negatives(50),
    )
    default = score_videos(train_event(positives, negatives)[0], test_videos)[:, 0]
    rare = score_videos(train_event(positives, negatives, prevalence=0.005)[0], test_videos)[:, 0]
    assert (rare < default).all()
    np.testing.assert_array_equal(rare.argsort(), default.argsort())


def test_long_background_videos_have_low_false_alarm_rate():
    generator = FeatureGenerator()
    # Positives near the mean give a direction with a component along the mean.
    bank, _ = train_event(
        generator.make_positives(10) + 0.15 * generator.mean,
        generator.make_negatives(40),
        gamma=0.1,
    )
    long_videos = normalize_rows(generator.make_negatives(2000)).reshape(100, 20, -1).sum(axis=1)
    assert (score_videos(bank, long_videos, 20 * FRAME_COUNT) >= bank.thresholds).mean() < 0.05


def make_background(generator, count=40):
    """Unrelated videos, from another domain than the event's."""
    return split_views(0.6 * generator.mean + generator.make_noise(count))


@pytest.mark.parametrize(("positive_count", "other_count"), [(0, 300), (15, 285), (90, 60)])
def test_prevalence_is_estimated_without_negatives(positive_count, other_count):
    generator = FeatureGenerator(strength=0.5)
    positives = generator.make_positives(8 + positive_count)
    videos = np.vstack([positives, generator.make_negatives(other_count)])
    labels = np.where(np.arange(len(videos)) < 8, POSITIVE, UNLABELED)[:, None]
    bank, (diagnostics,) = train_events(videos, labels, background=make_background(generator))
    expected = positive_count / (positive_count + other_count)
    assert diagnostics.prevalence == pytest.approx(expected, rel=0.3, abs=0.005)
    is_detected = score_videos(bank, generator.test_videos)[:, 0] >= bank.thresholds[0]
    assert is_detected[:60].mean() > 0.6
    assert is_detected[60:].mean() < 0.005 + expected / 3


def test_background_rows_replace_all_negatives():
    generator = FeatureGenerator(strength=0.5)
    bank, (diagnostics,) = train_events(
        generator.make_positives(6), [[POSITIVE]] * 6, background=make_background(generator)
    )
    is_detected = score_videos(bank, generator.test_videos)[:, 0] >= bank.thresholds[0]
    assert is_detected[:60].mean() > 0.7
    assert is_detected[60:].mean() < 0.05
    assert diagnostics.expected_ap is None


def test_blank_and_distant_videos_are_not_detected():
    generator = FeatureGenerator(strength=0.6)
    scene, event = 2 * generator.domain_shift, generator.directions[0]
    videos = scene + np.vstack([generator.make_positives(6), generator.make_negatives(40)])
    labels = np.where(np.arange(46) < 6, POSITIVE, NEGATIVE)[:, None]
    blank = scene + 0.6 * generator.mean + 2 * event + 2 * generator.make_noise(1)
    blank_vectors = {name: view[0].astype("f4") for name, view in split_views(blank).items()}
    bank, _ = train_events(videos, labels, blank=blank_vectors)
    bank = DetectorBank.from_arrays(bank.to_arrays(VIEW_SIZES), VIEW_SIZES)
    unsupported = np.vstack([blank, 3 * event + generator.make_noise(1)])
    assert score_videos(replace(bank, support_limits=None), unsupported).min() > 0.9
    assert score_videos(bank, unsupported).max() < 0.001
    assert np.median(score_videos(bank, scene + generator.make_positives(20))) > 0.9
