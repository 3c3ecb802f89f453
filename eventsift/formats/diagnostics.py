"""Error messages that identify a table's row and value."""

from collections.abc import Sequence
from pathlib import Path

from eventsift.errors import InputError, escape_text, join_lines

MAX_LISTED_ERRORS = 10
MAX_QUOTED_LENGTH = 200

# A table's file, or the name of the parameter that held it in memory.
type SourceName = Path | str


class CellError(ValueError):
    """An invalid cell. The table reader adds its location."""


def format_location(source: SourceName, row: int) -> str:
    """Format `row` of `source`: 1-based in a file; 0-based in memory, where the header is -1."""
    if isinstance(source, Path):
        return f"{source}, row {row}"
    return source if row < 0 else f"{source}[{row}]"


def quote_value(text: str) -> str:
    """Return `text` quoted and truncated, with unprintable characters escaped."""
    text = text if len(text) <= MAX_QUOTED_LENGTH else text[:MAX_QUOTED_LENGTH] + "…"
    return f'"{escape_text(text)}"'


def raise_if_errors(errors: Sequence[str]) -> None:
    """Raise an InputError that lists the first of `errors`, unless it is empty."""
    if errors:
        lines = list(errors[:MAX_LISTED_ERRORS])
        if omitted_count := len(errors) - len(lines):
            lines.append(f"... and {omitted_count:,} more.")
        raise InputError(join_lines(lines))
