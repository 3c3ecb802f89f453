"""The page data of one result, as the report and the local application show it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from eventsift.detection.segment_scoring import Timeline
from eventsift.encoding.store.schema import VideoRecord
from eventsift.formats.cells import escape_name, strip_formula_escape
from eventsift.labels.label import Label, TimeInterval
from eventsift.report.page import JsonObject
from eventsift.report.results import WHOLE_VIDEO
from eventsift.report.thumbnails import select_thumbnail_times

MAX_TIMELINE_POINTS = 120
# The player shows an interval with at least this much on each side.
CONTEXT_SECONDS = 16.0


def format_name(name: str) -> str:
    """Return `name` as one line of valid Unicode."""
    return strip_formula_escape(escape_name(name))


def get_content_key(record: VideoRecord) -> str:
    """Return a key of the video `record` that identical files share."""
    return record.fingerprint or record.name


def group_labels_by_content(
    records: Sequence[VideoRecord], labels: Iterable[tuple[int, Label]]
) -> dict[str, list[tuple[int, Label]]]:
    """Group `labels`, which index `records`, by content key. Identical files share their labels."""
    groups = defaultdict(list)
    for index, label in labels:
        groups[get_content_key(records[index])].append((index, label))
    return dict(groups)


def build_item(
    record: VideoRecord, interval: TimeInterval, timeline: Timeline | None, column: int = 0
) -> tuple[JsonObject, list[float]]:
    """Return the data of `interval` of the video `record`, and its thumbnails' times, best first.

    `column` is the event's in `timeline`.
    """
    start, end = interval
    duration_seconds = record.duration_seconds or 0.0
    times = list(select_thumbnail_times(timeline, column, (start, min(end, duration_seconds))))
    is_whole = interval == WHOLE_VIDEO
    item: JsonObject = {
        "name": format_name(record.relative_path),
        "path": format_name(record.name),
        "duration_seconds": duration_seconds,
        "interval": None if is_whole else interval,
        "moment_seconds": times[0] if is_whole and timeline else start,
        "timeline": timeline and _downsample_timeline(timeline, column, interval),
    }
    return item, times


def _downsample_timeline(
    timeline: Timeline, column: int, interval: TimeInterval
) -> list[list[float]]:
    """Return [seconds, probability] points: the maxima of bins, which are finer near `interval`."""
    times, scores = timeline.center_seconds, timeline.scores[:, column]
    near = times.searchsorted([interval[0] - CONTEXT_SECONDS, interval[1] + CONTEXT_SECONDS])
    indices: set[int] = set()
    for first, stop in ((0, len(times)), (int(near[0]), int(near[1]))):
        size = max(1, math.ceil((stop - first) / MAX_TIMELINE_POINTS))
        indices |= {i + int(np.argmax(scores[i : i + size])) for i in range(first, stop, size)}
    return [[round(float(times[i]), 2), round(float(scores[i]), 3)] for i in sorted(indices)]
