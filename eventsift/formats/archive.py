"""Writing `.npz` archives whose matrices need not fit in memory."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from eventsift.output_files import open_atomic

SIGNATURE = b"written by eventsift export"


@dataclass(frozen=True)
class ArchiveWriter:
    """Writes one array at a time to `zip_file`."""

    zip_file: zipfile.ZipFile

    def write_array(self, key: str, array: NDArray[Any]) -> None:
        """Write `array` under `key`."""
        with self.zip_file.open(f"{key}.npy", "w", force_zip64=True) as member:
            npy.write_array(member, array)

    @contextmanager
    def open_matrix(
        self, key: str, shape: tuple[int, int], dtype: str
    ) -> Iterator[Callable[[NDArray[Any]], object]]:
        """Yield a function that appends rows to the matrix `key` of `shape` and `dtype`."""
        with self.zip_file.open(f"{key}.npy", "w", force_zip64=True) as member:
            header = {"descr": dtype, "fortran_order": False, "shape": shape}
            npy.write_array_header_1_0(member, header)
            yield lambda rows: member.write(rows.astype(dtype, order="C").data)


@contextmanager
def open_archive(path: Path) -> Iterator[ArchiveWriter]:
    """Yield a writer for an archive that replaces `path` once it is complete."""
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as zip_file:
        zip_file.comment = SIGNATURE
        yield ArchiveWriter(zip_file)


def is_exported_archive(path: Path) -> bool:
    """Return whether `open_archive` wrote the file `path`."""
    try:
        with zipfile.ZipFile(path) as zip_file:
            return zip_file.comment == SIGNATURE
    except zipfile.BadZipFile:
        return False
