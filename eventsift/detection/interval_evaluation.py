"""Evaluating detected intervals against labeled ones, as ActivityNet does."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eventsift.formats.intervals import Detection
from eventsift.labels.label import TimeInterval

IOU_THRESHOLDS = (0.3, 0.5, 0.7)
# Absorbs the rounding of decimal times, so that an IoU of exactly the threshold matches.
IOU_TOLERANCE = 1e-9

# One event's occurrences in every video that is evaluated, including those that have none.
type Occurrences = Mapping[str, Sequence[TimeInterval]]


@dataclass(frozen=True)
class IntervalEventEvaluation:
    """One event's temporal metrics. Those that need a missing occurrence or duration are NaN.

    `average_precision` is by IoU threshold, such as "0.5". `recall` and `false_alarms` count
    the occurrences that detected intervals match at the lowest threshold, and the detected
    intervals that match none. `hours` is the duration of the evaluated videos.
    """

    event: str
    average_precision: dict[str, float]
    recall: float
    false_alarms_per_hour: float
    occurrences: int
    false_alarms: int
    hours: float


@dataclass(frozen=True)
class IntervalEvaluation:
    """Temporal metrics by event, and their means over the events that have an occurrence."""

    events: list[IntervalEventEvaluation]
    mean_average_precision: dict[str, float]
    recall: float
    false_alarms_per_hour: float


def evaluate_event_intervals(
    detections: Iterable[Detection],
    truth: Occurrences,
    *,
    event: str,
    total_seconds: float | None,
) -> IntervalEventEvaluation:
    """Evaluate the `detections` of `event` against `truth`, whose videos last `total_seconds`."""
    rows = [x for x in detections if x.event == event and x.video in truth]
    is_match = match_intervals([x for x in rows if x.detected], truth, IOU_THRESHOLDS[0])[1]
    occurrence_count, false_alarm_count = sum(map(len, truth.values())), is_match.count(False)
    hours = total_seconds / 3600 if total_seconds else math.nan
    return IntervalEventEvaluation(
        event=event,
        average_precision={str(x): compute_interval_ap(rows, truth, x) for x in IOU_THRESHOLDS},
        recall=sum(is_match) / occurrence_count if occurrence_count else math.nan,
        false_alarms_per_hour=false_alarm_count / hours,
        occurrences=occurrence_count,
        false_alarms=false_alarm_count,
        hours=hours,
    )


def summarize_intervals(events: Sequence[IntervalEventEvaluation]) -> IntervalEvaluation:
    """Return `events` with their means. At least one must have an occurrence."""
    measured = [event for event in events if event.occurrences]
    return IntervalEvaluation(
        events=list(events),
        mean_average_precision={
            key: statistics.fmean(event.average_precision[key] for event in measured)
            for key in map(str, IOU_THRESHOLDS)
        },
        recall=statistics.fmean(event.recall for event in measured),
        false_alarms_per_hour=statistics.fmean(event.false_alarms_per_hour for event in measured),
    )


def compute_interval_ap(
    detections: Iterable[Detection], truth: Occurrences, iou_threshold: float
) -> float:
    """Return the interpolated AP of one event's `detections` for `truth` at `iou_threshold`."""
    if not (occurrence_count := sum(map(len, truth.values()))):
        return math.nan
    scores, matches = match_intervals(detections, truth, iou_threshold)
    # Among equal scores false positives come first, so that the order of rows cannot help.
    is_match = np.array(matches, bool)[np.lexsort((matches, np.negative(scores)))]
    precision = np.cumsum(is_match) / np.arange(1, len(is_match) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[is_match].sum() / occurrence_count)


def match_intervals(
    detections: Iterable[Detection], truth: Occurrences, iou_threshold: float
) -> tuple[list[float], list[bool]]:
    """Return the scores of `detections` in the videos of `truth`, best first, and which match.

    Each takes the unmatched occurrence with the highest IoU, if that reaches `iou_threshold`.
    """
    rows = sorted(
        (x for x in detections if x.video in truth),
        key=lambda x: (-x.score, x.start_seconds, x.end_seconds),
    )
    matched_indices: dict[str, set[int]] = defaultdict(set)
    is_match = []
    for row in rows:
        candidates = (
            (_compute_iou((row.start_seconds, row.end_seconds), occurrence), index)
            for index, occurrence in enumerate(truth[row.video])
            if index not in matched_indices[row.video]
        )
        iou, index = max(candidates, default=(-1.0, -1))
        is_match.append(bool(iou >= iou_threshold - IOU_TOLERANCE))
        if is_match[-1]:
            matched_indices[row.video].add(index)
    return [row.score for row in rows], is_match


def _compute_iou(first: TimeInterval, second: TimeInterval) -> float:
    intersection = min(first[1], second[1]) - max(first[0], second[0])
    hull = max(first[1], second[1]) - min(first[0], second[0])
    return intersection / hull if intersection > 0 else 0.0
