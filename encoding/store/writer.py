"""Create and modify a feature store, which stays readable whenever the process stops."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from ..errors import FormatError
from ..filesystem import Location
from ..recipe import Recipe
from ..serialization import FORMAT_VERSION, get_version_entry
from .backend import StoreBackend
from .chunks import CHECKPOINT_DIRECTORY, CHUNK_SCHEMA, SEGMENT_DIRECTORY, ChunkWriter
from .quantization import Quantizer
from .reader import Store, get_backend, read_schema
from .schema import StoreSchema, VideoRecord, Views, parse_records
from .segment_codec import SegmentCodec
from .segments import Segments, get_segment_key
from .table.files import TableFiles, VerificationScope, create_empty_table
from .table.schema import VectorRow, to_matrix
from .table.writer import FRAGMENT_ROWS, TableWriter

COMMIT_INTERVAL_SECONDS = 20
MAX_PENDING_CHUNK_BYTES = 2**25


def check_store_location(location: Location) -> None:
    """Raise FormatError if `location` holds something other than a store."""
    backend = get_backend(location)
    if not backend.is_empty() and not backend.has_store():
        raise FormatError(f"{location} exists and is not a feature store. Choose another name.")


def create_store(
    location: Location, recipe: Recipe, quantizers: Mapping[str, Quantizer] | None = None
) -> None:
    """Create an empty store of `recipe` at `location` atomically, unless one exists there.

    With `quantizers`, one for each view name, the store is compressed.
    """
    check_store_location(location)
    backend, schema = get_backend(location), StoreSchema(recipe, quantizers or {})
    if not backend.has_store():
        create_table = partial(create_empty_table, schema=schema.table_schema)
        backend.create_store(schema.serialize_header(), create_table)


@contextmanager
def open_writer(location: Location, *, verify_all: bool = False) -> Iterator[StoreWriter]:
    """Lock the store at `location` and yield its writer. Commit on exit, also after an exception.

    Data files are verified if they are new or modified or, with `verify_all`, in any case.
    """
    read_schema(location)  # Taking the lock would create a file in any other directory.
    backend = get_backend(location)
    with backend.acquire_write_lock() as check_lock:
        writer = StoreWriter(location, backend, check_lock, "all" if verify_all else "unverified")
        try:
            yield writer
        finally:
            writer.commit()
        writer.remove_unused_data()


class StoreWriter:
    """Buffers rows, and commits them in atomic batches. `open_writer` creates one.

    `records` has every row by its id, including those that are not yet committed.
    """

    def __init__(
        self,
        path: Location,
        backend: StoreBackend,
        check_lock: Callable[[], None],
        scope: VerificationScope,
    ) -> None:
        self.path = path
        self.schema = schema = StoreSchema.from_header(backend.read_header())
        self.recipe = schema.recipe
        self._backend, self._codec = backend, SegmentCodec(schema)
        self._table = table = TableWriter(
            TableFiles(backend, schema.table_schema), check_lock, scope
        )
        self._segments, self._checkpoints = (
            ChunkWriter(TableFiles(backend, CHUNK_SCHEMA, directory), check_lock, scope)
            for directory in (SEGMENT_DIRECTORY, CHECKPOINT_DIRECTORY)
        )
        # Encoded vectors, or the id of a committed row to copy them from.
        self._pending: dict[int, VectorRow | int] = {}
        self._last_commit_time = time.monotonic()
        metadata = table.snapshot.metadata
        row_ids, records = table.get_keys(metadata), parse_records(metadata)
        self.records = dict(zip(row_ids, records, strict=True))
        self._next_row_id = max(row_ids, default=-1) + 1
        for position in table.snapshot.corrupt_positions:
            if self.records[row_ids[position]] is records[position]:
                self.put(records[position].mark_corrupt(), None)
        if table.was_rebuilt:  # A video that was pruned and added again has two rows.
            latest_ids = {(r.name, r.interval): i for i, r in zip(row_ids, records, strict=True)}
            self.delete(list(self.records.keys() - latest_ids.values()))
        if self._checkpoints.index:  # A process may have been killed before it deleted them.
            self._checkpoints.discard(filter(self.has_segments, self._get_referenced_keys()))

    def put(self, record: VideoRecord, views: Views | None) -> VideoRecord:
        """Write `record` and its `views`, which are None for a failure. Return it with its id.

        A record with no `row_id` is added. Any other replaces the row of that id.
        """
        return self._buffer_row(record, {} if views is None else self.schema.encode(views))

    def put_copy(self, record: VideoRecord, source_row_id: int) -> VideoRecord:
        """Write `record` as `put` does, with the vectors of the row `source_row_id`."""
        return self._buffer_row(record, self._pending.get(source_row_id, source_row_id))

    def put_segments(
        self,
        key: str,
        chunk_index: int,
        chunk_count: int,
        segments: Segments,
        checkpoint: bytes | None = None,
    ) -> None:
        """Write `segments` as chunk `chunk_index` of the `chunk_count` chunks of `key`.

        `checkpoint` is kept with them until a row with that key is put.
        """
        content = self._codec.encode(segments)
        if (version := self.schema.format_version) < FORMAT_VERSION:
            self._backend.patch_header(*map(get_version_entry, (version, FORMAT_VERSION)))
            self.schema = replace(self.schema, format_version=FORMAT_VERSION)
        self._segments.put(key, chunk_index, chunk_count, len(segments), content)
        if checkpoint is not None:
            self._checkpoints.put(key, chunk_index, chunk_count, 0, checkpoint)
        self.commit_if_due()

    def copy_segments(self, store: Store, records: Iterable[VideoRecord]) -> None:
        """Copy the segments that `store` has for `records`, unless their content has them here."""
        records_by_key = {
            key: record
            for record in filter(store.has_segments, records)
            if not (self.has_segments(key := get_segment_key(record)) and record.identity)
        }
        for _, chunk, segments in store.iter_chunks(records_by_key.values()):
            self.put_segments(chunk.key, chunk.chunk_index, chunk.chunk_count, segments)

    def has_segments(self, key: str) -> bool:
        """Return whether every chunk of `key` is present, and none is known to be corrupt."""
        return self._segments.is_complete(key)

    def read_checkpoints(self, key: str) -> Iterator[tuple[int, int, bytes]]:
        """Yield the chunk index, chunk count and checkpoint of each intact chunk of `key`."""
        for chunk_index, chunk in sorted(self._checkpoints.index.get(key, {}).items()):
            segment_chunk = self._segments.index.get(key, {}).get(chunk_index)
            has_segments = segment_chunk and segment_chunk.chunk_count == chunk.chunk_count
            if has_segments and (content := self._checkpoints.read_content(chunk)) is not None:
                yield chunk_index, chunk.chunk_count, content

    def discard_segments(self, key: str) -> None:
        """Remove the segments and checkpoints of `key`."""
        self._segments.discard([key])
        self._checkpoints.discard([key])

    def discard_checkpoints(self) -> None:
        """Remove every checkpoint, so that unfinished videos start from the beginning."""
        self._checkpoints.discard(list(self._checkpoints.index))

    def delete(self, row_ids: Sequence[int]) -> None:
        """Commit the buffered rows, and then the deletion of `row_ids`."""
        self.commit()
        if row_ids:
            self._table.delete(row_ids)
        for row_id in row_ids:
            del self.records[row_id]

    def commit_if_due(self) -> None:
        """Commit if a buffer is full or the commit interval has elapsed."""
        elapsed_seconds = time.monotonic() - self._last_commit_time
        chunk_bytes = self._segments.pending_bytes + self._checkpoints.pending_bytes
        is_full = len(self._pending) >= FRAGMENT_ROWS or chunk_bytes >= MAX_PENDING_CHUNK_BYTES
        if is_full or elapsed_seconds >= COMMIT_INTERVAL_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Write all buffered changes durably, each after the data that it depends on."""
        self._last_commit_time = time.monotonic()
        self._segments.commit_deletions()
        self._segments.commit_rows()
        self._checkpoints.commit_rows()
        self._commit_records()
        self._checkpoints.commit_deletions()

    def remove_unused_data(self) -> None:
        """Delete the segments that no row or checkpoint refers to, and all expired files."""
        if self._segments.index:
            unused_keys = self._segments.index.keys() - self._get_referenced_keys()
            self._segments.discard(unused_keys - self._checkpoints.index.keys())
            self._segments.commit_deletions()
        self._table.remove_unused_files()
        self._segments.remove_unused_files(keep_previous_version=True)
        self._checkpoints.remove_unused_files(keep_previous_version=False)

    def _get_referenced_keys(self) -> set[str]:
        return {get_segment_key(record) for record in self.records.values() if record.frame_count}

    def _commit_records(self) -> None:
        # Cleared first, so that an interrupted commit is not repeated on exit.
        pending, self._pending = self._pending, {}
        if not pending:
            return
        copies = self._read_vectors([row for row in pending.values() if isinstance(row, int)])
        rows = [copies.get(row, {}) if isinstance(row, int) else row for row in pending.values()]
        for row_id, row in pending.items():
            if isinstance(row, int) and row not in copies:
                self.records[row_id] = self.records[row_id].mark_corrupt()
        records = [self.records[row_id] for row_id in pending]
        self._table.upsert(self.schema.build_table(records, rows))

    def _buffer_row(self, record: VideoRecord, vectors: VectorRow | int) -> VideoRecord:
        row_id = self._next_row_id if record.row_id is None else record.row_id
        self._next_row_id = max(self._next_row_id, row_id + 1)
        record = self.records[row_id] = record._replace(row_id=row_id)
        self._pending[row_id] = vectors
        self._checkpoints.discard([get_segment_key(record)])
        self.commit_if_due()
        return record

    def _read_vectors(self, row_ids: Sequence[int]) -> dict[int, VectorRow]:
        rows = self._table.read_rows(row_ids)
        matrices = {name: to_matrix(rows, name) for name in self.schema.view_names}
        return {
            row_id: {name: matrix[index] for name, matrix in matrices.items()}
            for index, row_id in enumerate(self._table.get_keys(rows))
        }
