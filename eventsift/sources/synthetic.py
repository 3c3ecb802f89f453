"""Draw the small, plainly synthetic video collection that the demo runs on."""

import colorsys
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

SEED = 0
WIDTH, HEIGHT = 256, 192
CLIP_SECONDS = 5
EVENT_SECONDS = 3
FRAMES_PER_SECOND = 4
CLUTTER_SHAPE_COUNT = 7
# One thread gives the same bytes whatever the number of cores.
X264_OPTIONS = {"preset": "ultrafast", "threads": "1"}

# Clips of each event, and of background.
TRAIN_CLIP_COUNTS = (3, 8)
UNLABELED_CLIP_COUNTS = (3, 9)
TEST_CLIP_COUNTS = (4, 10)

type Color = tuple[int, int, int]
type Point = tuple[float, float]
# Draws an event around a center, given its radius, its rotation in turns and its color.
type DrawFunction = Callable[[ImageDraw.ImageDraw, Point, float, float, Color], None]


def _draw_wheel(
    canvas: ImageDraw.ImageDraw, center: Point, radius: float, turns: float, color: Color
) -> None:
    canvas.circle(center, radius, outline=color, width=6)
    for spoke in range(12):
        canvas.line(
            [center, _get_circle_point(center, radius, turns + spoke / 12)], fill=color, width=2
        )


def _draw_waves(
    canvas: ImageDraw.ImageDraw, center: Point, radius: float, turns: float, color: Color
) -> None:
    x_offsets = np.linspace(-radius, radius, 60)
    y_offsets = 5 * np.sin(math.tau * (turns + x_offsets / 24))
    for row_offset in np.linspace(-0.8 * radius, 0.8 * radius, 6):
        points = zip(center[0] + x_offsets, center[1] + row_offset + y_offsets, strict=True)
        canvas.line(list(points), fill=color, width=3)


def _draw_swarm(
    canvas: ImageDraw.ImageDraw, center: Point, radius: float, turns: float, color: Color
) -> None:
    golden_turn = (3 - math.sqrt(5)) / 2
    for dot in range(40):
        distance = radius * math.sqrt(dot / 40)
        canvas.circle(_get_circle_point(center, distance, turns + dot * golden_turn), 3, fill=color)


EVENTS: dict[str, DrawFunction] = {
    "spinning_wheel": _draw_wheel,
    "rolling_waves": _draw_waves,
    "swirling_swarm": _draw_swarm,
}


def write_synthetic_collection(directory: Path) -> None:
    """Write `train/` and `test/` in `directory`, with a subdirectory per event and `background`.

    `train/unlabeled/` holds clips of all kinds, with names that do not reveal their event.
    """
    rng = np.random.default_rng(SEED)
    for index, (subdirectory, event) in enumerate(_iter_clip_labels()):
        path = directory / subdirectory / f"synthetic_{index:03d}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        _write_video(path, _draw_frames(EVENTS.get(event), rng))


def _iter_clip_labels() -> Iterator[tuple[str, str]]:
    parts = {
        "train/{}": TRAIN_CLIP_COUNTS,
        "train/unlabeled": UNLABELED_CLIP_COUNTS,
        "test/{}": TEST_CLIP_COUNTS,
    }
    for subdirectory, (event_count, background_count) in parts.items():
        for event in [*EVENTS] * event_count + ["background"] * background_count:
            yield subdirectory.format(event), event


def _draw_frames(
    draw_event: DrawFunction | None, rng: np.random.Generator
) -> Iterator[Image.Image]:
    """Yield a block that moves over a random scene, replaced by `draw_event` for a part of it."""
    is_dark = rng.random() < 0.5
    scene = Image.new("RGB", (WIDTH, HEIGHT), _sample_color(rng, is_dark=is_dark))
    canvas = ImageDraw.Draw(scene)
    for _ in range(CLUTTER_SHAPE_COUNT):
        circle = (rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT), rng.uniform(12, 50))
        sides, degrees = int(rng.integers(3, 8)), rng.uniform(0, 360)
        canvas.regular_polygon(
            circle, sides, degrees, fill=_sample_color(rng, is_dark=rng.random() < 0.5)
        )

    color = _sample_color(rng, is_dark=not is_dark)
    radius = rng.uniform(36, 60)
    start, end = rng.uniform((radius, radius), (WIDTH - radius, HEIGHT - radius), size=(2, 2))
    first_turn, turns = rng.random(), rng.uniform(-1, 1)
    onset = rng.integers(CLIP_SECONDS - EVENT_SECONDS + 1)
    for seconds in np.arange(CLIP_SECONDS * FRAMES_PER_SECOND) / FRAMES_PER_SECOND:
        draw = draw_event if draw_event and 0 <= seconds - onset < EVENT_SECONDS else _draw_block
        progress = seconds / CLIP_SECONDS
        frame = scene.copy()
        canvas = ImageDraw.Draw(frame)
        x, y = start + progress * (end - start)
        draw(canvas, (x, y), radius, first_turn + progress * turns, color)
        yield frame


def _draw_block(
    canvas: ImageDraw.ImageDraw, center: Point, radius: float, turns: float, color: Color
) -> None:
    """Draw the distractor, so that a moving shape alone does not indicate an event."""
    canvas.regular_polygon((*center, radius), 4, 360 * turns, outline=color, width=4)


def _write_video(path: Path, frames: Iterator[Image.Image]) -> None:
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264",
            FRAMES_PER_SECOND,
            X264_OPTIONS,
            width=WIDTH,
            height=HEIGHT,
            pix_fmt="yuv420p",
        )
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame), "rgb24")))
        container.mux(stream.encode())


def _get_circle_point(center: Point, radius: float, turns: float) -> Point:
    angle = math.tau * turns
    return center[0] + radius * math.cos(angle), center[1] + radius * math.sin(angle)


def _sample_color(rng: np.random.Generator, *, is_dark: bool) -> Color:
    lightness = rng.uniform(0.1, 0.35) if is_dark else rng.uniform(0.6, 0.9)
    red, green, blue = colorsys.hls_to_rgb(rng.random(), lightness, rng.uniform(0.3, 1))
    return round(255 * red), round(255 * green), round(255 * blue)
