"""Flush local files and directory entries to the storage device."""

import errno
import fcntl
import os
from pathlib import Path

# Some network and FUSE file systems cannot sync a directory.
_UNSUPPORTED_ERRNOS = frozenset({errno.EINVAL, errno.ENOTSUP, errno.ENOSYS})


def sync_path(path: Path) -> None:
    """Make the content of the file `path`, or the entries of that directory, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        if command := getattr(fcntl, "F_FULLFSYNC", None):  # macOS's fsync skips the drive cache.
            fcntl.fcntl(descriptor, command)
    except OSError as error:
        if error.errno not in _UNSUPPORTED_ERRNOS:
            raise
    finally:
        os.close(descriptor)


def make_directories(directory: Path) -> None:
    """Create `directory` and its missing parents durably."""
    missing = [path for path in (directory, *directory.parents) if not path.exists()]
    directory.mkdir(parents=True, exist_ok=True)
    for path in missing:
        sync_path(path.parent)
