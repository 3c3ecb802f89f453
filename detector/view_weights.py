"""Each event's view weights: the defaults, adapted to the collection and then to the labels."""

import numpy as np

from .arrays import BoolArray, FloatArray
from .config import WeightingConfig

ITERATION_COUNT = 12
STEP_SIZE = 0.3
MIN_SQUARED_NORM = 1e-6


def compute_concentration(gram: FloatArray) -> tuple[float, int]:
    """Return the mean squared cosine of the centered rows of `gram`, and the number of rows.

    It is the inverse of their effective dimension. Zero rows do not count.
    """
    is_present = np.diagonal(gram) > 0
    if (count := int(is_present.sum())) < 3:
        return 0.0, 0
    gram = gram[is_present][:, is_present].astype(np.float64)
    means = gram.mean(axis=0)
    gram += means.mean() - means - means[:, None]
    scales = np.maximum(np.diagonal(gram), MIN_SQUARED_NORM) ** -0.5
    cosines = (gram * np.outer(scales, scales))[~np.eye(count, dtype=bool)]
    return float(np.mean(cosines**2)), count


def compute_dimension_ratio(gram: FloatArray, reference: tuple[float, int]) -> float:
    """Return a view's effective dimension in `gram`, relative to that in unrelated videos.

    `reference` is their `compute_concentration`. A view that collapses to a few dimensions, as
    appearance does before fixed cameras, tells scenes apart and not events.
    """
    (concentration, count), (expected, prior_count) = compute_concentration(gram), reference
    if not expected:
        return 1.0
    return expected * (count + prior_count) / (count * concentration + prior_count * expected)


def fit_view_weights(
    grams: FloatArray, is_positive: BoolArray, prior: FloatArray, config: WeightingConfig
) -> FloatArray:
    """Return the most probable weights, which sum to 1, of the labeled samples' view `grams`.

    The likelihood is that of `is_positive` under a Gaussian process on their weighted sum, and the
    prior is log-normal around `prior`. Few labels therefore leave the weights near it.
    """
    targets, offsets = 1.0 * is_positive, np.zeros(len(prior))
    constant = 1 + config.ridge_penalty * np.eye(len(targets))
    precision = config.view_prior_std**-2
    for _ in range(ITERATION_COUNT):
        weights = prior * np.exp(offsets) / (prior @ np.exp(offsets))
        inverse = np.linalg.inv(np.tensordot(weights, grams, 1) + constant)
        duals = inverse @ targets
        fits = len(targets) * (grams @ duals @ duals) / (duals @ targets)
        gradient = weights * (fits - np.tensordot(grams, inverse, 2)) / 2
        gradient -= weights * gradient.sum()
        offsets += np.clip(
            STEP_SIZE * (gradient - precision * offsets) / (1 + precision), -0.5, 0.5
        )
    return np.asarray(prior * np.exp(offsets) / (prior @ np.exp(offsets)))
