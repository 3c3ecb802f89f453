"""Files on a local or mounted disk."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from stat import S_ISREG

from .base import FileStat, FileSystem

logger = logging.getLogger("eventsift")


class LocalFileSystem(FileSystem):
    is_local = True

    def resolve(self, name: str) -> Path:
        return Path(os.path.abspath(os.path.expanduser(name)))

    def normalize(self, name: str) -> str:
        return os.path.normpath(name)

    def get_browser_url(self, name: str) -> str:
        return Path(name).as_uri()

    def stat(self, name: str) -> FileStat:
        result = os.stat(name)
        if not S_ISREG(result.st_mode):
            raise OSError("it is not a regular file")
        size, modified_ns = result.st_size, result.st_mtime_ns
        return FileStat(size, modified_ns, (size, modified_ns, result.st_ctime_ns, result.st_ino))

    def is_directory(self, name: str) -> bool:
        return os.path.isdir(name)

    def iter_files(
        self, directory: str, include_directory: Callable[[str], bool] = lambda name: True
    ) -> Iterator[tuple[str, None]]:
        return _walk_directory(directory, include_directory, ancestors=())

    def fetch(self, name: str) -> AbstractContextManager[str]:
        return nullcontext(name)


def _walk_directory(
    directory: str, include_directory: Callable[[str], bool], ancestors: tuple[str, ...]
) -> Iterator[tuple[str, None]]:
    real_path = os.path.join(os.path.realpath(directory), "")
    if any(ancestor.startswith(real_path) for ancestor in ancestors):  # A symbolic link cycle.
        return
    try:
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        logger.warning("Skipped the directory %s: %s", directory, error.strerror)
        return
    for entry in entries:
        # DirEntry.is_dir raises on a link that points to itself.
        if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
            yield entry.path, None
        elif include_directory(entry.name):
            yield from _walk_directory(entry.path, include_directory, (*ancestors, real_path))
