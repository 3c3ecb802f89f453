"""Editing the text of a labels table, with every row that is not edited kept as it is."""

import codecs
import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eventsift.errors import InputError
from eventsift.formats.cells import escape_name, get_event_key, has_decimal_comma
from eventsift.formats.diagnostics import CellError, quote_value
from eventsift.formats.grids import WORKBOOK_SIGNATURES, parse_text_file, strip_cell
from eventsift.formats.tables import parse_table
from eventsift.labels.event_cells import check_event_cell, format_event_cell, split_event_cell
from eventsift.labels.label import Label
from eventsift.labels.table_format import (
    CLASS_SCHEMA,
    EVENT_SCHEMA,
    collect_event_keys,
    find_label_columns,
    parse_event_cell,
    parse_label_table,
)

NEW_TABLE = b"video,event,label,start_seconds,end_seconds\n"
_NEEDS_QUOTES = re.compile(r'[,;\t|"\r\n]')
_TIME_SUFFIXES = ("_seconds", "_ms")


class _Record(NamedTuple):
    """A row's `text` in the file, without its `line_ending`."""

    text: str
    line_ending: str
    cells: list[str]


class EditableTable:
    """The `labels` in `data`, the content of the file `path`. An edit returns new content."""

    def __init__(self, path: Path, data: bytes) -> None:
        if data.startswith(WORKBOOK_SIGNATURES):
            raise InputError(f"{path} is a workbook, which cannot be edited. Save it as CSV.")
        data = data if data.removeprefix(codecs.BOM_UTF8).strip() else NEW_TABLE
        self.path, self.text_file = path, parse_text_file(path, data)
        table = parse_table(path, self.text_file, EVENT_SCHEMA, CLASS_SCHEMA)
        rows = list(table.rows)
        self.labels = parse_label_table(replace(table, rows=iter(rows)), allow_empty=True)
        self._table, self._columns = table, find_label_columns(table)
        self._width, self._body_rows = len(table.headings), [row for row, _ in rows]
        # Python's "utf-16" always encodes in the machine's byte order.
        is_big_endian = data.startswith(codecs.BOM_UTF16_BE)
        self._encoding = "utf-16-be" if is_big_endian else self.text_file.encoding
        self._records = dict(enumerate(self._split_records(data.decode(self._encoding)), 1))
        times = [cells[self._columns[x]] for _, cells in rows for x in self._list_time_columns()]
        self._has_decimal_comma = any(map(has_decimal_comma, times))

    def replace_labels(self, removed: Collection[Label], added: Sequence[Label]) -> bytes:
        """Return the content without the `removed` ones of `labels`, and with `added`.

        An added label whose `row` becomes empty takes that row, with its video and other cells.
        """
        draft = self._copy()
        if any(not label.positive for label in added):
            draft._add_label_column()
        if not all(label.is_whole_video for label in added):
            draft._add_time_columns()
        empty_rows: set[int] = set()
        for row in {label.row for label in removed if label.row}:
            remaining = [x.event for x in self.labels if x.row == row and x not in removed]
            if remaining:
                draft._set_cells(row, event=_format_events([x or "" for x in remaining]))
            else:
                empty_rows.add(row)
        for label in added:
            if label.row and label.row in empty_rows:
                empty_rows.remove(row := label.row)
            else:
                draft._set_cells(row := draft._append_row(), video=escape_name(label.video))
            draft._set_label(row, label)
        for row in empty_rows:
            draft._clear_row(row)
        return draft._serialize()

    def rename_event(self, event: str, new_name: str) -> bytes:
        """Return the content with `new_name` in each cell that names `event`."""
        draft, key = self._copy(), get_event_key(event)
        for row in self._body_rows:
            names = split_event_cell(self._get_cell(row, "event"))
            if key in map(get_event_key, names):
                renamed = [new_name if get_event_key(name) == key else name for name in names]
                draft._set_cells(row, event=_format_events(renamed))
        return draft._serialize()

    def _copy(self) -> EditableTable:
        draft = copy(self)
        draft._records, draft._columns = dict(self._records), dict(self._columns)
        draft._body_rows = list(self._body_rows)
        return draft

    def _split_records(self, text: str) -> Iterator[_Record]:
        lines = io.StringIO(text, newline="").readlines()
        reader = csv.reader(lines, delimiter=self._table.delimiter, skipinitialspace=True)
        start = 0
        for cells in reader:
            record = "".join(lines[start : (start := reader.line_num)])
            stripped = record.rstrip("\r\n")
            yield _Record(stripped, record[len(stripped) :], cells)

    def _list_time_columns(self) -> list[str]:
        return [name for name in self._columns if name.endswith(_TIME_SUFFIXES)]

    def _get_cell(self, row: int, column: str) -> str:
        cells, index = self._records[row].cells, self._columns[column]
        return strip_cell(cells[index]) if index < len(cells) else ""

    def _set_cells(self, row: int, **values: str) -> None:
        """Set the cells of `row` to `values`, by column name. Absent columns are ignored."""
        record, delimiter = self._records[row], self._table.delimiter
        cells = record.cells + [""] * (self._width - len(record.cells))
        for column in values.keys() & self._columns:
            cells[self._columns[column]] = values[column]
        text = delimiter.join(map(_quote_cell, cells))
        if record.cells and cells[: len(record.cells)] == record.cells:
            text = delimiter.join([record.text, *map(_quote_cell, cells[len(record.cells) :])])
        self._records[row] = _Record(text, record.line_ending, cells)

    def _append_row(self) -> int:
        row, last = len(self._records) + 1, self._records[len(self._records)]
        line_ending = self._records[self._table.header_row].line_ending or "\n"
        self._records[row - 1] = last._replace(line_ending=last.line_ending or line_ending)
        self._records[row] = _Record("", line_ending, [])
        self._body_rows.append(row)
        return row

    def _set_label(self, row: int, label: Label) -> None:
        start, end = label.interval
        times = {"start": start, "end": end, "duration": end - start}
        cells = {}
        for column in self._list_time_columns():
            boundary, unit = column.split("_")
            value = times[boundary] * (1000 if unit == "ms" else 1)
            text = np.format_float_positional(round(value, 9), trim="-")
            text = text if math.isfinite(end) else ""
            cells[column] = text.replace(".", ",") if self._has_decimal_comma else text
        event = "background" if label.event is None else _format_events([label.event])
        polarity = "positive" if label.positive else "negative"
        self._set_cells(row, event=event, label=polarity, **cells)

    def _clear_row(self, row: int) -> None:
        """Delete `row`, or make it unlabeled if it has cells in the user's own columns."""
        cells, used_indices = self._records[row].cells, self._columns.values()
        if any(cell.strip() for index, cell in enumerate(cells) if index not in used_indices):
            self._set_cells(row, event="unlabeled", label="")
        else:
            self._records[row] = _Record("", "", [])
            self._body_rows.remove(row)

    def _set_heading(self, column: str) -> None:
        """Give `column` its canonical heading, and append it if it is new."""
        header = self._records[self._table.header_row].cells
        if column not in self._columns:
            self._columns[column], self._width = self._width, self._width + 1
        # Concatenated tables repeat their header.
        for row in [row for row, record in self._records.items() if record.cells == header]:
            self._set_cells(row, **{column: column})

    def _add_label_column(self) -> None:
        if "label" in self._columns:
            return
        if self._table.schema == CLASS_SCHEMA:
            self._set_heading("event")
        self._set_heading("label")
        for row in self._body_rows:
            events = parse_event_cell(self._get_cell(row, "event"), None)
            polarity = ("positive" if events[0][1] else "negative") if events else ""
            self._set_cells(row, label=polarity)

    def _add_time_columns(self) -> None:
        is_start = [name.startswith("start") for name in self._list_time_columns()]
        for column, is_present in [
            ("start_seconds", True in is_start),
            ("end_seconds", False in is_start),
        ]:
            if not is_present:
                self._set_heading(column)
                for row in self._body_rows:
                    self._set_cells(row)

    def _serialize(self) -> bytes:
        # A new event can make a name look like a list, as "red" and "car" do to "red car".
        cells = {row: self._get_cell(row, "event") for row in self._body_rows}
        keys = collect_event_keys(set(cells.values()))
        ambiguous = {cell for cell in set(cells.values()) if _is_ambiguous(cell, keys)}
        for row, cell in cells.items():
            if cell in ambiguous:
                self._set_cells(row, event=_format_events(split_event_cell(cell), quote=True))
        text = "".join(record.text + record.line_ending for record in self._records.values())
        try:
            return text.encode(self._encoding)
        except UnicodeEncodeError as error:
            raise InputError(
                f"{self.path} is in {self._encoding}, which has no "
                f"{quote_value(text[error.start])}. Save the file as UTF-8."
            ) from None


def _quote_cell(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell


def _format_events(names: Sequence[str], *, quote: bool = False) -> str:
    """Return a cell that reads back as `names`, and that no spreadsheet evaluates."""
    cell = escape_name(";".join(format_event_cell(name, quote=quote) for name in names))
    if not quote and split_event_cell(cell) == list(names):
        return cell
    # Where the list separator is a semicolon, a spreadsheet would start a new cell after one.
    return json.dumps(list(names), ensure_ascii=False).replace(";", "\\u003b")


def _is_ambiguous(cell: str, event_keys: Collection[str]) -> bool:
    try:
        check_event_cell(cell, event_keys)
    except CellError:
        return True
    return False
