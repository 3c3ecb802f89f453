"""Batches of one video's frames: the unit that a decoder sends and a backbone receives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import UnreadableVideoError
from ..frames import Frame

# Includes repeated frames, which need no inference. A whole chunk of a still scene fits.
MAX_BATCH_FRAMES = 160
# A time this close below a multiple of a grid belongs to the next cell.
GRID_TOLERANCE_SECONDS = 1e-5


@dataclass(frozen=True)
class BatchOptions:
    """A batch has whole groups, and at most `batch_size` distinct frames or else one group.

    `group_size` and `group_seconds` are those of a `BackboneSpec`.
    """

    batch_size: int = 8
    group_size: int = 1
    group_seconds: float = 2.0


class FrameBatch(NamedTuple):
    """Consecutive sampled frames of one shape. Repeated frames share an element of `pixels`."""

    pixels: NDArray[np.uint8]  # (distinct_count, height, width, 3)
    group_sizes: list[int]  # a partition of `pixels`
    times: list[float]
    indices: list[int]  # into `pixels`, one for each time
    motion: NDArray[np.float32] | None  # a row for each time, or None if all are zero

    def iter_frames(self) -> Iterator[Frame]:
        """Yield a frame for each of `times`."""
        for position, (index, seconds) in enumerate(zip(self.indices, self.times, strict=True)):
            motion = None if self.motion is None else self.motion[position]
            yield Frame(self.pixels[index], seconds, motion)


def iter_batches(frames: Iterable[Frame], options: BatchOptions) -> Iterator[FrameBatch]:
    """Yield `frames` in batches by `options`. An `UnreadableVideoError` follows the last one."""
    builder = _BatchBuilder()
    errors: list[UnreadableVideoError] = []
    for group in _iter_groups(frames, options, errors):
        if not builder.add_group(group, options.batch_size):
            yield builder.build()
            builder = _BatchBuilder()
            builder.add_group(group, options.batch_size)
    if builder.indices:
        yield builder.build()
    if errors:
        raise errors.pop()


def _iter_groups(
    frames: Iterable[Frame], options: BatchOptions, errors: list[UnreadableVideoError]
) -> Iterator[list[Frame]]:
    """Yield the groups of `frames`, and append the error that ends them, if any, to `errors`."""

    def get_key(frame: Frame) -> object:
        return (frame.seconds + GRID_TOLERANCE_SECONDS) // options.group_seconds, frame.pixels.shape

    group: list[Frame] = []
    try:
        for frame in frames:
            if group and (len(group) == options.group_size or get_key(frame) != get_key(group[0])):
                yield group
                group = []
            group.append(frame)
    except UnreadableVideoError as error:
        errors.append(error)
    if group:
        yield group


class _BatchBuilder:
    def __init__(self) -> None:
        self.indices: list[int] = []
        self._pixels: list[NDArray[np.uint8]] = []
        self._group_sizes: list[int] = []
        self._frames: list[Frame] = []

    def add_group(self, group: list[Frame], batch_size: int) -> bool:
        """Add `group` and return True, unless the batch has frames and `group` does not fit."""
        distinct, offsets = [group[0].pixels], []
        for frame in group:
            if not _are_equal(frame.pixels, distinct[-1]):
                distinct.append(frame.pixels)
            offsets.append(len(distinct) - 1)
        # Frames of a group attend to each other, so only a whole group can repeat another.
        is_repeat = self._group_sizes[-1:] == [len(distinct)] and all(
            map(_are_equal, distinct, self._pixels[-len(distinct) :], strict=True)
        )
        if self._frames and (
            len(self._frames) + len(group) > MAX_BATCH_FRAMES
            or distinct[0].shape != self._pixels[0].shape
            or (not is_repeat and len(self._pixels) + len(distinct) > batch_size)
        ):
            return False
        if not is_repeat:
            self._pixels += distinct
            self._group_sizes.append(len(distinct))
        self.indices += (len(self._pixels) - len(distinct) + offset for offset in offsets)
        self._frames += group
        return True

    def build(self) -> FrameBatch:
        motion = None
        for position, frame in enumerate(self._frames):
            if frame.motion is not None:
                if motion is None:
                    motion = np.zeros((len(self._frames), len(frame.motion)), np.float32)
                motion[position] = frame.motion
        times = [frame.seconds for frame in self._frames]
        return FrameBatch(np.stack(self._pixels), self._group_sizes, times, self.indices, motion)


def _are_equal(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> bool:
    return first is second or np.array_equal(first, second)
