"""Long videos, concatenated from clips."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 320, 240


def concatenate_clips(clips: Sequence[Path], path: Path) -> list[int]:
    """Write `clips` to `path` at 1 frame/s, and return each one's duration in seconds."""
    with av.open(path, "w", format="mp4") as container:
        stream = container.add_stream("libx264", 1, {"crf": "16", "preset": "ultrafast"})
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for clip in clips:
            for planes in _sample_frames(clip):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return [len(_sample_frames(clip)) for clip in clips]


@cache
def _sample_frames(clip: Path) -> list[NDArray[np.uint8]]:
    frames: list[NDArray[np.uint8]] = []
    with av.open(str(clip)) as container:
        for frame in container.decode(video=0):
            if (frame.time or 0) >= len(frames):
                frames.append(
                    frame.reformat(WIDTH, HEIGHT, "yuv420p").to_ndarray().astype(np.uint8)
                )
    return frames
