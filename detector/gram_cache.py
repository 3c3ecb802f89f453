"""Rows and inner products that outlive one training, so that retraining reads only new rows."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .arrays import FloatArray, IntArray, RowIndexable
from .gram import compute_gram_matrix, read_rows

# With a larger fraction of new rows, the symmetric product of all rows is faster.
MAX_NEW_FRACTION = 0.25
SPARE_ROW_COUNT = 32


class CachedRows(NamedTuple):
    """The requested rows are `matrices[name][slots]`, and have the Gram matrices `grams`."""

    matrices: dict[str, FloatArray]
    slots: IntArray
    grams: dict[str, FloatArray]


class GramCache:
    """The state of the latest `train_detectors` call, by row key. It is not thread-safe.

    The products are those of the rows before normalization, so they do not depend on the labels
    or on the other rows.
    """

    def __init__(self) -> None:
        self._positions: dict[Hashable, int] = {}
        self._rows: CachedRows | None = None
        self._results: dict[str, tuple[object, Any]] = {}

    def memoize[Result](self, name: str, key: object, compute: Callable[[], Result]) -> Result:
        """Return `compute()`, or the latest result of this `name` if it had an equal `key`."""
        if name not in self._results or self._results[name][0] != key:
            self._results[name] = key, compute()
        result: Result = self._results[name][1]
        return result

    def load_rows(
        self, views: Mapping[str, RowIndexable], indices: IntArray, keys: Sequence[Hashable]
    ) -> CachedRows:
        """Return the rows `indices` of `views`, which have `keys`.

        The result is valid until the next call, and the caller must not modify it.
        """
        positions = np.array([self._positions.get(key, -1) for key in keys])
        # A cancelled update must not leave overwritten slots in the cache.
        rows, self._rows = self._rows, None
        if rows and _can_update(rows, views, positions):
            rows = _update_rows(rows, views, indices, positions)
        else:
            del rows  # Frees its memory first.
            matrices = {k: read_rows(view, indices, SPARE_ROW_COUNT) for k, view in views.items()}
            grams = {k: compute_gram_matrix(x[: len(indices)]) for k, x in matrices.items()}
            rows = CachedRows(matrices, np.arange(len(indices)), grams)
        self._positions, self._rows = {key: i for i, key in enumerate(keys)}, rows
        return rows


def _can_update(rows: CachedRows, views: Mapping[str, RowIndexable], positions: IntArray) -> bool:
    return (
        list(rows.matrices) == list(views)
        and len(positions) <= min(map(len, rows.matrices.values()))
        and int((positions < 0).sum()) <= MAX_NEW_FRACTION * len(positions)
    )


def _update_rows(
    rows: CachedRows, views: Mapping[str, RowIndexable], indices: IntArray, positions: IntArray
) -> CachedRows:
    """Keep the `positions` of `rows`, and read those that are -1 into unused slots."""
    if np.array_equal(positions, np.arange(len(rows.slots))):
        return rows
    slots, new, grams = rows.slots[positions], np.flatnonzero(positions < 0), {}
    slot_count = min(map(len, rows.matrices.values()))
    slots[new] = np.setdiff1d(np.arange(slot_count), slots[positions >= 0])[: len(new)]
    for name, matrix in rows.matrices.items():
        gram = grams[name] = rows.grams[name][positions].take(positions, axis=1)
        if len(new):
            matrix[slots[new]] = new_rows = read_rows(views[name], indices[new])
            gram[:, new] = (matrix @ new_rows.T)[slots]
            gram[new] = gram[:, new].T
    return CachedRows(rows.matrices, slots, grams)
