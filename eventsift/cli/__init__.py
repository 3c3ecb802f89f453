"""The `eventsift` command: its messages, signals and exit status."""

import atexit
import gc
import logging
import signal
import sys
from io import TextIOWrapper
from typing import Annotated, NoReturn

from typer import Exit, Option, Typer

from eventsift.base_error import EventsiftError
from eventsift.cli import clips, evaluate, info, score, search, serve, stores, train
from eventsift.cli.options import GroupedCommand
from eventsift.errors import NoVideosError, escape_text
from eventsift.version import __version__

app = Typer(
    help="Find events in video collections from a few labelled examples and many unlabeled videos.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    stores.extract,
    train.train,
    score.score,
    search.search,
    serve.serve,
    evaluate.evaluate,
    clips.clips,
    stores.codebook,
    stores.export,
    stores.merge,
    stores.compress,
    stores.prune,
    info.info,
    evaluate.demo,
):
    app.command(cls=GroupedCommand)(command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print("eventsift", __version__)
        raise Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declares the options that precede a command."""


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_text(record.getMessage())


def main() -> None:
    """Run the command line."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_EscapingFormatter())
    logger = logging.getLogger("eventsift")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # Exiting by an exception commits the finished work, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    atexit.register(_skip_final_collection)
    try:
        app(prog_name="eventsift")
    except (NoVideosError, OSError) as error:
        _exit_with_error(error, status=1)
    except EventsiftError as error:
        _exit_with_error(error, status=2)


def _skip_final_collection() -> None:
    """Save the half second that collecting torch's objects adds to the exit."""
    # Triton, which transformers and timm import, reports its uncollected objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def _exit_with_error(error: Exception, *, status: int) -> NoReturn:
    print("Error:", escape_text(str(error)), file=sys.stderr)
    sys.exit(status)
