"""Local descriptors of a burst's flow.

A descriptor has orientation histograms of the flow and of the gradients of its two components (HOF,
MBHx and MBHy; Wang and Schmid, 2013), for 2×2 blocks and both halves of the burst. It ends with its
position (y, x) in the frame, and relative to the center of the motion.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from .flow import FloatArray

CELL_PIXELS = 4
BLOCK_SIDES_CELLS = (1, 2, 3)
STRIDE_CELLS = 2
FIELD_COUNT = 3
PHASE_COUNT = 2
ORIENTATION_COUNT = 8
HISTOGRAM_SHAPE = (FIELD_COUNT, PHASE_COUNT, 2, 2, ORIENTATION_COUNT)
POSITION_SCALE = 1.5
# Mean magnitudes of flow: below which histograms shrink, and of zero weight and of half weight.
MIN_MAGNITUDE = 0.05
ZERO_WEIGHT_MAGNITUDE = 0.002
HALF_WEIGHT_MAGNITUDE = 0.3


def compute_descriptors(
    flows: FloatArray, durations: NDArray[np.float64]
) -> tuple[FloatArray, FloatArray]:
    """Return a matrix of descriptors and their weights, for the results of `compute_flows`."""
    cells = _pool_phases(_compute_cell_histograms(flows), durations)
    row_count, column_count = cells.shape[:2]
    energies = np.square(cells.sum(axis=(2, 3, 4))) + 1e-12
    center = [
        np.average((np.arange(count) + 0.5) / count, weights=energies.sum(axis=1 - axis))
        for axis, count in enumerate(energies.shape)
    ]
    pooling, positions = _get_block_layout(row_count, column_count)
    blocks = pooling @ cells.reshape(row_count * column_count, -1)
    blocks = blocks.reshape(len(positions), 4, FIELD_COUNT * PHASE_COUNT, ORIENTATION_COUNT)
    histograms = blocks.swapaxes(1, 2).reshape(len(positions), FIELD_COUNT, -1)
    magnitudes = histograms.sum(axis=2, keepdims=True) / (4 * PHASE_COUNT)
    roots = np.sqrt(histograms / ((magnitudes + MIN_MAGNITUDE) * (4 * PHASE_COUNT)))
    offsets = POSITION_SCALE * np.hstack([positions - 0.5, positions - center])
    descriptors = np.hstack([roots.reshape(len(positions), -1), offsets], dtype=np.float32)
    excess = (magnitudes.mean(axis=(1, 2)) - ZERO_WEIGHT_MAGNITUDE).clip(min=0)
    return descriptors, excess / (excess + HALF_WEIGHT_MAGNITUDE)


def mirror_descriptors(descriptors: FloatArray) -> FloatArray:
    """Return the `descriptors` that the same burst has when it is flipped left to right."""
    histograms = descriptors[:, :-4].reshape(-1, *HISTOGRAM_SHAPE)[..., ::-1, :].copy()
    # The flow's horizontal component changes sign, so its gradient is flipped vertically.
    for field, axis_bin in enumerate((ORIENTATION_COUNT // 2, 0, ORIENTATION_COUNT // 2)):
        histograms[:, field] = histograms[:, field][..., axis_bin - np.arange(ORIENTATION_COUNT)]
    offsets = descriptors[:, -4:] * np.array([1, -1, 1, -1], np.float32)
    return np.hstack([histograms.reshape(len(descriptors), -1), offsets])


def _compute_cell_histograms(flows: FloatArray) -> FloatArray:
    """Return mean magnitudes, of shape (rows, columns, field, pair, orientation)."""
    pair_count, height, width, _ = flows.shape
    components = np.ascontiguousarray(flows.transpose(3, 0, 1, 2))
    x, y = np.zeros((2, FIELD_COUNT, pair_count, height, width), np.float32)
    x[0], y[0] = components
    x[1:, :, :, 1:-1] = components[..., 2:] - components[..., :-2]
    y[1:, :, 1:-1] = components[:, :, 2:] - components[:, :, :-2]
    all_magnitudes, angles = cv2.cartToPolar(x.reshape(-1, width), y.reshape(-1, width))
    indices = np.flatnonzero(all_magnitudes > 0)
    magnitudes = all_magnitudes.ravel()[indices] / CELL_PIXELS**2
    # A vector is shared between the two nearest orientations.
    bins = angles.ravel()[indices] * np.float32(ORIENTATION_COUNT / (2 * np.pi))
    lower = np.floor(bins).clip(max=ORIENTATION_COUNT - 1)
    upper_parts = magnitudes * (bins - lower)
    offsets = _get_cell_offsets(*x.shape)[indices] + lower.astype(np.intp)
    size = x.size // CELL_PIXELS**2 * ORIENTATION_COUNT
    lower_sums, upper_sums = (
        np.bincount(offsets, parts, size).astype(np.float32).reshape(-1, ORIENTATION_COUNT)
        for parts in (magnitudes - upper_parts, upper_parts)
    )
    shape = height // CELL_PIXELS, width // CELL_PIXELS, FIELD_COUNT, pair_count, ORIENTATION_COUNT
    return (lower_sums + np.roll(upper_sums, 1, axis=1)).reshape(shape)


def _pool_phases(histograms: FloatArray, durations: NDArray[np.float64]) -> FloatArray:
    """Average the pairs of `histograms`, which last `durations`, over equal parts of the burst."""
    edges = np.append(0, durations.cumsum()) / durations.sum() * PHASE_COUNT
    overlaps = np.diff((edges - np.arange(PHASE_COUNT)[:, None]).clip(0, 1))
    return np.asarray(overlaps.astype(np.float32) @ histograms, np.float32)


@lru_cache(maxsize=32)
def _get_cell_offsets(*shape: int) -> NDArray[np.intp]:
    """Return the offset of each vector's histogram, for vectors (field, pair, y, x) of `shape`."""
    field, pair, y, x = np.indices(shape, sparse=True)
    cell = y // CELL_PIXELS * (shape[3] // CELL_PIXELS) + x // CELL_PIXELS
    offsets = ((cell * FIELD_COUNT + field) * shape[1] + pair) * ORIENTATION_COUNT
    return np.asarray(offsets, np.intp).ravel()


@lru_cache(maxsize=32)
def _get_block_layout(row_count: int, column_count: int) -> tuple[FloatArray, NDArray[np.float64]]:
    """Return the matrix that averages cells into four blocks a descriptor, and their centers."""
    matrices, centers = [], []
    for side in BLOCK_SIDES_CELLS:
        for top in range(0, row_count - 2 * side + 1, STRIDE_CELLS):
            for left in range(0, column_count - 2 * side + 1, STRIDE_CELLS):
                centers.append([(top + side) / row_count, (left + side) / column_count])
                for y, x in np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * side + (top, left):
                    matrices.append(np.zeros((row_count, column_count), np.float32))
                    matrices[-1][y : y + side, x : x + side] = 1 / side**2
    return np.array(matrices).reshape(len(matrices), -1), np.array(centers)
