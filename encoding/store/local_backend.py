"""A store in a local directory. Its file locks are released when their process exits."""

import fcntl
import logging
import os
import re
import shutil
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from ..errors import FormatError
from ..fsync import make_directories, sync_path
from ..serialization import TensorFile, load_tensor_file
from .backend import HEADER_NAME, LOCK_NAME, LOCK_WAIT_MESSAGE

# Lance writes a file as "name#1" or ".tmpXXXXXX" first, and never lists such files after a crash.
_TEMPORARY_NAME = re.compile(r"\.tmp\w+|.+#\d+")
_LANCE_DIRECTORIES = frozenset({"data", "_versions", "_transactions", "_deletions"})

logger = logging.getLogger("eventsift")


class LocalBackend:
    """The StoreBackend of the directory `path`."""

    storage_options = None

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._synced_signatures: dict[Path, str] = {}

    @property
    def lance_uri(self) -> str:
        uri = str(self._path)
        if any(character < " " or "\ud800" <= character <= "\udfff" for character in uri):
            raise FormatError(f"A store's path must be text without control characters: {uri!r}")
        return uri

    def commit_lock(self, version: int) -> AbstractContextManager[None]:
        """Make Lance commit without link(), which FAT and SMB lack. The write lock suffices."""
        return nullcontext()

    def sync(self) -> None:
        for directory, _, names in self._path.walk(top_down=False):
            for path in (directory / name for name in names if name != LOCK_NAME):
                with suppress(FileNotFoundError):  # It was a reader's temporary file.
                    signature = _get_signature(path)
                    if self._synced_signatures.get(path) != signature and path.is_file():
                        sync_path(path)
                        self._synced_signatures[path] = signature
            sync_path(directory)

    def get_signature(self, relative_path: str) -> str:
        try:
            return _get_signature(self._path / relative_path)
        except FileNotFoundError:
            return "missing"

    def has_store(self) -> bool:
        return (self._path / HEADER_NAME).exists() and not self._is_incomplete()

    def is_empty(self) -> bool:
        if not self._path.is_dir():
            return not self._path.exists()
        return not any(self._path.iterdir()) or self._is_incomplete()

    def _is_incomplete(self) -> bool:
        """Return whether the directory is a store with a corrupt header and no data."""
        names = set(os.listdir(self._path))
        if HEADER_NAME in names and names <= {HEADER_NAME, LOCK_NAME, "_versions", "_transactions"}:
            try:
                self.read_header()
            except FormatError:
                return True
        return False

    def read_header(self) -> TensorFile:
        return load_tensor_file(self._path / HEADER_NAME)

    def patch_header(self, old: bytes, new: bytes) -> None:
        # In place, since readers hold their locks on this inode.
        with (self._path / HEADER_NAME).open("r+b") as file:
            file.seek(file.read().index(old))
            file.write(new)
        sync_path(self._path / HEADER_NAME)

    def create_store(self, header: bytes, create_table: Callable[..., object]) -> None:
        uri = self.lance_uri
        make_directories(self._path.parent)
        # A fixed name lets the next run remove the files of a killed one.
        temporary_path = Path(uri).with_name(f".{self._path.name}.eventsift-draft")
        with _open_descriptor(self._path.parent, os.O_RDONLY) as parent:
            fcntl.flock(parent, fcntl.LOCK_EX)
            shutil.rmtree(temporary_path, ignore_errors=True)
            if self.has_store():
                return
            try:
                create_table(str(temporary_path), commit_lock=self.commit_lock)
                (temporary_path / HEADER_NAME).write_bytes(header)
                LocalBackend(temporary_path).sync()
                if self._path.exists() and self._is_incomplete():
                    # Moved first: after a crash, a part of it would not be recognized.
                    self._path.replace(temporary_path / "incomplete")
                    shutil.rmtree(temporary_path / "incomplete")
                temporary_path.replace(self._path)
                sync_path(self._path.parent)
            finally:
                shutil.rmtree(temporary_path, ignore_errors=True)

    def acquire_read_lock(self, reader: object) -> None:
        header = os.open(self._path / HEADER_NAME, os.O_RDONLY)
        weakref.finalize(reader, os.close, header)
        fcntl.flock(header, fcntl.LOCK_SH)

    @contextmanager
    def acquire_write_lock(self) -> Iterator[Callable[[], None]]:
        with _open_descriptor(
            self._path / LOCK_NAME, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        ) as lock:
            if not _try_lock(lock):
                logger.warning(LOCK_WAIT_MESSAGE, self._path)
                fcntl.flock(lock, fcntl.LOCK_EX)
            self._remove_temporary_files()
            yield lambda: None

    def run_cleanup(self, remove_unused_files: Callable[[float], object]) -> None:
        with _open_descriptor(self._path / HEADER_NAME, os.O_RDWR) as header:
            if _try_lock(header):
                remove_unused_files(0)

    def _remove_temporary_files(self) -> None:
        for directory, _, names in self._path.walk():
            for name in names:
                # Cleanup must not follow a link to files outside the store.
                if name in _LANCE_DIRECTORIES and (directory / name).is_symlink():
                    raise FormatError(
                        f"The store {self._path} is corrupt: {name} is a symbolic link."
                    )
                is_managed = directory.name in _LANCE_DIRECTORIES or name.startswith(
                    (".tmp", "eventsift.")
                )
                if is_managed and _TEMPORARY_NAME.fullmatch(name):
                    (directory / name).unlink(missing_ok=True)


def _get_signature(path: Path) -> str:
    status = path.stat()
    return f"{status.st_mtime_ns:020d}-{status.st_ctime_ns}-{status.st_size}"


@contextmanager
def _open_descriptor(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
