"""The `event` cell of a labels table, which may hold several event names."""

import ast
import json
import re
from collections.abc import Container

from eventsift.formats.cells import get_event_key, strip_formula_escape
from eventsift.formats.diagnostics import CellError, quote_value

_QUOTED = r"""(?:"(?:[^"\\]|\\["'\\tnr]|\\u[0-9a-fA-F]{4})*"|'(?:[^'\\]|\\["'\\tnr])*')"""
# Python's and JSON's lists, tuples and sets. NumPy prints its arrays without commas.
_QUOTED_LIST = re.compile(rf"[\[({{]\s*(?:{_QUOTED}[,\s]*)*[\])}}]")
_SEPARATOR = re.compile(r"[;|；]")
# Single names contain these too.
_AMBIGUOUS_SEPARATORS = re.compile(r"[,，、]"), re.compile(r"[/+&]| and "), re.compile(" ")


def split_event_cell(cell: str) -> list[str]:
    """Return the names in `cell`: one, several separated by `;` or `|`, or a quoted list."""
    text = " ".join(strip_formula_escape(cell).split())
    if _QUOTED_LIST.fullmatch(text):
        names = list(map(_parse_string_literal, re.findall(_QUOTED, text)))
    else:
        names = _SEPARATOR.split(text)
    return [" ".join(name.split()) for name in names if name.strip()]


def check_event_cell(cell: str, event_keys: Container[str]) -> None:
    """Raise a CellError if a name in `cell` could be a list, given the table's `event_keys`."""
    if _QUOTED_LIST.fullmatch(" ".join(cell.split())):
        return
    for name in split_event_cell(cell):
        by_comma, *by_others = (
            [get_event_key(part) in event_keys for part in separator.split(name)]
            for separator in _AMBIGUOUS_SEPARATORS
        )
        if (
            re.fullmatch(r"\[[^\[\]]*\]|\{.*\}", name)
            or (len(by_comma) > 1 and (any(by_comma) or " " not in name))
            or any(len(is_known) > 1 and all(is_known) for is_known in by_others)
        ):
            raise CellError(
                f"event is {quote_value(name)}, which could be one event or several. Separate "
                f"several with a semicolon, or write {format_event_cell(name, quote=True)} for one."
            )


def format_event_cell(event: str, *, quote: bool = False) -> str:
    """Return a cell that reads back as the single `event`. `quote` forces the list form."""
    needs_quotes = quote or re.search(r"[;|；,，、]|^[\[({]", event)
    return json.dumps([" ".join(event.split())], ensure_ascii=False) if needs_quotes else event


def _parse_string_literal(literal: str) -> str:
    try:
        text: str = ast.literal_eval(literal)
        # JSON escapes a character outside the BMP as a surrogate pair.
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except SyntaxError, ValueError:
        raise CellError(f"event has the invalid string {quote_value(literal)}.") from None
