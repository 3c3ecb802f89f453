"""Recognition of videos that a detector cannot judge: blank ones, and those unlike its training.

A video has two novelties in each view: its squared distance from the training mean, and the inverse
of its distance from blank video. A linear detector would give such a video an arbitrary score.
"""

import numpy as np

from .arrays import BoolArray, FloatArray
from .config import SupportConfig

TYPICAL_QUANTILE = 0.95
# A score fades to that of an unsupported video between the limit and this multiple of it.
FADE_RATIO = 1.25
UNSUPPORTED_LOG_ODDS = -10.0
MIN_LIMIT = 1e-3
# Fewer videos do not show how far others can be. No unit vector is further than the second value.
MIN_VIDEO_COUNT, MAX_SQUARED_DISTANCE = 20, 4.0


def compute_support_limits(
    novelties: FloatArray, is_positive: BoolArray, floors: FloatArray, config: SupportConfig
) -> FloatArray:
    """Return a limit for each column of the training videos' `novelties`, of at least `floors`.

    Every row in `is_positive` lies well within the limits, as an event is often an outlier.
    """
    if len(novelties) < MIN_VIDEO_COUNT:
        floors = np.maximum(floors, MAX_SQUARED_DISTANCE)
    typical = np.quantile(novelties, TYPICAL_QUANTILE, axis=0)
    largest = np.maximum(typical, novelties[is_positive].max(axis=0, initial=MIN_LIMIT))
    return np.maximum(config.novelty_ratio * largest, floors)


def suppress_unsupported(
    log_odds: FloatArray, novelties: FloatArray, limits: FloatArray
) -> FloatArray:
    """Lower the `log_odds` (n, events) of videos whose `novelties` exceed an event's `limits`."""
    ratios = (novelties[:, None] / limits).max(axis=2)
    fades = np.clip((ratios - 1) / (FADE_RATIO - 1), 0, 1)
    return np.asarray(log_odds - fades * np.maximum(log_odds - UNSUPPORTED_LOG_ODDS, 0))
