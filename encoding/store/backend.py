"""The interface between a store and its storage: a local directory, or an S3 prefix."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from ..serialization import TensorFile

HEADER_NAME = "eventsift.safetensors"
LOCK_NAME = "eventsift.lock"
LOCK_WAIT_MESSAGE = "Waiting for another run to finish with %s"

type CommitLock = Callable[[int], AbstractContextManager[None]]


class StoreBackend(Protocol):
    """The operations that depend on the storage, and that Lance does not provide."""

    @property
    def lance_uri(self) -> str:
        """The store's location as Lance parses it."""

    @property
    def storage_options(self) -> dict[str, str] | None:
        """Lance's object store options."""

    @property
    def commit_lock(self) -> CommitLock | None:
        """Lance's external commit lock, or None to commit by a conditional write."""

    def has_store(self) -> bool:
        """Return whether a store exists here."""

    def is_empty(self) -> bool:
        """Return whether a new store here would neither overwrite other files nor mix with them."""

    def read_header(self) -> TensorFile:
        """Read the store's header file."""

    def patch_header(self, old: bytes, new: bytes) -> None:
        """Atomically replace `old` in the header file by `new`, which differs in one byte."""

    def create_store(self, header: bytes, create_table: Callable[..., object]) -> None:
        """Atomically write `header` and call `create_table(uri, **options)`, for a new store."""

    def acquire_read_lock(self, reader: object) -> None:
        """Protect the existing versions from cleanup until `reader` is garbage collected."""

    def acquire_write_lock(self) -> AbstractContextManager[Callable[[], None]]:
        """Exclude other writers. Yield a function that raises OSError if the lock was lost."""

    def run_cleanup(self, remove_unused_files: Callable[[float], object]) -> None:
        """Call `remove_unused_files(grace_seconds)`, unless a reader may need those files."""

    def sync(self) -> None:
        """Make every file written so far durable."""

    def get_signature(self, relative_path: str) -> str | None:
        """Return a version of `relative_path` that sorts by time, or None if it is immutable."""
