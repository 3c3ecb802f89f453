"""Output files that are written atomically, and never replace a file of another kind."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from eventsift.encoding.fsync import make_directories, sync_path
from eventsift.errors import InputError
from eventsift.paths import StrPath, resolve_path


def check_output_path(out: StrPath, *, kind: str, can_replace: Callable[[Path], bool]) -> Path:
    """Return the absolute `out`, after checking that writing `kind` to it destroys nothing.

    An existing file must be empty, or one for which `can_replace` returns True.
    """
    path = resolve_path(out)
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or can_replace(path))):
        raise InputError(
            f"{path} exists and is not {kind} that eventsift wrote. "
            "Choose another output name, or remove it yourself."
        )
    directory = next(parent for parent in path.parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(f"Cannot write {path}: {directory} is not a writable directory.")
    return path


@contextmanager
def open_atomic(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that durably replaces `path` if the block succeeds."""
    path = path.resolve()
    make_directories(path.parent)
    # A fixed name lets the next run take over what a killed one left.
    temporary_path = path.with_name(f".{path.name}.eventsift-draft")
    with _open_exclusive(temporary_path) as file:
        try:
            file.truncate(0)
            yield file
            file.flush()
            sync_path(temporary_path)
        except BaseException:
            temporary_path.unlink()
            raise
        temporary_path.replace(path)
        sync_path(path.parent)


def _open_exclusive(path: Path) -> BinaryIO:
    while True:
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b")
        fcntl.flock(file, fcntl.LOCK_EX)
        # The run that held the lock may have renamed the file meanwhile.
        if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
            return file
        file.close()
