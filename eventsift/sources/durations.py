"""Reading a video's duration without decoding it."""

from pathlib import Path

import av

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.video.container import get_format_name, open_video

# For other formats FFmpeg estimates the duration, from the bit rate or from timestamps that jump.
FORMATS_WITH_DURATION = frozenset({"mov", "matroska", "avi"})


def read_duration(name: str) -> float | None:
    """Return the seconds that the header of the local video `name` declares, or None."""
    if not Path(name).is_absolute():
        return None
    try:
        with open_video(Path(name)) as (container, stream):
            if get_format_name(container) not in FORMATS_WITH_DURATION:
                return None
            if stream.duration and stream.time_base:
                return float(stream.duration * stream.time_base)
            return container.duration / av.time_base if container.duration else None
    except OSError, ValueError, UnreadableVideoError, av.FFmpegError:
        return None
