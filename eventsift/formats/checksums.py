"""A checksum in the first line, which distinguishes an unedited output file from any other."""

from pathlib import Path

import xxhash


def add_checksum(header: bytes, body: bytes) -> bytes:
    """Return `body` after the line `header`, whose %s becomes the checksum of `body`."""
    return header % xxhash.xxh3_64_hexdigest(body).encode() + body


def has_valid_checksum(header: bytes, path: Path) -> bool:
    """Return whether the file `path` is an unedited result of `add_checksum` with `header`."""
    with path.open("rb") as file:
        first_line = file.readline(len(add_checksum(header, b"")))
        if not first_line.startswith(header.partition(b"%s")[0]):
            return False
        body = file.read()
    return add_checksum(header, body) == first_line + body
