"""High-definition test footage, made from small real clips.

A short video is encoded once and its packets are looped, so minutes of footage take seconds to
generate and have a realistic decoding cost.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

FRAME_RATE = 30
NOISE_AMPLITUDE = 4
FIGURE_CONTRAST = 40  # in levels of luma
# Bit rates of streamed web video, in kbit/s.
BIT_RATES = {("h264", 720): 2500, ("h264", 1080): 5000, ("hevc", 720): 1500, ("hevc", 1080): 3000}


@dataclass(frozen=True)
class VideoFormat:
    codec: str
    height: int
    keyframe_interval_seconds: int

    @property
    def width(self) -> int:
        return self.height * 16 // 9

    @property
    def name(self) -> str:
        return f"{self.codec}_{self.height}p_key{self.keyframe_interval_seconds}s"


FORMATS = [
    VideoFormat(codec, height, interval) for codec, height in BIT_RATES for interval in (2, 8)
]


def encode_video(
    clips: Sequence[Path], video_format: VideoFormat, output_path: Path, seconds: int
) -> None:
    """Encode `seconds` of `clips`, enlarged and with noise, to `output_path`."""
    frames = _add_noise(_iter_planes(clips, video_format), video_format)
    encode_frames(frames, video_format, output_path, seconds)


def encode_frames(
    frames: Iterable[av.VideoFrame], video_format: VideoFormat, output_path: Path, seconds: int
) -> None:
    """Encode `seconds` of `frames` to `output_path`, with B-frames and a realistic bit rate."""
    interval = video_format.keyframe_interval_seconds * FRAME_RATE
    settings = f"keyint={interval}:min-keyint={interval}:scenecut=0:bframes=3"
    encoder, options = {
        "h264": ("libx264", {"preset": "veryfast", "x264-params": f"{settings}:ref=3:threads=1"}),
        "hevc": (
            "libx265",
            {
                "preset": "superfast",
                "x265-params": f"{settings}:pools=1:frame-threads=1:log-level=error",
            },
        ),
    }[video_format.codec]
    with av.open(output_path, "w", format="mp4") as container:
        stream = container.add_stream(encoder, rate=FRAME_RATE, options=options)
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.width, context.height = video_format.width, video_format.height
        context.pix_fmt = "yuv420p"
        context.bit_rate = 1000 * BIT_RATES[video_format.codec, video_format.height]
        for frame in itertools.islice(frames, seconds * FRAME_RATE):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def loop_video(input_path: Path, output_path: Path, loop_count: int, title: str = "") -> None:
    """Copy the packets of `input_path` repeatedly. `title` makes the content unique."""
    join_videos([input_path] * loop_count, output_path, title)


def join_videos(input_paths: Sequence[Path], output_path: Path, title: str = "") -> None:
    """Copy the packets of `input_paths`, which one encoder setting made, to `output_path`."""
    with av.open(output_path, "w", format="mp4") as target:
        target.metadata["title"] = title
        with av.open(input_paths[0]) as source:
            stream = target.add_stream_from_template(source.streams.video[0])
        end = 0
        for path in input_paths:
            offset = end
            with av.open(path) as source:
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                        end += packet.duration or 0
                        packet.stream = stream
                        target.mux(packet)


def iter_camera_frames(
    clip: Path, video_format: VideoFormat, figure_height: int, figure_seconds: float
) -> Iterator[av.VideoFrame]:
    """Return endless noisy frames of the first image of `clip`.

    A figure of `figure_height` pixels crosses its middle half in the first `figure_seconds`.
    """

    def iter_planes() -> Iterator[NDArray[np.uint8]]:
        background = next(_iter_planes([clip], video_format))
        top = (video_format.height - figure_height) // 2
        for index in itertools.count():
            planes = background.copy()
            if index < (frame_count := figure_seconds * FRAME_RATE):
                left = round(video_format.width * (0.25 + 0.5 * index / frame_count))
                figure = planes[top : top + figure_height, left : left + figure_height * 2 // 5]
                figure[:] = np.abs(figure.astype(int) - FIGURE_CONTRAST)
            yield planes

    return _add_noise(iter_planes(), video_format)


def _iter_planes(clips: Sequence[Path], video_format: VideoFormat) -> Iterator[NDArray[np.uint8]]:
    for clip in itertools.cycle(clips):
        with av.open(clip) as container:
            for frame in container.decode(video=0):
                resized = frame.reformat(video_format.width, video_format.height, "yuv420p")
                yield resized.to_ndarray().astype(np.uint8)


def _add_noise(
    images: Iterable[NDArray[np.uint8]], video_format: VideoFormat
) -> Iterator[av.VideoFrame]:
    # Upscaled frames are smooth; noise gives the encoder the detail that a camera would.
    rng, height, width = np.random.default_rng(0), video_format.height, video_format.width
    noise = rng.integers(0, 2 * NOISE_AMPLITUDE + 1, size=(2 * height, 2 * width), dtype=np.uint8)
    for index, planes in enumerate(images):
        top, left = rng.integers(height), rng.integers(width)
        luma = planes[:height]
        luma.clip(NOISE_AMPLITUDE, 255 - NOISE_AMPLITUDE, out=luma)
        luma -= NOISE_AMPLITUDE
        luma += noise[top : top + height, left : left + width]
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        frame.pts, frame.time_base = index, Fraction(1, FRAME_RATE)
        yield frame
