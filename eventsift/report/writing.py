"""`score --report`: from a scoring run and existing labels to the HTML file."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from eventsift.detection.evaluation import build_truth_matrices, evaluate_scores
from eventsift.detection.model import Model
from eventsift.detection.scoring import ScoringRun
from eventsift.detector.metrics import compute_precision_recall_curve
from eventsift.errors import InputError
from eventsift.formats.diagnostics import quote_value
from eventsift.formats.scores import Scores
from eventsift.labels.label import Label
from eventsift.labels.matching import LabelMatches, match_labels
from eventsift.labels.reading import LabelSources, read_labels
from eventsift.output_files import open_atomic
from eventsift.progress import Monitor
from eventsift.report.content import build_event_data
from eventsift.report.page import JsonObject, render_page

MAX_CURVE_POINTS = 200


def read_report_labels(labels: LabelSources | None, video_names: Sequence[str]) -> list[Label]:
    """Read `labels` for `write_report`, and raise InputError if none matches `video_names`."""
    parsed = read_labels(labels)
    if parsed and not match_labels(parsed, video_names, allow_unmatched=True).labels:
        raise InputError(
            "No label matches a video to score. The first label is for "
            f"{quote_value(parsed[0].video)}, and the first video is {quote_value(video_names[0])}."
        )
    return parsed


def write_report(
    path: Path,
    model: Model,
    run: ScoringRun,
    labels: Sequence[Label],
    window_seconds: float | None,
    monitor: Monitor,
) -> None:
    """Write the report on `run`, which `model` scored, to `path`.

    `labels` are from `read_report_labels`. `window_seconds` is the length of the sliding window,
    if there was one. `monitor` gets the progress of decoding thumbnails.
    """
    scoring = run.scoring
    matches = match_labels(labels, scoring.videos, event_names=scoring.events, allow_unmatched=True)
    events = build_event_data(model, run, matches.labels, monitor)
    held_out = _select_held_out(model, run, matches)
    mean_ap, metrics = _compute_metrics(scoring, held_out)
    page = render_page(
        {
            "video_count": len(run.records),
            "failed_count": len(scoring.failed),
            "has_intervals": bool(scoring.stretches),
            "window_seconds": window_seconds and float(window_seconds),
            "mean_average_precision": None if math.isnan(mean_ap) else mean_ap,
            "label_count": len(matches.labels) + len(matches.unmatched),
            "held_out_label_count": len(held_out),
            "knows_training_videos": model.labeled_video_keys is not None,
            "events": [
                event | {"metrics": metrics.get(name)}
                for event, name in zip(events, scoring.events, strict=True)
            ],
        }
    )
    with open_atomic(path) as file:
        file.write(page)


def _select_held_out(model: Model, run: ScoringRun, matches: LabelMatches) -> list[Label]:
    """Return the labels of `matches` whose scored videos were not labeled in training."""
    if model.labeled_video_keys is None:
        return []
    return [
        replace(label, video=run.records[index].name)
        for index, label in matches.labels
        if not model.was_trained_on(run.records[index])
    ] + matches.unmatched


def _compute_metrics(
    scores: Scores, labels: Sequence[Label]
) -> tuple[float, dict[str, JsonObject]]:
    """Return the mAP or NaN, and the metrics of each event with a scored positive and negative."""
    matches = match_labels(labels, scores.videos, event_names=scores.events, allow_unmatched=True)
    positive_events = {label.event for _, label in matches.labels if label.positive}
    if positive_events.isdisjoint(scores.events):
        return math.nan, {}
    evaluation = evaluate_scores(scores, labels)
    is_positive, is_labeled = build_truth_matrices(matches, scores)
    metrics: dict[str, JsonObject] = {}
    for column, event in enumerate(evaluation.events):
        if event.event in positive_events and event.negatives:
            rows = is_labeled[:, column]
            precision, recall = compute_precision_recall_curve(
                is_positive[rows, column], scores.values[rows, column]
            )
            recall *= 1 - event.unscored_positives / event.positives
            # Only the points at which recall increases define the curve.
            steps = np.flatnonzero(np.diff(recall, prepend=0))
            indices = np.unique(steps[np.linspace(0, len(steps) - 1, MAX_CURVE_POINTS).astype(int)])
            metrics[event.event] = {
                "average_precision": event.average_precision,
                "precision": event.precision if event.detected else None,
                "recall": event.recall,
                "positive_count": event.positives,
                "negative_count": event.negatives,
                "unscored_count": event.unscored_positives,
                "curve": np.column_stack([recall, precision])[indices].round(4).tolist(),
            }
    return evaluation.mean_average_precision, metrics
