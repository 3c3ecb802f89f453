"""One interface to files on a local disk and objects in S3-compatible storage."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .base import FileIdentity, FileStat, FileSystem, Location, S3Uri, compute_file_identity
from .local import LocalFileSystem
from .s3 import SCHEME, S3FileSystem

__all__ = [
    "FileIdentity",
    "FileStat",
    "FileSystem",
    "Location",
    "S3Uri",
    "compute_file_identity",
    "fetch_with_identity",
    "get_filesystem",
    "has_changed",
    "is_missing",
]


def get_filesystem(name: str | os.PathLike[str]) -> FileSystem:
    """Return the file system of `name`, a local path or an `s3://` URI."""
    return S3FileSystem() if os.fspath(name).startswith(SCHEME) else LocalFileSystem()


@contextmanager
def fetch_with_identity(name: str) -> Iterator[tuple[FileIdentity, str]]:
    """Yield the identity of the file `name` and a local path to it, or raise OSError."""
    filesystem = get_filesystem(name)
    stat = filesystem.stat(name)
    with filesystem.fetch(name) as local_path:
        yield compute_file_identity(local_path, stat), local_path


def has_changed(name: str, identity: FileIdentity) -> bool:
    """Return whether what `fetch_with_identity(name)` yielded may no longer match `identity`."""
    if identity.stat.change_token is None:
        return False
    try:
        return get_filesystem(name).stat(name).change_token != identity.stat.change_token
    except OSError:
        return True


def is_missing(name: str) -> bool:
    """Return whether the file `name` is known not to exist, as opposed to inaccessible."""
    try:
        get_filesystem(name).stat(name)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
