"""The `clips` command."""

from typing import Annotated

from typer import Argument, Context

import eventsift
from eventsift.cli.options import (
    Json,
    Progress,
    Strict,
    Workers,
    define_option,
    get_api_arguments,
)
from eventsift.cli.output import exit_on_failures, format_count, print_result


def clips(
    context: Context,
    intervals: Annotated[
        str, Argument(metavar="INTERVALS", help="An intervals CSV file that `score` wrote.")
    ],
    out: Annotated[
        str, define_option("DIRECTORY", "The output directory, with a subdirectory per event.")
    ],
    top: Annotated[
        int | None,
        define_option("N", "Cut the N best of each event.  [default: all that are detected]"),
    ] = None,
    padding: Annotated[float, define_option("SECONDS", "Time to add at both ends.")] = 0.0,
    workers: Workers = None,
    strict: Strict = False,
    as_json: Json = False,
    progress: Progress = True,
) -> None:
    """Cut detected intervals into MP4 files."""
    result = eventsift.clips(**get_api_arguments(context))
    summary = f"Wrote {format_count(len(result.paths), 'clip')} to {out}."
    if not result.paths:
        summary = "No interval is detected. Use --top N to cut the best ones."
    print_result([summary], result if as_json else None)
    exit_on_failures(strict, result.failed)
