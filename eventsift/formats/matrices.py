"""External feature matrices, read like stores: .npz, or .npy with a list of names."""

import math
import os
import struct
import tokenize
import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from eventsift.encoding.filesystem import get_filesystem
from eventsift.encoding.recipe import ExternalRecipe
from eventsift.encoding.store.schema import Views
from eventsift.errors import InputError
from eventsift.formats.diagnostics import quote_value, raise_if_errors
from eventsift.formats.grids import ZIP_ERRORS
from eventsift.formats.path_lists import read_names

NAMES_KEY, FEATURES_KEY, MORE_VIEWS_KEY = "video", "features", "more_views"
VALIDATION_BLOCK_VALUES = 2**22
MAX_DEFLATE_RATIO = 1032
_SAVE_ADVICE = (
    f"Save it with numpy.savez(FILE, {NAMES_KEY}=numpy.array(names, dtype=str), "
    f"{FEATURES_KEY}=matrix)."
)
# The fixed part of a local file header, which ends in the lengths of its two variable fields.
_ZIP_HEADER = struct.Struct("<26xHH")
# NumPy evaluates a header as a Python literal.
_NPY_ERRORS = (OverflowError, SyntaxError, TypeError, IndexError, tokenize.TokenError)


def is_matrix_path(path: str | Path) -> bool:
    """Return whether `path` has the extension of a feature matrix."""
    return os.path.splitext(path)[1].lower() in (".npy", ".npz")


class FeatureMatrix:
    """The validated feature matrix at `path`, memory-mapped unless it is compressed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            names, self._views = _load_matrix(path)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
        except MemoryError:
            raise InputError(f"{path} does not fit in memory. Save it uncompressed.") from None
        except (*ZIP_ERRORS, *_NPY_ERRORS) as error:
            raise InputError(
                f"{path} is corrupt, or not a NumPy file of numbers: {error}"
            ) from None
        self.names = list(map(_normalize_name, names))
        for view, rows in self._views.items():
            self._check_shape(view, rows)
        self._check_names()
        for view, rows in self._views.items():
            self._check_values(view, rows)
        self.recipe = ExternalRecipe({view: rows.shape[1] for view, rows in self._views.items()})

    def read_vectors(
        self, positions: NDArray[np.int64], view_names: Sequence[str] | None = None
    ) -> Views:
        """Return the L2-normalized rows at `positions` for each of `view_names` (default: all)."""
        names = view_names or self._views
        return {name: normalize_rows(self._views[name][positions]) for name in names}

    def _check_shape(self, view: str, rows: NDArray[Any]) -> None:
        if rows.dtype.kind not in "fiub" or rows.ndim != 2 or not rows.size:
            raise InputError(
                f"{self.path}: {view} has dtype {rows.dtype} and shape {rows.shape}. It must be a "
                "matrix of real numbers, with a row for each video."
            )
        row_count, column_count = rows.shape
        if len(self.names) != row_count:
            advice = " Transpose it: each video is a row." * (len(self.names) == column_count)
            raise InputError(
                f"{self.path}: {view} has {row_count:,} rows, but there are {len(self.names):,} "
                f"names.{advice}"
            )

    def _check_names(self) -> None:
        if "" in self.names:
            raise InputError(f"{self.path}: the name at index {self.names.index('')} is empty.")
        raise_if_errors(
            [
                f"{self.path}: {count} rows are named {quote_value(name)}. Names must be unique."
                for name, count in Counter(self.names).items()
                if count > 1
            ]
        )

    def _check_values(self, view: str, rows: NDArray[Any]) -> None:
        step = math.ceil(VALIDATION_BLOCK_VALUES / rows.shape[1])
        blocks = (_to_float(rows[start : start + step]) for start in range(0, len(rows), step))
        maxima = np.concatenate([np.abs(block).max(axis=1) for block in blocks])
        # An additional view may be zero for a video, as audio is for a silent one.
        is_invalid = ~np.isfinite(maxima) | ((maxima == 0) & (view == FEATURES_KEY))
        raise_if_errors(
            [
                f"{self.path}: in {view}, the row of {quote_value(self.names[row])} (index {row}) "
                f"{'is all zeros' if maxima[row] == 0 else 'holds NaN or infinity'}. "
                "Fix it, or remove the video."
                for row in np.flatnonzero(is_invalid)
            ]
        )


def _to_float(rows: NDArray[Any]) -> NDArray[np.floating]:
    return np.asarray(rows, np.result_type(rows.dtype, np.float32))


def normalize_rows(raw_rows: NDArray[Any]) -> NDArray[np.float16]:
    """Return `raw_rows` scaled to unit L2 norm. A zero row stays zero."""
    rows = _to_float(raw_rows)
    # Unscaled squares could overflow or underflow.
    maxima = np.abs(rows).max(axis=1, keepdims=True)
    rows = (rows / np.where(maxima, maxima, 1)).astype(np.float32, copy=False)
    rows /= np.maximum(np.sqrt(np.vecdot(rows, rows)), 1)[:, None]
    return np.ascontiguousarray(rows, np.float16)


def _load_matrix(path: Path) -> tuple[list[str], dict[str, NDArray[Any]]]:
    """Return the row names, and a matrix for each view."""
    if path.suffix.lower() == ".npy":
        with path.open("rb") as file:
            rows = _load_array(path, FEATURES_KEY, file, path.stat().st_size, file_offset=0)
        if not (names_path := path.with_suffix(".txt")).exists():
            raise InputError(f"{path} has no names. Write one line for each row in {names_path}.")
        return read_names(names_path), {FEATURES_KEY: rows}
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

        def load_member(key: str) -> NDArray[Any]:
            if key not in members:
                raise InputError(
                    f"{path} has no array {quote_value(key)}, only "
                    f"{quote_value(', '.join(members))}. {_SAVE_ADVICE}"
                )
            member = members[key]
            # The archive's own size fields may be false too.
            size = min(member.file_size, MAX_DEFLATE_RATIO * path.stat().st_size)
            with archive.open(member) as stream:
                return _load_array(path, key, stream, size, _get_member_offset(path, member))

        def load_names(key: str) -> list[str]:
            names = load_member(key)
            if names.ndim != 1 or names.dtype.kind not in "USiu":
                raise InputError(
                    f"{path}: {key} has dtype {names.dtype} and shape {names.shape}. It must be a "
                    "list of names."
                )
            # NumPy raises SystemError for a string with an invalid code point.
            if names.dtype.kind == "U" and np.any(names.view(names.dtype.str[0] + "u4") > 0x10FFFF):
                raise ValueError(f"{key} is not valid Unicode")
            return [os.fsdecode(x) if isinstance(x, bytes) else str(x) for x in names.tolist()]

        names = load_names(NAMES_KEY)
        more_views = load_names(MORE_VIEWS_KEY) if MORE_VIEWS_KEY in members else []
        return names, {view: load_member(view) for view in (FEATURES_KEY, *more_views)}


def _get_member_offset(path: Path, member: zipfile.ZipInfo) -> int | None:
    """Return the file offset of the data of `member`, or None if it is compressed."""
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    with path.open("rb") as file:
        file.seek(member.header_offset)
        field_lengths: tuple[int, int] = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        return file.tell() + sum(field_lengths)


def _load_array(
    path: Path, key: str, stream: IO[bytes], stream_size: int, file_offset: int | None
) -> NDArray[Any]:
    """Load an .npy `stream` after checking its header; map it if `file_offset` is given."""
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(
            f"{path}: {key} holds pickled Python objects, which could run code and are not read. "
            f"{_SAVE_ADVICE}"
        )
    header_size = stream.tell()
    data_size = stream_size - header_size
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize != data_size:
        raise ValueError(
            f"{key} declares shape {shape} and dtype {dtype}, but holds {data_size:,} bytes"
        )
    if file_offset is None or not data_size:
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
    return np.memmap(path, dtype, "r", file_offset + header_size, shape, "F" if is_fortran else "C")


def _normalize_name(name: str) -> str:
    name = name.strip()
    return name and get_filesystem(name).normalize(name)
