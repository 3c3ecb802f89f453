"""A store's rows by name and by content, to decide which videos need no extraction."""

from collections import defaultdict

from eventsift.encoding.filesystem import FileIdentity, FileStat, get_filesystem, is_missing
from eventsift.encoding.store.schema import VideoRecord, Views
from eventsift.encoding.store.segments import get_segment_key
from eventsift.encoding.store.writer import StoreWriter
from eventsift.extraction.sampling import Sampling
from eventsift.pipeline.options import find_most_common_sampling
from eventsift.sources.video_ref import VideoRef

# A name or a fingerprint, and the interval that a row of format version 1 may have.
type _Key = tuple[str | None, tuple[float | None, float | None]]


class StoreIndex:
    """The rows of `writer`, for a run that samples by `sampling`.

    With `resample`, a row with another sampling is stale. With `retry`, so is a failed or partial
    one. With `require_segments`, so is one that has vectors and no segments.
    """

    def __init__(
        self,
        writer: StoreWriter,
        sampling: Sampling,
        *,
        resample: bool,
        retry: bool,
        require_segments: bool = True,
    ) -> None:
        self.writer, self.sampling = writer, sampling
        self._resample, self._retry = resample, retry
        self._require_segments = require_segments
        self._by_name: dict[_Key, VideoRecord] = {}
        self._reusable: dict[_Key, VideoRecord] = {}
        self._move_candidates: dict[_Key, list[VideoRecord]] = defaultdict(list)
        for record in writer.records.values():
            self._add(record, is_reusable=self._is_complete(record))
            self._move_candidates[record.fingerprint, record.interval].append(record)

    def get_record(self, video: VideoRef) -> VideoRecord | None:
        """Return the row that has the name and interval of `video`."""
        return self._by_name.get((video.name, video.interval))

    def get_reusable_sizes(self) -> set[int]:
        """Return the file sizes of the rows whose vectors another file could reuse."""
        return {record.identity.stat.size for record in self._reusable.values() if record.identity}

    def is_final(self, record: VideoRecord) -> bool:
        """Return whether this run keeps `record`, provided that its file is unchanged."""
        # A file that could not be opened is cheap to retry, and the fault is often transient.
        if record.identity is None or (self._retry and record.status != "ok"):
            return False
        return not self._resample or self._has_same_sampling(record)

    def is_current(self, video: VideoRef) -> bool:
        """Return whether the row of `video` is up to date, judged without reading the file."""
        record = self.get_record(video)
        if record is None or record.identity is None or not self._is_complete(record):
            return False
        return record.identity.stat == stat_video(video)

    def reuse_cached(self, video: VideoRef, identity: FileIdentity) -> bool:
        """Give a moved, touched or copied `video` the vectors of its content, if there are any."""
        source = self._find_previous(video, identity)
        if not (
            source
            and source.fingerprint == identity.fingerprint
            and source.frame_count
            and self._is_complete(source)
        ):
            source = self._reusable.get((identity.fingerprint, video.interval))
        if source:
            self.put(video, source._replace(identity=identity), None, copy_from=source)
        return source is not None

    def put(
        self,
        video: VideoRef,
        record: VideoRecord,
        views: Views | None,
        *,
        copy_from: VideoRecord | None = None,
        detect_move: bool = True,
    ) -> None:
        """Write `record` as the row of `video`, with `views` or the vectors of row `copy_from`.

        With `detect_move`, it replaces the row of a missing file that has the same content.
        """
        previous = self._find_previous(video, record.identity if detect_move else None)
        if previous:
            is_failure = views is None and copy_from is None
            if is_failure and previous.frame_count and _is_unchanged(previous, video, record):
                return  # An unmounted disk or a hung decoder must not cost good vectors.
            del self._by_name[previous.name, previous.interval]
            if self._reusable.get((previous.fingerprint, previous.interval)) is previous:
                del self._reusable[previous.fingerprint, previous.interval]
        record = video.apply_name(record)._replace(row_id=previous.row_id if previous else None)
        if copy_from and copy_from.row_id is not None:
            self._add(self.writer.put_copy(record, copy_from.row_id), is_reusable=True)
        else:
            self._add(self.writer.put(record, views), is_reusable=True)

    def _find_previous(self, video: VideoRef, identity: FileIdentity | None) -> VideoRecord | None:
        """Return the row of `video`, or else that of a missing file with the same content."""
        if (record := self.get_record(video)) or identity is None:
            return record
        candidates = self._move_candidates.get((identity.fingerprint, video.interval), [])
        while candidates:
            record = candidates[-1]
            if self._by_name.get((record.name, record.interval)) is record and is_missing(
                record.name
            ):
                return record
            candidates.pop()
        return None

    def _add(self, record: VideoRecord, *, is_reusable: bool) -> None:
        self._by_name[record.name, record.interval] = record
        if is_reusable and record.frame_count and self._has_same_sampling(record):
            self._reusable[record.fingerprint, record.interval] = record

    def lacks_segments(self, record: VideoRecord) -> bool:
        """Return whether `record` has vectors, and this run would add its segments."""
        is_needed = self._require_segments and record.frame_count > 0
        return is_needed and not self.writer.has_segments(get_segment_key(record))

    def _is_complete(self, record: VideoRecord) -> bool:
        return self.is_final(record) and not self.lacks_segments(record)

    def _has_same_sampling(self, record: VideoRecord) -> bool:
        expected = self.sampling.fps, self.sampling.max_frames, self.sampling.exact
        return (record.fps, record.max_frames, record.exact) == expected


def find_store_sampling(writer: StoreWriter) -> Sampling | None:
    """Return the sampling of most rows of `writer`, or None if it has none."""
    return find_most_common_sampling(
        writer.records.values(), lambda record: writer.has_segments(get_segment_key(record))
    )


def stat_video(video: VideoRef) -> FileStat | None:
    """Return the stat of the file of `video`, or None if it is inaccessible."""
    try:
        return video.file_stat or get_filesystem(video.name).stat(video.name)
    except OSError:
        return None


def _is_unchanged(previous: VideoRecord, video: VideoRef, record: VideoRecord) -> bool:
    if record.identity:
        return record.fingerprint == previous.fingerprint
    return stat_video(video) in (None, previous.identity and previous.identity.stat)
