"""MKLLVA: multiple kernel learning with latent segments (after Vahdat et al., 2013)."""

from typing import Self

import numpy as np

from eventsift.detector.arrays import BoolArray, FloatArray, IntArray
from eventsift.detector.labels import POSITIVE
from tools.comparison.estimator import KernelClassifier
from tools.comparison.mkl import fit_mkl

SEGMENT_COUNT = 3
MAX_ITER = 10


class MKLLVA(KernelClassifier):
    """Scores a video by f(x) = Σᵥ wᵥ · xᵥ + max over its segments s of u · xₛ + b.

    The objective is that of ℓ2 multiple kernel learning, with a hinge for a positive's best segment
    and for every segment of a negative. Each round solves it with the positives' segments fixed,
    reselects those, and adds the negatives' segments that violate the margin.

    After the views, X has SEGMENT_COUNT² more channels: segment s of the video times segment t
    of the training video, at s · SEGMENT_COUNT + t.
    """

    uses_segments = True

    def __init__(self, C: float = 10.0) -> None:
        self.C = C

    def fit(self, X: FloatArray, y: IntArray) -> Self:
        is_positive = y == POSITIVE
        views, pairs = _split_channels(X)
        # Self-similarity is excluded, or each video would keep its initial segment.
        similarities = pairs.mean(axis=-1) * (1 - np.eye(len(y)))[..., None]
        class_weights = np.where(
            is_positive, 1 / max(int(is_positive.sum()) - 1, 1), -1 / np.sum(~is_positive)
        )
        is_active = _compute_argmax_mask(class_weights @ similarities)
        for _ in range(MAX_ITER):
            self.videos_, self.segments_ = videos, segments = np.nonzero(is_active)
            segment_kernel = pairs[videos[:, None], videos, segments[:, None], segments]
            kernels = np.dstack([views[np.ix_(videos, videos)], segment_kernel])
            self.model_ = fit_mkl(kernels, is_positive[videos], self.C)
            margins = self.compute_segment_margins(X)
            next_active = np.where(
                is_positive[:, None], _compute_argmax_mask(margins), is_active | (margins > -1)
            )
            if np.array_equal(next_active, is_active):
                break
            is_active = next_active
        return self

    def decision_function(self, X: FloatArray) -> FloatArray:
        best: FloatArray = self.compute_segment_margins(X).max(axis=1)
        return best

    def compute_segment_margins(self, X: FloatArray) -> FloatArray:
        """Return the score (videos, segments) for each choice of the latent segment."""
        views, pairs = _split_channels(X)
        view_kernels = views[:, self.videos_]
        return np.column_stack(
            [
                self.model_.decision_function(
                    np.dstack([view_kernels, pairs[:, self.videos_, s, self.segments_]])
                )
                for s in range(SEGMENT_COUNT)
            ]
        )


def _split_channels(X: FloatArray) -> tuple[FloatArray, FloatArray]:
    views, pairs = np.split(X, [-(SEGMENT_COUNT**2)], axis=-1)
    return views, pairs.reshape(*X.shape[:2], SEGMENT_COUNT, SEGMENT_COUNT)


def _compute_argmax_mask(values: FloatArray) -> BoolArray:
    mask: BoolArray = np.arange(SEGMENT_COUNT) == values.argmax(axis=1)[:, None]
    return mask
