"""The labels table: `video,event[,label][,start_seconds,end_seconds]`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import BinaryIO

from eventsift.errors import InputError
from eventsift.formats.cells import (
    FALSE_VALUES,
    MISSING_VALUES,
    TRUE_VALUES,
    get_event_key,
    has_decimal_comma,
    parse_bool,
    parse_seconds,
)
from eventsift.formats.csv_writer import write_csv
from eventsift.formats.diagnostics import CellError, quote_value
from eventsift.formats.tables import Table
from eventsift.labels.column_checks import check_unused_columns
from eventsift.labels.event_cells import check_event_cell, format_event_cell, split_event_cell
from eventsift.labels.label import BACKGROUND_NAMES, UNLABELED_NAMES, Label, TimeInterval

EVENT_SCHEMA = ("video", "event")
# Classification data sets name the event's column `label`.
CLASS_SCHEMA = ("video", "label")

# These could mean either background or unlabeled.
_PLACEHOLDER_NAMES = (MISSING_VALUES | {"?", "unknown", "no", "false"}) - BACKGROUND_NAMES
_WHOLE_MINUTES = re.compile(r"\d+:\d\d:00")


def parse_label_table(table: Table, *, allow_empty: bool = False) -> list[Label]:
    """Return the labels in `table`, which has EVENT_SCHEMA or CLASS_SCHEMA.

    A table without labels is an InputError, unless `allow_empty` is set.
    """
    numbered_rows = list(table.rows)
    if allow_empty and not numbered_rows:
        return []
    rows = [cells for _, cells in numbered_rows]
    columns = find_label_columns(table)
    check_unused_columns(table, rows, columns)
    event_cells = {cells[columns["event"]] for cells in rows}
    if "label" not in columns:
        _check_event_column(table, table.headings[columns["event"]], event_cells)
    event_keys = collect_event_keys(event_cells)
    time_columns = [name for name in columns if name.endswith(("_seconds", "_ms"))]
    times = {cells[columns[name]] for cells in rows for name in time_columns}
    if table.is_workbook:
        _check_workbook_times(table, times)
    decimal_comma = any(map(has_decimal_comma, times))

    @cache
    def parse_events(cell: str, label_cell: str | None) -> list[tuple[str | None, bool]]:
        check_event_cell(cell, event_keys)
        return parse_event_cell(cell, label_cell)

    def parse_row(row: int, *values: str) -> list[Label]:
        cells = dict(zip(columns, values, strict=True))
        if not cells["video"]:
            raise CellError("video is empty.")
        events = parse_events(cells["event"], cells.get("label"))
        if not events:
            return []
        start, end = _parse_interval({x: cells[x] for x in time_columns}, decimal_comma)
        return [Label(cells["video"], *event, start, end, table.source, row) for event in events]

    names = ["label" if x == "event" and table.schema == CLASS_SCHEMA else x for x in columns]
    parsed_rows = replace(table, rows=iter(numbered_rows)).parse_rows(names, parse_row)
    labels = [label for row_labels in parsed_rows for label in row_labels]
    if not labels and not allow_empty:
        raise InputError(f"{table.source} has no labels: every row is unlabeled.")
    return labels


def write_positive_labels(
    file: BinaryIO,
    videos: Sequence[str],
    event: str,
    intervals: Sequence[TimeInterval | None] | None = None,
) -> None:
    """Write a labels table to `file` in which each of `videos` is a positive of `event`.

    `intervals` has a start and end for each video, or None for all of it.
    """
    columns = {"video": videos, "event": format_event_cell(event), "label": "positive"}
    if intervals and any(intervals):
        for index, name in enumerate(["start_seconds", "end_seconds"]):
            columns[name] = [str(float(x[index])) if x else "" for x in intervals]
    write_csv(file, list(columns), [list(columns.values())])


def find_label_columns(table: Table) -> dict[str, int]:
    """Return the index of each column to read, by canonical name."""
    columns: dict[str, int] = {}
    # Of each group, the first column that exists is used.
    groups = [["video"], ["event"], ["label"], ["start_seconds", "start_ms"]]
    for names in (*groups, ["end_seconds", "end_ms", "duration_seconds", "duration_ms"]):
        for name in names:
            # Without a start, a duration is that of the video.
            is_relevant = "duration" not in name or any("start" in x for x in columns)
            if is_relevant and (index := table.find_column(name)) is not None:
                columns[name] = index
                break
    if table.schema == CLASS_SCHEMA:
        columns["event"] = columns.pop("label")
    return columns


def _check_event_column(table: Table, heading: str, cells: set[str]) -> None:
    """Reject a column of booleans, which does not name the event."""
    values = {cell.lower() for cell in cells} - MISSING_VALUES
    booleans = values & (TRUE_VALUES | FALSE_VALUES | {"-1"})
    if table.schema == CLASS_SCHEMA:
        is_boolean = bool(booleans - BACKGROUND_NAMES)
    else:
        is_boolean = booleans == values and bool((values & FALSE_VALUES) - BACKGROUND_NAMES)
    if is_boolean:
        raise InputError(
            f"{table.header_location}: the column {quote_value(heading)} has values such as "
            f"{quote_value(min(booleans))}, which do not name an event. Put event names in a "
            "column event, and positive/negative in a column label."
        )


def collect_event_keys(cells: set[str]) -> set[str]:
    """Return the key of each event that the event `cells` name."""
    keys: set[str] = set()
    for cell in cells:
        with suppress(CellError):  # It is reported with its row.
            keys.update(map(get_event_key, split_event_cell(cell)))
    return keys


def _check_workbook_times(table: Table, times: set[str]) -> None:
    """Reject clock times that all lack seconds: a spreadsheet stores a typed 1:30 as 1:30:00."""
    clock_times = [time for time in times if ":" in time and time.strip("0:")]
    if clock_times and all(map(_WHOLE_MINUTES.fullmatch, clock_times)):
        raise InputError(
            f"{table.source}: every time is in hours and minutes, such as {min(clock_times)}, "
            "which is also how a spreadsheet stores a typed MM:SS. Write the times in seconds."
        )


def parse_event_cell(cell: str, label_cell: str | None) -> list[tuple[str | None, bool]]:
    """Return the (event, positive) pairs of `cell`. `label_cell` is the row's `label` or None."""
    names = {get_event_key(name): name for name in split_event_cell(cell)} or {"": ""}
    if len(names) > 1 and names.keys() & (BACKGROUND_NAMES | UNLABELED_NAMES | _PLACEHOLDER_NAMES):
        raise CellError(f"event is {quote_value(cell)}, which mixes events with a reserved name.")
    key = next(iter(names))
    if key in UNLABELED_NAMES:
        if label_cell and label_cell.lower() not in MISSING_VALUES | UNLABELED_NAMES:
            raise CellError(
                f"event is {quote_value(cell)}, but label is {quote_value(label_cell)}."
            )
        return []
    if key in BACKGROUND_NAMES:
        return [(None, False)]
    positive = label_cell is None or parse_bool(label_cell, column="label")
    if key not in _PLACEHOLDER_NAMES:
        return [(name, positive) for name in names.values()]
    if positive:
        raise CellError(
            f"event is {quote_value(cell) if cell else 'empty'}. Name an event, or write "
            "background (no event occurs) or unlabeled (not checked)."
        )
    return [(None, False)]


def _parse_interval(
    cells: Mapping[str, str], decimal_comma: bool
) -> tuple[float | None, float | None]:
    """Return the start and end in seconds, from the time `cells` of a row by column name."""
    seconds = {}
    for column, text in cells.items():
        if text.lower() in MISSING_VALUES:
            continue
        value = parse_seconds(text, column=column, decimal_comma=decimal_comma)
        if value < 0:
            raise CellError(f"{column} is {text}. It must be at least 0.")
        boundary, unit = column.split("_")
        # A clock time or a suffix carries its own unit.
        is_milliseconds = unit == "ms" and ":" not in text and text[-1].isdigit()
        seconds[boundary] = value / 1000 if is_milliseconds else value
    start, end = seconds.get("start"), seconds.get("end")
    if start is not None and "duration" in seconds:
        end = round(start + seconds["duration"], 9)
    if (start is None) != (end is None):
        raise CellError("only one of start_seconds and end_seconds is given. Give both or neither.")
    if start is not None and end is not None and end <= start:
        raise CellError(f"end_seconds ({end:g}) is not after start_seconds ({start:g}).")
    return start, end
