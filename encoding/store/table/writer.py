"""Commit to a Lance table durably, and recover it after a crash."""

import logging
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched

import lance
import pyarrow as pa
from lance.fragment import DataFile, write_fragments

from .files import (
    LANCE_ERRORS,
    LANCE_FILE_VERSION,
    TableFiles,
    VerificationScope,
    VerifiedFile,
    convert_panics,
    create_empty_table,
    get_data_path,
    list_fragments,
)
from .reader import ADDRESS_COLUMN, OFFSET_BITS, MissingManifestError, TableReader

FRAGMENT_ROWS = 256
# A fragment is small if it is below both limits.
FRAGMENT_BYTES = 2**24
MAX_SMALL_FRAGMENTS = 16
MAX_DELETED_FRACTION = 0.1
# The latest version, and one to fall back to.
RETAINED_VERSION_COUNT = 2

logger = logging.getLogger("eventsift")


class TableWriter:
    """The only writer of a table. `check_lock` raises if the store's write lock was lost.

    Each commit syncs its data before it writes its manifest, and the manifest before it returns.
    `snapshot` is the table as it was opened, with the data files in `scope` verified.
    """

    def __init__(
        self, files: TableFiles, check_lock: Callable[[], None], scope: VerificationScope
    ) -> None:
        self._files = files
        self._backend = files.backend
        self._check_lock = check_lock
        self.was_rebuilt = self._has_run_cleanup = False
        try:
            self.snapshot = TableReader(files, scope, create_cache=True)
        except MissingManifestError:
            self._rebuild_manifest()
            self.snapshot = TableReader(files, scope, create_cache=True)
        self._dataset = self.snapshot.dataset
        self._discard_versions_after(self._dataset.version if self.snapshot.has_manifest else 0)
        if not self.snapshot.has_manifest:
            self._dataset = create_empty_table(
                files.uri,
                files.schema,
                commit_lock=self._backend.commit_lock,
                storage_options=self._backend.storage_options,
            )
        keys = self.get_keys(self.snapshot.metadata)
        addresses = self.snapshot.metadata[ADDRESS_COLUMN].to_pylist()
        self._addresses: dict[int, int] = dict(zip(keys, addresses, strict=True))
        self._corrupt_fragment_ids = {
            addresses[position] >> OFFSET_BITS for position in self.snapshot.corrupt_positions
        }
        duplicates = set(addresses).difference(self._addresses.values())
        unreadable_ids = self.snapshot.unreadable_fragment_ids
        if duplicates or unreadable_ids:
            self._commit([], duplicates, unreadable_ids)
        else:
            self.expire_previous_version()
        self.remove_unused_files()

    def __contains__(self, key: int) -> bool:
        return key in self._addresses

    def read_rows(self, keys: Sequence[int]) -> pa.Table:
        """Return the intact ones of the rows with these `keys`."""
        with suppress(*LANCE_ERRORS), convert_panics():
            rows = self._take_rows(keys)
            if not self._files.schema.find_corrupt_rows(rows):
                return rows
        corruption = self._files.verify(self._dataset, "all")
        self._corrupt_fragment_ids.update(corruption)

        def is_intact(key: int) -> bool:
            corrupt_keys = corruption.get(self._addresses[key] >> OFFSET_BITS, set())
            return corrupt_keys is not None and key not in corrupt_keys

        with self._files.wrap_read_errors():
            return self._take_rows(list(filter(is_intact, keys)))

    def upsert(self, rows: pa.Table) -> None:
        """Commit `rows`, replacing those with the same keys."""
        # Before the commit and not after it, so that the retained versions share their files.
        was_compacted = self._compact()
        keys = self.get_keys(rows)
        self._commit([rows], [self._addresses[key] for key in keys if key in self._addresses])
        if was_compacted:
            self.remove_unused_files()

    def delete(self, keys: Sequence[int]) -> None:
        """Commit the deletion of the rows with these `keys`."""
        self._commit([], [self._addresses[key] for key in keys])
        for key in keys:
            del self._addresses[key]
        self._compact()

    def expire_previous_version(self) -> None:
        """Commit an empty change if only the previous version keeps some data file in use."""
        version = self._dataset.version - 1
        if version and (previous := self._files.open_version(version)) is not None:
            current_paths = set(map(get_data_path, list_fragments(self._dataset)))
            if not current_paths.issuperset(map(get_data_path, list_fragments(previous))):
                self._commit([], [])

    def remove_unused_files(self) -> None:
        """Remove the expired versions, and the files that no remaining version refers to."""
        self._backend.run_cleanup(self._remove_unused_files)

    def get_keys(self, rows: pa.Table) -> list[int]:
        """Return the primary keys of `rows`."""
        return list(rows[self._files.schema.key_column].to_pylist())

    def _commit(
        self,
        batches: Iterable[pa.Table],
        deleted_addresses: Iterable[int],
        removed_fragment_ids: Sequence[int] = (),
    ) -> None:
        operation = lance.LanceOperation.Update(list(removed_fragment_ids))
        files, keys_by_path, verified = self._files, {}, {}
        for rows in batches:
            (fragment,) = write_fragments(
                rows, self._dataset, storage_options=self._backend.storage_options
            )
            operation.new_fragments.append(fragment)
            path = get_data_path(fragment)
            keys_by_path[path] = self.get_keys(rows)
            checksum = files.schema.compute_metadata_checksum(rows)
            verified[path] = VerifiedFile(files.get_signature(path), checksum)
        for fragment_id, offsets in _group_by_fragment(deleted_addresses).items():
            if (updated := self._dataset.get_fragment(fragment_id).delete_rows(offsets)) is None:
                operation.removed_fragment_ids.append(fragment_id)
            else:
                operation.updated_fragments.append(updated)
        if verified:
            files.update_cache(verified)
        self._commit_operation(self._dataset, operation, self._dataset.version)
        for fragment in list_fragments(self._dataset):
            for offset, key in enumerate(keys_by_path.get(get_data_path(fragment), ())):
                self._addresses[key] = (fragment.id << OFFSET_BITS) + offset

    def _commit_operation(self, base: object, operation: object, read_version: int | None) -> None:
        self._backend.sync()
        self._check_lock()
        self._dataset = lance.LanceDataset.commit(
            base,
            operation,
            read_version,
            commit_lock=self._backend.commit_lock,
            storage_options=self._backend.storage_options,
        )
        self._backend.sync()

    def _compact(self) -> bool:
        """Rewrite small and sparse fragments if that is due, and return whether it was."""
        # Each read of a corrupt row would verify the whole table again.
        fragments = [
            f for f in list_fragments(self._dataset) if f.id not in self._corrupt_fragment_ids
        ]
        sparse = {
            f.id for f in fragments if f.num_deletions > MAX_DELETED_FRACTION * f.physical_rows
        }
        small = {
            f.id
            for f in fragments
            if f.physical_rows < FRAGMENT_ROWS
            and (f.files[0].file_size_bytes or 0) < FRAGMENT_BYTES
        }
        fragment_ids = sparse | small if len(small) >= MAX_SMALL_FRAGMENTS else sparse
        if not fragment_ids:
            return False
        addresses = self._addresses
        keys = [key for key, address in addresses.items() if address >> OFFSET_BITS in fragment_ids]
        # A corrupt row is not copied. It stays in its fragment, where the next writer finds it.
        copied: list[int] = []

        def read_batches() -> Iterable[pa.Table]:
            for batch in batched(keys, FRAGMENT_ROWS, strict=False):
                if len(rows := self.read_rows(batch)):
                    copied.extend(map(addresses.__getitem__, self.get_keys(rows)))
                    yield rows

        self._commit(read_batches(), copied)
        return True

    def _take_rows(self, keys: Sequence[int]) -> pa.Table:
        if not keys:
            return self._files.schema.arrow_schema.empty_table()
        return self._dataset._take_rows([self._addresses[key] for key in keys])

    def _rebuild_manifest(self) -> None:
        """Commit every readable data file. That also restores rows that had been deleted."""
        files, fragments = self._files, []
        field_ids = list(range(len(files.schema.arrow_schema)))
        major, minor = map(int, LANCE_FILE_VERSION.split("."))

        def count_rows(path: str) -> int:
            return int(files.session.open_reader(path).num_rows())

        # Signatures sort by modification time, so the latest row of each key comes last.
        for path in sorted(files.list_paths("data"), key=lambda p: files.get_signature(p) or ""):
            row_count = files.try_read(partial(count_rows, path), path)
            if row_count and path.endswith(".lance"):
                data_file = DataFile(path.removeprefix("data/"), field_ids, field_ids, major, minor)
                fragments.append(lance.FragmentMetadata(0, [data_file], row_count))
        logger.warning("Rebuilding the manifest of %s from %d files.", files.uri, len(fragments))
        self._discard_versions_after(0)
        operation = lance.LanceOperation.Overwrite(files.schema.arrow_schema, fragments)
        self._commit_operation(files.uri, operation, None)
        self.was_rebuilt = True

    def _discard_versions_after(self, version: int) -> None:
        self._delete_files([p for v, p in self._files.list_manifests().items() if v > version])

    def _remove_unused_files(self, grace_seconds: float) -> None:
        if grace_seconds and self._has_run_cleanup:  # It makes many requests, and little expires.
            return
        self._has_run_cleanup = True
        manifests = self._files.list_manifests()
        versions = list(manifests)

        def is_recent(version: int) -> bool:
            dataset = self._files.open_version(version)
            timestamp = 0 if dataset is None else dataset.get_version()["timestamp"].timestamp()
            return timestamp > time.time() - grace_seconds

        expired_count = len(versions) - RETAINED_VERSION_COUNT
        if grace_seconds:
            # A reader can have opened a version until its successor was committed.
            expired_count = min(expired_count, bisect_left(versions, True, key=is_recent) - 1)
        self._delete_files([manifests[version] for version in versions[: max(expired_count, 0)]])
        try:
            used_paths = set(self._dataset.tracked_files().read_all()["path"].to_pylist())
        except LANCE_ERRORS:  # An older manifest is corrupt. It expires like any other.
            return
        directories = ("data", "_deletions", "_transactions")
        paths = [path for directory in directories for path in self._files.list_paths(directory)]
        self._delete_files([path for path in paths if path not in used_paths])
        if stale_paths := (self._files.load_cache() or {}).keys() - used_paths:
            self._files.update_cache(dict.fromkeys(stale_paths))

    def _delete_files(self, paths: Sequence[str]) -> None:
        if paths:
            # A killed writer may have left the latest version unsynced.
            self._backend.sync()
            self._check_lock()
            for path in paths:
                self._files.session.delete_file(path)


def _group_by_fragment(addresses: Iterable[int]) -> dict[int, list[int]]:
    offsets = defaultdict(list)
    for address in addresses:
        fragment_id, offset = divmod(address, 2**OFFSET_BITS)
        offsets[fragment_id].append(offset)
    return offsets
