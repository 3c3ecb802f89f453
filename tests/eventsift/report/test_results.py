import numpy as np
import pytest

from eventsift.labels.label import Label
from eventsift.report.results import WHOLE_VIDEO, Results, get_implied_label
from eventsift.report.suggestions import rank_suggestions


def test_rank_suggestions_alternates_best_and_uncertain_unlabeled_results():
    scores = np.array([0.99, 0.9, 0.8, 0.52, 0.45, 0.01])
    assert rank_suggestions(scores, 0.5, np.arange(6) == 0).tolist() == [1, 3, 2, 4, 5]


@pytest.mark.parametrize(
    ("label", "interval", "expected"),
    [
        (Label("v", "a", True), WHOLE_VIDEO, True),
        (Label("v", "a", True, 5, 8), WHOLE_VIDEO, True),
        (Label("v", "a", True, 5, 8), (4, 9), True),
        (Label("v", "a", True, 5, 8), (6, 9), None),
        (Label("v", "a", True), (4, 9), None),
        (Label("v", "b", True), WHOLE_VIDEO, None),
        (Label("v", "a", False), (4, 9), False),
        (Label("v", None, False), WHOLE_VIDEO, False),
        (Label("v", "b", False), WHOLE_VIDEO, None),
        (Label("v", "a", False, 5, 8), WHOLE_VIDEO, None),
    ],
)
def test_get_implied_label_follows_interval_containment(label, interval, expected):
    assert get_implied_label([label], "a", interval) is expected


def test_rank_lists_reviewed_results_last_and_does_not_suggest_them():
    results = Results.from_moments([(i, WHOLE_VIDEO) for i in range(4)], [0.6, 0.9, 0.8, 0.7])
    labels = [(1, Label("v", "a", True)), (2, Label("v", "b", True)), (3, Label("v", "b", False))]
    is_reviewed = results.mask_reviewed(labels, "a")
    assert results.rank("best", 0.5, is_reviewed).tolist() == [3, 0, 1, 2]
    assert results.rank("suggested", 0.5, is_reviewed).tolist() == [3, 0]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (Label("v", "a", True, 9, 18), [False, True, False]),
        (Label("v", "a", False, 2, 3), [True, False, False]),
        (Label("v", "a", False), [True, True, False]),
        (Label("v", "a", True), [False, False, False]),
    ],
)
def test_mask_reviewed_follows_overlap_of_intervals(label, expected):
    results = Results.from_moments([(0, (0, 10)), (0, (10, 20)), (1, (10, 20))])
    assert results.mask_reviewed([(0, label)], "a").tolist() == expected
