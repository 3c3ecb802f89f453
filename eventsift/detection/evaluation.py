"""Evaluating scores against labels, in memory."""

import logging
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from eventsift.detection.interval_evaluation import (
    IntervalEvaluation,
    evaluate_event_intervals,
    summarize_intervals,
)
from eventsift.detector.metrics import (
    compute_average_precision,
    compute_minimal_acceptable_recall,
    compute_normalized_detection_cost,
    compute_precision_recall,
)
from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key
from eventsift.formats.diagnostics import quote_value
from eventsift.formats.intervals import Detection
from eventsift.formats.scores import IntervalScores, Scores
from eventsift.formats.trecvid import get_clip_id
from eventsift.formats.trecvid_output import TrialScores
from eventsift.labels.events import resolve_event_ids
from eventsift.labels.label import Label, TimeInterval
from eventsift.labels.matching import LabelMatches, match_labels

# An interval may end this long after the duration that is stated for its video.
DURATION_TOLERANCE_SECONDS = 2.0

type BoolArray = NDArray[np.bool_]

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class EventEvaluation:
    """One event's metrics. A metric is NaN if it needs a positive or negative and there is none.

    `positives` includes `unscored_positives`, which count as misses. `negatives` and `detected`
    count labeled videos that have a score. `ndc` and `r0` are TRECVID MED's normalized detection
    cost and minimal acceptable recall.
    """

    event: str
    average_precision: float
    precision: float
    recall: float
    positives: int
    negatives: int
    detected: int
    unscored_positives: int
    ndc: float
    r0: float
    description: str


@dataclass(frozen=True)
class Evaluation:
    """Metrics by event, and their means over the events that have an average precision.

    `unlabeled_videos` (scored, with no label) and `unscored_events` (labeled, with no scores) are
    excluded. `unmatched_labels` has the location and text of each label whose video has no score.
    `is_trecvid` is whether the scores or labels were in a TRECVID format. The other fields ignore
    times; `intervals` has the temporal metrics if both the scores and the labels have times.
    """

    events: list[EventEvaluation]
    mean_average_precision: float
    mean_ndc: float
    mean_r0: float
    labelled_videos: int
    unlabeled_videos: int
    unscored_events: list[str]
    unmatched_labels: list[str]
    is_trecvid: bool
    intervals: IntervalEvaluation | None


def evaluate_scores(
    scores: Scores,
    labels: Sequence[Label],
    *,
    descriptions: Mapping[str, str] | None = None,
    is_trecvid: bool = False,
    get_duration: Callable[[str], float | None] = lambda video: None,
) -> Evaluation:
    """Evaluate `scores` against `labels`.

    `descriptions` maps event names to descriptions, and a label may use either. `is_trecvid`
    states that the labels came from TRECVID tables. `get_duration` returns a video's seconds,
    and is called where neither `scores` nor `labels` states them.
    """
    descriptions = descriptions or {}
    if not labels or not scores.videos:
        raise InputError(f"There are no {'scores' if labels else 'labels'} to evaluate with.")
    labels = _align_names(labels, scores, descriptions)
    matches = match_labels(labels, scores.videos, event_names=scores.events, allow_unmatched=True)
    if not matches.labels:
        raise InputError(
            "No label matches a scored video. The first label is for "
            f"{quote_value(labels[0].video)}, and the first score for "
            f"{quote_value(scores.videos[0])}."
        )
    is_positive, is_labeled = build_truth_matrices(matches, scores)
    unmatched_counts = Counter(
        event for event, _ in {(x.event, x.video) for x in matches.unmatched if x.positive}
    )
    event_ids = resolve_event_ids(scores.events, descriptions)
    results = [
        _evaluate_event(
            scores,
            column,
            is_positive[:, column],
            is_labeled[:, column],
            unmatched_counts[event],
            descriptions.get(event_ids[column], ""),
        )
        for column, event in enumerate(scores.events)
    ]
    if not any(result.positives for result in results):
        raise InputError(
            f"No label is positive for a scored event. Scored: {', '.join(scores.events)}. "
            f"Labeled: {', '.join(matches.events) or 'background only'}."
        )
    intervals = _evaluate_intervals(scores, matches, is_labeled & ~is_positive, get_duration)
    without_negatives = [x.event for x in results if x.positives and not x.negatives]
    if without_negatives and not intervals:
        logger.warning(
            "No AP or precision for %s: no scored video is a negative. Label some whole videos as "
            "negative or background.",
            ", ".join(without_negatives),
        )
    measured = [result for result in results if result.positives and result.negatives]
    labeled_count = int(is_labeled.any(axis=1).sum())
    return Evaluation(
        events=results,
        mean_average_precision=_compute_mean(result.average_precision for result in measured),
        mean_ndc=_compute_mean(result.ndc for result in measured),
        mean_r0=_compute_mean(result.r0 for result in measured),
        labelled_videos=labeled_count,
        unlabeled_videos=len(scores.videos) - labeled_count,
        unscored_events=[event for event in matches.events if event not in scores.events],
        unmatched_labels=[
            (f"{label.origin}: " if label.source else "") + quote_value(label.video)
            for label in matches.unmatched
        ],
        is_trecvid=is_trecvid or isinstance(scores, TrialScores),
        intervals=intervals,
    )


def build_truth_matrices(matches: LabelMatches, scores: Scores) -> tuple[BoolArray, BoolArray]:
    """Return `is_positive` and `is_labeled` from `matches`, in the shape of `scores.values`."""
    columns = {event: column for column, event in enumerate(scores.events)}
    is_positive, is_labeled = np.zeros((2, *scores.values.shape), dtype=bool)
    for video, label in matches.labels:
        # An event's absence from an interval, stated or implied, says nothing about the rest.
        if label.is_exhaustive or (label.is_whole_video and (label.positive or not label.event)):
            is_labeled[video] = True
        if label.event in columns and (label.positive or label.is_whole_video):
            is_labeled[video, columns[label.event]] = True
            is_positive[video, columns[label.event]] |= label.positive
    return is_positive, is_labeled


def _evaluate_intervals(
    scores: Scores,
    matches: LabelMatches,
    is_negative: BoolArray,
    get_duration: Callable[[str], float | None],
) -> IntervalEvaluation | None:
    """Return the temporal metrics, or None unless both the scores and the labels have times.

    As in ActivityNet, a video with a positive interval has no other occurrence of any event.
    A whole-video positive is excluded from its event, since its times are unknown.
    """
    detections: Sequence[Detection] = getattr(scores, "stretches", ())
    named_labels = [(scores.videos[index], label) for index, label in matches.labels]
    annotated = {name for name, x in named_labels if x.positive and not x.is_whole_video}
    occurrences: dict[str | None, dict[str, list[TimeInterval]]] = defaultdict(dict)
    for name, label in (*named_labels, *((x.video, x) for x in matches.unmatched)):
        if label.positive and not label.is_whole_video:
            occurrences[label.event].setdefault(name, []).append(label.interval)
    if not detections or occurrences.keys().isdisjoint(scores.events):
        return None

    stated = zip(scores.videos, getattr(scores, "durations_seconds", ()), strict=False)
    labeled = ((name, label.video_duration_seconds) for name, label in named_labels)
    durations = {name: x for name, x in (*labeled, *stated) if x and x > 0}
    last_ends = dict.fromkeys(scores.videos, 0.0)
    detections_by_event: dict[str, list[Detection]] = defaultdict(list)
    spellings = {get_event_key(event): event for event in scores.events}
    get_spelling = cache(lambda event: spellings[get_event_key(event)])
    for row in detections:
        last_ends[row.video] = max(last_ends[row.video], row.end_seconds)
        event = get_spelling(row.event)
        detections_by_event[event].append(row if event == row.event else row._replace(event=event))

    @cache
    def get_seconds(video: str) -> float:
        seconds = durations.get(video) or get_duration(video) or math.nan
        return seconds if last_ends[video] <= seconds + DURATION_TOLERANCE_SECONDS else math.nan

    untimed = {(x.event, name) for name, x in named_labels if x.positive and x.is_whole_video}
    results = []
    for column, event in enumerate(scores.events):
        videos = set(compress(scores.videos, is_negative[:, column]))
        videos |= {video for video in annotated if (event, video) not in untimed}
        truth = {
            video: occurrences[event].get(video, []) for video in (*videos, *occurrences[event])
        }
        seconds = math.fsum(get_seconds(video) for video in truth if video in last_ends)
        rows = detections_by_event[event]
        results.append(evaluate_event_intervals(rows, truth, event=event, total_seconds=seconds))
    return summarize_intervals(results)


def _compute_mean(values: Iterable[float]) -> float:
    return statistics.fmean(list(values) or [math.nan])


def _align_names(
    labels: Sequence[Label], scores: Scores, descriptions: Mapping[str, str]
) -> list[Label]:
    """Return `labels` with the names that `scores` uses for their events and videos."""
    scored = dict(zip(resolve_event_ids(scores.events, descriptions), scores.events, strict=True))
    names = list({label.event for label in labels if label.event})
    events: dict[str | None, str] = {
        name: scored[event_id]
        for name, event_id in zip(names, resolve_event_ids(names, descriptions), strict=True)
        if event_id in scored and name not in scores.events
    }
    has_ids = isinstance(scores, TrialScores) or (
        isinstance(scores, IntervalScores) and not any("/" in x or "." in x for x in scores.videos)
    )
    videos = {label.video for label in labels} if has_ids else set()
    clips = {x: clip for x in videos - set(scores.videos) if (clip := get_clip_id(x)) != x}
    return [
        replace(x, video=clips.get(x.video, x.video), event=events.get(x.event, x.event))
        if x.video in clips or x.event in events
        else x
        for x in labels
    ]


def _evaluate_event(
    scores: Scores,
    column: int,
    is_positive: BoolArray,
    is_labeled: BoolArray,
    unmatched_positive_count: int,
    description: str,
) -> EventEvaluation:
    # An unscored negative is excluded: as a correct rejection, it would reward the omission.
    is_included = is_labeled & (is_positive | ~np.isnan(scores.values[:, column]))
    padding = (0, unmatched_positive_count)
    truth = np.pad(is_positive[is_included], padding, constant_values=True)
    values = np.pad(scores.values[is_included, column], padding, constant_values=math.nan)
    detected = np.pad(scores.detected[is_included, column], padding)
    is_unscored = np.isnan(values)
    ap = compute_average_precision(truth, np.where(is_unscored, -math.inf, values))
    precision, recall = compute_precision_recall(truth, detected)
    ndc, r0 = (
        compute_normalized_detection_cost(truth, detected),
        compute_minimal_acceptable_recall(truth, detected),
    )
    if truth.all():  # Without a negative, every ranking would be perfect.
        ap = precision = r0 = math.nan
    if isinstance(scores, TrialScores) and not scores.has_thresholds:
        recall = ndc = r0 = math.nan
    return EventEvaluation(
        event=scores.events[column],
        average_precision=ap,
        precision=precision,
        recall=recall,
        positives=int(truth.sum()),
        negatives=int((~truth).sum()),
        detected=int(detected.sum()),
        unscored_positives=int((truth & is_unscored).sum()),
        ndc=ndc,
        r0=r0,
        description=description,
    )
