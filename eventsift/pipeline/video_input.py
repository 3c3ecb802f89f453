"""The forms in which one video can be passed: a path, bytes, a file object or an array."""

import io
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

from eventsift.encoding.filesystem import get_filesystem
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import BackboneSpec
from eventsift.extraction.frames import FrameGenerator, VideoStream
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers.frame_batches import FrameBatch, iter_batches
from eventsift.paths import StrPath, resolve_location

if TYPE_CHECKING:
    from eventsift.extraction.workers.pool import WorkerPool


@runtime_checkable
class BinaryFile(Protocol):
    def read(self, size: int = ..., /) -> bytes: ...


type VideoInput = StrPath | bytes | bytearray | memoryview | BinaryFile | np.ndarray[Any, Any]


def get_video_name(video: VideoInput) -> str:
    """Return the absolute name of `video` if it is a path, and otherwise "video"."""
    return str(resolve_location(video)) if isinstance(video, str | os.PathLike) else "video"


@contextmanager
def open_batches(
    video: VideoInput,
    sampling: Sampling,
    pool: WorkerPool,
    frame_rate: float | None,
    chunk_index: int | None,
) -> Iterator[VideoStream[FrameBatch]]:
    """Yield the frames of `video` that `sampling` selects, in batches for `pool`'s backbone.

    `frame_rate` is that of an array of frames, and None means `sampling.fps`. `chunk_index`
    selects a chunk of a file, and None all of it.
    """
    if isinstance(video, np.ndarray):
        frames = VideoStream(_sample_array(video, sampling, pool.spec, frame_rate))
        yield frames.convert(partial(iter_batches, options=pool.batch_options))
        return
    if frame_rate is not None:
        raise InputError("frame_rate is only for an array of frames. A file has its own.")
    with ExitStack() as stack:
        if isinstance(video, str | os.PathLike):
            if os.path.isdir(name := get_video_name(video)):
                raise InputError(
                    f"{name} is a directory, not one video. Use eventsift.score or "
                    "eventsift.extract for a directory, and eventsift.open_store for a store."
                )
            try:
                get_filesystem(name).stat(name)
                path = stack.enter_context(get_filesystem(name).fetch(name))
            except OSError as error:
                raise InputError(f"Cannot open {name}: {error.strerror or error}") from error
        else:
            source = video if isinstance(video, BinaryFile) else io.BytesIO(video)
            if isinstance(source.read(0), str):
                raise InputError("video is a file object in text mode. Open it with mode 'rb'.")
            # The decoder runs in another process, so it needs a file.
            file = stack.enter_context(NamedTemporaryFile())
            shutil.copyfileobj(source, file)
            file.flush()
            path = file.name
        yield stack.enter_context(pool.open_batches(path, sampling, chunk_index))


def _sample_array(
    frames: np.ndarray[Any, Any], sampling: Sampling, spec: BackboneSpec, frame_rate: float | None
) -> FrameGenerator:
    # PyAV is slow to import.
    from eventsift.extraction.video.array_reader import read_array_frames

    rate = sampling.fps if frame_rate is None else frame_rate
    if not 0 < rate < math.inf:
        raise InputError(f"frame_rate must be a finite number above 0, not {frame_rate!r}.")
    try:
        sampled = read_array_frames(
            frames, rate, sampling, cell_pixels=spec.cell_pixels, max_cells=spec.max_cells
        )
    except ValueError as error:
        raise InputError(str(error)) from error
    yield from sampled
    return len(frames) / rate, None
