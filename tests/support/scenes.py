"""A model of two synthetic events, and videos that show them at known times."""

from functools import cache

import numpy as np

import eventsift
from tests.support.clips import draw_frame, write_clip

EVENTS = ("checks", "stripes")


def draw_scene(kind, seed=0, seconds=0):
    if kind not in EVENTS:
        return draw_frame(seed, seconds)
    y, x = np.mgrid[:120, :160] + 3 * seconds + seed
    pattern = (x // 10 + (y // 10 if kind == "checks" else 0)) % 2
    return (draw_frame(seed, seconds) // 2 + 120 * pattern[..., None]).astype(np.uint8)


def write_scenes(path, *scenes, seed=0):
    """Write a video at 1 frame per second that shows each (kind, seconds) of `scenes` in order."""
    kinds = [kind for kind, seconds in scenes for _ in range(seconds)]
    frames = [draw_scene(kind, seed, second) for second, kind in enumerate(kinds)]
    return write_clip(path, frames, fps=1, options={"g": "4"})


def write_slides(path, duration_seconds, seed=0):
    """Write a long video of still scenes, whose repeated frames need no inference."""
    frames = [draw_frame(seed + second // 100, size=(32, 32)) for second in range(duration_seconds)]
    return write_clip(path, frames, fps=1, options={"crf": "0"})


@cache
def get_trained_model(base_directory):
    """Return the model's path. Its directory also contains `train/` and `model.store`."""
    directory = base_directory / "drawn"
    for seed, kind in enumerate([*EVENTS] * 3 + ["background"] * 6):
        write_scenes(directory / "train" / kind / f"{seed}.mp4", (kind, 1), seed=seed)
    return eventsift.train(directory / "train", out=directory / "model", progress=False).model
