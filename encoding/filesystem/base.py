"""The file system protocol, and the identity of a file."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import xxhash


class S3Uri(str):
    """An `s3://bucket/key` with no trailing slash."""

    __slots__ = ()


type Location = Path | S3Uri


@dataclass(frozen=True, slots=True)
class FileStat:
    """A file's size in bytes and its modification time, by which instances compare.

    `change_token` differs after any write. It is None where `fetch` makes a private copy.
    """

    size: int
    modified_ns: int
    change_token: tuple[int, ...] | None = field(default=None, compare=False)


class FileIdentity(NamedTuple):
    """A file's stat, and the hash of the content that was read after it."""

    stat: FileStat
    fingerprint: str


class FileSystem(Protocol):
    """Read access to files by name. Failures raise OSError."""

    is_local: bool

    def resolve(self, name: str) -> Location:
        """Return the absolute form of `name`, without following symbolic links."""

    def normalize(self, name: str) -> str:
        """Return `name` without redundant separators and dot segments."""

    def get_browser_url(self, name: str) -> str | None:
        """Return a URL at which a browser can open the absolute `name`, if there is one."""

    def stat(self, name: str) -> FileStat:
        """Return the stat of the regular file `name`."""

    def is_directory(self, name: str) -> bool:
        """Return whether `name` is a directory or, in object storage, a prefix of other keys."""

    def iter_files(
        self, directory: str, include_directory: Callable[[str], bool] = ...
    ) -> Iterator[tuple[str, FileStat | None]]:
        """Yield the name of each file under `directory`, and its stat if the listing includes it.

        A subdirectory is skipped if `include_directory` returns False for its base name.
        """

    def fetch(self, name: str) -> AbstractContextManager[str]:
        """Yield a local path with the content of `name`, which child processes can open too."""


def compute_file_identity(local_path: str, stat: FileStat) -> FileIdentity:
    """Hash the file at `local_path`, and return the hash with `stat`, which was taken earlier."""
    # A sample of the content could not distinguish a download's holes from its data.
    with open(local_path, "rb", buffering=0) as file:
        return FileIdentity(stat, hashlib.file_digest(file, xxhash.xxh3_128).hexdigest())
