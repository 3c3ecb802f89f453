"""Normalized training rows, represented by each view's Gram matrix and never materialized."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .arrays import FloatArray, IntArray, RowIndexable
from .gram import STREAM_BLOCK_ROWS
from .gram_cache import CachedRows, GramCache
from .space import FeatureNormalizer, Projection, RowTerms


@dataclass(frozen=True)
class ViewGrams:
    """The `rows` at `indices` of the views, under `normalizer`."""

    normalizer: FeatureNormalizer
    rows: CachedRows
    indices: IntArray
    terms: RowTerms
    grams: FloatArray  # (views, n, n); a view's trace per row is its default weight

    @classmethod
    def compute(
        cls,
        normalizer: FeatureNormalizer,
        views: Mapping[str, RowIndexable],
        indices: IntArray,
        keys: Sequence[int],
        cache: GramCache,
    ) -> Self:
        """Compute the matrices of the rows `indices`, which have `keys` in `cache`."""
        rows = cache.load_rows(views, indices, keys)
        projection = Projection(normalizer, np.zeros((0, normalizer.output_size), np.float32))
        terms = cache.memoize("terms", (normalizer, keys), lambda: _project(projection, rows))
        grams = np.empty((len(views), len(indices), len(indices)), np.float32)
        for column, (gram, raw) in enumerate(zip(grams, rows.grams.values(), strict=True)):
            shifts, scales = terms.shifts[:, column], terms.scales[:, column]
            factors = np.array([shifts, shifts / 2 - terms.components[:, column]], np.float32)
            np.matmul(factors.T, factors[::-1].copy(), out=gram)  # BLAS takes no negative stride.
            gram += raw
            gram *= scales.astype(np.float32)
            gram *= scales.astype(np.float32)[:, None]
        return cls(normalizer, rows, indices, terms, grams)

    def select(self, positions: IntArray) -> FloatArray:
        """Return the matrices (views, n, n) of the rows at these n `positions`."""
        return np.stack([gram[positions].take(positions, axis=1) for gram in self.grams])

    def combine(self, positions: IntArray, factors: FloatArray) -> FloatArray:
        """Return the sum of the matrices times `factors`, for the rows at `positions`."""
        total = np.tensordot(factors.astype(np.float32), self.grams, 1)
        return total if len(positions) == len(total) else total[positions].take(positions, axis=1)

    def project(self, directions: FloatArray) -> FloatArray:
        """Return the products (n, m) of the normalized rows with `directions` (m, size)."""
        return _project(Projection(self.normalizer, directions), self.rows).projections

    def compute_directions(self, duals: FloatArray, factors: FloatArray) -> FloatArray:
        """Return `duals` (m, n) times the rows, with the views scaled by `factors` (m, views)."""
        parts = []
        for column, (name, each) in enumerate(self.normalizer.view_normalizers.items()):
            coefficients = duals * self.terms.scales[:, column] * factors[:, [column]]
            matrix = self.rows.matrices[name]
            slot_coefficients = np.zeros((len(matrix), len(duals)), np.float32)
            np.add.at(slot_coefficients, self.rows.slots, coefficients.T.astype(np.float32))
            part = (slot_coefficients.T @ matrix).astype(np.float32, copy=False)
            part -= np.outer(coefficients @ self.terms.shifts[:, column], each.axis)
            parts.append(part)
        return np.hstack(parts)


def project_rows(
    projection: Projection, views: Mapping[str, RowIndexable], indices: IntArray
) -> RowTerms:
    """Apply `projection` to the rows `indices` of `views`, which are read in blocks."""
    blocks = np.array_split(indices, len(indices) // (4 * STREAM_BLOCK_ROWS) + 1)
    return RowTerms.concatenate(
        [projection({name: view[rows] for name, view in views.items()}) for rows in blocks]
    )


def _project(projection: Projection, rows: CachedRows) -> RowTerms:
    return RowTerms(*(array[rows.slots] for array in projection(rows.matrices)))
