"""Applying a model to many videos: as a whole, or to find the intervals that show each event."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsift.detection.model import MAX_TRIMMED_SECONDS, UNTRIMMED_RATIO, Model
from eventsift.detection.segment_scoring import Timeline, score_segments
from eventsift.detection.windows import merge_windows, score_files
from eventsift.encoding.filesystem import is_missing
from eventsift.encoding.recipe import ExternalRecipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import SEGMENT_SECONDS
from eventsift.errors import InputError
from eventsift.extraction.errors import NetworkError
from eventsift.formats.intervals import Detection
from eventsift.formats.scores import Scores
from eventsift.pipeline.segmentation import Segmentation
from eventsift.progress import Monitor
from eventsift.records import VideoFailure, report_failures
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.video_ref import VideoRef

MAX_WINDOW_ERROR = 0.25  # of the requested length, for windows of stored segments
# Limits on the frames that are decoded for the timelines of format version 1.
MIN_TIMELINE_FRAMES, MAX_TIMELINE_FRAMES = 3, 240
MAX_REPORT_FRAMES = 6000

logger = logging.getLogger("eventsift")


@dataclass(frozen=True, eq=False, repr=False)
class Scoring(Scores):
    """Scores, and the videos that have none because they `failed` to be read.

    With `intervals` or a window, `stretches` has the intervals, by event and best first, and a
    video's score is that of its best interval.
    """

    failed: list[VideoFailure]
    stretches: list[Detection]
    durations_seconds: list[float | None]


class ScoringRun(NamedTuple):
    """A result, the record of each scored video, and their scores over time, by video index."""

    scoring: Scoring
    records: list[VideoRecord]
    load_timelines: Callable[[Sequence[int]], dict[int, Timeline]]


def score_videos(model: Model, videos: Sequence[VideoRef], monitor: Monitor) -> ScoringRun:
    """Score `videos`, which must have rows of the recipe of `model`."""
    features, failed = _select_readable(videos)
    if model.segment_detectors:
        is_long = features.durations_seconds > UNTRIMMED_RATIO * MAX_TRIMMED_SECONDS
        if count := is_long.sum() - len(features.find_segmented(is_long)):
            logger.warning(
                "%d long videos have no segments, so a brief event in them may be missed. "
                "`eventsift extract` adds segments to their store.",
                count,
            )
    values = model.compute_probabilities(features, monitor)
    scoring = _create_scoring(model, features.records, values, failed, [])
    return ScoringRun(scoring, features.records, partial(_load_timelines, model, features, monitor))


def score_intervals(
    model: Model, videos: Sequence[VideoRef], window_seconds: float | None, monitor: Monitor
) -> ScoringRun:
    """Find the intervals of each event from the stored segments of `videos`.

    They have any length or, with `window_seconds`, are merged from windows of that length.
    """
    assert model.segment_detectors is not None
    features, failed = _select_readable(videos)
    segment_count = round(window_seconds / SEGMENT_SECONDS) if window_seconds else None
    detections: list[Detection] = []
    indices = range(len(features))
    for index, scored in score_segments(model.segment_detectors, features, indices, monitor):
        if segment_count:
            timeline, margin = scored.pool_windows(segment_count), (segment_count - 1) / 2
            detections += _merge(model, features.names[index], timeline, margin * SEGMENT_SECONDS)
        else:
            detections += scored.find_detections(features.names[index], model.event_names)
    scoring = _collect_intervals(model, features.records, detections, failed)
    load_timelines = partial(_load_timelines, model, features, monitor, segment_count=segment_count)
    return ScoringRun(scoring, features.records, load_timelines)


def can_use_segments(model: Model, window_seconds: float) -> bool:
    """Return whether `model` scores segments, and some of them make up `window_seconds`."""
    nearest_seconds = round(window_seconds / SEGMENT_SECONDS) * SEGMENT_SECONDS
    is_close = abs(nearest_seconds - window_seconds) <= MAX_WINDOW_ERROR * window_seconds
    return model.segment_detectors is not None and is_close


def score_decoded_windows(
    model: Model, videos: Sequence[VideoRef], segmentation: Segmentation, monitor: Monitor
) -> ScoringRun:
    """Decode the files of `videos`, and find intervals from the windows of `segmentation`."""
    results = score_files(model, videos, segmentation, monitor)
    failed = report_failures([record for record, _ in results])
    records = [record for record, timeline in results if timeline]
    timelines = [timeline for _, timeline in results if timeline]
    margin_seconds = segmentation.step_seconds * (segmentation.step_count - 1) / 2
    detections = [
        detection
        for record, timeline in zip(records, timelines, strict=True)
        for detection in _merge(model, record.name, timeline, margin_seconds)
    ]
    scoring = _collect_intervals(model, records, detections, failed)
    return ScoringRun(scoring, records, lambda indices: {i: timelines[i] for i in indices})


def _select_readable(videos: Sequence[VideoRef]) -> tuple[FeatureSet, list[VideoFailure]]:
    failed = report_failures([video.stored.record for video in videos])
    return FeatureSet([v for v in videos if v.stored.record.status != "failed"]), failed


def _merge(model: Model, video: str, timeline: Timeline, margin_seconds: float) -> list[Detection]:
    thresholds = model.detectors.thresholds.tolist()
    return [
        Detection(video, event, score, score >= thresholds[column], *times)
        for column, event in enumerate(model.event_names)
        for score, times in merge_windows(timeline, column, thresholds[column], margin_seconds)
    ]


def _collect_intervals(
    model: Model,
    records: Sequence[VideoRecord],
    detections: list[Detection],
    failed: list[VideoFailure],
) -> Scoring:
    rows = {record.name: row for row, record in enumerate(records)}
    columns = {event: column for column, event in enumerate(model.event_names)}
    detections.sort(key=lambda each: (columns[each.event], -each.score, rows[each.video]))
    values = np.zeros((len(rows), len(columns)))
    for detection in reversed(detections):
        values[rows[detection.video], columns[detection.event]] = detection.score
    return _create_scoring(model, records, values, failed, detections)


def _create_scoring(
    model: Model,
    records: Sequence[VideoRecord],
    values: NDArray[np.float64],
    failed: list[VideoFailure],
    detections: list[Detection],
) -> Scoring:
    scores = model.create_scores([record.name for record in records], values)
    durations = [record.duration_seconds for record in records]
    return Scoring(**vars(scores), failed=failed, stretches=detections, durations_seconds=durations)


def _load_timelines(
    model: Model,
    features: FeatureSet,
    monitor: Monitor,
    indices: Sequence[int],
    segment_count: int | None = None,
) -> dict[int, Timeline]:
    """Return the timelines of the videos at `indices`, from their segments where possible."""
    timelines = {}
    if bank := model.segment_detectors:
        segmented = [index for index in indices if features.videos[index].stored.has_segments]
        timelines = {
            index: scored.pool_windows(segment_count) if segment_count else scored.create_timeline()
            for index, scored in score_segments(bank, features, segmented, monitor)
        }
    others = [index for index in indices if index not in timelines]
    return timelines | _score_frames(model, features, monitor, others)


def _score_frames(
    model: Model, features: FeatureSet, monitor: Monitor, indices: Sequence[int]
) -> dict[int, Timeline]:
    """Return the scores of single frames, for the videos at `indices` whose files are unchanged."""
    indices = [index for index in indices if not is_missing(features.names[index])]
    if not indices:
        return {}
    if isinstance(model.recipe, ExternalRecipe):
        logger.warning("The report has no timelines: the model was trained on a feature matrix.")
        return {}
    max_frames = min(model.sampling.max_frames or MAX_TIMELINE_FRAMES, MAX_TIMELINE_FRAMES)
    max_frames = max(MIN_TIMELINE_FRAMES, min(max_frames, MAX_REPORT_FRAMES // len(indices)))
    sampling = replace(model.sampling, max_frames=max_frames)
    segmentation = Segmentation(sampling, step_seconds=1 / sampling.fps)
    try:
        results = score_files(model, [features.videos[i] for i in indices], segmentation, monitor)
    except (InputError, NetworkError) as error:
        logger.warning("The report has no timelines, since no frame can be scored: %s", error)
        return {}
    return {
        index: timeline
        for index, (record, timeline) in zip(indices, results, strict=True)
        if timeline and record.fingerprint == features.records[index].fingerprint
    }
