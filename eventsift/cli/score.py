"""The `score` command."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import eventsift
from eventsift.cli.options import (
    CacheStore,
    Device,
    EngineOption,
    Fps,
    MaxFrames,
    PrecisionOption,
    Progress,
    RayAddress,
    Sources,
    Strict,
    Weights,
    Workers,
    define_expert_option,
    define_flag,
    define_option,
    get_api_arguments,
)
from eventsift.cli.output import (
    exit_on_failures,
    format_count,
    format_table,
    print_result,
    shorten_path,
)
from eventsift.formats import ScoreFormat

if TYPE_CHECKING:
    from eventsift.detection.scoring import Scoring


def score(
    context: Context,
    model: Annotated[str, Argument(metavar="MODEL", help="A model that `train` wrote.")],
    sources: Sources,
    out: Annotated[
        str, define_option("FILE", "The file to write; for vtt of several videos, a directory.")
    ],
    format: Annotated[
        ScoreFormat,
        Option(help="activitynet and vtt hold intervals. trecvid is a MED detection file."),
    ] = "csv",
    events: Annotated[
        str | None,
        define_expert_option("FILE", "TRECVID's EventDB, to write events' names as EventIDs."),
    ] = None,
    intervals: Annotated[
        bool, define_flag("--intervals", "Find when events happen, as intervals of any length.")
    ] = False,
    window: Annotated[
        float | None,
        define_option("SECONDS", "Find intervals by merging windows of this length."),
    ] = None,
    threshold: Annotated[
        float | None,
        define_option("X", "The score from which an event is detected.  [default: the model's]"),
    ] = None,
    prevalence: Annotated[
        float | None,
        define_option(
            "FRACTION", "The fraction of videos that show an event.  [default: the model's]"
        ),
    ] = None,
    report: Annotated[
        str | None,
        define_option("FILE", "An HTML page to write, to see results and annotate them."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        define_option(
            "FILE|DIRECTORY", "Labels for the report's curves. These videos cannot be annotated."
        ),
    ] = None,
    store: CacheStore = None,
    fps: Fps = None,
    max_frames: MaxFrames = None,
    weights: Weights = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    workers: Workers = None,
    engine: EngineOption = "local",
    address: RayAddress = None,
    strict: Strict = False,
    progress: Progress = True,
) -> None:
    """Score videos for each event of a model."""
    result = eventsift.score(**get_api_arguments(context))
    print_result(_format_scoring(result, out, report))
    if format == "trecvid":
        from eventsift.formats.trecvid_output import UNMEASURED_COLUMNS, get_threshold_path

        note = f"{', '.join(UNMEASURED_COLUMNS)} are 0: not measured"
        print_result([f"Thresholds: {get_threshold_path(Path(out))} ({note})"])
    exit_on_failures(strict, result.failed)


def _format_scoring(result: Scoring, out: str, report: str | None) -> Iterator[str]:
    rows: list[list[object]] = []
    for column, event in enumerate(result.events):
        best = int(result.values[:, column].argmax())
        best_cells = f"{result.values[best, column]:.3f}", shorten_path(result.videos[best])
        rows.append([event, int(result.detected[:, column].sum()), *best_cells])
    headings = ["event", "detected", "best score", "best video"]
    if result.stretches:
        headings += ["seconds", "intervals"]
        for row, (_, members) in zip(
            rows, groupby(result.stretches, lambda s: s.event), strict=True
        ):
            detections = list(members)
            span = f"{detections[0].start_seconds:.1f}-{detections[0].end_seconds:.1f}"
            row += [span, sum(detection.detected for detection in detections)]
    yield from format_table(headings, rows)
    yield f"\nScored {format_count(len(result.videos), 'video')}: {out}"
    if report:
        yield f"Report: {report}"
