"""The `serve` command."""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Argument, Context, Option

import eventsift
from eventsift.cli.options import Weights, Workers, define_option, get_api_arguments


def serve(
    context: Context,
    sources: Annotated[list[str], Argument(metavar="STORE", help="Feature stores.")],
    labels: Annotated[
        str, define_option("FILE", "The CSV file that labels are saved to. It need not exist.")
    ],
    port: Annotated[int, define_option("N", "The port on 127.0.0.1; 0 for a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in a web browser.")] = True,
    weights: Weights = None,
    workers: Workers = None,
) -> None:
    """Search, label and retrain in a local web page."""
    with suppress(KeyboardInterrupt):
        eventsift.serve(**get_api_arguments(context), on_ready=_print_url)


def _print_url(url: str) -> None:
    print("Serving at this URL until Ctrl-C. Each label is saved at once.", file=sys.stderr)
    print(url, flush=True)
