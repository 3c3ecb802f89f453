"""List a video's packets without decoding them, and read those that a decode plan needs.

The timeline comes from the packets, because headers often state a wrong duration or frame count.
"""

import math
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Final, NamedTuple

import av
import numpy as np
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from ..errors import UnreadableVideoError
from .container import STILL_IMAGE_CAUSE, VideoPacket, get_format_name, iter_packets, open_video
from .decode_plan import MIN_HOLD_SECONDS
from .timeline import MAX_DURATION_SECONDS, Timeline, build_timeline
from .truncation import is_truncated

MAX_PACKET_COUNT = 25_000_000
# A file within both limits is read once, and its packets stay in memory.
MAX_CACHED_BYTES = 16 << 20
MAX_CACHED_PACKETS = 50_000
# Skipping this many packets is as fast as seeking.
MAX_SKIPPED_PACKETS = 16
DEFAULT_FPS = 25
# These store only the decoding order, which differs from the display order if there are B-frames.
FORMATS_WITHOUT_PTS = frozenset({"avi", "asf", "h264", "hevc", "vvc", "dhav"})
STREAMING_FORMATS = frozenset({"mpegts", "mpeg", "flv", "live_flv", "dhav"})
ANIMATION_FORMATS = frozenset({"gif", "apng", "webp_anim"})
JPEG_FORMATS = frozenset({"jpeg_pipe", "mjpeg"})
# A photo may be followed by a thumbnail or a depth map.
MIN_JPEG_FRAME_COUNT = 3
# Bounds on the size of a frame in a transport stream, relative to its payload, and on the
# interleaved data that follows it, relative to the median distance between frames.
MAX_TS_OVERHEAD = 1.2
MAX_INTERLEAVE_RATIO = 4
MAX_BOUNDARY_BYTES = 80
MIN_CLOCK_SHIFT_SECONDS = 0.01
NEW_EXTRADATA: Final = "new_extradata"
CORRUPT_FILE_CAUSE = "part of the file is missing or corrupt"


class ClockRun(NamedTuple):
    """From `start_seconds` on, container timestamps are timeline times plus `shift_seconds`."""

    start_seconds: float
    shift_seconds: float
    byte_range: range | None


def get_frame_seconds(stream: av.VideoStream) -> float:
    """Return the nominal duration of one frame of `stream`."""
    return 1 / float(stream.guessed_rate or stream.average_rate or DEFAULT_FPS)


class ScannedPackets:
    """All packets of the main video stream of `path`, or of its `byte_range`.

    Construction reads the data once, and calls `on_progress` for each packet. `resources` closes
    the containers.
    """

    def __init__(
        self,
        path: Path,
        resources: ExitStack,
        on_progress: Callable[[], None],
        byte_range: range | None = None,
    ) -> None:
        self._path, self._byte_range, self._on_progress = path, byte_range, on_progress
        self._container, self.stream = resources.enter_context(open_video(path, byte_range))
        self._demuxed_stream = self.stream
        self._format_name = get_format_name(self._container)
        self._reopened = resources.enter_context(ExitStack())
        self._cache: list[VideoPacket] | None = None
        self._pts, self._offsets, self._sizes = array("d"), array("q"), array("q")
        self._extradata = {0: self.stream.codec_context.extradata or b""}
        self._can_seek = True
        self.corruption: str | None = None
        with av.logging.Capture() as log:
            self.timeline = self._scan_packets()
        if any(name == self._container.format.name for _, name, _ in log):
            self._mark_corrupt()
        self.is_truncated = is_truncated(path, self._container, self.stream)
        self._remaining_packets: Iterator[VideoPacket] = iter(())
        self._next_index = len(self._pts)

    def iter_from(self, keyframe_index: int) -> Iterator[tuple[int, VideoPacket]]:
        """Yield (index, packet) from `keyframe_index` on. This invalidates earlier iterators."""
        for index, packet in self._read_packets(keyframe_index):
            if index == keyframe_index and len(self._extradata) > 1:
                self._attach_extradata(index, packet)
            yield index, packet

    def may_change_pid(self) -> bool:
        """Return whether this is a transport stream with a long range that lacks `stream`."""
        if self._format_name != "mpegts":
            return False
        offsets, sizes = np.array(self._offsets), np.array(self._sizes)
        order = np.argsort(offsets)[np.count_nonzero(offsets == 0) :]
        distances = np.diff(offsets[order], prepend=0, append=self._container.size or 0)
        unexplained_bytes = distances - MAX_TS_OVERHEAD * np.append(0, sizes[order])
        threshold = MAX_INTERLEAVE_RATIO * np.median(distances)
        return len(order) < MAX_INTERLEAVE_RATIO or bool(unexplained_bytes.max() > threshold)

    def list_clock_runs(self) -> list[ClockRun]:
        """Return the parts of the timeline between timestamp discontinuities, in order."""
        time_base = float(self.stream.time_base)
        indices = np.flatnonzero(np.isfinite(self.timeline.seconds) & np.isfinite(self._pts))
        if not len(indices):
            return [ClockRun(0.0, (self.stream.start_time or 0) * time_base, self._byte_range)]
        seconds = self.timeline.seconds[indices]
        shifts = np.array(self._pts)[indices] * time_base - seconds
        starts = np.flatnonzero(np.abs(np.diff(shifts)) > MIN_CLOCK_SHIFT_SECONDS) + 1
        byte_ranges = [self._byte_range] * (len(starts) + 1)
        if len(starts) and self._format_name in ("mpegts", "mpeg"):
            # Timestamps may repeat in these formats, but any byte range can be demuxed alone.
            track = self._byte_range or range(self._path.stat().st_size)
            offsets = np.maximum.accumulate(self._offsets)[indices[starts]].tolist()
            byte_ranges = [track[low:high] for low, high in pairwise([0, *offsets, None])]
        start_seconds = [0.0, *seconds[starts].tolist()]
        return list(
            map(ClockRun, start_seconds, shifts[[0, *starts]].tolist(), byte_ranges, strict=True)
        )

    def _scan_packets(self) -> Timeline:
        stream = self.stream
        dts, durations, flags = array("d"), array("q"), array("b")
        cache: list[VideoPacket] = []
        free_bytes = MAX_CACHED_BYTES if self._path.stat().st_size <= MAX_CACHED_BYTES else 0
        for packet in iter_packets(self._container, stream, on_error=self._handle_demuxer_error):
            if packet.is_keyframe and packet.has_sidedata(NEW_EXTRADATA):
                self._extradata[len(dts)] = bytes(packet.get_sidedata(NEW_EXTRADATA))
            self._pts.append(math.nan if packet.pts is None else packet.pts)
            dts.append(math.nan if packet.dts is None else packet.dts)
            durations.append(packet.duration or 0)
            self._offsets.append(packet.pos or 0)
            self._sizes.append(size := packet.size)
            flags.extend((packet.is_keyframe, packet.is_discard, packet.is_corrupt))
            free_bytes -= size
            if free_bytes >= 0 and len(cache) < MAX_CACHED_PACKETS:
                cache.append(packet)
            if len(dts) > MAX_PACKET_COUNT:
                raise UnreadableVideoError(f"the video has more than {MAX_PACKET_COUNT:,} frames")
            self._on_progress()
        if self._format_name in JPEG_FORMATS and len(dts) < MIN_JPEG_FRAME_COUNT:
            raise UnreadableVideoError(STILL_IMAGE_CAUSE)
        if len(cache) == len(dts):
            self._cache = cache
        is_keyframe, is_discarded, is_corrupt = np.array(flags, bool).reshape(-1, 3).T
        if self._format_name == "mpegts":
            # Concatenating intact files breaks the continuity counter just before a keyframe.
            is_corrupt[:-1] &= ~is_keyframe[1:]
            is_corrupt[:-2] &= ~is_keyframe[2:]
        if is_corrupt.any():
            self._mark_corrupt()
        time_base = float(stream.time_base)
        # The DHAV demuxer gives every packet a duration of 1.
        last_ticks = 0 if self._format_name == "dhav" else max([0, *durations[-1:]])
        timeline = build_timeline(
            np.array(self._pts) * time_base,
            np.array(dts) * time_base,
            is_keyframe,
            ~(is_discarded | is_corrupt),
            last_frame_seconds=last_ticks * time_base,
            frame_seconds=get_frame_seconds(stream),
            allows_discontinuities=self._format_name in STREAMING_FORMATS,
        )
        # With B-frames, muxers attach the final duration to either of these two packets.
        final_ticks = max(durations[-1], durations[timeline.seconds.argmax()])
        timeline = self._extend_last_frame(timeline, final_ticks * time_base)
        if self._format_name in FORMATS_WITHOUT_PTS and stream.codec_context.has_b_frames:
            seconds = timeline.seconds[np.isfinite(timeline.seconds)]
            timeline = replace(timeline, uses_output_order=bool(all(np.diff(seconds) >= 0)))
        return timeline

    def _extend_last_frame(self, timeline: Timeline, hold_seconds: float) -> Timeline:
        """Apply a long `hold_seconds` of the last frame, if the file confirms it."""
        duration_seconds = round(float(timeline.seconds.max()) + hold_seconds, 6)
        header_seconds = (self._container.duration or 0) / av.time_base
        is_confirmed = (
            self._format_name in ANIMATION_FORMATS
            or abs(duration_seconds - header_seconds) < MIN_HOLD_SECONDS
        )
        is_long = hold_seconds > MIN_HOLD_SECONDS and duration_seconds > timeline.duration_seconds
        if is_long and is_confirmed and duration_seconds <= MAX_DURATION_SECONDS:
            return replace(timeline, duration_seconds=duration_seconds)
        return timeline

    def _handle_demuxer_error(self) -> None:
        # The multipart JPEG demuxer also fails at the boundary line that ends an intact file.
        end = self._offsets[-1] + self._sizes[-1] if self._sizes else 0
        if self._format_name != "mpjpeg" or self._path.stat().st_size - end > MAX_BOUNDARY_BYTES:
            self._mark_corrupt()

    def _mark_corrupt(self) -> None:
        self.corruption = CORRUPT_FILE_CAUSE

    def _read_packets(self, start_index: int) -> Iterator[tuple[int, VideoPacket]]:
        if self._cache is not None:
            yield from enumerate(islice(self._cache, start_index, None), start_index)
            return
        if not 0 <= start_index - self._next_index <= MAX_SKIPPED_PACKETS:
            self._reposition_demuxer(start_index)
        for packet in islice(self._remaining_packets, len(self._pts) - self._next_index):
            self._next_index += 1
            self._on_progress()
            if self._next_index > start_index:
                yield self._next_index - 1, packet

    def _attach_extradata(self, index: int, packet: VideoPacket) -> None:
        """Attach the current codec parameters: the packet that changed them may be skipped."""
        extradata = self._extradata[max(start for start in self._extradata if start <= index)]
        data_type = packet_sidedata_type_from_literal(NEW_EXTRADATA)
        side_data = PacketSideData(data_type, len(extradata))  # type: ignore[call-arg]
        side_data.update(extradata)
        packet.set_sidedata(side_data)

    def _reposition_demuxer(self, keyframe_index: int) -> None:
        """Seek to `keyframe_index`. If seeking fails, read sequentially, reopening if needed."""
        if self._can_seek:
            indices = self.timeline.keyframe_indices
            earlier_index = int(indices[max(0, int(indices.searchsorted(keyframe_index)) - 2)])
            # In a format without an index, a seek may overshoot the requested time.
            if any(self._seek(keyframe_index, start) for start in (keyframe_index, earlier_index)):
                return
            self._can_seek = keyframe_index == earlier_index
        elif keyframe_index >= self._next_index:
            return
        self._reopened.close()
        self._container, self._demuxed_stream = self._reopened.enter_context(
            open_video(self._path, self._byte_range)
        )
        self._remaining_packets = iter_packets(self._container, self._demuxed_stream)
        self._next_index = 0

    def _seek(self, target_index: int, start_index: int) -> bool:
        """Seek to the time of `start_index`, and return whether `target_index` was then found."""
        offset = self._offsets[target_index]
        if math.isnan(self._pts[start_index]) or not offset:
            return False
        with suppress(av.FFmpegError):
            self._container.seek(int(self._pts[start_index]), stream=self._demuxed_stream)
            packets = iter_packets(self._container, self._demuxed_stream)
            for packet in packets:
                self._on_progress()
                if packet.pos == offset and packet.pts == self._pts[target_index]:
                    self._remaining_packets = chain([packet], packets)
                    self._next_index = target_index
                    return True
                if (packet.pos or 0) > offset:
                    break
        return False
