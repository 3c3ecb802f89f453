"""Decode the requested frames of a GOP, skipping unreferenced frames unless that fails."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import av
from av.video.frame import PictureType

from .container import DECODER_OPTIONS, VideoPacket, check_frame_size
from .decode_plan import FrameRequest, GopRequest
from .timeline import MAX_REORDERED_FRAMES, Timeline

# Some files flag predicted frames as keyframes. A true keyframe is rarely further back than this.
PREROLL_SECONDS = 12.0
PREDICTED_TYPES = (PictureType.P, PictureType.B)
# An orientation message (SEI) in their first keyframe may apply to the whole stream.
CODECS_WITH_SEI = frozenset({"h264", "hevc"})


class PacketSource(Protocol):
    """Random access to the packets of one video stream."""

    stream: av.VideoStream
    timeline: Timeline
    corruption: str | None
    is_truncated: bool

    def iter_from(self, keyframe_index: int) -> Iterator[tuple[int, VideoPacket]]: ...


class DecodedFrame(NamedTuple):
    """A frame at its coded size, and the geometry with which it is displayed."""

    image: av.VideoFrame
    pixel_aspect: float = 1.0
    display_matrix: bytes | None = None
    request_index: int = 0  # into the `frames` of its GopRequest


class FrameDecoder:
    """A decoder for `packets` that calls `on_progress` for each. `exact` disables skipping."""

    def __init__(
        self, packets: PacketSource, on_progress: Callable[[], None], *, exact: bool
    ) -> None:
        self._packets, self._on_progress, self._exact = packets, on_progress, exact
        self._codec = codec = packets.stream.codec_context
        self._header_size = (codec.width, codec.height)
        self._header_pixel_aspect = float(packets.stream.sample_aspect_ratio or 1)
        self._container_matrix = codec.coded_side_data.get("display_matrix")
        self._first_keyframe_index = int(packets.timeline.keyframe_indices[0])
        # The bitstream's own display matrices, of the latest and of the first keyframe.
        self._latest_matrix: bytes | None = None
        self._first_matrix: bytes | None = None
        self._needs_first_matrix = codec.name in CODECS_WITH_SEI and not self._container_matrix
        self.has_corrupt_frames = False
        codec.options = dict(DECODER_OPTIONS)
        codec.thread_count = 1
        codec.open(strict=False)

    def decode_gop(self, gop: GopRequest) -> Iterator[tuple[float, DecodedFrame]]:
        """Yield (seconds, frame) for each decodable frame of `gop`."""
        pending = deque(gop.frames)
        for decode in (self._decode_selected, self._decode_all):
            if pending:
                for seconds, image in decode(gop.keyframe_index, pending):
                    yield seconds, self._attach_geometry(image, len(gop.frames) - len(pending) - 1)

    def load_orientation(self, gop: GopRequest) -> None:
        """Decode the first keyframe for its orientation, unless `gop` will do so or it is known."""
        if self._needs_first_matrix and gop.keyframe_index != self._first_keyframe_index:
            index = self._first_keyframe_index
            deque(self._decode_range(index, index, None), maxlen=0)
            self._needs_first_matrix = False

    def _attach_geometry(self, image: av.VideoFrame, request_index: int) -> DecodedFrame:
        pixel_aspect = self._header_pixel_aspect
        if (image.width, image.height) != self._header_size:
            pixel_aspect = float(self._codec.sample_aspect_ratio or pixel_aspect)
        matrix = self._container_matrix or self._latest_matrix or self._first_matrix
        return DecodedFrame(image, pixel_aspect, matrix, request_index)

    def _decode_selected(
        self, keyframe_index: int, pending: deque[FrameRequest]
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """Decode only `pending` and their references, and stop at the first error."""
        requested = {request.packet_index for request in pending}
        seconds = self._packets.timeline.seconds
        decoded: dict[int, av.VideoFrame] = {}
        images = self._decode_range(
            keyframe_index, max(requested), None if self._exact else requested
        )
        for index, image in images:
            if image is None or image.is_corrupt or len(decoded) > MAX_REORDERED_FRAMES:
                return
            if (
                index == keyframe_index
                and image.pict_type in PREDICTED_TYPES
                and not image.key_frame
            ):
                return
            if index in requested:
                decoded[index] = image
            while pending and pending[0].packet_index in decoded:
                packet_index, request_seconds, _ = pending.popleft()
                yield max(request_seconds, float(seconds[packet_index])), decoded[packet_index]
                if not pending or pending[0].packet_index != packet_index:
                    del decoded[packet_index]

    def _decode_all(
        self, keyframe_index: int, pending: deque[FrameRequest]
    ) -> Iterator[tuple[float, av.VideoFrame]]:
        """Decode every frame from an earlier keyframe, and accept substitutes for `pending`."""
        times = self._packets.timeline.seconds
        keyframes = self._packets.timeline.keyframe_indices
        keyframes = keyframes[keyframes <= keyframe_index]
        preroll_keyframes = keyframes[times[keyframes] <= times[keyframe_index] - PREROLL_SECONDS]
        first_index = int(preroll_keyframes.max(initial=keyframes[0]))
        is_in_range = (times < max(request.end_seconds for request in pending)) & (times >= 0)
        last_index = int(is_in_range.nonzero()[0].max(initial=keyframe_index))
        for index, image in self._decode_range(first_index, last_index, None):
            if index >= keyframe_index and (image is None or image.is_corrupt):
                self.has_corrupt_frames = True
            seconds = float(times[index])
            while image is not None and pending and seconds >= times[pending[0].packet_index]:
                request = pending.popleft()
                if seconds < request.end_seconds:
                    yield max(seconds, request.seconds), image
            if not pending:
                return

    def _decode_range(
        self, first_index: int, last_index: int, requested: set[int] | None
    ) -> Iterator[tuple[int, av.VideoFrame | None]]:
        """Yield (timeline index, image), with None for each packet that fails to decode."""
        self._codec.flush_buffers()
        if not self._packets.timeline.uses_output_order:
            yield from self._decode_packets(first_index, last_index, requested)
            return
        images = self._decode_packets(first_index, last_index + MAX_REORDERED_FRAMES, None)
        for index, (_, image) in enumerate(images, first_index):
            yield index, image
            if index == last_index:
                return

    def _decode_packets(
        self, first_index: int, last_index: int, requested: set[int] | None
    ) -> Iterator[tuple[int, av.VideoFrame | None]]:
        for index, packet in self._packets.iter_from(first_index):
            is_requested = requested is None or index in requested
            self._codec.skip_frame = "DEFAULT" if is_requested else "NONREF"
            # The decoder copies pts to the frame, which identifies it after reordering.
            packet.pts = index
            yield from self._decode_packet(index, packet)
            if index >= last_index:
                break
        yield from self._decode_packet(last_index, None)

    def _decode_packet(
        self, index: int, packet: VideoPacket | None
    ) -> Iterator[tuple[int, av.VideoFrame | None]]:
        self._on_progress()
        try:
            images = self._codec.decode(packet)
        except av.FFmpegError:
            check_frame_size(self._codec.width, self._codec.height)
            yield index, None
            return
        for image in images:
            image_index = index if image.pts is None else min(max(image.pts, 0), index)
            if image.key_frame:
                side_data = image.side_data.get("DISPLAYMATRIX")
                self._latest_matrix = None if side_data is None else bytes(side_data)
                if self._needs_first_matrix and image_index == self._first_keyframe_index:
                    self._first_matrix, self._needs_first_matrix = self._latest_matrix, False
            yield image_index, image
