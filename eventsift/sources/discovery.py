"""Finding the videos of a source: a video, directory, path list, store or feature matrix."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from eventsift.encoding.filesystem import FileStat, Location, get_filesystem, is_missing
from eventsift.encoding.store.reader import Store, is_store
from eventsift.encoding.store.schema import VideoRecord
from eventsift.errors import InputError, NoVideosError
from eventsift.formats.diagnostics import quote_value
from eventsift.formats.directories import has_video_suffix, scan_directory
from eventsift.formats.matrices import FeatureMatrix, is_matrix_path
from eventsift.formats.path_lists import read_clip_list, read_path_list
from eventsift.formats.trecvid import get_clip_key
from eventsift.labels.label import BACKGROUND_NAMES, UNLABELED_NAMES
from eventsift.paths import StrPath, resolve_location, resolve_path, to_list
from eventsift.records import report_failures
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.features import Features
from eventsift.sources.memory_store import MemoryStore
from eventsift.sources.video_ref import StoredRow, VideoRef

LIST_SUFFIXES = frozenset({".txt", ".list", ".lst", ".csv", ".tsv", ".xlsx"})
MAX_LISTED_CLIPS = 20

type Source = StrPath | FeatureSet | Mapping[str, Features]
type Sources = Source | Iterable[Source]

logger = logging.getLogger("eventsift")


def find_videos(sources: Sources) -> list[VideoRef]:
    """Return the unique videos of `sources`, sorted by name.

    A TRECVID ClipMD table among `sources` selects its clips from the other sources.
    """
    locations = [s if isinstance(s, Mapping) else resolve_location(s) for s in to_list(sources)]
    if not locations:
        raise InputError("No source was given: pass a video, a directory, a path list or a store.")
    by_name: dict[str, VideoRef] = {}
    clip_lists: dict[Location, list[str]] = {}
    matrix_videos: list[VideoRef] = []
    for source in locations:
        if isinstance(source, Mapping):
            videos = load_feature_set(source).videos
        elif _is_path_list(source) and (clips := read_clip_list(Path(source))):
            clip_lists[source] = clips
            continue
        else:
            videos = list(_iter_source_videos(source))
            matrix_videos += videos if is_matrix_path(source) else []
        if not videos:
            raise NoVideosError(f"There is no video in {source}.")
        for video in videos:
            existing = by_name.setdefault(video.name, video).row
            if video.row is existing:
                continue
            if video.row and (not existing or video.row.merge_priority > existing.merge_priority):
                by_name[video.name] = video
    check_name_collisions(matrix_videos)
    videos = [by_name[name] for name in sorted(by_name)]
    return _select_clips(videos, clip_lists) if clip_lists else videos


def load_feature_set(source: Source) -> FeatureSet:
    """Return the readable videos of `source`: a store's path, or features by video name."""
    if isinstance(source, FeatureSet):
        return source
    if isinstance(source, Mapping):
        store = MemoryStore(source)
        root = _get_common_directory(store.names)
        rows = (StoredRow(store, *pair) for pair in enumerate(store.read_records(root)))
        return FeatureSet([VideoRef(row.record.name, root, row) for row in rows])
    all_videos = iter_stored_videos(Store(location := resolve_location(source)))
    if not (videos := [video for video in all_videos if video.stored.record.is_whole_video]):
        raise NoVideosError(f"There is no video in {location}.")
    report_failures([video.stored.record for video in videos])
    readable = (video for video in videos if video.stored.record.frame_count)
    return FeatureSet(sorted(readable, key=lambda video: video.name))


def check_name_collisions(videos: Iterable[VideoRef]) -> None:
    """Raise an InputError if two feature matrices give one name in `videos` different rows."""
    first_rows: dict[str, StoredRow] = {}
    for video in videos:
        if (row := video.row) and isinstance(row.store, FeatureMatrix):
            first = first_rows.setdefault(video.name, row)
            if first.store.path == row.store.path:
                continue
            first_views, views = first.read_views().values(), row.read_views().values()
            if not all(map(np.array_equal, first_views, views, strict=False)):
                raise InputError(
                    f"{first.store.path} and {row.store.path} have different features for "
                    f"{quote_value(video.name)}. Give each video a unique name."
                )


def iter_stored_videos(store: Store) -> Iterator[VideoRef]:
    """Yield every row of `store`, including intervals and failed videos."""
    records = store.read_records()
    roots = _resolve_roots(records)
    for index, record in enumerate(records):
        row = StoredRow(store, index, record)
        yield VideoRef(record.name, roots[record.root], row, *record.interval)


def _resolve_roots(records: Sequence[VideoRecord]) -> dict[str, str]:
    """Map each root of `records` to the root of the collection that contains it.

    A video or directory that was added separately joins an enclosing root that has subdirectories.
    A root with its own background or unlabeled subdirectory is always a collection.
    """
    subdirectories: dict[str, set[str]] = defaultdict(set)
    for record in records:
        subdirectories[record.root].update(record.relative_path.split("/", 1)[:-1])
    roots: dict[str, str] = {}
    collections: list[str] = []
    for root, names in sorted(subdirectories.items()):
        while collections and not root.startswith(collections[-1]):
            collections.pop()
        has_reserved_name = any(x.lower() in BACKGROUND_NAMES | UNLABELED_NAMES for x in names)
        if has_reserved_name or (names and not collections):
            collections.append(root)
        roots[root] = collections[-1] if collections else root
    return roots


def _iter_source_videos(source: Location) -> Iterable[VideoRef]:
    name = str(source)
    if isinstance(source, Path) and not source.exists():
        raise InputError(f"{source} does not exist.")
    if is_matrix_path(source) and not os.path.isdir(source):
        return _iter_matrix_videos(FeatureMatrix(resolve_path(source)))
    if is_store(source):
        return (x for x in iter_stored_videos(Store(source)) if x.stored.record.is_whole_video)
    files: dict[str, FileStat | None] = {}
    if get_filesystem(name).is_directory(name):
        root, files = os.path.join(name, ""), scan_directory(name)
    elif _is_path_list(source):
        for entry in map(str, read_path_list(source)):
            is_directory = not has_video_suffix(entry) and get_filesystem(entry).is_directory(entry)
            files |= scan_directory(entry) if is_directory else {entry: None}
        root = _get_common_directory(list(files))
    else:
        root = os.path.join(os.path.dirname(name), "")
        files = {} if isinstance(source, str) and is_missing(name) else {name: None}
    return (VideoRef(path, root, file_stat=stat) for path, stat in files.items())


def _is_path_list(source: Location) -> bool:
    has_list_suffix = isinstance(source, Path) and source.suffix.lower() in LIST_SUFFIXES
    return has_list_suffix and os.path.exists(source) and not os.path.isdir(source)


def _iter_matrix_videos(matrix: FeatureMatrix) -> Iterator[VideoRef]:
    directory = _get_common_directory(matrix.names)
    # Without a common directory, the file's name is the root, and so names a concept.
    root = directory or os.path.join(matrix.path.with_suffix(""), "")
    for index, name in enumerate(matrix.names):
        # Video lengths are unknown, and equal frame counts disable the length correction.
        record = VideoRecord(directory, name.removeprefix(directory), frame_count=1)
        yield VideoRef(name, root, StoredRow(matrix, index, record))


def _select_clips(videos: list[VideoRef], clip_lists: dict[Location, list[str]]) -> list[VideoRef]:
    keys = [get_clip_key(video.name) for video in videos]
    available_keys = set(keys)
    for table, clips in clip_lists.items():
        missing = [clip for clip in clips if get_clip_key(clip) not in available_keys]
        if len(missing) == len(clips):
            raise InputError(
                f"No other source has a clip of {table}, such as {quote_value(clips[0])}. "
                "Pass the directory or store with its videos too."
            )
        if missing:
            names = " ".join(map(quote_value, missing[:MAX_LISTED_CLIPS]))
            logger.warning(
                "%d of the %d clips of %s are in no source, and were skipped: %s",
                *(len(missing), len(clips), table, names),
            )
    requested_keys = {get_clip_key(clip) for clips in clip_lists.values() for clip in clips}
    return [video for video, key in zip(videos, keys, strict=True) if key in requested_keys]


def _get_common_directory(names: list[str]) -> str:
    """Return the common directory of `names`. os.path.commonpath would normalize S3 URIs."""
    first, last = (x.split("/")[:-1] for x in (min(names, default=""), max(names, default="")))
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
    return "".join(f"{part}/" for part, _ in shared)
