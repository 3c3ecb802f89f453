"""Formatting and printing the results of commands."""

import json
import math
import os
from collections.abc import Iterable, Sequence, Sized
from dataclasses import asdict
from typing import Any

from typer import Exit

from eventsift.errors import escape_text

MAX_LISTED_NAMES = 3


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_percent(fraction: float | None) -> str:
    """Return `fraction` as a percentage, or a dash if it is undefined."""
    return "-" if fraction is None or math.isnan(fraction) else f"{100 * fraction:.1f}"


def format_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Return the lines of a table whose first column is left-aligned, and the others right."""
    cells = [list(headings), *([escape_text(str(cell)) for cell in row] for row in rows)]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [
        "  ".join([name.ljust(first_width), *map(str.rjust, others, widths, strict=True)])
        for name, *others in cells
    ]


def shorten_path(name: str) -> str:
    """Return the last two components of the path `name`."""
    return os.path.join(*name.split(os.sep)[-2:])


def print_result(lines: Iterable[str], json_result: Any = None) -> None:
    """Print the dataclass `json_result` as JSON if it is given, and otherwise `lines`."""
    if json_result is None:
        for line in lines:
            # One leading newline starts a paragraph. Any other comes from a name.
            print("\n" * line.startswith("\n") + escape_text(line.removeprefix("\n")))
    else:
        text = json.dumps(asdict(json_result), default=str)
        print(json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2))  # NaN → null


def exit_on_failures(strict: bool, failures: Sized) -> None:
    """Exit with status 1 if `strict` is set and there are `failures`."""
    if strict and len(failures):
        raise Exit(1)
