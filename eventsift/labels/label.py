"""The record that every label reader returns."""

import math
from dataclasses import dataclass

from eventsift.formats.diagnostics import SourceName, format_location

# Reserved names, compared by event key.
BACKGROUND_NAMES = frozenset(
    {"background", "negative", "negatives", "no event", "no-event", "no_event", "none", "nothing"}
)
UNLABELED_NAMES = frozenset({"unlabeled", "unlabelled"})

type TimeInterval = tuple[float, float]  # start and end, in seconds


@dataclass(frozen=True, slots=True)
class Label:
    """A label of a video or an interval. A negative whose `event` is None is background.

    `video` is as the user wrote it. `source` is None for a directory name, `row` outside tables.
    """

    video: str
    event: str | None
    positive: bool
    start_seconds: float | None = None
    end_seconds: float | None = None
    source: SourceName | None = None
    row: int | None = None
    is_exhaustive: bool = False  # whether the source lists all events of the video
    video_duration_seconds: float | None = None

    @property
    def origin(self) -> str:
        """The location of the label, for messages."""
        if self.source is None or self.row is None:
            return str(self.source or self.video)
        return format_location(self.source, self.row)

    @property
    def interval(self) -> TimeInterval:
        """The labeled interval; (0, inf) for a whole video."""
        return self.start_seconds or 0.0, self.end_seconds or math.inf

    @property
    def is_whole_video(self) -> bool:
        """Whether the label has no interval."""
        return self.interval == (0.0, math.inf)
