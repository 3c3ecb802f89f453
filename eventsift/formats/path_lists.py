"""Path lists: one path a line, or the `video` column of a table."""

import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from eventsift.encoding.filesystem import Location, get_filesystem
from eventsift.errors import InputError
from eventsift.formats.cells import FILE_SUFFIX, iter_path_spellings, unescape_name
from eventsift.formats.diagnostics import CellError, format_location, quote_value, raise_if_errors
from eventsift.formats.grids import Grid, TextFile, load_grid, strip_cell
from eventsift.formats.tables import find_table
from eventsift.formats.trecvid import CLIP_MD, parse_clips
from eventsift.paths import StrPath, resolve_location, resolve_path

_URI_SCHEME = re.compile(r"[A-Za-z][\w+.-]+://")


def read_path_list(path: StrPath) -> list[Location]:
    """Return the unique paths and S3 URIs in the list `path`, resolved against its directory.

    Missing files are included: the caller reports them, so that they do not abort a long run.
    """
    file = resolve_path(path)
    grid = load_grid(file)
    encoding = grid.encoding if isinstance(grid, TextFile) else "utf-8"
    locations, errors = [], []
    for row, entry in _iter_entries(file, grid):
        try:
            locations.append(_resolve_entry(entry, file.parent, encoding))
        except CellError as error:
            errors.append(f"{format_location(file, row)}: {error}")
    raise_if_errors(errors)
    unique_locations = [location for location in dict.fromkeys(locations) if location is not None]
    if not unique_locations:
        raise InputError(f"{file} lists no videos.")
    return unique_locations


def read_clip_list(path: Path) -> list[str] | None:
    """Return the videos of the TRECVID ClipMD table `path`, or None if it is another list."""
    table = find_table(path, load_grid(path), CLIP_MD)
    return [clip.video for clip in parse_clips(table)] if table else None


def read_names(path: Path) -> list[str]:
    """Return the entries of the list `path` in order, without resolving them to files."""
    if isinstance(grid := load_grid(path), TextFile):
        grid.check_encoding()
    entries = (_unquote_entry(entry) for _, entry in _iter_entries(path, grid))
    return [unescape_name(entry) for entry in entries if entry]


def _iter_entries(file: Path, grid: Grid) -> Iterator[tuple[int, str]]:
    table = find_table(file, grid, ("video",))
    if table and len(table.headings) > 1:
        yield from table.parse_rows(["video"], lambda row, video: (row, video))
        return
    if isinstance(grid, TextFile):
        # Lines are not split at commas, which file names may contain.
        entries = ((row, line.rstrip("\n")) for row, line in enumerate(grid.iter_lines(), 1))
    else:
        rows = (row for sheet in grid for row in sheet.iter_rows())
        entries = ((row, cell) for row, cells in rows for cell in cells)
    for row, entry in entries:
        # A directory named "videos" parses as a heading, and the entries above it as a title.
        is_header = table and row <= table.header_row and not FILE_SUFFIX.search(strip_cell(entry))
        if not is_header or os.path.lexists(file.parent / strip_cell(entry)):
            yield row, entry


def _unquote_entry(entry: str) -> str:
    # Spreadsheets pad rows with delimiters, and Windows copies paths in quotes.
    text = strip_cell(strip_cell(entry).rstrip(",;"))
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = strip_cell(text[1:-1].replace('""', '"'))
    return text


def _resolve_entry(entry: str, directory: Path, encoding: str) -> Location | None:
    text = _unquote_entry(entry)
    if not text:
        return None
    if not get_filesystem(text).is_local:
        return resolve_location(unescape_name(text))
    spellings = [entry, *iter_path_spellings(text)]
    if not encoding.startswith("utf"):
        # File names are bytes, and `find` lists them unchanged, whatever their encoding.
        with suppress(UnicodeError):
            spellings.append(os.fsdecode(text.encode(encoding)))
    for spelling in spellings:
        for name in (spelling, *(unicodedata.normalize(form, spelling) for form in ("NFC", "NFD"))):
            if os.path.lexists(path := _join_path(directory, name)):
                return path
    if text.startswith("#"):
        return None
    if _URI_SCHEME.match(text):
        raise CellError(
            f"{quote_value(text)} is a URL, and only s3:// is supported. "
            "Download the video, and list its path."
        )
    if not FILE_SUFFIX.search(text):
        raise CellError(
            f"there is no file or directory {quote_value(text)} in {directory}. Write one path a "
            "line, start other lines with #, or give a table a column named video."
        )
    return _join_path(directory, text.replace("\\", "/"))


def _join_path(directory: Path, name: str) -> Path:
    return resolve_path(name if name.startswith("~/") else directory / name)
