"""Product quantization of a store's vectors: one byte for each subvector.

All subvectors of a view share 256 codewords. The components of a view have similar variances, so
sharing loses little, and a few videos suffice to fit the codewords.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..kmeans import compute_centroids
from ..motion import MOTION_VIEW

CODEWORD_COUNT = 256
VLAD_VIEW = "vlad"
VLAD_SUBVECTOR_SIZE = 5
# The other views are small, so finer quantization costs little space.
DEFAULT_SUBVECTOR_SIZE = 2
TRAINING_SUBVECTOR_COUNT = 100_000
ENCODING_BLOCK_ROWS = 512  # Their similarities stay in the CPU cache.
# Stored keys, after the view's name.
_MEAN_SUFFIX, _CODEWORDS_SUFFIX = ".mean", ".words"


@dataclass(frozen=True, eq=False)
class Quantizer:
    """Approximates a vector by `mean` plus one of the `codewords` for each subvector."""

    mean: NDArray[np.float32]
    codewords: NDArray[np.float32]  # (CODEWORD_COUNT, subvector size)

    @property
    def code_size(self) -> int:
        """The number of bytes in a vector's code."""
        return math.ceil(len(self.mean) / len(self.codewords[0]))

    def encode(self, vector: NDArray[np.float16]) -> NDArray[np.uint8]:
        """Return the index of the nearest codeword for each subvector of `vector`."""
        subvectors = _split_subvectors(vector - self.mean, self.codewords.shape[1])
        # A constant component adds each codeword's bias within the product.
        inputs = np.column_stack([subvectors, np.ones(len(subvectors), np.float32)])
        weights = np.vstack([self.codewords.T, np.square(self.codewords).sum(axis=1) / -2])
        blocks = np.split(inputs, range(ENCODING_BLOCK_ROWS, len(inputs), ENCODING_BLOCK_ROWS))
        codes = np.concatenate([(block @ weights).argmax(axis=1) for block in blocks])
        return np.asarray(codes, np.uint8)

    def decode(self, codes: NDArray[np.uint8]) -> NDArray[np.float16]:
        """Return a vector for each row of `codes`."""
        has_mean = self.mean.any()
        codewords = self.codewords if has_mean else self.codewords.astype(np.float16)
        vectors = codewords.take(codes, axis=0).reshape(len(codes), -1)[:, : len(self.mean)]
        return np.ascontiguousarray(vectors + self.mean if has_mean else vectors, np.float16)

    def to_arrays(self, view_name: str) -> dict[str, NDArray[np.float32]]:
        """Return the arrays to store for the view `view_name`."""
        return {view_name + _MEAN_SUFFIX: self.mean, view_name + _CODEWORDS_SUFFIX: self.codewords}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], view_name: str, size: int) -> Self:
        """Load the quantizer of `view_name`, whose vectors have length `size`, from `arrays`."""
        mean = arrays[view_name + _MEAN_SUFFIX].astype(np.float32)
        codewords = arrays[view_name + _CODEWORDS_SUFFIX].astype(np.float32)
        if mean.shape != (size,) or codewords.shape[:-1] != (CODEWORD_COUNT,) or not codewords.size:
            raise ValueError(
                f"the quantizer of {view_name} has the shapes {mean.shape} and {codewords.shape}, "
                f"expected ({size},) and ({CODEWORD_COUNT}, n)"
            )
        return cls(mean, codewords)


def fit_quantizers(sample: Mapping[str, NDArray[np.float16]]) -> dict[str, Quantizer]:
    """Return a quantizer for each view in `sample`, which has a matrix of vectors by view name."""
    quantizers = {}
    for name, matrix in sample.items():
        vectors, is_vlad = matrix.astype(np.float32), name == VLAD_VIEW
        # VLAD is centered already, and decodes several times faster with no mean to add.
        is_centered = is_vlad or name == MOTION_VIEW
        mean = np.zeros_like(vectors[0]) if is_centered else vectors.mean(axis=0)
        size = VLAD_SUBVECTOR_SIZE if is_vlad else DEFAULT_SUBVECTOR_SIZE
        if name == MOTION_VIEW:
            vectors = _replace_missing_rows(vectors)
        subvectors = _split_subvectors(vectors - mean, size)
        indices = np.random.default_rng(0).integers(len(subvectors), size=TRAINING_SUBVECTOR_COUNT)
        codewords = compute_centroids(subvectors[indices], cluster_count=CODEWORD_COUNT, seed=0)
        if name == MOTION_VIEW:  # A zero vector, which is a missing view, must decode exactly.
            codewords[np.square(codewords).sum(axis=1).argmin()] = 0
        quantizers[name] = Quantizer(mean, codewords)
    return quantizers


def _replace_missing_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Replace zero rows by random unit vectors, so that the codewords suit videos added later."""
    noise = np.random.default_rng(0).standard_normal(vectors.shape, np.float32)
    return np.where(vectors.any(axis=1, keepdims=True), vectors, noise / len(noise.T) ** 0.5)


def _split_subvectors(vectors: NDArray[Any], size: int) -> NDArray[np.float32]:
    padding = [(0, 0)] * (vectors.ndim - 1) + [(0, -vectors.shape[-1] % size)]
    return np.pad(vectors, padding).reshape(-1, size)
