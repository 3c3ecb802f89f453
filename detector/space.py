"""The feature space: each view is centered, normalized and weighted, and all are concatenated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import FloatArray, IntArray, RowIndexable
from .cancellation import poll_cancellation
from .config import DEFAULT_CONFIG, DetectorConfig
from .gram import CPU_CACHE_ROWS, compute_products, to_float32
from .parallel import map_parallel

# With smaller blocks, starting the threads costs more than they save.
PROJECTION_BLOCK_VALUES = 2**24
# A vector equal to the mean leaves only rounding errors, which must not be amplified.
MIN_SQUARED_NORM = 1e-4
MIN_RELATIVE_STD = 1e-12
MIN_BLANK_DISTANCE = 1e-4
# `to_float32` maps NaN and infinity to values above the float16 maximum.
NON_FINITE_SQUARED_NORM = 2.0**32


@dataclass(frozen=True)
class ViewNormalizer:
    """Subtracts a view's mean from a vector, and scales the result to the norm `scale`.

    A long video averages many scenes, so its component along the mean exceeds that of any training
    sample. The component is clipped, or it would bias the scores of all long videos. A zero vector
    means that the video lacks the view, and stays zero.
    """

    axis: FloatArray  # unit vector along the mean
    mean: float  # the component to subtract
    max_component: float | None  # None disables clipping, and makes `scale` a constant factor
    scale: float

    @classmethod
    def fit(cls, rows: FloatArray, norm: float, center: bool, config: DetectorConfig) -> Self:
        """Fit to `rows`, for outputs of this `norm`. The mean is subtracted only with `center`."""
        rows = to_float32(rows) if config.normalize_rows else rows.astype(np.float64)
        if config.normalize_rows and (is_present := rows.any(axis=1)).any():
            rows = rows if is_present.all() else rows[is_present]
        mean = rows.mean(axis=0)
        axis = mean / (np.linalg.norm(mean) or 1)
        offset = float(mean @ axis) if center else 0.0
        if config.normalize_rows:
            return cls(
                axis,
                offset,
                float(np.quantile(rows @ axis, config.normalization.clip_quantile)),
                norm,
            )
        std = float(np.linalg.norm(rows - center * mean) / np.sqrt(len(rows)))
        return cls(axis, offset, None, norm / (std if std > MIN_RELATIVE_STD * offset else 1))

    def compute_shifts_and_scales(
        self, squared_norms: FloatArray, components: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the terms of (row − shift · axis) · scale, for rows with these `components`."""
        if self.max_component is None:
            return np.full(len(components), self.mean), np.full(len(components), self.scale)
        if not (squared_norms < NON_FINITE_SQUARED_NORM).all():
            raise ValueError("A feature vector contains values that are not finite.")
        scales = np.where(squared_norms > 0, self.scale, 0).astype(components.dtype)
        centered = np.minimum(components, self.max_component) - self.mean
        squared_norms = np.maximum(squared_norms - components**2 + centered**2, MIN_SQUARED_NORM)
        return components - centered, scales / np.sqrt(squared_norms)

    def transform(self, rows: FloatArray, output: FloatArray) -> None:
        """Write the normalized `rows` to `output`."""
        for start in range(0, len(rows), CPU_CACHE_ROWS):
            block = to_float32(rows[start : start + CPU_CACHE_ROWS])
            shifts, scales = self.compute_shifts_and_scales(
                np.vecdot(block, block), block @ self.axis
            )
            for index, (row, shift, scale) in enumerate(zip(block, shifts, scales, strict=True)):
                output_row = np.multiply(self.axis, -shift, out=output[start + index])
                output_row += row
                output_row *= scale


@dataclass(frozen=True, eq=False)
class FeatureNormalizer:
    """Maps a sample's named views to one concatenated unit vector."""

    view_normalizers: Mapping[str, ViewNormalizer]
    blank_vectors: Mapping[str, FloatArray] = field(default_factory=dict)  # before normalization

    @classmethod
    def fit(
        cls,
        views: Mapping[str, RowIndexable],
        indices: IntArray,
        *,
        view_weights: Mapping[str, float],
        center: bool = True,
        config: DetectorConfig = DEFAULT_CONFIG,
    ) -> Self:
        """Fit to the rows `indices` (increasing) of `views`.

        `view_weights` are the views' relative weights in an inner product. The means are
        subtracted only with `center`.
        """
        weights = np.array([view_weights[name] for name in views], float)
        norms = np.sqrt(weights / weights.sum()).tolist()
        return cls(
            {
                name: ViewNormalizer.fit(view[indices], norm, center, config)
                for (name, view), norm in zip(views.items(), norms, strict=True)
            }
        )

    @property
    def view_sizes(self) -> dict[str, int]:
        return {name: len(normalizer.axis) for name, normalizer in self.view_normalizers.items()}

    @property
    def output_size(self) -> int:
        return sum(self.view_sizes.values())

    def split_views(self, vectors: FloatArray) -> dict[str, FloatArray]:
        """Return the columns of concatenated `vectors` by view name, without copying."""
        parts = np.split(vectors, np.cumsum(list(self.view_sizes.values()))[:-1], axis=-1)
        return dict(zip(self.view_sizes, parts, strict=True))

    def transform(self, views: Mapping[str, NDArray[Any]]) -> FloatArray:
        """Return the normalized and concatenated rows of `views`."""
        name, normalizer = next(iter(self.view_normalizers.items()))
        output = np.empty((len(views[name]), self.output_size), normalizer.axis.dtype)
        for name, view_output in self.split_views(output).items():
            poll_cancellation()
            self.view_normalizers[name].transform(views[name], view_output)
        return output


@dataclass(frozen=True)
class NormalizedRows:
    """`normalizer.transform(views)` as a matrix whose rows are computed on demand."""

    normalizer: FeatureNormalizer
    views: Mapping[str, RowIndexable]

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.views.values())).shape[0], self.normalizer.output_size

    def __getitem__(self, indices: IntArray, /) -> FloatArray:
        return self.normalizer.transform({name: view[indices] for name, view in self.views.items()})


class RowTerms(NamedTuple):
    """A normalized view is (row − shift · axis) · scale. Each array has a row per sample."""

    projections: FloatArray  # (n, directions)
    components: FloatArray  # (n, views): along the axis
    shifts: FloatArray  # (n, views)
    scales: FloatArray  # (n, views)
    novelties: FloatArray  # (n, 2 · views), as in the `support` module

    @classmethod
    def concatenate(cls, blocks: Sequence[RowTerms]) -> Self:
        """Return the rows of all `blocks`."""
        return cls(*map(np.vstack, zip(*blocks, strict=True)))


class Projection:
    """Computes `normalizer.transform(views) @ directions.T` without the intermediate matrix."""

    def __init__(self, normalizer: FeatureNormalizer, directions: FloatArray) -> None:
        self._direction_count = len(directions)
        self._block_rows = max(1, PROJECTION_BLOCK_VALUES // normalizer.output_size)
        parts, self._operands = normalizer.split_views(directions), {}
        for name, each in normalizer.view_normalizers.items():
            blank = [normalizer.blank_vectors[name]] if name in normalizer.blank_vectors else []
            vectors = np.vstack([each.axis, parts[name], *blank], dtype=each.axis.dtype)
            self._operands[name] = each, vectors, parts[name] @ each.axis

    def __call__(self, views: Mapping[str, FloatArray]) -> RowTerms:
        row_count, count = len(views[next(iter(self._operands))]), self._direction_count
        # An even number of equal blocks keeps the threads busy until the end.
        block_count = 2 * round(row_count / (2 * self._block_rows)) or 1
        bounds = np.linspace(0, row_count, block_count + 1, dtype=int).tolist()

        def multiply_block(rows: slice) -> list[tuple[FloatArray, FloatArray]]:
            operands = self._operands.items()
            return [compute_products(vectors, views[k][rows]) for k, (_, vectors, _) in operands]

        slices = [slice(*pair) for pair in pairwise(bounds)]
        blocks = map_parallel(multiply_block, slices) if slices[1:] else [multiply_block(*slices)]
        projections, columns = np.zeros((row_count, count)), []
        for (normalizer, _, axis_products), *parts in zip(
            self._operands.values(), *blocks, strict=True
        ):
            products, norms = map(np.hstack, zip(*parts, strict=True))
            shifts, scales = normalizer.compute_shifts_and_scales(norms, products[0])
            projections += ((products[1 : 1 + count] - np.outer(axis_products, shifts)) * scales).T
            distances = (normalizer.scale / np.where(scales, scales, np.inf)) ** 2
            blank_distances = 1 - products[1 + count :].sum(axis=0)
            blankness = 1 / np.maximum(blank_distances, MIN_BLANK_DISTANCE)
            columns.append((products[0], shifts, scales, distances, blankness))
        components, shifts, scales, *novelties = np.transpose(columns, (1, 2, 0))
        return RowTerms(projections, components, shifts, scales, np.hstack(novelties))
