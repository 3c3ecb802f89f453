"""The Arrow schema of a table of metadata columns and checksummed vector or blob columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

# Compression would cost more time than it saves space.
_BLOB_ENCODING = {"lance-encoding:compression": "none"}

type VectorRow = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The first of `metadata_fields` is the primary key, an integer.

    `vector_types` has the dtype and the length of each vector column. Vectors may be null.
    `blob_columns` hold bytes of any length.
    """

    metadata_fields: Sequence[pa.Field]
    vector_types: Mapping[str, tuple[type[np.generic], int]] = field(default_factory=dict)
    blob_columns: Sequence[str] = ()

    @property
    def metadata_columns(self) -> list[str]:
        return [column.name for column in self.metadata_fields]

    @property
    def payload_columns(self) -> list[str]:
        """The columns that have checksums."""
        return [*self.vector_types, *self.blob_columns]

    @property
    def key_column(self) -> str:
        return self.metadata_columns[0]

    @cached_property
    def arrow_schema(self) -> pa.Schema:
        fields = list(self.metadata_fields)
        for name, (dtype, size) in self.vector_types.items():
            fields.append(pa.field(name, pa.list_(pa.from_numpy_dtype(dtype), size)))
            fields.append(pa.field(_get_checksum_column(name), pa.uint64()))
        for name in self.blob_columns:
            fields.append(pa.field(name, pa.large_binary(), metadata=_BLOB_ENCODING))
            fields.append(pa.field(_get_checksum_column(name), pa.uint64()))
        return pa.schema(fields)

    def build_table(
        self, values: Mapping[str, Sequence[Any]], vector_rows: Sequence[VectorRow] = ()
    ) -> pa.Table:
        """Join the `values` of the other columns and `vector_rows`. A missing vector is null."""
        columns: dict[str, object] = dict(values)
        for name in self.blob_columns:
            columns[_get_checksum_column(name)] = _compute_checksums(values[name])
        for name, (dtype, size) in self.vector_types.items():
            zeros = np.zeros(size, dtype)
            matrix = np.stack([row.get(name, zeros) for row in vector_rows], dtype=dtype)
            is_null = pa.array([name not in row for row in vector_rows])
            columns[name] = pa.FixedSizeListArray.from_arrays(matrix.ravel(), size, mask=is_null)
            columns[_get_checksum_column(name)] = _compute_checksums(matrix)
        return pa.table(columns, schema=self.arrow_schema)

    def compute_metadata_checksum(self, rows: pa.Table) -> str:
        """Return one checksum of all the metadata columns of `rows`."""
        values = rows.select(self.metadata_columns).to_pydict()
        return xxhash.xxh3_64_hexdigest(ascii(values).encode())

    def find_corrupt_rows(self, rows: pa.Table) -> set[int]:
        """Return the indices of the `rows` in which a payload does not match its checksum."""
        corrupt_indices: set[int] = set()
        for name in set(self.payload_columns).intersection(rows.column_names):
            is_blob = name in self.blob_columns
            actual = _compute_checksums((iter_blobs if is_blob else to_matrix)(rows, name))
            expected = rows[_get_checksum_column(name)].to_pylist()
            corrupt_indices.update(i for i in range(len(rows)) if actual[i] != expected[i])
        return corrupt_indices


def add_checksum_columns(payload_columns: Iterable[str]) -> list[str]:
    """Return the columns to read for `payload_columns`."""
    return [column for name in payload_columns for column in (name, _get_checksum_column(name))]


def to_matrix(rows: pa.Table, vector_column: str) -> NDArray[Any]:
    """Return `vector_column` of `rows` as a matrix, with zeros for a null vector."""
    column = rows[vector_column]
    vectors = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    values: NDArray[Any] = vectors.flatten().to_numpy().reshape(-1, vectors.type.list_size)
    if not vectors.null_count:
        return values
    matrix = np.zeros((len(vectors), values.shape[1]), values.dtype)
    matrix[vectors.is_valid().to_numpy(zero_copy_only=False)] = values
    return matrix


def iter_blobs(rows: pa.Table, blob_column: str) -> Iterator[memoryview]:
    """Yield the bytes of each of `rows` in `blob_column`, without copying them."""
    for value in rows[blob_column]:
        yield memoryview(value.as_buffer() or b"").toreadonly()


def _get_checksum_column(payload_column: str) -> str:
    return f"{payload_column}_checksum"


def _compute_checksums(payloads: Iterable[Any]) -> list[int]:
    return list(map(xxhash.xxh3_64_intdigest, payloads))
