"""Remove the rows of deleted files from a store."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from ..filesystem import Location, get_filesystem
from .reader import Store
from .schema import VideoRecord
from .writer import open_writer


class PruneResult(NamedTuple):
    """The `removed` videos, and the `kept_directories` whose missing videos stay. Both sorted."""

    removed: list[str]
    kept_directories: list[str]


def prune_store(
    location: Location, *, include_missing_directories: bool = False, dry_run: bool = False
) -> PruneResult:
    """Remove the videos whose files are missing from the store at `location`, unless `dry_run`.

    A directory under which no stored video remains may only be unmounted or renamed, so its videos
    are kept unless `include_missing_directories` is set. Unfinished videos are removed too.
    """
    if dry_run:
        return _find_missing_videos(Store(location).read_records(), include_missing_directories)
    with open_writer(location) as writer:
        result = _find_missing_videos(writer.records.values(), include_missing_directories)
        names = set(result.removed)
        writer.discard_checkpoints()
        writer.delete([row_id for row_id, record in writer.records.items() if record.name in names])
    return result


def _find_missing_videos(
    records: Iterable[VideoRecord], include_missing_directories: bool
) -> PruneResult:
    missing_names, existing_directories = [], set()
    for name in sorted({record.name for record in records}):
        try:
            get_filesystem(name).stat(name)
        except FileNotFoundError, NotADirectoryError:
            missing_names.append(name)
        except OSError:
            continue  # An inaccessible file is no evidence either way.
        else:
            directory = name
            while (directory := posixpath.dirname(directory)) not in existing_directories:
                existing_directories.add(directory)
    directories = set() if include_missing_directories else map(posixpath.dirname, missing_names)
    kept_directories = set(directories) - existing_directories
    removed = [name for name in missing_names if posixpath.dirname(name) not in kept_directories]
    return PruneResult(removed, sorted(kept_directories))
