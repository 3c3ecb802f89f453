"""Compact vectors for the short segments of a video."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from ..recipe import Recipe
from .quantization import VLAD_VIEW

if TYPE_CHECKING:
    from .schema import VideoRecord

SEGMENT_SECONDS = 2.0
MAX_CODE = 127


@dataclass(frozen=True, eq=False)
class Segments:
    """Consecutive segments of a video. `views` has a matrix with a row for each, by view name.

    Each row has its own scale, which is not kept: only its direction is meaningful.
    """

    start_seconds: NDArray[np.float64]
    end_seconds: NDArray[np.float64]
    views: Mapping[str, NDArray[np.int8]]

    def __len__(self) -> int:
        return len(self.start_seconds)

    @classmethod
    def from_vectors(
        cls, start_seconds: ArrayLike, end_seconds: ArrayLike, views: Mapping[str, NDArray[Any]]
    ) -> Self:
        """Return segments from `start_seconds` to `end_seconds`, with `views` quantized."""
        codes = {name: quantize_rows(matrix) for name, matrix in views.items()}
        starts, ends = (np.asarray(times, np.float64) for times in (start_seconds, end_seconds))
        return cls(starts, ends, codes)


def quantize_rows(matrix: NDArray[Any]) -> NDArray[np.int8]:
    """Return each row of `matrix` as int8, scaled so that its largest magnitude is `MAX_CODE`."""
    vectors = np.array(matrix, np.float32)
    maxima = np.abs(vectors).max(axis=1, keepdims=True)
    vectors *= MAX_CODE / np.where(maxima, maxima, 1)
    return np.rint(vectors, out=vectors).astype(np.int8)


def concatenate_segments(parts: Iterable[Segments]) -> Segments:
    """Join `parts`, of which there must be at least one."""
    parts = list(parts)
    if len(parts) == 1:
        return parts[0]
    return Segments(
        np.concatenate([part.start_seconds for part in parts]),
        np.concatenate([part.end_seconds for part in parts]),
        {name: np.concatenate([part.views[name] for part in parts]) for name in parts[0].views},
    )


def get_segment_view_sizes(recipe: Recipe) -> dict[str, int]:
    """Return the size of each view that the segments of `recipe` have."""
    return {name: size for name, size in recipe.view_sizes.items() if name != VLAD_VIEW}


def get_segment_key(record: VideoRecord) -> str:
    """Return the stored key of the segments of `record`, which identical files share."""
    content = record.fingerprint or f"name-{xxhash.xxh3_128_hexdigest(os.fsencode(record.name))}"
    numbers = (record.fps, record.max_frames, record.exact, *record.interval)
    return ":".join([content, *("" if value is None else repr(float(value)) for value in numbers)])
