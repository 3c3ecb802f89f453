from types import SimpleNamespace

import numpy as np
import pytest

from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.temporal import Evidence

SLOPE, OFFSET = 2.0, -6.0
BANK = SimpleNamespace(
    config=DEFAULT_CONFIG.scoring, slopes=np.array([SLOPE]), offsets=np.array([OFFSET])
)


def make_evidence(z_scores):
    return Evidence(BANK, np.array(z_scores, float).reshape(len(z_scores), -1) * SLOPE + OFFSET)


def find_bounds(z_scores):
    intervals = make_evidence(z_scores).find_intervals(np.zeros(1))
    return sorted((round(each.start), round(each.end) - 1) for *_, each in intervals)


@pytest.mark.parametrize("scene_count", [1, 30, 1000])
def test_false_alarm_rate_does_not_grow_with_duration(scene_count):
    scenes = np.random.default_rng(0).standard_normal((scene_count, 2000))
    log_odds = make_evidence(np.repeat(scenes, 3, axis=0)).compute_video_log_odds()
    assert np.mean(log_odds > 1.645 * SLOPE + OFFSET) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("z_score", [-500, 0, 50, 5000])
def test_video_log_odds_are_finite(z_score):
    assert np.isfinite(make_evidence([z_score] * 100).compute_video_log_odds()).all()


def test_timeline_peaks_at_video_log_odds():
    evidence = make_evidence([0, 0, 0, 5, 7, 5, 0, 0])
    timeline = evidence.compute_timeline()
    assert (timeline.argmax(), timeline.max()) == (4, evidence.compute_video_log_odds())


@pytest.mark.parametrize(
    ("z_scores", "expected"),
    [
        ([8], [(0, 0)]),
        ([0, 0, 0, 8, 0, 0, 0], [(3, 3)]),
        ([0, 8, 8, 1, 8, 8, 0], [(1, 5)]),
        ([8, 8, *[0] * 10, 7, 7, 7], [(0, 1), (12, 14)]),
        ([0, 0, 0, 0, 1.5, 1.5, 0], [(4, 5)]),
    ],
    ids=["single segment", "brief", "with a dip", "two occurrences", "best of undetected"],
)
def test_find_intervals(z_scores, expected):
    assert find_bounds(z_scores) == expected
