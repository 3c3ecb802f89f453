"""The `train` command."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Context

import eventsift
from eventsift.cli.options import (
    Backbone,
    CacheStore,
    Codebook,
    Device,
    Fps,
    Json,
    MaxFrames,
    Motion,
    PrecisionOption,
    Progress,
    Sources,
    Strict,
    Weights,
    Workers,
    define_expert_option,
    define_option,
    get_api_arguments,
)
from eventsift.cli.output import (
    MAX_LISTED_NAMES,
    exit_on_failures,
    format_percent,
    format_table,
    print_result,
    shorten_path,
)
from eventsift.detector.settings import Rule, Settings

if TYPE_CHECKING:
    from eventsift.api.train import Training
    from eventsift.formats.model_file import EventSummary

DESCRIPTION_WARNING = "the positives do not match it, so it has a low weight"


def train(
    context: Context,
    sources: Sources,
    out: Annotated[str, define_option("MODEL", "The model file to write.")],
    labels: Annotated[
        list[str] | None,
        define_option(
            "FILE|DIRECTORY",
            "A table of video,event,label; TRECVID's JudgementMD, Ref or ClipMD; a directory; or "
            "none.  [default: each subdirectory is an event]",
        ),
    ] = None,
    unlabeled: Annotated[
        list[str] | None, define_option("SOURCE", "More videos for the unlabeled set.")
    ] = None,
    concepts: Annotated[
        list[str] | None,
        define_expert_option("SOURCE", "A concept bank: a subdirectory for each concept."),
    ] = None,
    events: Annotated[
        str | None,
        define_option(
            "FILE", "A table of event,description, or an EventDB. A prior, with siglip or xclip."
        ),
    ] = None,
    rule: Annotated[
        Rule, define_expert_option(None, "How reconstruction errors make a score.")
    ] = Settings.rule,
    gamma: Annotated[
        float | None,
        define_expert_option("X", "Weight of the row sparsity.  [default: 0.1, or by validation]"),
    ] = Settings.gamma,
    p: Annotated[float, define_expert_option("X", "Exponent of the row sparsity.")] = Settings.p,
    q: Annotated[
        float, define_expert_option("X", "Exponent of the loss; 2 is least squares.")
    ] = Settings.q,
    labelled_share: Annotated[
        float, define_expert_option("X", "The labelled videos' fraction of the training weight.")
    ] = Settings.labelled_share,
    prevalence: Annotated[
        float | None,
        define_option(
            "FRACTION", "The fraction of videos that show an event.  [default: estimated]"
        ),
    ] = Settings.prevalence,
    store: CacheStore = None,
    backbone: Backbone = None,
    motion: Motion = None,
    fps: Fps = None,
    max_frames: MaxFrames = None,
    codebook: Codebook = None,
    weights: Weights = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    workers: Workers = None,
    strict: Strict = False,
    as_json: Json = False,
    progress: Progress = True,
) -> None:
    """Train a detector for each event."""
    result = eventsift.train(**get_api_arguments(context))
    print_result(_format_training(result), result if as_json else None)
    exit_on_failures(strict, result.failed)


def _format_training(result: Training) -> Iterator[str]:
    yield from format_events(result.events)
    for event in result.events:
        trust = event.description_trust
        notes = {
            "check the description": DESCRIPTION_WARNING
            if trust is not None and trust < 0.5
            else "",
            "concepts": ", ".join(event.concepts),
            "pseudo-positives": _format_names(event.helpful),
            "outliers": _format_names(event.outliers),
            "check these labels": _format_names(event.suspects),
        }
        if any(notes.values()):
            yield f"\n{event.event}"
            yield from (f"  {heading}: {names}" for heading, names in notes.items() if names)
    yield f"\nModel: {result.model}"


def format_events(events: Sequence[EventSummary]) -> list[str]:
    """Return the lines of a table with the label counts and the operating point of `events`."""
    counts = "positives", "negatives", "implied negatives", "unlabeled"
    return format_table(
        ("event", *counts, "prevalence", "threshold", "expected AP"),
        (
            (
                *(e.event, e.positives, e.negatives, e.implied_negatives, e.unlabeled),
                "-" if e.prevalence is None else f"{e.prevalence:.2g}",
                f"{e.threshold:.2f}",
                format_percent(e.expected_ap),
            )
            for e in events
        ),
    )


def _format_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_LISTED_NAMES:,} more" if len(names) > MAX_LISTED_NAMES else ""
    return ", ".join(map(shorten_path, names[:MAX_LISTED_NAMES])) + more
