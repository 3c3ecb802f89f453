"""Path arguments: local paths, and locations that may be in object storage."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from eventsift.encoding.filesystem import Location, get_filesystem
from eventsift.errors import InputError, require_extra

type StrPath = str | os.PathLike[str]
type Paths = StrPath | Iterable[StrPath]


def resolve_location(name: StrPath) -> Location:
    """Return the absolute path or S3 URI of the video or store `name`."""
    filesystem = get_filesystem(name)
    if not filesystem.is_local:
        require_extra("s3", module="boto3", purpose=os.fspath(name))
    return filesystem.resolve(os.fspath(name))


def resolve_path(name: StrPath) -> Path:
    """Return the absolute form of the local path `name`, without following symbolic links."""
    if not get_filesystem(name).is_local:
        raise InputError(f"{name}: only videos and stores can be in object storage.")
    return Path(resolve_location(name))


def to_list(items: object) -> list[Any]:
    """Return an argument that is None, one item or a list of items as a list."""
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]
