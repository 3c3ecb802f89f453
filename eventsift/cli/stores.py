"""The commands that create and modify stores."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context

import eventsift
from eventsift.cli.options import (
    Backbone,
    Codebook,
    Device,
    EngineOption,
    Fps,
    Json,
    MaxFrames,
    Motion,
    PrecisionOption,
    Progress,
    RayAddress,
    Sources,
    StoreArgument,
    Strict,
    Weights,
    Workers,
    define_expert_option,
    define_flag,
    define_option,
    get_api_arguments,
)
from eventsift.cli.output import exit_on_failures, format_count, print_result
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE

if TYPE_CHECKING:
    from eventsift.records import Extraction

Stores = Annotated[list[str], Argument(metavar="STORE", help="Stores of one codebook.")]


def extract(
    context: Context,
    sources: Sources,
    out: Annotated[str, define_option("STORE", "The store to create, or to add to.")],
    backbone: Backbone = None,
    motion: Motion = None,
    fps: Fps = None,
    max_frames: MaxFrames = None,
    exact: Annotated[
        bool | None,
        define_expert_option(None, "Take each sampling interval's first frame, not its cheapest."),
    ] = None,
    codebook: Codebook = None,
    weights: Weights = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    workers: Workers = None,
    engine: EngineOption = "local",
    address: RayAddress = None,
    retry: Annotated[bool, define_flag("--retry", "Read failed and partial videos again.")] = False,
    strict: Strict = False,
    as_json: Json = False,
    progress: Progress = True,
) -> None:
    """Add new and changed videos to a feature store."""
    result = eventsift.extract(**get_api_arguments(context))
    print_result(_format_extraction(result), result if as_json else None)
    exit_on_failures(strict, result.failed)


def codebook(
    context: Context,
    sources: Sources,
    out: Annotated[str, define_option("FILE", "The codebook file to write.")],
    backbone: Annotated[str, define_option("NAME", "The backbone's name.")] = DEFAULT_BACKBONE,
    weights: Weights = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    workers: Workers = None,
    progress: Progress = True,
) -> None:
    """Fit a codebook on a sample of the videos' frames."""
    print_result([f"Codebook: {eventsift.codebook(**get_api_arguments(context))}"])


def export(
    context: Context,
    store: StoreArgument,
    out: Annotated[str, define_option("FILE", "The .npz file to write.")],
    progress: Progress = True,
) -> None:
    """Write a store's vectors as NumPy arrays."""
    print_result([f"Features: {eventsift.export(**get_api_arguments(context))}"])


def merge(
    context: Context,
    stores: Stores,
    out: Annotated[str, define_option("STORE", "The store to create, or to add to.")],
    progress: Progress = True,
) -> None:
    """Merge stores, on the views that they share."""
    print_result(_format_extraction(eventsift.merge(**get_api_arguments(context))))


def compress(
    context: Context,
    stores: Stores,
    out: Annotated[str, define_option("STORE", "The compressed store to create, or to add to.")],
    progress: Progress = True,
) -> None:
    """Copy stores into one of an eighth of the size."""
    print_result(_format_extraction(eventsift.compress(**get_api_arguments(context))))


def prune(
    context: Context,
    store: StoreArgument,
    missing_folders: Annotated[
        bool, define_flag("--missing-folders", "Also where no stored video of a directory remains.")
    ] = False,
    dry_run: Annotated[
        bool, define_flag("--dry-run", "List the videos, and remove nothing.")
    ] = False,
) -> None:
    """Remove videos whose files are missing from a store."""
    paths = eventsift.prune(**get_api_arguments(context))
    count = format_count(len(paths), "video")
    print_result([*paths, f"Would remove {count}."] if dry_run else [f"Removed {count}."])


def _format_extraction(result: Extraction) -> Iterator[str]:
    unchanged_count = result.videos - result.computed - result.reused - len(result.failed)
    counts = {
        f"extracted ({format_count(result.frames, 'frame')})": result.computed,
        "reused": result.reused,
        "up to date": unchanged_count,
        "unreadable": len(result.failed),
    }
    parts = [f"{count:,} {outcome}" for outcome, count in counts.items() if count]
    yield f"{format_count(result.videos, 'video')}: {', '.join(parts)}. Store: {result.store}"
