"""Clips that show nothing, in which no detector should find its event."""

from functools import partial
from pathlib import Path

import av
import numpy as np

from tools.common.cache import ensure_cached

# By name: the RGB color, and the standard deviation of the sensor noise.
BLANK_CLIPS = {
    "black": ((0, 0, 0), 0),
    "white": ((255, 255, 255), 0),
    "gray": ((128, 128, 128), 0),
    "blue": ((0, 0, 255), 0),
    "dark_noise": ((16, 16, 16), 6),
    "static": ((128, 128, 128), 60),
}
WIDTH, HEIGHT, FRAME_RATE, FRAME_COUNT = 320, 240, 15, 30


def get_blank_clips(directory: Path) -> list[Path]:
    """Return the blank clips in `directory`, after writing any that are missing."""
    return [
        ensure_cached(directory / f"{name}.mp4", partial(_write_clip, *appearance))
        for name, appearance in BLANK_CLIPS.items()
    ]


def _write_clip(color: tuple[int, int, int], noise_std: float, path: Path) -> None:
    rng = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, width=WIDTH, height=HEIGHT)
        for _ in range(FRAME_COUNT):
            pixels = np.clip(color + rng.normal(0, noise_std, (HEIGHT, WIDTH, 1)), 0, 255)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8))))
        container.mux(stream.encode())
