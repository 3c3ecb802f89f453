"""Tables with a row of bytes for each chunk of a video: its segments, or its checkpoint."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .table.files import TableFiles, VerificationScope
from .table.reader import TableReader
from .table.schema import TableSchema, iter_blobs
from .table.writer import TableWriter

SEGMENT_DIRECTORY = "segments"
CHECKPOINT_DIRECTORY = "checkpoints"
# These names, types and their order are format version 2.
CHUNK_SCHEMA = TableSchema(
    [
        pa.field("id", pa.int64(), nullable=False),
        pa.field("key", pa.string(), nullable=False),
        pa.field("chunk_index", pa.int64(), nullable=False),
        pa.field("chunk_count", pa.int64(), nullable=False),
        pa.field("segment_count", pa.int64(), nullable=False),
    ],
    blob_columns=["content"],
)
SEGMENTS_PER_READ = 1024  # About 8 MB. Larger reads cost more in page faults.


class Chunk(NamedTuple):
    """The metadata of a row, in the order of the columns."""

    row_id: int
    key: str
    chunk_index: int
    chunk_count: int
    segment_count: int


# By key and then by chunk index.
type ChunkIndex = dict[str, dict[int, Chunk]]


class ChunkReader:
    """Reads the chunks in the snapshot `table`."""

    def __init__(self, table: TableReader) -> None:
        self.table = table
        chunks = _parse_chunks(table.metadata)
        self._positions = {chunk.row_id: position for position, chunk in enumerate(chunks)}
        self.index = _build_index(chunks, table.corrupt_positions)

    def get_chunks(self, key: str) -> list[Chunk]:
        """Return the chunks of `key` in order, or none if one is missing or known to be corrupt."""
        chunks = self.index.get(key, {})
        positions = (self._positions[chunk.row_id] for chunk in chunks.values())
        if _is_complete(chunks) and self.table.corrupt_positions.isdisjoint(positions):
            return [chunks[chunk_index] for chunk_index in sorted(chunks)]
        return []

    def iter_contents(self, chunks: Sequence[Chunk]) -> Iterator[memoryview]:
        """Yield the content of each of `chunks`, reading one batch ahead in a thread."""
        batch_indices = np.cumsum([chunk.segment_count for chunk in chunks]) // SEGMENTS_PER_READ
        positions = np.array([self._positions[chunk.row_id] for chunk in chunks], np.int64)
        batches = np.split(positions, np.flatnonzero(np.diff(batch_indices)) + 1) if chunks else []
        with ThreadPoolExecutor(1) as executor:
            futures = (executor.submit(self.table.read_rows, b, ["content"]) for b in batches)
            future = next(futures, None)
            while future:
                rows, future = future.result(), next(futures, None)
                yield from iter_blobs(rows, "content")


class ChunkWriter:
    """Buffers changes to the table of `files`, which is created when its first row is committed.

    `index` has the intact chunks, including those that are not yet committed.
    """

    def __init__(
        self, files: TableFiles, check_lock: Callable[[], None], scope: VerificationScope
    ) -> None:
        self._open_table = partial(TableWriter, files, check_lock, scope)
        self._pending: dict[int, tuple[Chunk, bytes]] = {}
        self._deleted_ids: set[int] = set()
        self._next_row_id = self.pending_bytes = 0
        self.index: ChunkIndex = {}
        if files.list_manifests() or files.list_paths("data"):
            snapshot = self._table.snapshot
            chunks = _parse_chunks(snapshot.metadata)
            self.index = _build_index(chunks, snapshot.corrupt_positions)
            row_ids = {chunk.row_id for chunk in chunks}
            self._next_row_id = max(row_ids, default=-1) + 1
            indexed_ids = (chunk.row_id for each in self.index.values() for chunk in each.values())
            self._deleted_ids = row_ids.difference(indexed_ids)

    @cached_property
    def _table(self) -> TableWriter:
        return self._open_table()

    def is_complete(self, key: str) -> bool:
        """Return whether every chunk of `key` is present."""
        return _is_complete(self.index.get(key, {}))

    def put(
        self, key: str, chunk_index: int, chunk_count: int, segment_count: int, content: bytes
    ) -> None:
        """Set the chunk `chunk_index` of `key` to `content`, which has `segment_count` segments.

        The chunks of `key` with another `chunk_count` are discarded.
        """
        if not 0 <= chunk_index < chunk_count:
            raise ValueError(f"chunk_index must be in [0, {chunk_count}), got {chunk_index}.")
        if _get_chunk_count(self.index.get(key, {})) != chunk_count:
            self.discard([key])
        chunks = self.index.setdefault(key, {})
        row_id = chunks[chunk_index].row_id if chunk_index in chunks else self._next_row_id
        self._next_row_id = max(self._next_row_id, row_id + 1)
        chunks[chunk_index] = Chunk(row_id, key, chunk_index, chunk_count, segment_count)
        self._pending[row_id] = chunks[chunk_index], content
        self.pending_bytes += len(content)

    def read_content(self, chunk: Chunk) -> bytes | None:
        """Return the content of `chunk`, or None if it is corrupt."""
        if chunk.row_id in self._pending:
            return self._pending[chunk.row_id][1]
        return next(map(bytes, iter_blobs(self._table.read_rows([chunk.row_id]), "content")), None)

    def discard(self, keys: Iterable[str]) -> None:
        """Remove the chunks of `keys`. `commit_deletions` makes that permanent."""
        for key in keys:
            for chunk in self.index.pop(key, {}).values():
                self._deleted_ids.add(chunk.row_id)
                if chunk.row_id in self._pending:
                    self.pending_bytes -= len(self._pending.pop(chunk.row_id)[1])

    def commit_rows(self) -> None:
        """Write the buffered chunks durably."""
        # Cleared first, so that an interrupted commit is not repeated on exit.
        pending, self._pending, self.pending_bytes = self._pending, {}, 0
        if pending:
            chunks, contents = zip(*pending.values(), strict=True)
            columns = zip(CHUNK_SCHEMA.metadata_columns, zip(*chunks, strict=True), strict=True)
            self._table.upsert(CHUNK_SCHEMA.build_table({**dict(columns), "content": contents}))

    def commit_deletions(self) -> None:
        """Delete the discarded chunks durably."""
        deleted_ids, self._deleted_ids = self._deleted_ids, set()
        if self._is_open and (row_ids := [i for i in deleted_ids if i in self._table]):
            self._table.delete(row_ids)
            self._table.remove_unused_files()

    def remove_unused_files(self, *, keep_previous_version: bool) -> None:
        """Free disk space, including that of deleted rows unless `keep_previous_version`."""
        if self._is_open:
            if not keep_previous_version:
                self._table.expire_previous_version()
            self._table.remove_unused_files()

    @property
    def _is_open(self) -> bool:
        return "_table" in vars(self)


def _parse_chunks(metadata: pa.Table) -> list[Chunk]:
    columns = (metadata[name].to_pylist() for name in CHUNK_SCHEMA.metadata_columns)
    return list(map(Chunk, *columns, strict=True))


def _build_index(chunks: Sequence[Chunk], corrupt_positions: Set[int]) -> ChunkIndex:
    # A rebuilt table also has replaced rows. The last row of an id, and the highest id, prevail.
    positions = {chunk.row_id: position for position, chunk in enumerate(chunks)}
    index: ChunkIndex = {}
    for _, position in sorted(positions.items()):
        chunk = chunks[position]
        if _get_chunk_count(index.get(chunk.key, {})) != chunk.chunk_count:
            index[chunk.key] = {}
        if position not in corrupt_positions:
            index[chunk.key][chunk.chunk_index] = chunk
    return index


def _get_chunk_count(chunks: Mapping[int, Chunk]) -> int | None:
    return next(iter(chunks.values())).chunk_count if chunks else None


def _is_complete(chunks: Mapping[int, Chunk]) -> bool:
    return len(chunks) == _get_chunk_count(chunks)
