"""Ranking and detection metrics, independent of row order.

`y_true` marks the positives, `y_pred` the detections, and `scores` ranks; all have shape (n,). An
unscored positive has the score −inf: it is never retrieved, but counts in recall.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import BoolArray

# From TRECVID MED: a miss costs 80 false alarms, and the assumed prevalence is 0.001.
FALSE_ALARM_WEIGHT = (1 - 0.001) / (80 * 0.001)
DETECTION_RATE_WEIGHT = 12.5


def compute_average_precision(y_true: ArrayLike, scores: ArrayLike) -> float:
    """Return NIST's average precision: ties rank negatives first. NaN without positives."""
    if not np.any(y_true):
        return float("nan")
    is_positive, values = _validate_inputs(y_true, scores)
    order = np.lexsort((is_positive, -values))
    ranks = np.flatnonzero((is_positive & (values > -np.inf))[order]) + 1
    return float(np.sum(np.arange(1, len(ranks) + 1) / ranks) / np.count_nonzero(is_positive))


def compute_precision_recall(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[float, float]:
    """Return precision (NaN without detections) and recall (NaN without positives)."""
    hit_count, detection_count, positive_count = _count_outcomes(y_true, y_pred)
    return _divide_or_nan(hit_count, detection_count), _divide_or_nan(hit_count, positive_count)


def compute_normalized_detection_cost(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return NDC: 0 is perfect, and no detections cost 1. NaN without positives or negatives."""
    hit_count, detection_count, positive_count = _count_outcomes(y_true, y_pred)
    miss_rate = _divide_or_nan(positive_count - hit_count, positive_count)
    false_alarm_rate = _divide_or_nan(detection_count - hit_count, np.size(y_true) - positive_count)
    return miss_rate + FALSE_ALARM_WEIGHT * false_alarm_rate


def compute_minimal_acceptable_recall(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return R0: recall minus a penalty on the detected fraction. NaN without positives."""
    hit_count, detection_count, positive_count = _count_outcomes(y_true, y_pred)
    detection_rate = _divide_or_nan(detection_count, np.size(y_true))
    return _divide_or_nan(hit_count, positive_count) - DETECTION_RATE_WEIGHT * detection_rate


def compute_f1(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """Return the harmonic mean of precision and recall. NaN without positives and detections."""
    hit_count, detection_count, positive_count = _count_outcomes(y_true, y_pred)
    return _divide_or_nan(2 * hit_count, detection_count + positive_count)


def compute_best_f1(y_true: ArrayLike, scores: ArrayLike) -> float:
    """Return the maximum F1 over all thresholds. NaN without positives."""
    if not np.any(y_true):
        return float("nan")
    precision, recall = compute_precision_recall_curve(y_true, scores)
    has_hits = recall > 0
    return float(np.max(2 / (1 / precision[has_hits] + 1 / recall[has_hits]), initial=0.0))


def compute_precision_recall_curve(
    y_true: ArrayLike, scores: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return precision and recall at each distinct score, in decreasing order of score."""
    is_positive, values = _validate_inputs(y_true, scores)
    is_scored = values > -np.inf
    _, ranks = np.unique(-values[is_scored], return_inverse=True)
    hit_counts = np.bincount(ranks, weights=is_positive[is_scored]).cumsum(dtype=np.float64)
    return hit_counts / np.bincount(ranks).cumsum(), hit_counts / np.count_nonzero(is_positive)


def _validate_inputs(y_true: ArrayLike, scores: ArrayLike) -> tuple[BoolArray, NDArray[np.float64]]:
    is_positive, values = np.asarray(y_true, dtype=bool), np.asarray(scores, dtype=np.float64)
    if is_positive.ndim != 1 or is_positive.shape != values.shape:
        raise ValueError(
            f"Expected two vectors of one length, got shapes {is_positive.shape}, {values.shape}."
        )
    if np.isnan(values).any():
        raise ValueError("scores must not contain NaN.")
    return is_positive, values


def _count_outcomes(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[int, int, int]:
    is_positive, values = _validate_inputs(y_true, y_pred)
    is_detected = values != 0
    return int((is_positive & is_detected).sum()), int(is_detected.sum()), int(is_positive.sum())


def _divide_or_nan(numerator: int, denominator: int) -> float:
    return numerator / denominator if denominator else float("nan")
