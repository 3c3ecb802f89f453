"""Conversions between probabilities and log odds, and weighted moments."""

import numpy as np

from .arrays import FloatArray

MIN_STD = 1e-6


def apply_logistic(log_odds: FloatArray | float) -> FloatArray:
    """Return the probabilities for `log_odds`, without overflow."""
    probabilities: FloatArray = np.exp(-np.logaddexp(0, np.negative(log_odds)))
    return probabilities


def compute_logit(probabilities: FloatArray | float) -> FloatArray:
    """Return the log odds of `probabilities` in (0, 1)."""
    return np.asarray(np.log(probabilities) - np.log1p(np.negative(probabilities)))


def compute_mean_and_std(values: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Return the mean and the nonzero standard deviation of `values` under `weights`."""
    mean = weights @ values / weights.sum()
    std = np.sqrt(weights @ (values - mean) ** 2 / weights.sum())
    return float(mean), max(float(std), MIN_STD)
