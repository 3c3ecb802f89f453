"""One video's features in memory."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import Segments


@dataclass(frozen=True, eq=False, repr=False)
class Features(Mapping[str, NDArray[np.float16]]):
    """A mapping from view name to one video's unit vector.

    `recipe` made the vectors. `record` has the video's `frame_count`, its `duration_seconds` and,
    if it could be read only in part, the `error`. `segments` has the times and compact vectors
    of its segments, unless it comes from a store of format version 1.
    """

    views: Mapping[str, NDArray[np.float16]]
    recipe: Recipe
    record: VideoRecord
    segments: Segments | None = None

    def __getitem__(self, view_name: str) -> NDArray[np.float16]:
        return self.views[view_name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.views)

    def __len__(self) -> int:
        return len(self.views)

    def __eq__(self, other: object) -> bool:
        # The inherited comparison raises, since the values are arrays.
        if not isinstance(other, Mapping):
            return NotImplemented
        return self.keys() == other.keys() and all(np.array_equal(self[k], other[k]) for k in self)

    def __repr__(self) -> str:
        return f"<Features of {self.record.frame_count} frames: {self.recipe.view_sizes}>"
