"""Re-encode a time range of a video as an H.264/AAC MP4 file."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from ..clip_marker import CLIP_COMMENT
from ..errors import UnreadableVideoError
from ..sampling import Sampling
from .audio import SAMPLE_RATE, Samples, read_audio
from .cache import VideoCache
from .decode_plan import TOLERANCE_SECONDS, FrameRequest, group_by_gop
from .frame_decoder import DecodedFrame
from .preprocessing import apply_display_matrix, deinterlace_image, set_default_colorspace
from .tracks import NO_FRAME_CAUSE, TrackSequence

TICKS_PER_SECOND = 90_000
# Without B-frames, the duration of the last packet is that of the last frame.
ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "21", "bf": "0"}

type TimedPackets = Iterator[tuple[float, av.Packet[Any]]]


def write_clip(
    path: Path,
    output_path: str,
    *,
    start_seconds: float,
    end_seconds: float,
    cache: VideoCache,
    thread_count: int = 1,
    on_progress: Callable[[], None] = lambda: None,
) -> None:
    """Write the frames and audio of `path` from `start_seconds` to `end_seconds` to `output_path`.

    Times are those of `read_frames`. `cache` keeps the video open for further clips, the encoder
    uses `thread_count` threads, and `on_progress` is called for each packet.
    """

    def open_tracks(resources: ExitStack) -> TrackSequence:
        return TrackSequence(path, Sampling(exact=True), resources, on_progress)

    with cache.open_video(path, "clip", open_tracks, lambda _: True) as tracks:
        end_seconds = min(end_seconds, tracks.timeline.duration_seconds)
        if start_seconds >= end_seconds:
            raise UnreadableVideoError(
                f"the video ends at {end_seconds:g} s, before the clip at {start_seconds:g} s"
            )
        frames = _decode_frames(tracks, start_seconds, end_seconds)
        if (first := next(frames, None)) is None:
            raise UnreadableVideoError(NO_FRAME_CAUSE)
        audio = read_audio(path, tracks.list_clock_runs(), start_seconds, end_seconds, on_progress)
        with av.open(
            f"file:{output_path}", "w", "mp4", container_options={"movflags": "faststart"}
        ) as output:
            output.metadata["comment"] = CLIP_COMMENT
            stream = _add_video_stream(output, first[1], thread_count)
            frames = chain([(0.0, first[1])], frames)
            streams = [_encode_video(stream, frames, end_seconds - start_seconds)]
            if (first_samples := next(audio, None)) is not None:
                audio_stream = output.add_stream(
                    "aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout="stereo"
                )
                streams.append(_encode_audio(audio_stream, chain([first_samples], audio)))
            for _, packet in heapq.merge(*streams, key=itemgetter(0)):
                on_progress()
                output.mux(packet)


def _decode_frames(
    tracks: TrackSequence, start_seconds: float, end_seconds: float
) -> Iterator[tuple[float, DecodedFrame]]:
    """Yield each frame that is displayed in the range, and its time from `start_seconds`."""
    times = tracks.timeline.seconds
    first_seconds = times[times <= start_seconds + TOLERANCE_SECONDS].max(initial=0)
    indices = np.flatnonzero((times >= first_seconds) & (times < end_seconds - TOLERANCE_SECONDS))
    requests = [
        FrameRequest(index, times[index], times[index] + TOLERANCE_SECONDS)
        for index in indices[np.argsort(times[indices], kind="stable")].tolist()
    ]
    for gop in group_by_gop(tracks.timeline, requests):
        for seconds, frame in tracks.decode_gop(gop):
            yield seconds - start_seconds, frame


def _add_video_stream(
    output: OutputContainer, frame: DecodedFrame, thread_count: int
) -> av.VideoStream:
    """Add a stream with the upright, square-pixel size and the color tags of `frame`."""
    image = frame.image
    size = (image.width * frame.pixel_aspect, image.height)
    stream = output.add_stream("libx264", options={**ENCODER_OPTIONS})
    codec = stream.codec_context
    codec.width, codec.height = (
        2 * max(1, round(side / 2)) for side in (size[::-1] if _is_transposed(frame) else size)
    )
    codec.pix_fmt, codec.thread_count = "yuv420p", thread_count
    stream.time_base = codec.time_base = Fraction(1, TICKS_PER_SECOND)
    set_default_colorspace(image)
    codec.colorspace = Colorspace.ITU709 if image.format.is_rgb else image.colorspace
    codec.color_range = ColorRange.MPEG
    codec.color_trc, codec.color_primaries = image.color_trc, image.color_primaries
    return stream


def _is_transposed(frame: DecodedFrame) -> bool:
    return apply_display_matrix(np.zeros((1, 2), np.uint8), frame.display_matrix).shape != (1, 2)


def _convert_frame(
    frame: DecodedFrame, codec: av.VideoCodecContext, scaler: VideoReformatter
) -> av.VideoFrame:
    """Return `frame` upright, in the size and format of `codec`."""
    set_default_colorspace(frame.image)
    size = (codec.width, codec.height)
    image = scaler.reformat(
        deinterlace_image(frame.image),
        *(size[::-1] if _is_transposed(frame) else size),
        format="yuv420p",
        dst_colorspace=codec.colorspace,
        dst_color_range=ColorRange.MPEG,
        threads=1,
    )
    if frame.display_matrix is None:
        return image
    planes = [
        np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
        for plane in image.planes
    ]
    upright = [apply_display_matrix(plane, frame.display_matrix).ravel() for plane in planes]
    return av.VideoFrame.from_ndarray(np.concatenate(upright).reshape(-1, codec.width), "yuv420p")


def _encode_video(
    stream: av.VideoStream, frames: Iterable[tuple[float, DecodedFrame]], duration_seconds: float
) -> TimedPackets:
    scaler, time_base = VideoReformatter(), Fraction(1, TICKS_PER_SECOND)
    previous_pts = -1
    packets: list[av.Packet[av.VideoStream]] = []
    for seconds, frame in frames:
        if (pts := round(seconds * TICKS_PER_SECOND)) <= previous_pts:
            continue
        image = _convert_frame(frame, stream.codec_context, scaler)
        image.pts, image.time_base, image.pict_type = pts, time_base, PictureType.NONE
        previous_pts = pts
        # The latest packet is withheld, because the last one needs its duration set.
        packets += stream.encode(image)
        yield from ((seconds, packet) for packet in packets[:-1])
        del packets[:-1]
    packets += stream.encode()
    packets[-1].duration = max(1, round(duration_seconds * TICKS_PER_SECOND) - previous_pts)
    yield from ((duration_seconds, packet) for packet in packets)


def _encode_audio(stream: av.AudioStream, blocks: Iterable[Samples]) -> TimedPackets:
    position = 0
    for samples in blocks:
        # The encoder rejects the NaN that corrupt audio can decode to.
        frame = av.AudioFrame.from_ndarray(np.nan_to_num(samples).clip(-1, 1), "fltp", "stereo")
        frame.sample_rate, frame.pts = SAMPLE_RATE, position
        position += frame.samples
        yield from ((position / SAMPLE_RATE, packet) for packet in stream.encode(frame))
    yield from ((position / SAMPLE_RATE, packet) for packet in stream.encode())
