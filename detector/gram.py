"""Blockwise products with high-dimensional float16 vectors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import FloatArray, IntArray, RowIndexable
from .cancellation import poll_cancellation

# A product cannot be interrupted, so each is kept short.
GRAM_BLOCK_ROWS = 640
# The allocator reuses small blocks, but maps and zeroes a large one each time.
STREAM_BLOCK_ROWS = 64
# Few enough to stay in the CPU cache between consecutive operations.
CPU_CACHE_ROWS = 16
CPU_CACHE_VALUES = 2**17
# Rows and values of a tile. With many directions, BLAS needs large ones to use its threads.
SMALL_TILE, LARGE_TILE = (32, CPU_CACHE_VALUES), (256, 2**19)
MAX_SMALL_TILE_DIRECTIONS = 6
SIGN_AND_LOW_BITS = np.uint32(0x8FFF_FFFF)
EXPONENT_BIAS_FACTOR = np.float32(2.0 ** (127 - 15))


def to_float32(block: NDArray[Any]) -> FloatArray:
    """Convert a finite float16 `block` exactly, and int8 directions to unit rows of float32.

    Any other dtype is returned unchanged. Shifting the bits is six times as fast as NumPy's cast.
    """
    if block.dtype == np.int8:
        directions = block.astype(np.float32)
        directions /= np.sqrt(np.maximum(np.vecdot(directions, directions), 1))[:, None]
        return directions
    if block.dtype != np.float16:
        return block
    result = np.empty(block.shape, np.float32)
    step = max(1, CPU_CACHE_VALUES // max(1, block.shape[1]))
    for start in range(0, len(block), step):
        rows = result[start : start + step]
        np.copyto(rows.view(np.int32), block[start : start + step].view(np.int16))
        bits = rows.view(np.uint32)
        bits <<= 13
        bits &= SIGN_AND_LOW_BITS
        rows *= EXPONENT_BIAS_FACTOR
    return result


def compute_products(directions: FloatArray, rows: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
    """Return `directions` @ X.T and the squared norm of each row of X = `to_float32(rows)`."""
    is_code, size = rows.dtype == np.int8, rows.shape[1]
    dtype = np.result_type(directions, rows)
    products = np.zeros((len(rows), len(directions)), dtype)
    squared_norms = np.zeros(len(rows), dtype)
    min_rows, tile_size = LARGE_TILE if len(directions) > MAX_SMALL_TILE_DIRECTIONS else SMALL_TILE
    tile_rows = max(min_rows, tile_size // size)
    tile_columns = tile_size // min(tile_rows, max(len(rows), 1))
    for row, column in product(range(0, len(rows), tile_rows), range(0, size, tile_columns)):
        row_slice, columns = slice(row, row + tile_rows), slice(column, column + tile_columns)
        tile = rows[row_slice, columns]
        # Scaling the results spares int8 rows two passes.
        tile = tile.astype(np.float32) if is_code else to_float32(tile)
        products[row_slice] += tile @ directions[:, columns].T
        squared_norms[row_slice] += np.vecdot(tile, tile)
    if is_code:
        return products.T / np.sqrt(np.maximum(squared_norms, 1)), np.minimum(squared_norms, 1)
    return products.T, squared_norms


def iter_row_blocks(matrix: RowIndexable, indices: IntArray) -> Iterator[tuple[slice, FloatArray]]:
    """Yield `matrix[indices]` in blocks, each with its slice of `indices`."""
    for start in range(0, len(indices), STREAM_BLOCK_ROWS):
        poll_cancellation()
        block_slice = slice(start, start + STREAM_BLOCK_ROWS)
        yield block_slice, to_float32(matrix[indices[block_slice]])


def read_rows(matrix: RowIndexable, indices: IntArray, spare_count: int = 0) -> FloatArray:
    """Return `to_float32(matrix[indices])`, followed by `spare_count` rows of zeros."""
    dtype = to_float32(matrix[indices[:1]]).dtype
    rows = np.zeros((len(indices) + spare_count, matrix.shape[1]), dtype)
    for block_slice, block in iter_row_blocks(matrix, indices):
        rows[: len(indices)][block_slice] = block
    return rows


def compute_gram_matrix(rows: NDArray[Any]) -> FloatArray:
    """Return X Xᵀ as float32, for X = `to_float32(rows)`."""
    rows, gram = to_float32(rows), np.empty((len(rows), len(rows)), np.float32)
    blocks = [slice(i, i + GRAM_BLOCK_ROWS) for i in range(0, len(rows), GRAM_BLOCK_ROWS)]
    for first, second in combinations_with_replacement(blocks, 2):
        poll_cancellation()
        gram[first, second] = rows[first] @ rows[second].T
        gram[second, first] = gram[first, second].T
    return gram


def combine_rows(matrix: RowIndexable, indices: IntArray, coefficients: FloatArray) -> FloatArray:
    """Return `coefficients @ matrix[indices]` as float32, for increasing `indices`."""
    result = np.zeros((len(coefficients), matrix.shape[1]), np.float32)
    for block_slice, block in iter_row_blocks(matrix, indices):
        result += coefficients[:, block_slice].astype(np.float32) @ block
    return result


@dataclass(frozen=True)
class StackedRows:
    """The rows of `first`, followed by those of `second`, without a copy of either."""

    first: RowIndexable
    second: FloatArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.first.shape[0] + len(self.second), self.first.shape[1]

    def __getitem__(self, indices: IntArray, /) -> FloatArray:
        """Return the rows `indices`, which must be increasing."""
        count = np.searchsorted(indices, self.first.shape[0])
        if count == len(indices):
            return self.first[indices]
        rows = to_float32(self.second[indices[count:] - self.first.shape[0]])
        return np.vstack([to_float32(self.first[indices[:count]]), rows]) if count else rows
