"""The VLAD statistics of a burst, which do not change if it is flipped left to right."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from .constants import STILL_STATISTICS
from .descriptors import compute_descriptors
from .flow import FloatArray, compute_flows

CODEBOOK_PATH = Path(__file__).with_name("codebook.safetensors")
NEIGHBOR_COUNT = 5
MIN_PAIR_COUNT = 2


class MotionCodebook(NamedTuple):
    """A descriptor x is whitened to (x − mean) @ projection, and `mirror_signs` flips that.

    Each of the `centroids` also stands for its mirror image.
    """

    mean: FloatArray
    projection: FloatArray
    mirror_signs: FloatArray
    centroids: FloatArray

    def sum_residuals(self, descriptors: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the flat sums of the residuals of `descriptors` with `weights`, by centroid."""
        whitened = (descriptors - self.mean) @ self.projection
        centroids = np.vstack([self.centroids, self.centroids * self.mirror_signs])
        similarities = whitened @ centroids.T - np.square(centroids).sum(axis=1) / 2
        limits = np.partition(similarities, -NEIGHBOR_COUNT, axis=1)[:, [-NEIGHBOR_COUNT]]
        assignments = (similarities >= limits) * weights[:, None]
        residuals = assignments.T @ whitened - assignments.sum(axis=0)[:, None] * centroids
        direct, mirrored = np.split(residuals, 2)
        return np.asarray(direct + mirrored * self.mirror_signs, np.float32).ravel()


@cache
def load_motion_codebook() -> MotionCodebook:
    """Return the bundled codebook, which all backbones share."""
    return MotionCodebook(**safetensors.numpy.load_file(CODEBOOK_PATH))


def describe_burst(
    images: Sequence[NDArray[np.uint8]], seconds: NDArray[np.float64]
) -> tuple[FloatArray, FloatArray] | None:
    """Return the descriptors of luma `images` at `seconds` and their weights, if there are any."""
    if len(images) <= MIN_PAIR_COUNT or len({image.shape for image in images}) > 1:
        return None
    flows, durations = compute_flows(images, seconds)
    return compute_descriptors(flows, durations) if len(flows) >= MIN_PAIR_COUNT else None


def compute_burst_statistics(
    images: Sequence[NDArray[np.uint8]], seconds: NDArray[np.float64]
) -> FloatArray | None:
    """Return the additive statistics of luma `images` at `seconds`, or None if unmeasurable."""
    if (described := describe_burst(images, seconds)) is None:
        return None
    return load_motion_codebook().sum_residuals(*described) + STILL_STATISTICS
