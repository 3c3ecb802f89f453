"""Text files, workbooks and in-memory records as numbered rows of text cells."""

import csv
import datetime
import io
import json
import logging
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eventsift.errors import InputError
from eventsift.formats.diagnostics import format_location

MAX_TABLE_BYTES = 2**28
MAX_LINE_LENGTH = 2**17
MAX_SHEET_CELLS = 10**7
ENCODING_SAMPLE_BYTES = 2**24
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Pasted or concatenated text often contains these.
ZERO_WIDTH_CHARACTERS = "\ufeff\u200b"
# What zipfile raises for a corrupt archive. RuntimeError covers encryption and unknown methods.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)

_NONEMPTY_XLSX_CELL = re.compile(
    rb"<(?:\w+:)?c\s[^<>]*?\br=[\"']([A-Z]{1,7})(\d{1,10})[^<>]*+(?<!/)>(?!</)"
)

type Rows = Iterator[tuple[int, list[str]]]

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class TextFile:
    """A text file. `sample` is its first bytes, and all of them if `is_complete`."""

    path: Path
    sample: bytes
    is_complete: bool
    encoding: str

    def iter_lines(self) -> Iterator[str]:
        """Yield the decoded lines. A large file is streamed."""
        file = io.BytesIO(self.sample) if self.is_complete else self.path.open("rb")
        with io.TextIOWrapper(file, self.encoding) as stream:
            try:
                while line := stream.readline(MAX_LINE_LENGTH):
                    if "\0" in line:
                        raise InputError(f"{self.path} is not a text file or a workbook.")
                    if len(line) == MAX_LINE_LENGTH:
                        raise InputError(
                            f"{self.path} has a line of {MAX_LINE_LENGTH:,} characters or more."
                        )
                    yield line.lstrip(ZERO_WIDTH_CHARACTERS)
            except UnicodeError as error:
                raise InputError(f"{self.path} is not valid {self.encoding}: {error}") from None

    def iter_rows(self, delimiter: str, *, strict: bool) -> Rows:
        """Yield the rows, split at `delimiter`. `strict` rejects malformed quoting."""
        space_after_quote = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
        lines = (space_after_quote.sub('"', s) if '" ' in s else s for s in self.iter_lines())
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        row = 0
        try:
            for row, cells in enumerate(reader, 1):
                yield row, cells
        except csv.Error as error:
            location = format_location(self.path, row + 1)
            raise InputError(
                f"{location}: a quotation mark is unclosed or misplaced ({error})."
            ) from None

    def check_encoding(self) -> None:
        """Reject UTF-8 with a few invalid bytes: in any other encoding, its names are garbled."""
        if self.encoding.startswith("utf"):
            return
        text = self.sample.decode("utf-8", "replace")
        non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
        if 0 < text.count("\ufffd") <= non_ascii_count / 2:
            location = format_location(self.path, text.count("\n", 0, text.index("\ufffd")) + 1)
            raise InputError(f"{location}: a byte is not valid UTF-8. Save the file as UTF-8.")
        logger.warning(
            "Decoded %s as %s. If names look wrong, save it as UTF-8.", self.path, self.encoding
        )


@dataclass(frozen=True)
class Sheet:
    """A worksheet, or in-memory records under their header."""

    name: str
    cells: list[list[str]]
    first_row: int = 1

    def iter_rows(self) -> Rows:
        """Yield the rows with their numbers."""
        return enumerate(self.cells, self.first_row)


type Grid = TextFile | list[Sheet]


def load_grid(path: Path, max_bytes: int = MAX_TABLE_BYTES) -> Grid:
    """Open `path`, of at most `max_bytes`, as text or as its visible sheets, by its content."""
    try:
        check_table_size(path, path.stat().st_size, max_bytes)
        with path.open("rb") as file:
            # A pipe cannot be read twice.
            data = file.read(ENCODING_SAMPLE_BYTES + 1 if file.seekable() else -1)
            if data.startswith(WORKBOOK_SIGNATURES):
                return _load_sheets(path, data + file.read())
            is_complete = not file.read(1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_text_file(path, data, is_complete=is_complete)


def parse_text_file(path: Path, data: bytes, *, is_complete: bool = True) -> TextFile:
    """Return the text file `path`, of which `data` is all or, unless `is_complete`, the start."""
    import chardet

    encoding = chardet.detect(
        data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=ENCODING_SAMPLE_BYTES
    )["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not a text file or a workbook.")
    # The text after an ASCII sample need not be ASCII.
    return TextFile(path, data, is_complete, "utf-8" if encoding == "ascii" else encoding.lower())


def strip_cell(cell: str) -> str:
    """Return `cell` without surrounding whitespace and zero-width characters."""
    return cell.strip().strip(ZERO_WIDTH_CHARACTERS).strip()


def format_value(value: object) -> str:
    """Return the cell text for `value`, from a workbook or memory. A missing value is empty."""
    if isinstance(value, str):
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating):
        # Beyond 15 digits a spreadsheet has rounded the number, so it must not match an id.
        is_integer = abs(float(value)) < 1e15 and float(value).is_integer()
        return "" if math.isnan(value) else str(int(value) if is_integer else value)
    if isinstance(value, datetime.timedelta) and value.days >= 0:
        return f"{24 * value.days + value.seconds // 3600}:{str(value).partition(':')[2]}"
    if isinstance(value, bytes):
        return os.fsdecode(value)
    if isinstance(value, np.ndarray):
        return format_value(value.tolist())
    if isinstance(value, set | frozenset):
        return format_value(sorted(value, key=str))
    if isinstance(value, list | tuple):
        return json.dumps(list(map(format_value, value)), ensure_ascii=False)
    return str(value)


def format_rows(rows: Iterable[Iterable[object]]) -> list[list[str]]:
    """Apply `format_value` to every cell of `rows`."""
    return [list(map(format_value, row)) for row in rows]


def check_table_size(path: Path, size: int, max_bytes: int = MAX_TABLE_BYTES) -> None:
    """Raise an InputError if `size`, the bytes that `path` holds, exceeds `max_bytes`."""
    if size > max_bytes:
        raise InputError(
            f"{path} holds {size / 2**20:,.0f} MiB; the limit for this table is "
            f"{max_bytes // 2**20:,} MiB. Split it into several files."
        )


def _load_sheets(path: Path, data: bytes) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets = []
    is_ods = b"opendocument" in data[:100]
    try:
        if data.startswith(b"PK"):
            _check_workbook_size(path, data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for metadata in workbook.sheets_metadata:
            if metadata.visible != SheetVisibleEnum.Visible:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=not is_ods)
            cells = format_rows(sheet.to_python(skip_empty_area=False))
            # A vertically merged cell applies to each of its rows.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
                for row in cells[top + 1 : bottom + 1]:
                    row[left : left + 1] = cells[top][left : left + 1]
            sheets.append(Sheet(metadata.name, cells))
    except InputError:
        raise
    except (CalamineError, *ZIP_ERRORS) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
    return sheets


def _check_workbook_size(path: Path, data: bytes) -> None:
    """Reject an oversized sheet before calamine allocates the rectangle around its cells."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".xml")]
        check_table_size(path, sum(member.file_size for member in members))
        for member in members:
            row_count = column_count = 0
            for match in _NONEMPTY_XLSX_CELL.finditer(archive.read(member)):
                column = sum((c - 64) * 26**power for power, c in enumerate(reversed(match[1])))
                row_count, column_count = max(row_count, int(match[2])), max(column_count, column)
                if row_count * column_count > MAX_SHEET_CELLS:
                    raise InputError(
                        f"{path}: at cell {(match[1] + match[2]).decode()}, a sheet spans "
                        f"{row_count:,} rows and {column_count:,} columns; the limit is "
                        f"{MAX_SHEET_CELLS:,} cells. Delete cells outside the table, or use CSV."
                    )
