"""Synthetic vectors that are, like those of real videos, nearly orthogonal and clustered."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike, NDArray

CLUSTER_COUNT = 64
BLOCK_ROWS = 256
# The cosine of any two videos, and its increase within a cluster.
COMMON_COSINE = 0.03
CLUSTER_COSINE = 0.05


def iter_unit_blocks(clusters: NDArray[np.int64], size: int) -> Iterator[NDArray[np.float32]]:
    """Yield a vector for each entry of `clusters`, in blocks of BLOCK_ROWS."""
    rng = np.random.default_rng(size)

    def make_noise(row_count: int, variance: float) -> NDArray[np.float32]:
        values = rng.random((row_count, size), np.float32)
        values -= 0.5
        values *= variance**0.5
        return values

    centroids = make_noise(1, COMMON_COSINE) + make_noise(CLUSTER_COUNT, CLUSTER_COSINE)
    for start in range(0, len(clusters), BLOCK_ROWS):
        block_clusters = clusters[start : start + BLOCK_ROWS]
        block = make_noise(len(block_clusters), 1 - COMMON_COSINE - CLUSTER_COSINE)
        block += centroids[block_clusters]
        block /= np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]
        yield block


def make_unit_vectors(count: int, size: int, dtype: DTypeLike) -> NDArray[np.floating]:
    vectors = np.empty((count, size), dtype)
    for index, block in enumerate(iter_unit_blocks(np.arange(count) % CLUSTER_COUNT, size)):
        vectors[index * BLOCK_ROWS :][: len(block)] = block
    return vectors
