"""Access the files of a Lance table, and detect the corrupt ones."""

import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import batched
from typing import Literal, NamedTuple

import lance
import pyarrow as pa
from lance.file import LanceFileSession

from ...errors import FormatError
from ..backend import StoreBackend
from .schema import TableSchema, add_checksum_columns

LANCE_FILE_VERSION = "2.1"
LANCE_ERRORS = (OSError, RuntimeError, ValueError, pa.ArrowException)
VERIFICATION_CACHE_NAME = "eventsift.verified.json"
VERIFICATION_BATCH_ROWS = 64
# It equals no file's signature, so a corrupt file is verified again by every reader and writer.
CORRUPT_SIGNATURE = "corrupt"

_MANIFEST_PATH = re.compile(r"_versions/(\d{20})\.manifest")
_MAX_VERSION = 2**64 - 1  # Manifest names count down from it.

# The keys of the corrupt rows of each corrupt fragment, or None if its metadata is corrupt.
type Corruption = dict[int, set[int] | None]
type VerificationScope = Literal["changed", "unverified", "all"]


class VerifiedFile(NamedTuple):
    """The backend's `signature` of a data file when it was last verified or written."""

    signature: str | None
    metadata_checksum: str | None


# The cache entries of read-only tables, by URI.
_unsaved_entries: dict[str, dict[str, VerifiedFile]] = {}


class TableFiles:
    """The files of the table in `subdirectory` of a store. Paths are relative to the table."""

    def __init__(self, backend: StoreBackend, schema: TableSchema, subdirectory: str = "") -> None:
        self.backend = backend
        self.schema = schema
        self.uri = f"{backend.lance_uri}/{subdirectory}".removesuffix("/")
        self.subdirectory = subdirectory
        self.session = LanceFileSession(self.uri, backend.storage_options)

    def list_paths(self, directory: str) -> list[str]:
        """Return the paths of the files in `directory`."""
        with self.wrap_read_errors():
            return list(self.session.list(directory))

    def list_manifests(self) -> dict[int, str]:
        """Return the path of each version's manifest, oldest first."""
        matches = filter(None, map(_MANIFEST_PATH.fullmatch, self.list_paths("_versions")))
        return dict(sorted((_MAX_VERSION - int(match[1]), match[0]) for match in matches))

    def open_version(self, version: int) -> lance.LanceDataset | None:
        """Open `version`, or return None if its manifest is corrupt."""
        options = self.backend.storage_options
        dataset = self.try_read(
            lambda: lance.dataset(self.uri, version, storage_options=options),
            f"_versions/{_MAX_VERSION - version:020d}.manifest",
        )
        if dataset is not None and not dataset.schema.equals(self.schema.arrow_schema):
            raise FormatError(
                f"The store {self.uri} is corrupt: its columns {dataset.schema.names} differ in "
                f"name or type from those of its recipe, {self.schema.arrow_schema.names}."
            )
        return dataset

    def try_read[T](self, read: Callable[[], T], *paths: str) -> T | None:
        """Return `read()`, or None if one of the files at `paths` is corrupt or missing.

        A permission or network error raises FormatError: writers discard what is corrupt.
        """
        for _ in range(2):
            with suppress(*LANCE_ERRORS), convert_panics():
                return read()
            with self.wrap_read_errors():
                for path in paths:
                    if self.session.contains(path) and self.session.size(path):
                        self.session.read_range(path, 0, 1)
        return None

    @contextmanager
    def wrap_read_errors(self) -> Iterator[None]:
        """Raise Lance's errors as a FormatError that names the table."""
        try:
            with convert_panics():
                yield
        except LANCE_ERRORS as error:
            message = f"The store {self.uri} is corrupt or cannot be read: {error}"
            raise FormatError(message) from error

    def read_metadata(
        self, dataset: lance.LanceDataset, fragment: lance.FragmentMetadata
    ) -> pa.Table | None:
        """Return the metadata of `fragment` of `dataset`, or None if it is corrupt.

        Deleted rows are included, with a null `_rowid`.
        """

        def read() -> pa.Table:
            lance_fragment = dataset.get_fragment(fragment.id)
            # Where `take` raises, a scan can abort the process, by an error text with a NUL in it.
            lance_fragment.take(list(range(fragment.num_rows)), self.schema.metadata_columns)
            rows = dataset.scanner(
                self.schema.metadata_columns,
                fragments=[lance_fragment],
                with_row_id=True,
                include_deleted_rows=True,
            ).to_table()
            rows.validate(full=True)
            if len(rows) - rows["_rowid"].null_count != fragment.num_rows:
                raise ValueError(f"the row count is not the manifest's {fragment.num_rows}")
            return rows

        return self.try_read(read, *get_fragment_paths(fragment))

    def get_signature(self, path: str) -> str | None:
        """Return the backend's signature of the file `path`."""
        return self.backend.get_signature(f"{self.subdirectory}/{path}".removeprefix("/"))

    def verify(
        self, dataset: lance.LanceDataset, scope: VerificationScope, *, create_cache: bool = False
    ) -> Corruption:
        """Verify the data files of `dataset`, and return what is corrupt.

        The `scope` "changed" skips a table that has no verification cache, "unverified" does not,
        and "all" also reads the files that were verified before. A missing cache is written only
        with `create_cache`, or if there is corruption.
        """
        cache = self.load_cache()
        if cache is None and scope == "changed":
            return {}
        updates: dict[str, VerifiedFile] = {}
        corruption: Corruption = {}
        for fragment in list_fragments(dataset):
            path = get_data_path(fragment)
            signature = self.get_signature(path)
            cached_signature, checksum = (cache or {}).get(path, (None, None))
            if signature == cached_signature and scope != "all":
                continue
            metadata = self.read_metadata(dataset, fragment)
            actual = None if metadata is None else self.schema.compute_metadata_checksum(metadata)
            checksum = checksum or actual
            if metadata is None or actual != checksum:
                corruption[fragment.id] = None
            elif keys := self._find_corrupt_keys(dataset.get_fragment(fragment.id), metadata):
                corruption[fragment.id] = keys
            signature = CORRUPT_SIGNATURE if fragment.id in corruption else signature
            if (entry := VerifiedFile(signature, checksum)) != (cache or {}).get(path):
                updates[path] = entry
        if updates and (create_cache or corruption or cache is not None):
            self.update_cache(updates)
        return corruption

    def load_cache(self) -> dict[str, VerifiedFile] | None:
        """Return the verification cache, which is empty if it is corrupt and None if absent."""
        unsaved, name = _unsaved_entries.get(self.uri), VERIFICATION_CACHE_NAME
        with suppress(*LANCE_ERRORS, AttributeError, TypeError):
            if not self.session.contains(name):
                return unsaved
            entries = json.loads(self.session.read_range(name, 0, self.session.size(name)))
            return {path: VerifiedFile(*entry) for path, entry in entries.items()} | (unsaved or {})
        return unsaved or {}

    def update_cache(self, updates: Mapping[str, VerifiedFile | None]) -> None:
        """Save `updates`, where None removes an entry. In a read-only table they stay in memory."""
        merged = {**(self.load_cache() or {}), **updates}
        entries = {path: entry for path, entry in merged.items() if entry}
        _unsaved_entries[self.uri] = entries
        with suppress(*LANCE_ERRORS), tempfile.NamedTemporaryFile("w") as file:
            json.dump(entries, file)
            file.flush()
            self.session.upload_file(file.name, VERIFICATION_CACHE_NAME)
            _unsaved_entries.pop(self.uri, None)

    def _find_corrupt_keys(self, fragment: lance.LanceFragment, metadata: pa.Table) -> set[int]:
        keys = metadata[self.schema.key_column].filter(metadata["_rowid"].is_valid()).to_pylist()
        columns = add_checksum_columns(self.schema.payload_columns)

        def check_rows(indices: tuple[int, ...]) -> list[int]:
            rows = fragment.take(list(indices), columns=columns)
            return [indices[index] for index in self.schema.find_corrupt_rows(rows)]

        corrupt_indices: list[int] = []
        batches = list(batched(range(len(keys)), VERIFICATION_BATCH_ROWS, strict=False))
        while batches:
            batch = batches.pop()
            result = self.try_read(partial(check_rows, batch), get_data_path(fragment.metadata))
            if result is None and len(batch) > 1:
                batches += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
            else:
                corrupt_indices += batch if result is None else result
        return {keys[index] for index in corrupt_indices}


@contextmanager
def convert_panics() -> Iterator[None]:
    """Raise a panic of Lance's Rust code, whose class cannot be imported, as a RuntimeError."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ == "PanicException":
            raise RuntimeError(str(error)) from error
        raise


def get_data_path(fragment: lance.FragmentMetadata) -> str:
    """Return the path of the data file of `fragment`."""
    return f"data/{fragment.files[0].path}"


def get_fragment_paths(fragment: lance.FragmentMetadata) -> list[str]:
    """Return the paths of the data file of `fragment` and, if it has one, its deletion file."""
    deletions = [fragment.deletion_file.path(fragment.id)] if fragment.deletion_file else []
    return [get_data_path(fragment), *deletions]


def list_fragments(dataset: lance.LanceDataset) -> list[lance.FragmentMetadata]:
    """Return the fragments of `dataset`, in row order."""
    return [fragment.metadata for fragment in dataset.get_fragments()]


def create_empty_table(uri: str, schema: TableSchema, **options: object) -> lance.LanceDataset:
    """Write and return an empty table of `schema` at `uri`, with Lance's write `options`."""
    rows = schema.arrow_schema.empty_table()
    return lance.write_dataset(rows, uri, data_storage_version=LANCE_FILE_VERSION, **options)
