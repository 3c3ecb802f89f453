"""References to videos, before and after extraction."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eventsift.encoding.filesystem import FileStat
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.schema import VideoRecord, Views
from eventsift.formats.matrices import FeatureMatrix
from eventsift.sources.memory_store import MemoryStore


class StoredRow(NamedTuple):
    """A video's row in a store or feature matrix."""

    store: Store | FeatureMatrix | MemoryStore
    row_index: int
    record: VideoRecord
    ignores_motion: bool = False  # whether a FeatureSet with this row hides the motion view

    @property
    def has_segments(self) -> bool:
        """Whether the store has the video's segments."""
        if isinstance(self.store, MemoryStore):
            return self.store.get_segments(self.row_index) is not None
        is_readable = self.record.frame_count > 0
        return (
            is_readable and isinstance(self.store, Store) and self.store.has_segments(self.record)
        )

    def has_dense_segments(self, gap_seconds: float) -> bool:
        """Return whether the row has segments, from a frame in every `gap_seconds` on average."""
        duration_seconds = self.record.duration_seconds or 0.0
        return self.has_segments and self.record.frame_count * gap_seconds >= duration_seconds

    @property
    def merge_priority(self) -> tuple[object, ...]:
        """Ranks the rows of one video: as their records rank, and then by having segments."""
        return *self.record.merge_priority, self.has_segments

    def read_views(self) -> Views:
        """Return the row's vectors, as a one-row matrix for each view."""
        return self.store.read_vectors(np.array([self.row_index]))


class VideoRef(NamedTuple):
    """A video, or an interval of one. `row` is set once it has been extracted."""

    name: str  # an absolute path, an S3 URI, or a row name of a feature matrix
    root: str  # the directory that it was discovered under, with a trailing slash
    row: StoredRow | None = None
    start_seconds: float | None = None
    end_seconds: float | None = None
    file_stat: FileStat | None = None  # set if the directory listing included it

    @property
    def stored(self) -> StoredRow:
        """`row`, which must be set."""
        assert self.row is not None
        return self.row

    @property
    def relative_path(self) -> str:
        """`name`, relative to `root`."""
        return self.name.removeprefix(self.root)

    @property
    def key(self) -> tuple[str, float | None, float | None]:
        """The name and interval, which identify a row."""
        return self.name, self.start_seconds, self.end_seconds

    @property
    def interval(self) -> tuple[float | None, float | None]:
        """The start and end in seconds; both None for a whole video."""
        return self.start_seconds, self.end_seconds

    @property
    def is_interval(self) -> bool:
        """Whether this refers to a part of the video."""
        return self.interval != (None, None)

    def apply_name(self, record: VideoRecord) -> VideoRecord:
        """Return `record` with the name and interval of this video."""
        return record._replace(
            root=self.root,
            relative_path=self.relative_path,
            start_seconds=self.start_seconds,
            end_seconds=self.end_seconds,
        )


def restrict_views(videos: Iterable[VideoRef], recipe: Recipe) -> list[VideoRef]:
    """Return `videos`, which have rows, such that any set of them has the views of `recipe`."""
    if recipe.has_motion:
        return list(videos)
    return [video._replace(row=video.stored._replace(ignores_motion=True)) for video in videos]
