"""How a video's sampled frames are grouped into segments."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, Self

from eventsift.errors import InputError
from eventsift.extraction.sampling import Sampling

if TYPE_CHECKING:
    from eventsift.pipeline.batch_encoder import Part

MAX_STEPS_PER_WINDOW = 4
TOLERANCE_SECONDS = 1e-5


class SegmentStatistics(NamedTuple):
    """The `frame_count` frames of segment `segment_index`, as `parts` that are yet to be summed."""

    segment_index: int
    parts: tuple[Part, ...]
    frame_count: int


@dataclass(frozen=True)
class Segmentation:
    """Time is divided into steps, and segment k has the frames of `step_count` steps from step k.

    With the default step, the whole video or the interval of `sampling` is one segment.
    """

    sampling: Sampling
    step_seconds: float = math.inf
    step_count: int = 1

    @classmethod
    def from_window(cls, window_seconds: float, sampling: Sampling) -> Self:
        """Return overlapping windows of `window_seconds`, at the frame rate of `sampling`."""
        if not 0 < window_seconds < math.inf:
            raise InputError(
                f"window must be a finite number of seconds above 0, not {window_seconds!r}."
            )
        frame_count = window_seconds * sampling.fps + TOLERANCE_SECONDS
        if (step_count := int(min(MAX_STEPS_PER_WINDOW, frame_count))) < 1:
            raise InputError(
                f"A window of {window_seconds:g} s is shorter than the {1 / sampling.fps:g} s "
                "between frames. Choose a longer one, or a higher --fps."
            )
        dense_sampling = replace(sampling, max_frames=None, start_seconds=0.0)
        return cls(dense_sampling, window_seconds / step_count, step_count)

    def get_step_index(self, seconds: float) -> int:
        """Return the index of the step that contains the time `seconds`."""
        return int((seconds + TOLERANCE_SECONDS) / self.step_seconds)

    def combine_steps(self, parts: Iterable[SegmentStatistics]) -> Iterator[SegmentStatistics]:
        """Yield each segment that has frames, from `parts` of steps in time order.

        The last segment is the one that ends with the video.
        """
        window: deque[SegmentStatistics] = deque()
        index = 0
        for part in parts:
            first_incomplete = part.segment_index - self.step_count + 1
            while window and index < first_incomplete:
                yield join_segments(index, window)
                index += 1
                while window and window[0].segment_index < index:
                    window.popleft()
            index = max(index, first_incomplete)
            window.append(part)
        if window:
            yield join_segments(index, window)


def join_segments(index: int, steps: Iterable[SegmentStatistics]) -> SegmentStatistics:
    """Return segment `index`, with the frames of all `steps`."""
    _, parts, frame_counts = zip(*steps, strict=True)
    return SegmentStatistics(index, tuple(chain.from_iterable(parts)), sum(frame_counts))
