"""The vectors of a list of videos, read on demand from the stores that hold them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsift.encoding.recipe import Recipe, intersect_recipes
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.schema import Views
from eventsift.encoding.store.segments import Segments, concatenate_segments, get_segment_view_sizes
from eventsift.progress import UpdateProgress
from eventsift.sources.features import Features
from eventsift.sources.memory_store import MemoryStore
from eventsift.sources.video_ref import VideoRef

BLOCK_ROWS = 64

type Indices = NDArray[np.int64]


class FeatureSet(Mapping[str, Features]):
    """A mapping from name to features of `videos`, in the views that their recipes share."""

    def __init__(self, videos: Sequence[VideoRef]) -> None:
        self.videos, self.names = videos, [video.name for video in videos]
        rows = [video.stored for video in videos]
        self.records = [row.record for row in rows]
        self.frame_counts = np.array([record.frame_count for record in self.records], np.int64)
        # Unknown for the rows of a feature matrix, which all count as equally short.
        self.durations_seconds = np.array([r.duration_seconds or 1.0 for r in self.records])
        self._stores = list(dict.fromkeys(row.store for row in rows))
        store_indices = {store: index for index, store in enumerate(self._stores)}
        self._store_indices = np.array([store_indices[row.store] for row in rows], np.int64)
        self._row_indices = np.array([row.row_index for row in rows], np.int64)

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._videos_by_name

    def __getitem__(self, name: str) -> Features:
        row = self._videos_by_name[name].stored
        matrices = row.read_views()
        views = {view_name: matrices[view_name][0] for view_name in self.recipe.view_sizes}
        segments = None
        if row.has_segments:
            ((_, segments),) = FeatureSet([self._videos_by_name[name]]).iter_segments([0])
        return Features(views, self.recipe, row.record, segments)

    def __repr__(self) -> str:
        return f"<FeatureSet of {len(self):,} videos>"

    @cached_property
    def _videos_by_name(self) -> dict[str, VideoRef]:
        return dict(zip(self.names, self.videos, strict=True))

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe of the vectors. The set must not be empty."""
        recipe = intersect_recipes(store.recipe for store in self._stores)
        ignores_motion = any(video.stored.ignores_motion for video in self.videos)
        return recipe.remove_motion() if ignores_motion else recipe

    def get_views(self) -> dict[str, LazyView]:
        """Return a lazy matrix for each view, by name."""
        sizes = self.recipe.view_sizes
        return {name: LazyView(self, name, (len(self), size)) for name, size in sizes.items()}

    def read_views(self) -> dict[str, NDArray[np.float16]]:
        """Return a matrix for each view, by name, with a row for each video."""
        return {name: view[np.arange(len(self))] for name, view in self.get_views().items()}

    def select(self, indices: Iterable[int]) -> FeatureSet:
        """Return the videos at `indices`."""
        return FeatureSet([self.videos[index] for index in indices])

    def find_segmented(self, mask: NDArray[np.bool_] | None = None) -> list[int]:
        """Return the indices of the videos that have segments, among those in any `mask`."""
        indices = range(len(self)) if mask is None else np.flatnonzero(mask).tolist()
        return [index for index in indices if self.videos[index].stored.has_segments]

    def iter_segment_chunks(self, indices: Sequence[int]) -> Iterator[tuple[int, Segments]]:
        """Yield each of `indices` with each chunk of that video's segments, which must exist.

        The chunks of one video are consecutive and in time order.
        """

        def select_views(segments: Segments) -> Segments:
            names = get_segment_view_sizes(self.recipe)
            return replace(segments, views={name: segments.views[name] for name in names})

        for store_index, store in enumerate(self._stores):
            members = [index for index in indices if self._store_indices[index] == store_index]
            if members and isinstance(store, Store):
                for offset, chunk in store.iter_segments([self.records[i] for i in members]):
                    yield members[offset], select_views(chunk)
            elif isinstance(store, MemoryStore):
                for index in members:
                    if segments := store.get_segments(int(self._row_indices[index])):
                        yield index, select_views(segments)

    def iter_segments(self, indices: Sequence[int]) -> Iterator[tuple[int, Segments]]:
        """Yield each of `indices` with all segments of that video, which must exist."""
        for index, chunks in groupby(self.iter_segment_chunks(indices), lambda chunk: chunk[0]):
            yield index, concatenate_segments(segments for _, segments in chunks)

    def map_blocks(
        self,
        function: Callable[[Indices, Views], NDArray[Any]],
        tracker: AbstractContextManager[UpdateProgress],
        views: Sequence[str] | None = None,
    ) -> NDArray[np.float64]:
        """Return the rows that `function(indices, block)` gives for `views`, in video order.

        `tracker` is the result of `Monitor.track`.
        """
        offsets, results, completed = [], [], 0
        with tracker as update_progress:
            for indices, block in self.iter_blocks(views=views):
                offsets.append(indices)
                results.append(function(indices, block))
                update_progress(completed := completed + len(indices), len(self))
        return np.concatenate(results, dtype=np.float64)[np.argsort(np.concatenate(offsets))]

    def iter_blocks(
        self, indices: Indices | None = None, views: Sequence[str] | None = None
    ) -> Iterator[tuple[Indices, Views]]:
        """Yield the `views` of the videos at `indices` (default: all of both) in storage order.

        Each block comes with its offsets into `indices`. The next block is prefetched.
        """
        indices = np.arange(len(self)) if indices is None else indices
        row_indices, store_indices = self._row_indices[indices], self._store_indices[indices]
        with ThreadPoolExecutor(1) as executor:
            pending = None
            for store_index, store in enumerate(self._stores):
                offsets = np.flatnonzero(store_indices == store_index)
                offsets = offsets[np.argsort(row_indices[offsets])]
                for start in range(0, len(offsets), BLOCK_ROWS):
                    block = offsets[start : start + BLOCK_ROWS]
                    names = views or list(self.recipe.view_sizes)
                    future = executor.submit(store.read_vectors, row_indices[block], names)
                    if pending:
                        yield pending[0], pending[1].result()
                    pending = block, future
            if pending:
                yield pending[0], pending[1].result()


@dataclass(frozen=True)
class LazyView:
    """One view of a FeatureSet, as a matrix whose rows are read when they are indexed."""

    features: FeatureSet
    name: str
    shape: tuple[int, int]

    def __getitem__(self, indices: Indices) -> NDArray[np.float16]:
        store, *others = self.features._stores
        if isinstance(store, MemoryStore) and not others and len(indices):
            # Prefetching and reordering would only add a copy.
            return store.read_vectors(self.features._row_indices[indices], [self.name])[self.name]
        matrix = np.empty((len(indices), self.shape[1]), np.float16)
        for offsets, block in self.features.iter_blocks(indices, [self.name]):
            matrix[offsets] = block[self.name]
        return matrix
