"""A store's header, its records, and their Arrow representation."""

import os
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..errors import FormatError
from ..filesystem import FileIdentity, FileStat
from ..recipe import Recipe
from ..serialization import FORMAT_VERSION, TensorFile
from .quantization import Quantizer
from .table.schema import TableSchema, VectorRow

Status = Literal["ok", "partial", "failed"]
# By view name: a video's vector, or a matrix with a row for each of several videos.
type Views = Mapping[str, NDArray[np.float16]]

# These names, types and their order are format version 1. They follow no Python identifier.
_QUANTIZER_SECTION = "quantisers"
_METADATA_FIELDS = (
    pa.field("id", pa.int64(), nullable=False),
    # File names are bytes, which need not be valid text.
    pa.field("root", pa.binary(), nullable=False),
    pa.field("path", pa.binary(), nullable=False),
    pa.field("size", pa.int64(), nullable=False),
    pa.field("modified_ns", pa.int64(), nullable=False),
    pa.field("fingerprint", pa.string()),
    pa.field("status", pa.string(), nullable=False),
    pa.field("error", pa.string()),
    pa.field("duration_seconds", pa.float64()),
    pa.field("frames", pa.int64(), nullable=False),
    pa.field("precision", pa.string()),
    pa.field("fps", pa.float64(), nullable=False),
    pa.field("max_frames", pa.int64()),
    pa.field("exact", pa.bool_(), nullable=False),
    pa.field("start_seconds", pa.float64()),
    pa.field("end_seconds", pa.float64()),
)
# The stored column of each attribute of VideoRecord but `identity`, which takes three.
_COLUMN_BY_ATTRIBUTE = {
    "row_id": "id",
    "root": "root",
    "relative_path": "path",
    "status": "status",
    "error": "error",
    "duration_seconds": "duration_seconds",
    "frame_count": "frames",
    "precision": "precision",
    "fps": "fps",
    "max_frames": "max_frames",
    "exact": "exact",
    "start_seconds": "start_seconds",
    "end_seconds": "end_seconds",
}


class VideoRecord(NamedTuple):
    """The metadata of a row: a video, or an interval of one.

    A record has no `identity` if its file could not be opened or changed during decoding, or if
    its vectors are corrupt. Such a row is never reused, and every extraction recomputes it.
    """

    root: str  # the directory that the video was discovered under, with a trailing slash
    relative_path: str
    identity: FileIdentity | None = None
    status: Status = "ok"
    error: str | None = None
    duration_seconds: float | None = None
    frame_count: int = 0  # 0 if the row has no vectors
    precision: str | None = None
    fps: float = 1.0
    max_frames: int | None = None
    exact: bool = False
    start_seconds: float | None = None
    end_seconds: float | None = None
    row_id: int | None = None  # assigned by `StoreWriter.put`

    @property
    def name(self) -> str:
        """The video's absolute path or URI."""
        return self.root + self.relative_path

    @property
    def fingerprint(self) -> str | None:
        """The hash of the file's content."""
        return self.identity.fingerprint if self.identity else None

    @property
    def interval(self) -> tuple[float | None, float | None]:
        """The start and end in seconds; both None for a whole video."""
        return self.start_seconds, self.end_seconds

    @property
    def is_whole_video(self) -> bool:
        return self.start_seconds is None and self.end_seconds is None

    @property
    def merge_priority(self) -> tuple[bool, int, bool]:
        """Ranks the rows of one video: by having vectors, a newer file, and no decoding error."""
        modified_ns = self.identity.stat.modified_ns if self.identity else 0
        return self.frame_count > 0, modified_ns, self.status == "ok"

    def mark_corrupt(self) -> VideoRecord:
        """Return a copy that reports corrupt vectors as a failure."""
        error = "its stored vectors are corrupt; `eventsift extract` recomputes them"
        return self._replace(status="failed", error=error, frame_count=0, identity=None)


@dataclass(frozen=True, eq=False)
class StoreSchema:
    """A store's `recipe` and, if it is compressed, the `quantizers` of its views by name."""

    recipe: Recipe
    quantizers: Mapping[str, Quantizer] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @property
    def view_names(self) -> list[str]:
        return list(self.recipe.view_sizes)

    @cached_property
    def table_schema(self) -> TableSchema:
        vector_types: dict[str, tuple[type[np.generic], int]] = {
            name: (np.float16, size) for name, size in self.recipe.view_sizes.items()
        }
        for name, quantizer in self.quantizers.items():
            vector_types[name] = np.uint8, quantizer.code_size
        return TableSchema(_METADATA_FIELDS, vector_types)

    def serialize_header(self) -> bytes:
        """Return the content of the store's header file."""
        arrays = ChainMap(*(q.to_arrays(name) for name, q in self.quantizers.items()))
        return self.recipe.serialize("store", None, **{_QUANTIZER_SECTION: dict(arrays)})

    @classmethod
    def from_header(cls, header: TensorFile) -> Self:
        """Parse the `header` file of a store, or raise FormatError."""
        recipe, arrays = Recipe.from_tensor_file(header), header.get_section(_QUANTIZER_SECTION)
        view_sizes = recipe.view_sizes.items() if arrays else ()
        try:
            quantizers = {n: Quantizer.from_arrays(arrays, n, size) for n, size in view_sizes}
        except (KeyError, ValueError) as error:
            raise FormatError(f"{header.name} is corrupt: {error}") from error
        return cls(recipe, quantizers, header.format_version)

    def encode(self, views: Views) -> VectorRow:
        """Return a video's `views` as they are stored: unchanged, or quantized."""
        return {
            name: self.quantizers[name].encode(views[name]) if self.quantizers else views[name]
            for name in self.view_names
        }

    def decode(self, matrices: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[np.float16]]:
        """Return the vectors that the stored `matrices` represent, by view name."""
        return {
            name: self.quantizers[name].decode(matrix) if self.quantizers else matrix
            for name, matrix in matrices.items()
        }

    def build_table(self, records: Sequence[VideoRecord], rows: Sequence[VectorRow]) -> pa.Table:
        """Return the Arrow table of `records` and their encoded vectors, `rows`."""
        columns = {
            column: [getattr(record, attribute) for record in records]
            for attribute, column in _COLUMN_BY_ATTRIBUTE.items()
        }
        for column in ("root", "path"):
            columns[column] = list(map(os.fsencode, columns[column]))
        columns["error"] = [e and e.encode(errors="backslashreplace") for e in columns["error"]]
        identities = [record.identity for record in records]
        columns["size"] = [i.stat.size if i else 0 for i in identities]
        columns["modified_ns"] = [i.stat.modified_ns if i else 0 for i in identities]
        columns["fingerprint"] = [record.fingerprint for record in records]
        return self.table_schema.build_table(columns, rows)


def parse_records(rows: pa.Table) -> list[VideoRecord]:
    """Return the records in the metadata columns of `rows`."""
    columns = rows.select([field.name for field in _METADATA_FIELDS]).to_pydict()
    roots = {root: os.fsdecode(root) for root in set(columns["root"])}
    columns["root"] = map(roots.get, columns["root"])
    columns["path"] = map(os.fsdecode, columns["path"])
    values = {attribute: columns[column] for attribute, column in _COLUMN_BY_ATTRIBUTE.items()}
    stats = map(FileStat, columns["size"], columns["modified_ns"], strict=True)
    values["identity"] = (
        None if fingerprint is None else FileIdentity(stat, fingerprint)
        for stat, fingerprint in zip(stats, columns["fingerprint"], strict=True)
    )
    return list(map(VideoRecord, *map(values.__getitem__, VideoRecord._fields), strict=True))
