"""The CSV writer: UTF-8, with text escaped and numbers at full precision."""

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eventsift.formats.cells import escape_name

# One text for all rows, a text for each row, numbers or booleans, or a result of `encode_texts`.
type Column = str | Sequence[str] | NDArray[Any] | pa.Array

BATCH_ROWS = 2**14
_TEXT = pa.large_string()


def format_csv_cell(text: str, *, quote: bool = False) -> str:
    """Return `text` escaped, and quoted if it needs to be or `quote` is set."""
    text = escape_name(text)
    needs_quotes = quote or "," in text or '"' in text or ";" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def format_csv_header(header: Sequence[str], *, quote_all: bool = False) -> bytes:
    """Return the first line that `write_csv` writes for `header` and `quote_all`."""
    return (",".join(format_csv_cell(name, quote=quote_all) for name in header) + "\n").encode()


def encode_texts(texts: Iterable[str], *, quote: bool = False) -> pa.Array:
    """Apply `format_csv_cell` with `quote` to `texts` once, for use in several batches."""
    return pa.array([format_csv_cell(text, quote=quote) for text in texts], _TEXT)


def write_csv(
    file: BinaryIO,
    header: Sequence[str],
    batches: Iterable[Sequence[Column]],
    *,
    quote_all: bool = False,
) -> None:
    """Write `header` and `batches`, each with one column per heading, to `file`.

    `quote_all` quotes every cell, numbers included.
    """
    file.write(format_csv_header(header, quote_all=quote_all))
    for batch in batches:
        *columns, last_column = (_encode_column(column, quote=quote_all) for column in batch)
        lines = _join([*columns, _join([last_column, "\n"])], separator=",")
        if len(lines):
            # Arrow stores the strings of an array contiguously in one buffer.
            _, offsets, characters = lines.buffers()
            file.write(characters[: np.frombuffer(offsets, np.int64)[len(lines)]])


def _encode_column(column: Column, *, quote: bool) -> pa.Array | str:
    if isinstance(column, str):
        return format_csv_cell(column, quote=quote)
    if isinstance(column, np.ndarray):
        texts = pa.array(column).cast(_TEXT)
        return _join(['"', texts, '"']) if quote else texts
    return column if isinstance(column, pa.Array) else encode_texts(column, quote=quote)


def _join(parts: Sequence[pa.Array | str], separator: str = "") -> pa.Array:
    import pyarrow.compute as pc

    operands = (pa.scalar(x, _TEXT) if isinstance(x, str) else x for x in (*parts, separator))
    return pc.binary_join_element_wise(*operands)
