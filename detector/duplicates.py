"""Near-duplicate detection, for re-uploads and clips cut from one recording.

Near-duplicates must be held out together, and count as one example.
"""

import numpy as np

from .arrays import FloatArray, IntArray
from .config import DetectorConfig

# Of the mean squared norm. Rows at a smaller squared distance are equal up to rounding.
EXACT_RATIO = 1e-4


def group_near_duplicates(gram: FloatArray, config: DetectorConfig) -> IntArray:
    """Return a group ID for each sample of `gram`: the index of its group's first member.

    A sample must be near that first member, so groups do not grow by chaining.
    """
    distances = _compute_squared_distances(gram)
    rank = min(config.weighting.min_background_count, len(gram) // 2)
    median = np.median(np.partition(distances, rank, axis=1)[:, rank])
    threshold = max(config.duplicates.near_ratio * median, EXACT_RATIO * np.diagonal(gram).mean())
    is_near = distances <= threshold
    group_ids = np.arange(len(gram))
    is_unassigned = np.ones(len(gram), bool)
    for index in np.flatnonzero(is_near.sum(axis=1) > 1):
        if is_unassigned[index]:
            members = is_unassigned & is_near[index]
            group_ids[members], is_unassigned[members] = index, False
    return group_ids


def group_recordings(gram: FloatArray, recording_ids: IntArray, config: DetectorConfig) -> IntArray:
    """Return a group ID for each sample of `gram`, joining near-duplicate `recording_ids`."""
    _, first_rows, positions = np.unique(recording_ids, return_index=True, return_inverse=True)
    other_rows = np.setdiff1d(np.arange(len(gram)), first_rows)

    def sum_rows(matrix: FloatArray) -> FloatArray:
        sums = matrix[first_rows]
        for row in other_rows:
            sums[positions[row]] += matrix[row]
        return sums

    sums = sum_rows(sum_rows(gram).T)
    norms = np.sqrt(np.maximum(np.diagonal(sums), 1e-12))
    group_ids = group_near_duplicates(sums / np.outer(norms, norms), config)
    return group_ids[positions]


def _compute_squared_distances(gram: FloatArray) -> FloatArray:
    squared_norms = np.diagonal(gram)
    distances = gram * -2
    distances += squared_norms
    distances += squared_norms[:, None]
    return distances
