"""Inner products of clips with the training clips, computed in blocks and memory-mapped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from eventsift.detector.arrays import FloatArray, IntArray
from tools.common.cache import compute_digest, load_cached_array

BLOCK_ROWS = 512


@dataclass(frozen=True)
class KernelCache:
    values: FloatArray  # (rows, columns, channels)
    rows: IntArray  # increasing corpus rows, as are `columns`
    columns: IntArray

    @classmethod
    def build(
        cls,
        read_matrices: Callable[[IntArray], list[FloatArray]],
        channels: Sequence[tuple[int, int]],
        test_rows: IntArray,
        columns: IntArray,
        path_prefix: Path,
        block_rows: int = BLOCK_ROWS,
    ) -> Self:
        """Multiply the clips `test_rows` and `columns` with the latter.

        Each of `channels` is a pair of indices into the result of `read_matrices`.
        """
        rows = np.union1d(test_rows, columns)

        def fill(values: FloatArray) -> None:
            for column_slice in gen_batches(len(columns), block_rows):
                right = read_matrices(columns[column_slice])
                for row_slice in gen_batches(len(rows), block_rows):
                    left = read_matrices(rows[row_slice])
                    values[row_slice, column_slice] = np.dstack(
                        [left[a] @ right[b].T for a, b in channels]
                    )

        path = Path(
            f"{path_prefix}-{compute_digest(channels, rows.tolist(), columns.tolist())}.npy"
        )
        shape = len(rows), len(columns), len(channels)
        return cls(load_cached_array(path, shape, np.float32, fill), rows, columns)

    def get_block(self, rows: IntArray, columns: IntArray) -> FloatArray:
        indices = np.searchsorted(self.rows, rows), np.searchsorted(self.columns, columns)
        return np.asarray(self.values[np.ix_(*indices)])
