"""Read the latest intact version of a Lance table."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import lance
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...errors import CorruptRowsError, FormatError
from .files import (
    LANCE_ERRORS,
    Corruption,
    TableFiles,
    VerificationScope,
    convert_panics,
    create_empty_table,
    get_data_path,
    list_fragments,
)
from .schema import add_checksum_columns, to_matrix

# A row's address is its fragment's id, followed by 32 bits of offset in the fragment.
ADDRESS_COLUMN = "_rowaddr"
OFFSET_BITS = 32

logger = logging.getLogger("eventsift")


class MissingManifestError(FormatError):
    """A table that has data files but no intact manifest."""


class TableReader:
    """A snapshot of a table. Positions index `metadata`, which has every readable row.

    A version whose own files are corrupt is skipped. Corruption in an older file costs only the
    affected rows: those with a corrupt vector are in `corrupt_positions`, and a fragment with
    corrupt metadata is left out and listed in `unreadable_fragment_ids`.
    """

    def __init__(
        self,
        files: TableFiles,
        scope: VerificationScope = "changed",
        *,
        create_cache: bool = False,
        versions: Sequence[int] | None = None,
    ) -> None:
        """Open the latest intact one of `versions` (default: all), and verify files in `scope`."""
        self._files = files
        self._verify_files = partial(files.verify, create_cache=create_cache)
        versions = list(files.list_manifests()) if versions is None else versions
        opened = map(files.open_version, reversed(versions))
        datasets = (dataset for dataset in opened if dataset is not None)
        dataset = next(datasets, None)
        if dataset is None and files.list_paths("data"):
            raise MissingManifestError(
                f"The store {files.uri} is corrupt: no manifest is intact. A command that writes "
                "to it, such as `eventsift extract`, rebuilds it from its data files."
            )
        self.has_manifest = dataset is not None
        if dataset is None:
            dataset = create_empty_table("memory://", files.schema)
        while unreadable := self._load_version(dataset, scope):
            previous = next(datasets, None)
            if previous is None or self._are_unreadable_in(previous, unreadable):
                logger.warning(
                    "Skipped %d rows of %s that are in corrupt files. `eventsift extract` "
                    "recomputes them.",
                    *(sum(fragment.num_rows for fragment in unreadable), files.uri),
                )
                break
            dataset = previous
        if self.has_manifest and dataset.version != versions[-1]:
            logger.warning(
                "Version %d of %s is corrupt, so version %d was opened. Repeat the command that "
                "last wrote to it.",
                *(versions[-1], files.uri, dataset.version),
            )

    def verify(self, scope: VerificationScope) -> None:
        """Update `corrupt_positions` from the data files in `scope`."""
        self._mark_corrupt_rows(self._verify_files(self.dataset, scope))

    def read_vectors(
        self, positions: NDArray[np.int64], columns: Sequence[str]
    ) -> dict[str, NDArray[Any]]:
        """Return a matrix of the vectors at `positions` (zeros if null) for each of `columns`."""
        rows = self.read_rows(positions, columns)
        return {column: to_matrix(rows, column) for column in columns}

    def read_rows(self, positions: NDArray[np.int64], columns: Sequence[str]) -> pa.Table:
        """Return the payload `columns` of the rows at `positions`.

        Raise CorruptRowsError, after updating `corrupt_positions`, if one of them is corrupt.
        """
        indices = self._dataset_indices[positions]
        read = partial(self.dataset.take, indices, columns=add_checksum_columns(columns))
        with suppress(*LANCE_ERRORS), convert_panics():
            rows = read()
            if not self._files.schema.find_corrupt_rows(rows):
                return rows
        self.verify("all")
        if corrupt_count := len(self.corrupt_positions.intersection(positions.tolist())):
            raise CorruptRowsError(
                f"The store {self._files.uri} is corrupt: {corrupt_count} of the requested rows do "
                "not match their checksums. `eventsift extract` recomputes them."
            )
        with self._files.wrap_read_errors():
            read()
            raise OSError("a read failed, and succeeded when it was repeated")

    def _load_version(
        self, dataset: lance.LanceDataset, scope: VerificationScope
    ) -> list[lance.FragmentMetadata]:
        """Load the metadata of `dataset`, and return the fragments that are unreadable."""
        self.dataset = dataset
        fragments = list_fragments(dataset)
        corruption = self._verify_files(dataset, scope)
        readable = [
            fragment for fragment in fragments if corruption.get(fragment.id, ()) is not None
        ]
        try:
            with convert_panics():
                self._load_metadata(fragments, readable)
        except LANCE_ERRORS:
            readable = [f for f in readable if self._files.read_metadata(dataset, f) is not None]
            with self._files.wrap_read_errors():
                self._load_metadata(fragments, readable)
        readable_ids = {fragment.id for fragment in readable}
        unreadable = [fragment for fragment in fragments if fragment.id not in readable_ids]
        self.unreadable_fragment_ids = [fragment.id for fragment in unreadable]
        self.corrupt_positions: frozenset[int] = frozenset()
        self._mark_corrupt_rows(corruption)
        return unreadable

    def _load_metadata(
        self, fragments: list[lance.FragmentMetadata], readable: list[lance.FragmentMetadata]
    ) -> None:
        is_readable = np.isin([f.id for f in fragments], [f.id for f in readable])
        row_counts = np.array([fragment.num_rows for fragment in fragments], np.int64)
        self._dataset_indices = np.flatnonzero(is_readable.repeat(row_counts))
        columns = [*self._files.schema.metadata_columns, ADDRESS_COLUMN]
        self.metadata: pa.Table = self.dataset.take(self._dataset_indices, columns)
        self.metadata.validate(full=True)

    def _are_unreadable_in(
        self, dataset: lance.LanceDataset, fragments: Sequence[lance.FragmentMetadata]
    ) -> bool:
        """Return whether `dataset` has the data files of `fragments`, and cannot read any."""
        corruption = self._verify_files(dataset, "changed")
        paths = set(map(get_data_path, fragments))
        shared = [f for f in list_fragments(dataset) if get_data_path(f) in paths]
        return len(shared) == len(paths) and all(
            corruption.get(f.id, ()) is None or self._files.read_metadata(dataset, f) is None
            for f in shared
        )

    def _mark_corrupt_rows(self, corruption: Corruption) -> None:
        fragment_ids = self.metadata[ADDRESS_COLUMN].to_numpy() >> OFFSET_BITS
        keys = self.metadata[self._files.schema.key_column].to_numpy()
        for fragment_id, corrupt_keys in corruption.items():
            is_corrupt = fragment_ids == fragment_id
            if corrupt_keys is not None:
                is_corrupt &= np.isin(keys, list(corrupt_keys))
            self.corrupt_positions |= set(np.flatnonzero(is_corrupt).tolist())
