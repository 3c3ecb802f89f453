"""Read a feature store."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import CorruptRowsError, FormatError
from ..filesystem import Location
from ..recipe import Recipe
from ..serialization import load_tensor_file
from .backend import StoreBackend
from .chunks import CHUNK_SCHEMA, SEGMENT_DIRECTORY, Chunk, ChunkReader
from .local_backend import LocalBackend
from .s3_backend import S3Backend
from .schema import StoreSchema, VideoRecord, parse_records
from .segment_codec import SegmentCodec
from .segments import Segments, get_segment_key
from .table.files import TableFiles
from .table.reader import MissingManifestError, TableReader

logger = logging.getLogger("eventsift")


def get_backend(location: Location) -> StoreBackend:
    """Return the backend of the store at `location`, which need not exist."""
    return LocalBackend(location) if isinstance(location, Path) else S3Backend(location)


def is_store(location: Location) -> bool:
    """Return whether there is a store at `location`."""
    return get_backend(location).has_store()


def read_schema(location: Location) -> StoreSchema:
    """Return the schema of the store at `location`, or raise FormatError."""
    backend = get_backend(location)
    if not backend.has_store():
        raise FormatError(
            f"There is no feature store at {location}. `eventsift extract` creates one."
        )
    return StoreSchema.from_header(backend.read_header())


def read_recipe(location: Location) -> Recipe:
    """Return the recipe of the store, model or codebook at `location`."""
    if isinstance(location, Path) and not location.is_dir():
        return Recipe.from_tensor_file(load_tensor_file(location))
    return read_schema(location).recipe


class Store:
    """A thread-safe snapshot of the store at `path`. Later writes do not affect it."""

    def __init__(self, path: Location) -> None:
        self.path = path
        self.schema = read_schema(path)
        self.recipe = self.schema.recipe
        backend = get_backend(path)
        backend.acquire_read_lock(self)
        self._table = TableReader(TableFiles(backend, self.schema.table_schema))
        # Listed now and opened on first use. Segments are committed before their video's row.
        self._segment_files = TableFiles(backend, CHUNK_SCHEMA, SEGMENT_DIRECTORY)
        self._segment_versions = list(self._segment_files.list_manifests())

    def verify(self) -> None:
        """Verify the unverified data files, so that `read_records` reports their corruption."""
        self._table.verify("unverified")
        if self._segment_reader:
            self._segment_reader.table.verify("unverified")

    def read_records(self) -> list[VideoRecord]:
        """Return the record at each position. A row that is known to be corrupt has failed."""
        records = parse_records(self._table.metadata)
        for position in self._table.corrupt_positions:
            records[position] = records[position].mark_corrupt()
        return records

    def read_vectors(
        self, positions: NDArray[np.int64], view_names: Sequence[str] | None = None
    ) -> dict[str, NDArray[np.float16]]:
        """Return a matrix for each of `view_names` (default: all), with the rows at `positions`.

        The rows must have vectors. Raise CorruptRowsError if one does not match its checksum.
        """
        view_names = view_names or self.schema.view_names
        return self.schema.decode(self._table.read_vectors(positions, view_names))

    def has_segments(self, record: VideoRecord) -> bool:
        """Return whether all segments of `record` are present, and none is known to be corrupt."""
        return bool(self._get_chunks(get_segment_key(record)))

    def count_segments(self) -> int:
        """Return the number of segments in complete videos. Identical files count once."""
        keys = self._segment_reader.index if self._segment_reader else ()
        return sum(chunk.segment_count for key in keys for chunk in self._get_chunks(key))

    def iter_segments(self, records: Iterable[VideoRecord]) -> Iterator[tuple[int, Segments]]:
        """Yield the segments of `records` in order, a chunk at a time, with the record's index.

        Every record must have segments. Raise CorruptRowsError if a checksum does not match.
        """
        return ((index, segments) for index, _, segments in self.iter_chunks(records))

    def iter_chunks(self, records: Iterable[VideoRecord]) -> Iterator[tuple[int, Chunk, Segments]]:
        """Yield what `iter_segments` does for `records`, with the metadata of each chunk."""
        indices, chunks = [], []
        for index, record in enumerate(records):
            if not (video_chunks := self._get_chunks(get_segment_key(record))):
                raise ValueError(f"The store {self.path} has no segments of {record.name}.")
            indices += [index] * len(video_chunks)
            chunks += video_chunks
        if self._segment_reader:
            codec, contents = SegmentCodec(self.schema), self._segment_reader.iter_contents(chunks)
            for index, chunk, content in zip(indices, chunks, contents, strict=True):
                yield index, chunk, codec.decode(content, chunk.segment_count)

    def _get_chunks(self, key: str) -> list[Chunk]:
        return self._segment_reader.get_chunks(key) if self._segment_reader else []

    @cached_property
    def _segment_reader(self) -> ChunkReader | None:
        if self._segment_versions:
            try:
                return ChunkReader(
                    TableReader(self._segment_files, versions=self._segment_versions)
                )
            except MissingManifestError as error:
                logger.warning("%s", error)
        return None


def retry_after_corruption[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Call `function` again after a CorruptRowsError, since those rows are then listed as failed.

    Arguments that are iterators are converted to lists first.
    """

    def materialize(value: Any) -> Any:
        return list(value) if isinstance(value, Iterator) else value

    @wraps(function)
    def call_with_retries(*args: Any, **kwargs: Any) -> T:
        args = tuple(map(materialize, args))
        kwargs = {name: materialize(value) for name, value in kwargs.items()}
        messages: set[str] = set()
        while True:
            try:
                return function(*args, **kwargs)
            except CorruptRowsError as error:
                if str(error) in messages:  # The message names the store, so each gets a retry.
                    raise
                messages.add(str(error))

    return call_with_retries
