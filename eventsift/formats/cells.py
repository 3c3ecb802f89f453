"""Parsing cell text, and escaping names so that spreadsheets treat them as text."""

import math
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from eventsift.formats.diagnostics import CellError, quote_value

# Spreadsheets localize TRUE and FALSE when they save.
_LOCALIZED_TRUE = {"true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"}
_LOCALIZED_FALSE = {"false", "falsch", "faux", "falso", "onwaar"}
TRUE_VALUES = _LOCALIZED_TRUE | {"positive", "pos", "yes", "y", "t", "1", "+1", "1.0"}
FALSE_VALUES = _LOCALIZED_FALSE | {"negative", "neg", "no", "n", "f", "0", "0.0"}
MISSING_VALUES = {"", "-", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "\\n"}
FILE_SUFFIX = re.compile(r"\.(\d?[A-Za-z]\w{1,3}|mjpeg|26[456]|360)\Z", re.IGNORECASE)

_HALF_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_FORMULA_START = r"\s*[=+\-@＝＋－＠]"
_FORMULA = re.compile(rf"'*{_FORMULA_START}")
_UNSAFE_CHARACTER = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\u200b\udc80-\udcff]"
    r"|\\(?=x[0-9a-f]{2})"
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    rf"|;(?=[\s\"]*{_FORMULA_START})"
    # Readers strip whitespace at these positions.
    r"|\s\Z|\A\s|(?<=\") "
)
_ESCAPED_BYTES = re.compile(r"(?:\\x[0-9a-f]{2})+")
_PLAIN_NUMBER = re.compile(r"\d{1,9}(?:\.\d+)?(?:e-\d+)?")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}([.,'’\s])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
_CLOCK_TIME = re.compile(r"(?:(\d{1,6}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]\d(?:[.,]\d+)?)")
_SECONDS_SUFFIX = re.compile(r"(?<=\d)\s?(s|secs?|seconds?)\Z", re.IGNORECASE)


def escape_name(name: str) -> str:
    r"""Return `name` as one line of valid Unicode that no spreadsheet evaluates as a formula.

    Control characters and undecodable bytes become `\xNN`; a formula gets a leading apostrophe.
    """
    text = _UNSAFE_CHARACTER.sub(_escape_bytes, name)
    return "'" + text if _FORMULA.match(text) else text


def unescape_name(text: str) -> str:
    """Return the name that `escape_name` turns into `text`."""
    return _ESCAPED_BYTES.sub(_unescape_bytes, strip_formula_escape(text))


def strip_formula_escape(text: str) -> str:
    """Return `text` without the apostrophe that disables a formula."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def iter_path_spellings(text: str) -> Iterator[str]:
    """Yield the paths that the cell `text` can denote, the most literal first."""
    yield text
    if "\\" in text or text.startswith("'"):
        yield unescape_name(text)
        yield text.replace("\\", "/")


def normalize_case(text: str) -> str:
    """Return `text` case-folded and in Unicode form NFC."""
    return unicodedata.normalize("NFC", text.casefold())


def get_event_key(name: str) -> str:
    """Return the comparison key of the event `name`, without case, spacing or final period."""
    text = normalize_case(unicodedata.normalize("NFKC", name)).replace("’", "'")
    return " ".join(text.removesuffix(".").split())


@lru_cache(maxsize=64)
def parse_bool(text: str, *, column: str) -> bool:
    """Parse `text` as a boolean, or raise a CellError that names `column`."""
    word = _to_half_width(text).lower().removesuffix(".")
    if word not in TRUE_VALUES and word not in FALSE_VALUES:
        raise _make_error(text, column, "Write positive/negative, yes/no, true/false or 1/0.")
    return word in TRUE_VALUES


def has_decimal_comma(text: str) -> bool:
    """Return whether `text` is a number whose comma can only be a decimal separator."""
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        return False
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        return (grouped[3] or "").startswith(",")
    return "," in text and bool(_NUMBER.fullmatch(text))


def parse_number(text: str, *, column: str, decimal_comma: bool | None = None) -> float:
    """Parse `text` as a finite number, or raise a CellError that names `column`.

    `decimal_comma` is the column's convention: True accepts 1,234 and rejects 1.234 as ambiguous,
    and False does the reverse. With None, for program output, both are decimals.
    """
    if not decimal_comma and _PLAIN_NUMBER.fullmatch(text):  # The common case in large tables.
        return float(text)
    digits = text = _to_half_width(text)
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        other_mark, decimal_mark = ".," if decimal_comma else ",."
        if decimal_comma is not None and other_mark in text:
            integer, decimal = (text.replace(other_mark, mark) for mark in ("", decimal_mark))
            raise _make_error(text, column, f"That is ambiguous. Write {integer} or {decimal}.")
    elif grouped := _GROUPED_NUMBER.fullmatch(text):
        digits = text.replace(grouped[1], "")
    if not _NUMBER.fullmatch(digits) or math.isinf(value := float(digits.replace(",", "."))):
        raise _make_error(text, column, "Write a number, such as 0.5 or 90.")
    return value


def parse_seconds(text: str, *, column: str, decimal_comma: bool | None = None) -> float:
    """Parse `text`, a number or `[H:]MM:SS[.f]`, as seconds.

    `column` and `decimal_comma` are as in `parse_number`.
    """
    text = _to_half_width(text)
    if clock := _CLOCK_TIME.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        # Decimal makes 1:01.1 the same float as 61.1.
        return float(3600 * int(hours) + 60 * int(minutes) + Decimal(seconds.replace(",", ".")))
    if ":" in text or ";" in text:
        advice = "Write seconds, MM:SS or H:MM:SS; convert dates and frame timecodes to seconds."
        raise _make_error(text, column, advice)
    return parse_number(_SECONDS_SUFFIX.sub("", text), column=column, decimal_comma=decimal_comma)


def _to_half_width(text: str) -> str:
    return text if text.isascii() else text.translate(_HALF_WIDTH)


def _make_error(text: str, column: str, advice: str) -> CellError:
    return CellError(f"{column} is {quote_value(text) if text else 'empty'}. {advice}")


def _escape_bytes(match: re.Match[str]) -> str:
    return "".join(f"\\x{byte:02x}" for byte in match[0].encode("utf-8", "surrogateescape"))


def _unescape_bytes(match: re.Match[str]) -> str:
    return bytes.fromhex(match[0].replace("\\x", "")).decode("utf-8", "surrogateescape")
