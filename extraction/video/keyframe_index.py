"""Sample a long video through its keyframe index, without reading the rest of the file."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from ..sampling import Sampling
from .container import VideoPacket, get_format_name, iter_packets, open_video
from .decode_plan import compute_interval_edges
from .packet_scan import CORRUPT_FILE_CAUSE, MAX_CACHED_BYTES, get_frame_seconds
from .timeline import Timeline, check_duration
from .truncation import is_truncated

INDEXED_FORMATS = frozenset({"mov", "matroska"})


class KeyframeIndex(NamedTuple):
    """The keyframes that a container's index lists."""

    timeline: Timeline  # of the keyframes only
    seek_timestamps: list[int]  # for each keyframe, a timestamp inside its GOP
    first_pts: int


class IndexedPackets:
    """The keyframes of `path` that `index` lists. `resources` closes the container."""

    corruption: str | None = None
    is_truncated = False

    def __init__(self, path: Path, resources: ExitStack, index: KeyframeIndex) -> None:
        self._container, self.stream = resources.enter_context(open_video(path))
        self.timeline, self._seek_timestamps, self._first_pts = index

    def iter_from(self, keyframe_index: int) -> Iterator[tuple[int, VideoPacket]]:
        """Yield (index, packet) for each keyframe from `keyframe_index` on."""
        for index in range(keyframe_index, len(self._seek_timestamps)):
            self._container.seek(self._seek_timestamps[index], stream=self.stream)
            packet = next(iter_packets(self._container, self.stream), None)
            if packet is None or not packet.is_keyframe:
                self.corruption = CORRUPT_FILE_CAUSE
                continue
            if packet.pts is not None:
                # The keyframe of an open GOP is displayed later than the index implies.
                seconds = (packet.pts - self._first_pts) * float(self.stream.time_base)
                self.timeline.seconds[index] = seconds
            yield index, packet


def load_keyframe_index(
    path: Path, sampling: Sampling, on_progress: Callable[[], None]
) -> KeyframeIndex | None:
    """Return the index of `path`, or None if its packets must be scanned.

    The file must be large and complete, with a keyframe in every interval of `sampling`.
    `on_progress` is called for each packet that is read.
    """
    # The index does not list the frames of a burst.
    if sampling.motion or not sampling.allows_subsampling:
        return None
    if path.stat().st_size <= MAX_CACHED_BYTES:
        return None
    with open_video(path) as (container, stream), suppress(av.FFmpegError):
        is_indexed = get_format_name(container) in INDEXED_FORMATS
        if is_indexed and not is_truncated(path, container, stream):
            return _read_index(container, stream, sampling, on_progress)
    return None


def _read_index(
    container: InputContainer,
    stream: av.VideoStream,
    sampling: Sampling,
    on_progress: Callable[[], None],
) -> KeyframeIndex | None:
    first = next(iter_packets(container, stream), None)
    if first is None or first.pts is None or first.is_discard or not first.is_keyframe:
        return None
    container.seek(first.pts, stream=stream)  # Matroska loads its index at the first seek.
    entries = [entry for entry in stream.index_entries if entry.is_keyframe]
    pts = np.array([entry.timestamp for entry in entries if not entry.is_discard])
    if len(pts) < 2 or len(pts) < len(entries) or (np.diff(pts) <= 0).any():
        return None
    # MP4 indexes decoding times, which precede presentation times by a constant offset.
    pts += first.pts - pts[0]
    time_base = float(stream.time_base)
    seconds = (pts - first.pts) * time_base
    seek_timestamps = (pts + np.append(np.diff(pts), pts[-1] - pts[-2]) // 2).tolist()

    def covers_all_intervals(duration_seconds: float) -> bool:
        if duration_seconds <= (sampling.start_seconds or 0):
            return False
        edges = compute_interval_edges(duration_seconds, sampling)
        return bool(np.diff(seconds.searchsorted(edges)).all())

    if not covers_all_intervals((container.duration or 0) / av.time_base):
        return None
    container.seek(seek_timestamps[-1], stream=stream)
    last_pts = first.pts
    for packet in iter_packets(container, stream):
        on_progress()
        if packet.pts is not None and not packet.is_discard:
            last_pts = max(last_pts, packet.pts)
    duration_seconds = (last_pts - first.pts) * time_base + get_frame_seconds(stream)
    if duration_seconds <= seconds[-1] or not covers_all_intervals(duration_seconds):
        return None
    check_duration(duration_seconds)

    # With intra refresh, a packet that is flagged as a keyframe does not decode on its own.
    container.seek(seek_timestamps[len(pts) // 2], stream=stream)
    codec = stream.codec_context
    codec.thread_count = 1
    if not codec.decode(next(iter_packets(container, stream), None)) and not codec.decode(None):
        return None
    timeline = Timeline(seconds, np.arange(len(pts)), duration_seconds)
    return KeyframeIndex(timeline, seek_timestamps, first.pts)
