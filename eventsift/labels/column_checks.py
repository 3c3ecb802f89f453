"""Rejecting unrecognized columns of a labels table that would change what its rows mean."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, pairwise

from eventsift.errors import InputError
from eventsift.formats.cells import FALSE_VALUES, MISSING_VALUES, TRUE_VALUES, parse_seconds
from eventsift.formats.diagnostics import CellError, quote_value
from eventsift.formats.tables import Table, find_columns, get_heading_key

# Of the rows of two time-like columns, the fraction in ascending order that suggests intervals.
MIN_ASCENDING_FRACTION = 0.75
MAX_SAMPLED_CELLS = 1000

_NEGATIVE_VALUES = {"negative", "neg", "absent", "rejected", "incorrect", "wrong", "false positive"}
_BOOLEAN_VALUES = TRUE_VALUES | FALSE_VALUES | {"-1"}
# The following patterns apply to heading keys.
_EXCLUSION = re.compile(r"(is)?(exclude|ignore|skip|delete|discard|reject|negative|background)e?d?")
_BOUNDARY = re.compile(r"start|begin|onset|stop|offset|^end(?!ors)|(time|frame|sec|pts)end")
_TIMESTAMP = re.compile(
    r"(t|ts|pts|time|timestamp|timecode|moment|position|seconds?|frame)"
    r"(s?(ec|econd)s?|ms|no|num|number|id|idx|index)?|times?s|timestamps"
)
_METADATA = re.compile(
    r"width|height|fps|rate|size|bytes|duration|length|frames|count|year|month|day|score|"
    r"confidence|fold|split|^(id|index|row|unnamed\d*|[wh])$|(id|idx)$"
)
_OTHER_UNIT = re.compile(r"(f|frame|ms|msec|millisecond|m|min|minute|h|hour)s?")
_TIME_VALUE = r"\d[\d.,:]*+\s?s?"
_RANGE = re.compile(
    rf"{_TIME_VALUE}\s*(-|–|—|to|-+>|\.\.)\s*{_TIME_VALUE}([;,].*)?|[\[(]+[\d.:]+,\s*[\d.:]+[\])].*"
)
_INTERVAL_ADVICE = (
    "If so, give times in columns start_seconds,end_seconds; if not, remove it or add those "
    "two columns, empty."
)


def check_unused_columns(
    table: Table, rows: Sequence[list[str]], used_columns: Mapping[str, int]
) -> None:
    """Raise an InputError if ignoring a column of `table` would misread its `rows`.

    `used_columns` has the index of each column that is read, by its canonical name.
    """
    columns = {
        index: [cells[index].lower() for cells in rows]
        for index in range(len(table.headings))
        if index not in used_columns.values()
    }
    headings = table.headings
    errors = [
        f"the column {quote_value(headings[index])} {reason}"
        for index, cells in columns.items()
        if (values := set(cells) - MISSING_VALUES)
        and (reason := _explain_column(get_heading_key(headings[index]), values, used_columns))
    ]
    if not errors and not _has_intervals(used_columns):
        errors += [
            f"the pair of columns {quote_value(headings[start])} and {quote_value(headings[end])} "
            f"looks like intervals. {_INTERVAL_ADVICE}"
            for start, end in _iter_ascending_pairs(headings, columns)
        ]
    if errors:
        raise InputError(f"{table.header_location}: {errors[0]}")


def _has_intervals(used_columns: Collection[str]) -> bool:
    return sum(name.endswith(("_seconds", "_ms")) for name in used_columns) == 2


def _explain_column(key: str, values: set[str], used_columns: Collection[str]) -> str | None:
    """Return why the column with heading `key` and `values` cannot be ignored, or None."""
    stem = re.sub(r"\d+$|^(second(ary)?|other|extra|additional)", "", key)
    if stem != key and any(find_columns([stem], name) for name in {"label", *used_columns}):
        return "looks like a second label in the same row. Write one row for each label."
    if _EXCLUSION.fullmatch(key) and not values <= FALSE_VALUES:
        return "looks like it excludes or negates rows. Apply it to the rows, and remove it."
    if _has_intervals(used_columns):
        if re.fullmatch("(time)?units?", key) and any(map(_OTHER_UNIT.fullmatch, values)):
            return "gives the times another unit. Convert them to seconds, and remove it."
    else:
        is_time = _BOUNDARY.search(key) or (
            _TIMESTAMP.fullmatch(key) and any(math.isfinite(_parse_time(x)) for x in values)
        )
        if is_time and "frame" in key:
            return (
                "holds frame numbers. Convert them to seconds (frame / frame rate), in columns "
                "start_seconds,end_seconds."
            )
        if is_time or ("date" not in key and all(map(_RANGE.fullmatch, values))):
            return f"looks like times in the video. {_INTERVAL_ADVICE}"
    is_boolean = values <= _BOOLEAN_VALUES and not values <= TRUE_VALUES
    if "label" not in used_columns and (is_boolean or values & _NEGATIVE_VALUES):
        return (
            "looks like label (positive or negative). If so, name it label and the events' column "
            "event; if not, remove it or add a column label."
        )
    return None


def _iter_ascending_pairs(
    headings: Sequence[str], columns: Mapping[int, list[str]]
) -> Iterator[tuple[int, int]]:
    """Yield the indices of consecutive time-like `columns` whose rows mostly ascend."""
    times = {}
    for index, cells in columns.items():
        filled = ((row, cell) for row, cell in enumerate(cells) if cell not in MISSING_VALUES)
        parsed = {row: _parse_time(cell) for row, cell in islice(filled, MAX_SAMPLED_CELLS)}
        is_numeric = 2 * sum(map(math.isfinite, parsed.values())) > len(parsed)
        if (
            is_numeric
            and headings[index]
            and not _METADATA.search(get_heading_key(headings[index]))
        ):
            times[index] = parsed
    for (start_index, starts), (end_index, ends) in pairwise(times.items()):
        is_ascending = [starts[row] < ends[row] for row in starts.keys() & ends.keys()]
        if is_ascending and sum(is_ascending) >= MIN_ASCENDING_FRACTION * len(is_ascending):
            yield start_index, end_index


def _parse_time(text: str) -> float:
    """Return `text` in seconds, ignoring a timecode's frames, or NaN if it is not a time."""
    try:
        return parse_seconds(re.sub(r"(?<=:\d\d:\d\d)[:;]\d+$", "", text), column="")
    except CellError:
        return math.nan
