"""Sampled frames, as the in-process reader and the decoder client return them."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import UnreadableVideoError


class Frame(NamedTuple):
    """A preprocessed frame and its presentation time."""

    pixels: NDArray[np.uint8]  # RGB, of shape (height, width, 3)
    seconds: float  # relative to the first frame of the video
    motion: NDArray[np.float32] | None = None  # additive statistics of its bursts; None is zeros


# It may yield the chunk count before the items, and returns (duration_seconds, corruption).
type VideoGenerator[Item] = Generator[Item | int, None, tuple[float, str | None]]
type FrameGenerator = VideoGenerator[Frame]


class VideoStream[Item](Iterator[Item]):
    """An iterator over the sampled frames of one video, or over batches of them.

    Exhausting it sets `duration_seconds`, and `corruption`: the reason that the video was only
    partly readable, or None. `chunk_count`, of the whole video, is set before the first item.
    """

    def __init__(self, items: VideoGenerator[Item]) -> None:
        self._items = items
        self.chunk_count = 1
        self.duration_seconds = 0.0
        self.corruption: str | None = None

    def __next__(self) -> Item:
        try:
            while isinstance(item := next(self._items), int):
                self.chunk_count = item
            return item
        except StopIteration as stop:
            if stop.value is not None:
                self.duration_seconds, self.corruption = stop.value
            raise

    def convert[Other](
        self, function: Callable[[Iterable[Item]], Iterable[Other]]
    ) -> VideoStream[Other]:
        """Return a stream of the same video, with the items that `function` makes of these."""

        def generate_items() -> VideoGenerator[Other]:
            try:
                for item in function(self):
                    yield self.chunk_count
                    yield item
            except UnreadableVideoError:
                yield self.chunk_count
                raise
            yield self.chunk_count
            return self.duration_seconds, self.corruption

        return VideoStream(generate_items())


FrameStream = VideoStream[Frame]
