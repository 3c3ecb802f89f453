"""Tables from files or memory: header detection, column lookup and row parsing."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol, runtime_checkable

from eventsift.errors import InputError
from eventsift.formats.diagnostics import (
    CellError,
    SourceName,
    format_location,
    quote_value,
    raise_if_errors,
)
from eventsift.formats.grids import (
    MAX_TABLE_BYTES,
    Grid,
    Rows,
    Sheet,
    TextFile,
    format_rows,
    load_grid,
    strip_cell,
)
from eventsift.paths import StrPath, resolve_path

DELIMITERS = ",;\t|"
MAX_HEADER_ROW = 100
MAX_SCORES_BYTES = 2**31
MAX_INVALID_ROWS = 10_000

_TIME = "(time|timestamp|t|event|segment|clip|action)?({})(time|timestamp)?"
_START, _END = _TIME.format("start|begin|onset|from"), _TIME.format("end|stop|finish|offset|to")
_SECONDS = "((in)?(s|secs?|seconds?)|h*m+ss(ms)?)?"
_MILLISECONDS = "(in)?(ms|msecs?|millis|milliseconds?)"
# Patterns of the heading keys that denote a column, in descending priority after its own name.
COLUMN_ALIASES = {
    "video": [
        "(video|clip|media)?(file)?path",
        "(video|clip|media)?file(name)?",
        "videos|video(id|name)|clip(name)?",
    ],
    "event": [
        "events|event(name|label|type|class)",
        "(action|activity|behaviou?r|category|class|label)name|"
        "actions?|activit(y|ies)|behaviou?rs?|categor(y|ies)|class(es)?",
    ],
    "label": ["labels"],
    "description": ["descriptions|desc|eventdescription"],
    "start_seconds": [_START + _SECONDS],
    "end_seconds": [_END + _SECONDS],
    "duration_seconds": ["duration" + _SECONDS],
    "start_ms": [_START + _MILLISECONDS],
    "end_ms": [_END + _MILLISECONDS],
    "duration_ms": ["duration" + _MILLISECONDS],
}
# A cell that contains a delimiter was split at the wrong one, and one with a slash is a path.
_NON_HEADING = re.compile(rf"[{DELIMITERS}/\\]")


@runtime_checkable
class DataFrame(Protocol):
    """The part of pandas.DataFrame that is used."""

    @property
    def columns(self) -> Any: ...
    @property
    def index(self) -> Any: ...
    def reset_index(self) -> Any: ...
    def itertuples(self, index: bool, name: None) -> Iterable[tuple[Any, ...]]: ...


type TableSource = StrPath | DataFrame | Iterable[Mapping[str, object]]
type Schema = tuple[str, ...]  # the required columns of one kind of table


@dataclass(frozen=True)
class Table:
    """A table that matches `schema`. `rows` yields each non-empty row once, one cell a heading."""

    source: SourceName
    schema: Schema
    header_row: int
    headings: list[str]
    rows: Rows
    is_workbook: bool
    delimiter: str = ","

    @property
    def header_location(self) -> str:
        """The location of the header, for error messages."""
        return format_location(self.source, self.header_row)

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name` or its alias, or None if there is none."""
        indices = find_columns(self.headings, name)
        if len(indices) > 1:
            headings = ", ".join(quote_value(self.headings[index]) for index in indices)
            raise InputError(
                f"{self.header_location}: {len(indices)} columns are named {name} ({headings}). "
                "Keep one."
            )
        return indices[0] if indices else None

    def parse_rows[Parsed](
        self, names: Sequence[str], parse: Callable[..., Parsed]
    ) -> Iterator[Parsed]:
        """Yield `parse(row, *cells)` for each row, with the cells of the columns `names`.

        An absent column gives None. CellErrors are collected into one InputError.
        """
        indices = list(map(self.find_column, names))
        errors, is_empty = [], True
        for row, cells in self.rows:
            is_empty = False
            try:
                yield parse(row, *[None if index is None else cells[index] for index in indices])
            except CellError as error:
                errors.append(f"{format_location(self.source, row)}: {error}")
                if len(errors) == MAX_INVALID_ROWS:
                    break
        raise_if_errors(errors)
        if is_empty:
            raise InputError(f"{self.source} has no rows under its header.")


def read_table(
    source: TableSource, *schemas: Schema, parameter: str, max_bytes: int = MAX_TABLE_BYTES
) -> Table:
    """Read `source` as the first of `schemas` that it matches.

    `parameter` names an in-memory source in error messages, and `max_bytes` limits a file.
    """
    name: SourceName
    if isinstance(source, str | os.PathLike):
        name = resolve_path(source)
        grid = load_grid(name, max_bytes)
        if isinstance(grid, TextFile):
            grid.check_encoding()
    else:
        name = parameter
        grid = [Sheet(name, format_rows(_get_memory_rows(source, parameter)), first_row=-1)]
    return parse_table(name, grid, *schemas)


def parse_table(source: SourceName, grid: Grid, *schemas: Schema) -> Table:
    """Return the result of `find_table`, or raise an InputError that names the missing columns."""
    if table := find_table(source, grid, *schemas):
        return table
    raise InputError(_explain_missing_header(source, grid, schemas))


def find_table(source: SourceName, grid: Grid, *schemas: Schema) -> Table | None:
    """Return the table in `grid`, read from `source`, for the first of `schemas` with a header."""
    for schema in schemas:
        candidates = [
            (part, header)
            for part, rows in _iter_header_candidates(grid)
            if (header := next((x for x in rows if not _get_missing_columns(x[1], schema)), None))
        ]
        if not candidates:
            continue
        part, (header_row, headings) = candidates[0]
        if isinstance(grid, TextFile):
            rows = grid.iter_rows(part, strict=True)
        elif len(candidates) == 1:
            rows = next(sheet for sheet in grid if sheet.name == part).iter_rows()
        else:
            names = ", ".join(quote_value(name) for name, _ in candidates)
            raise InputError(f"{source}: the sheets {names} all hold such a table. Show only one.")
        headings = headings[: max(index for index, heading in enumerate(headings) if heading) + 1]
        body = _iter_body(source, header_row, headings, rows)
        is_workbook = isinstance(grid, list) and not isinstance(source, str)
        delimiter = part if isinstance(grid, TextFile) else ","
        return Table(source, schema, header_row, headings, body, is_workbook, delimiter)
    return None


def find_columns(headings: Sequence[str], name: str) -> list[int]:
    """Return the indices of the `headings` that best match the column `name`."""
    keys = list(map(get_heading_key, headings))
    for pattern in (get_heading_key(name), *COLUMN_ALIASES.get(name, ())):
        if indices := [i for i, key in enumerate(keys) if key and re.fullmatch(pattern, key)]:
            return indices
    return []


@lru_cache(maxsize=4096)
def get_heading_key(heading: str) -> str:
    """Return the lowercase letters and digits of `heading`, or "" if it cannot be a heading."""
    return "" if _NON_HEADING.search(heading) else re.sub(r"[\W_]", "", heading.casefold())


def _get_memory_rows(source: object, parameter: str) -> list[Iterable[object]]:
    """Return the header and the rows of a DataFrame or an iterable of mappings."""
    if isinstance(source, DataFrame):
        has_named_index = all(name and name not in source.columns for name in source.index.names)
        frame = source.reset_index() if has_named_index else source
        return [frame.columns, *frame.itertuples(index=False, name=None)]
    actual_type = type(source).__name__
    if isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        records = list(source)
        invalid = [record for record in records if not isinstance(record, Mapping)]
        if not invalid:
            keys = list(dict.fromkeys(key for record in records for key in record))
            return [keys, *([record.get(key) for key in keys] for record in records)]
        actual_type += f" of {type(invalid[0]).__name__}"
    raise InputError(
        f"{parameter} must be a path, a pandas DataFrame or an iterable of mappings, one for each "
        f"row; got {actual_type}."
    )


def _iter_header_candidates(grid: Grid) -> Iterator[tuple[str, Rows]]:
    """Yield each delimiter or sheet name, with the leading rows that could be the header."""
    if isinstance(grid, TextFile):
        # A title may contain any quotation marks, so only the table's own pass is strict.
        parts = [(x, grid.iter_rows(x, strict=False), MAX_HEADER_ROW) for x in DELIMITERS]
    else:
        parts = [(x.name, x.iter_rows(), MAX_HEADER_ROW if x.first_row > 0 else 1) for x in grid]
    for name, rows, row_count in parts:
        leading_rows = itertools.islice(rows, row_count)
        yield name, ((row, list(map(strip_cell, cells))) for row, cells in leading_rows)


def _get_missing_columns(headings: Sequence[str], schema: Schema) -> list[str]:
    return [name for name in schema if not find_columns(headings, name)]


def _iter_body(source: SourceName, header_row: int, headings: list[str], rows: Rows) -> Rows:
    width = len(headings)
    for row, raw_cells in rows:
        if row <= header_row:
            continue
        cells = [cell.strip() if cell.isascii() else strip_cell(cell) for cell in raw_cells]
        if len(cells) != width:
            if any(cells[width:]):
                raise InputError(
                    f"{format_location(source, row)}: there are more cells than the header's "
                    f"{width}. Give every column a heading, and quote text that has the delimiter."
                )
            cells = (cells + [""] * width)[:width]
        # Concatenated tables repeat their header, and a pasted one can end in a code fence.
        if "".join(cells) not in ("", "```") and cells != headings:
            yield row, cells


def _explain_missing_header(source: SourceName, grid: Grid, schemas: Sequence[Schema]) -> str:
    lines = [line for _, rows in _iter_header_candidates(grid) for line in rows if any(line[1])]
    advice = "It needs a header row with the columns {}."
    if not lines:
        return f"{source} is empty. {advice.format(','.join(schemas[0]))}"
    missing, schema, row, cells = min(
        ((_get_missing_columns(x[1], schema), schema, *x) for schema in schemas for x in lines),
        key=lambda candidate: (len(candidate[0]) / len(candidate[1]), candidate[2]),
    )
    return (
        f"{format_location(source, row)}: no column named {' or '.join(missing)} "
        f"in {quote_value(','.join(cells))}. {advice.format(','.join(schema))}"
    )
