"""Writing small videos."""

from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import wraps

import av
import numpy as np

FAST_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "16"},
    "libx265": {"preset": "ultrafast", "crf": "16", "x265-params": "log-level=none:pools=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "16", "b": "0"},
    "libsvtav1": {"preset": "12", "crf": "16", "svtav1-params": "lp=1"},
}


def draw_frame(seed=0, seconds=0.0, *, size=(160, 120)):
    """Return asymmetric moving color waves that depend on `seed` and `seconds`, not on `size`."""
    rng = np.random.default_rng(seed)
    x_frequency, y_frequency = rng.uniform(4, 14, (2, 2, 3)) * rng.choice([-1, 1], (2, 2, 3))
    phase, speed = rng.uniform(0, 6, (2, 3)), rng.uniform(0.4, 0.9, (2, 3))
    x, y = ((np.arange(side)[:, None, None] + 0.5) / side for side in size)
    columns = np.sin(x * x_frequency + phase + speed * seconds).astype(np.float32)
    rows = np.cos(y * y_frequency + phase).astype(np.float32)
    waves = rows[:, None, 0] * columns[None, :, 0] + rows[:, None, 1] * columns[None, :, 1]
    return (130 + 50 * waves).astype(np.uint8)


def run_in_thread(function):
    """Wrap `function` in a thread, since SVT-AV1 gives a root caller real-time priority."""

    @wraps(function)
    def call(*arguments, **options):
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(function, *arguments, **options).result()

    return call


@run_in_thread
def write_clip(
    path,
    frames=None,
    *,
    seed=0,
    seconds=3,
    fps=10,
    size=(160, 120),
    codec="libx264",
    pixel_format="yuv420p",
    times=None,
    options=None,
    container_format=None,
    container_options=None,
    prepare=None,
):
    """Write a video, creating its directory if necessary, and return `path`.

    `frames` are RGB arrays or PyAV frames; by default, `draw_frame` for `seed`. `times` gives
    each frame's time in seconds. `prepare(container, stream)` may change both before writing.
    """
    if times is None:
        frames = None if frames is None else list(frames)
        frame_count = round(seconds * fps) if frames is None else len(frames)
        times, time_base = [index / fps for index in range(frame_count)], 1 / Fraction(fps)
    else:
        time_base = Fraction(1, 1000)
    if frames is None:
        frames = [draw_frame(seed, time - times[0], size=size) for time in times]
    frames = [
        frame if isinstance(frame, av.VideoFrame) else av.VideoFrame.from_ndarray(frame, "rgb24")
        for frame in frames
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(
        f"file:{path}", "w", format=container_format, container_options=container_options
    ) as container:
        stream = container.add_stream(
            codec, Fraction(fps), {**FAST_OPTIONS.get(codec, {}), **(options or {})}
        )
        encoder = stream.codec_context
        encoder.width, encoder.height = frames[0].width, frames[0].height
        encoder.pix_fmt, encoder.time_base, encoder.thread_count = pixel_format, time_base, 1
        if codec not in FAST_OPTIONS:
            encoder.bit_rate, encoder.qmax = 2_000_000, 3
        if prepare:
            prepare(container, stream)
        for frame, time in zip(frames, times, strict=True):
            frame.pts, frame.time_base = round(time / time_base), time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
