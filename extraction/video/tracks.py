"""Present the consecutive video tracks of a file as one video.

Almost every file has one. A transport stream has several if its video changes PID.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import cast

import numpy as np

from ..errors import UnreadableVideoError
from ..sampling import Sampling
from .decode_plan import FrameRequest, GopRequest
from .frame_decoder import DecodedFrame, FrameDecoder, PacketSource
from .keyframe_index import IndexedPackets, load_keyframe_index
from .packet_scan import CORRUPT_FILE_CAUSE, ClockRun, ScannedPackets
from .timeline import Timeline, check_duration
from .transport_stream import split_at_pid_changes

MAX_TRACK_COUNT = 100
CORRUPT_FRAMES_CAUSE = "some frames are corrupt"
NO_FRAME_CAUSE = "no frame can be decoded: the video data is corrupt or encrypted"


class TrackSequence:
    """The tracks of `path` on one timeline, opened for `sampling`.

    `resources` closes the containers, and `on_progress` is called for each packet.
    """

    def __init__(
        self, path: Path, sampling: Sampling, resources: ExitStack, on_progress: Callable[[], None]
    ) -> None:
        self._has_unreadable_track = False
        self._tracks = self._open_tracks(path, sampling, resources, on_progress)
        codecs = [track.stream.codec_context for track in self._tracks]
        self.frame_pixels = max(1, *(codec.width * codec.height for codec in codecs))
        timelines = [track.timeline for track in self._tracks]
        self._start_indices = [0, *accumulate(len(part.seconds) for part in timelines)]
        self._start_seconds = [0.0, *accumulate(part.duration_seconds for part in timelines)]
        self.timeline = timelines[0] if len(timelines) == 1 else self._concatenate(timelines)
        self._decoders = [
            FrameDecoder(track, on_progress, exact=sampling.exact) for track in self._tracks
        ]

    def decode_gop(
        self, gop: GopRequest, *, needs_orientation: bool = True
    ) -> Iterator[tuple[float, DecodedFrame]]:
        """Yield (seconds, frame) for `gop`. `needs_orientation` may cost one more keyframe."""
        track_index = bisect_right(self._start_indices, gop.keyframe_index) - 1
        offset, start = self._start_indices[track_index], self._start_seconds[track_index]
        requests = [
            FrameRequest(packet_index - offset, seconds - start, end_seconds - start)
            for packet_index, seconds, end_seconds in gop.frames
        ]
        decoder = self._decoders[track_index]
        gop = GopRequest(gop.keyframe_index - offset, requests)
        if needs_orientation:
            decoder.load_orientation(gop)
        for seconds, frame in decoder.decode_gop(gop):
            yield start + seconds, frame

    def find_track_stop(self, packet_index: int) -> int:
        """Return the index after the last packet of the track that has `packet_index`."""
        return self._start_indices[bisect_right(self._start_indices, packet_index)]

    def list_clock_runs(self) -> list[ClockRun]:
        """Return the clock runs of the tracks, which must have been opened for exact sampling."""
        return [
            ClockRun(run.start_seconds + start, run.shift_seconds - start, run.byte_range)
            for track, start in zip(self._tracks, self._start_seconds[:-1], strict=True)
            for run in cast(ScannedPackets, track).list_clock_runs()
        ]

    def describe_corruption(self) -> str | None:
        """Return the most specific cause of the corruption that was found so far, or None."""
        if self._tracks[-1].is_truncated:
            return f"the file is truncated after {self.timeline.duration_seconds:.1f} s"
        if self._has_unreadable_track or any(track.corruption for track in self._tracks):
            return CORRUPT_FILE_CAUSE
        if any(decoder.has_corrupt_frames for decoder in self._decoders):
            return CORRUPT_FRAMES_CAUSE
        return None

    def _open_tracks(
        self, path: Path, sampling: Sampling, resources: ExitStack, on_progress: Callable[[], None]
    ) -> list[PacketSource]:
        if index := load_keyframe_index(path, sampling, on_progress):
            return [IndexedPackets(path, resources, index)]
        main_track = ScannedPackets(path, resources, on_progress)
        byte_ranges = split_at_pid_changes(path, on_progress) if main_track.may_change_pid() else []
        if len(byte_ranges) <= 1:
            return [main_track]
        if len(byte_ranges) > MAX_TRACK_COUNT:
            raise UnreadableVideoError(
                f"the video has {len(byte_ranges):,} consecutive tracks; "
                f"the limit is {MAX_TRACK_COUNT}"
            )
        tracks: list[PacketSource] = []
        for byte_range in byte_ranges:
            try:
                tracks.append(ScannedPackets(path, resources, on_progress, byte_range))
            except UnreadableVideoError:
                self._has_unreadable_track = True
        return tracks or [main_track]

    def _concatenate(self, timelines: list[Timeline]) -> Timeline:
        check_duration(self._start_seconds[-1])
        seconds, keyframe_indices = [], []
        for index, timeline in enumerate(timelines):
            seconds.append(timeline.seconds + self._start_seconds[index])
            keyframe_indices.append(timeline.keyframe_indices + self._start_indices[index])
        return Timeline(
            np.concatenate(seconds), np.concatenate(keyframe_indices), self._start_seconds[-1]
        )
