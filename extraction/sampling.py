"""Parameters of temporal sampling."""

import math
from dataclasses import dataclass
from numbers import Integral, Real


@dataclass(frozen=True)
class Sampling:
    """Select one frame per sampling interval of `1 / fps` seconds.

    If that exceeds `max_frames`, the intervals widen so that they still cover the range from
    `start_seconds` to `end_seconds`, by default the whole video. `exact` selects the first frame
    of every interval; otherwise a frame that is cheaper to decode may replace it.

    The extractor sets the last three, which are not stored. With `motion`, a frame carries the
    statistics of the burst that starts with it. With `reuse`, a frame that has not changed repeats
    the previous frame's `pixels` object. A range with fewer than `min_frames` intervals is divided
    into that many, unless `max_frames` is lower.
    """

    fps: float = 1.0
    max_frames: int | None = None
    start_seconds: float | None = None
    end_seconds: float | None = None
    exact: bool = False
    motion: bool = False
    reuse: bool = False
    min_frames: int = 1

    def __post_init__(self) -> None:
        limit, start, end = self.max_frames, self.start_seconds, self.end_seconds
        if not (_is_finite(self.fps) and self.fps > 0):
            raise ValueError(f"fps must be a finite number above 0, not {self.fps!r}")
        if limit is not None and not (_is_integer(limit) and limit >= 1):
            raise ValueError(f"max_frames must be an integer of at least 1, not {limit!r}")
        if start is not None and not (_is_finite(start) and start >= 0):
            raise ValueError(f"start_seconds must be a finite number of at least 0, not {start!r}")
        if end is not None and not (_is_finite(end) and end > (start or 0)):
            raise ValueError(
                f"end_seconds must be a finite number above the start ({start or 0}), not {end!r}"
            )

    @property
    def allows_subsampling(self) -> bool:
        """Whether a long video may skip intervals. An uncapped range, as for windows, may not."""
        return not self.exact and (self.max_frames is not None or self.start_seconds is None)


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral)
