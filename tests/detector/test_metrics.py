import math

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score

from eventsift.detector.metrics import (
    compute_average_precision,
    compute_best_f1,
    compute_f1,
    compute_precision_recall,
)


def make_tied_ranking(seed):
    rng = np.random.default_rng(seed)
    y_true = rng.permutation(40) < rng.integers(1, 20)
    return y_true, rng.integers(0, 8, size=40) + 2.0 * y_true


def test_average_precision_is_not_interpolated():
    assert compute_average_precision([0, 1, 1], [3, 2, 1]) == pytest.approx((1 / 2 + 2 / 3) / 2)


@pytest.mark.parametrize("seed", range(10))
def test_average_precision_matches_scikit_learn_without_ties(seed):
    y_true, scores = make_tied_ranking(seed)
    expected = average_precision_score(y_true, scores - y_true / 2 + np.arange(40) / 100)
    assert compute_average_precision(y_true, scores) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_best_f1_is_maximum_over_thresholds(seed):
    y_true, scores = make_tied_ranking(seed)
    expected = max(f1_score(y_true, scores >= threshold) for threshold in set(scores))
    assert compute_best_f1(y_true, scores) == pytest.approx(expected)


def test_average_precision_ranks_tied_negatives_first():
    assert compute_average_precision([1, 0, 0, 0], [1] * 4) == compute_average_precision(
        [0, 0, 0, 1], [1] * 4
    )
    assert compute_average_precision([1, 0, 0, 0], [1] * 4) == 0.25
    assert compute_average_precision([1, 1, 0, 0], [1] * 4) == pytest.approx((1 / 3 + 2 / 4) / 2)


def test_unscored_positive_counts_as_miss():
    assert compute_average_precision([1, 0, 1], [2, 1, -np.inf]) == 0.5
    assert compute_best_f1([1, 0, 1], [2, 1, -np.inf]) == pytest.approx(2 / 3)
    assert compute_average_precision([1], [-np.inf]) == compute_best_f1([1], [-np.inf]) == 0


def test_precision_recall_and_f1_at_threshold():
    y_true, y_pred = [1, 1, 1, 0, 0], [1, 0, 0, 1, 0]
    assert compute_precision_recall(y_true, y_pred) == (1 / 2, 1 / 3)
    assert compute_f1(y_true, y_pred) == 0.4


def test_undefined_metrics_are_nan():
    assert math.isnan(compute_average_precision([0, 0], [1, 2]))
    assert math.isnan(compute_best_f1([0, 0], [1, 2]))
    assert all(map(math.isnan, compute_precision_recall([0, 0], [0, 0])))


@pytest.mark.parametrize("scores", [[1.0], [1.0, np.nan]])
def test_average_precision_rejects_invalid_scores(scores):
    with pytest.raises(ValueError, match=r"shapes|NaN"):
        compute_average_precision([1, 0], scores)
