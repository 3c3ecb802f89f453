"""The `info` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument

import eventsift
from eventsift.cli.options import Json, define_flag
from eventsift.cli.output import print_result
from eventsift.cli.train import format_events
from eventsift.errors import InputError

if TYPE_CHECKING:
    from eventsift.api.info import Info, StoreInfo


def info(
    path: Annotated[
        str, Argument(metavar="STORE|MODEL", help="A store, model, codebook or feature matrix.")
    ],
    failures: Annotated[bool, define_flag("--failures", "List failed and partial videos.")] = False,
    as_json: Json = False,
) -> None:
    """Describe a store, model, codebook or feature matrix."""
    from eventsift.api.info import StoreInfo

    result = eventsift.info(path)
    if not failures:
        lines = _format_info(result)
    elif isinstance(result, StoreInfo):
        lines = _format_failures(result)
    else:
        raise InputError(f"--failures needs a store, and {path} is a {result.kind}.")
    print_result(lines, result if as_json else None)


def _format_info(result: Info) -> Iterator[str]:
    for name, value in vars(result).items():
        if name == "duration_seconds":
            yield f"hours: {value / 3600:,.2f}"
        elif name in ("failed", "partial"):
            yield f"{name}: {len(value):,}{' (--failures lists them)' if value else ''}"
        elif name == "events":
            yield from ("", *format_events(value))
        elif isinstance(value, dict):
            parts = ", ".join(f"{key} {part}" for key, part in value.items())
            yield f"{name}: {parts or 'unknown'}"
        else:
            yield f"{name}: {value}"


def _format_failures(result: StoreInfo) -> Iterator[str]:
    for status, failures in (("failed", result.failed), ("partial", result.partial)):
        yield from (f"{status}: {failure.video}: {failure.cause}" for failure in failures)
