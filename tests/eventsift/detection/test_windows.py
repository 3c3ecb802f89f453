import numpy as np

from eventsift.detection.segment_scoring import Timeline
from eventsift.detection.windows import merge_windows


def find_intervals(scores_by_window):
    scores = np.full((37, 1), 0.1)
    scores[list(scores_by_window), 0] = list(scores_by_window.values())
    starts = np.arange(37.0)
    return list(merge_windows(Timeline(starts, starts + 4, scores), 0, 0.5, margin_seconds=1.5))


def test_merge_windows_joins_only_overlapping_or_adjacent_windows():
    assert find_intervals({5: 0.6, 6: 0.7, 8: 0.9, 12: 0.6, 17: 0.8}) == [
        (0.9, [6.5, 14.5, 10]),
        (0.8, [17, 21, 19]),
    ]


def test_merge_windows_extends_to_video_ends():
    assert find_intervals(dict.fromkeys(range(37), 0.6) | {20: 0.7}) == [(0.7, [0, 40, 22])]


def test_merge_windows_returns_best_window_below_threshold():
    assert find_intervals({9: 0.3, 20: 0.4}) == [(0.4, [20, 24, 22])]
