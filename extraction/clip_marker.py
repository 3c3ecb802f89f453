"""Recognize the clips that eventsift wrote, without running FFmpeg on the file."""

from pathlib import Path

CLIP_COMMENT = "eventsift clip"
METADATA_BYTES = 256


def is_clip_file(path: Path) -> bool:
    """Return whether the second box of `path` is an MP4 index that ends with `CLIP_COMMENT`."""
    with path.open("rb") as file:
        offset = file.seek(int.from_bytes(file.read(4)))
        size, box_type = int.from_bytes(file.read(4)), file.read(4)
        file.seek(max(0, offset + size - METADATA_BYTES))
        return box_type == b"moov" and CLIP_COMMENT.encode() in file.read(METADATA_BYTES)
