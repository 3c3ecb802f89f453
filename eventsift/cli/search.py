"""The `search` command."""

from typing import Annotated

from typer import Argument, Context

import eventsift
from eventsift.cli.options import (
    Device,
    Json,
    PrecisionOption,
    Progress,
    StoreArgument,
    Weights,
    Workers,
    define_option,
    get_api_arguments,
)
from eventsift.cli.output import print_result


def search(
    context: Context,
    store: StoreArgument,
    text: Annotated[
        str | None, Argument(metavar="[WORDS]", help="What to find, in a siglip or xclip store.")
    ] = None,
    like: Annotated[
        list[str] | None, define_option("CLIP", "Find videos that look like this.")
    ] = None,
    top: Annotated[int, define_option("N", "How many matches to list.")] = 20,
    out: Annotated[
        str | None, define_option("FILE", "A new labels file with these videos as positives.")
    ] = None,
    event: Annotated[
        str | None,
        define_option("NAME", "The event in that file.  [default: the words or the clip]"),
    ] = None,
    weights: Weights = None,
    device: Device = "auto",
    precision: PrecisionOption = "auto",
    workers: Workers = None,
    as_json: Json = False,
    progress: Progress = True,
) -> None:
    """Find videos and moments in a store by words or by example."""
    result = eventsift.search(**get_api_arguments(context))
    lines = [
        f"{match.similarity:6.3f}  {match.video}"
        + (f"  {match.start_seconds:g}-{match.end_seconds:g} s" if match.end_seconds else "")
        for match in result.matches
    ]
    if out:
        lines.append(f"\nIn {out}, change the wrong ones to negative. Then: train --labels")
    print_result(lines, result if as_json else None)
