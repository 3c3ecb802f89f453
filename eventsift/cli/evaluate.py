"""The `evaluate` and `demo` commands."""

import math
from collections.abc import Iterator
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context

import eventsift
from eventsift.cli.options import (
    Json,
    Progress,
    define_expert_option,
    define_option,
    get_api_arguments,
)
from eventsift.cli.output import (
    MAX_LISTED_NAMES,
    format_count,
    format_percent,
    format_table,
    print_result,
)

if TYPE_CHECKING:
    from eventsift.detection.evaluation import Evaluation
    from eventsift.detection.interval_evaluation import IntervalEvaluation

TITLE_WIDTH = 40


def evaluate(
    context: Context,
    scores: Annotated[
        str,
        Argument(metavar="SCORES", help="A file that `score` wrote, or a TRECVID detection file."),
    ],
    labels: Annotated[
        list[str],
        define_option("PATH", "A table, ActivityNet JSON, or a subdirectory for each event."),
    ],
    events: Annotated[
        str | None, define_option("FILE", "A table of event,description, or TRECVID's EventDB.")
    ] = None,
    thresholds: Annotated[
        str | None,
        define_expert_option(
            "FILE", "A detection file's thresholds.  [default: the adjacent file]"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure scores against labels."""
    result = eventsift.evaluate(**get_api_arguments(context))
    print_result(_format_evaluation(result), result if as_json else None)


def demo(
    context: Context,
    out: Annotated[str, define_option("DIRECTORY", "The output directory.")] = "eventsift-demo",
    progress: Progress = True,
) -> None:
    """Train, score and evaluate on synthetic clips."""
    result = eventsift.demo(**get_api_arguments(context))
    print_result(
        ["\nResults on held-out synthetic clips:", "", *_format_evaluation(result.evaluation)]
    )


def _format_evaluation(result: Evaluation) -> Iterator[str]:
    if not result.intervals:
        yield from _format_video_metrics(result)
        videos = format_count(result.labelled_videos, "labelled video")
        yield f"\nmAP {format_percent(result.mean_average_precision)} on {videos}"
    else:
        if not math.isnan(result.mean_average_precision):
            yield "Whole videos, ignoring times:"
            yield from (*_format_video_metrics(result), "")
        yield from _format_interval_metrics(result.intervals)
    if result.is_trecvid:
        ndc, r0 = map(_format_decimal, (result.mean_ndc, result.mean_r0))
        yield f"Mean NDC {ndc}, mean R0 {r0}"
    if result.unlabeled_videos:
        yield f"Excluded {format_count(result.unlabeled_videos, 'video')} with no label."
    if result.unscored_events:
        yield f"Labelled, but not scored: {', '.join(result.unscored_events)}"
    if result.unmatched_labels:
        labels = format_count(len(result.unmatched_labels), "label")
        yield f"No score for {labels}; the positive ones count as misses. --json lists them all:"
        yield from (f"  {label}" for label in result.unmatched_labels[:MAX_LISTED_NAMES])


def _format_interval_metrics(result: IntervalEvaluation) -> Iterator[str]:
    thresholds = list(result.mean_average_precision)
    yield "Intervals, by temporal IoU:"
    yield from format_table(
        (
            "event",
            *(f"AP@{x}" for x in thresholds),
            "recall",
            "occurrences",
            "false alarms",
            "an hour",
        ),
        (
            (
                e.event,
                *map(format_percent, (*e.average_precision.values(), e.recall)),
                *(e.occurrences, e.false_alarms, _format_decimal(e.false_alarms_per_hour, 2)),
            )
            for e in result.events
        ),
    )
    means = (
        f"{format_percent(x)} at IoU {key}" for key, x in result.mean_average_precision.items()
    )
    yield f"\nTemporal mAP {', '.join(means)}"
    rate = _format_decimal(result.false_alarms_per_hour, 2)
    recall = format_percent(result.recall)
    yield f"Recall {recall}, false alarms an hour {rate}, at IoU {thresholds[0]}"
    if math.isnan(result.false_alarms_per_hour):
        yield "Some video's duration is unknown. `score --format activitynet` records durations."


def _format_video_metrics(result: Evaluation) -> Iterator[str]:
    trecvid_headings = ("NDC", "R0") if result.is_trecvid else ()
    yield from format_table(
        ("event", "AP", "precision", "recall", *trecvid_headings, "positives", "detected"),
        (
            (
                shorten(
                    f"{e.event} {e.description}", max(len(e.event), TITLE_WIDTH), placeholder="…"
                ),
                *map(format_percent, (e.average_precision, e.precision, e.recall)),
                *map(_format_decimal, (e.ndc, e.r0) if result.is_trecvid else ()),
                e.positives,
                e.detected,
            )
            for e in result.events
        ),
    )


def _format_decimal(value: float, digit_count: int = 3) -> str:
    return "-" if math.isnan(value) else f"{value:.{digit_count}f}"
