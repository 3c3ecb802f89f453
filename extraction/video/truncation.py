"""Detect a truncated file from the sizes that its container records.

A short duration is no evidence, because headers often state a wrong one.
"""

import os
import re
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from .container import get_format_name
from .transport_stream import ends_inside_ts_packet

SEARCH_BYTES = 1 << 14
PADDING = b"\0\r\n "
FLV_TAG_HEADER_BYTES = 11
ASF_FILE_PROPERTIES_ID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MATROSKA_SEGMENT_ID = bytes.fromhex("18538067")
MPEG_PACK_START_CODE = b"\0\0\1\xba"
MPEG_PACKET_HEADER = re.compile(rb"\0\0\x01[\xbb-\xff](..)", re.DOTALL)
MPEG_PACKET_HEADER_BYTES = 6
MPEG_END_CODE = b"\0\0\1\xb9"


def is_truncated(path: Path, container: InputContainer, stream: av.VideoStream) -> bool:
    """Return whether `path`, open as `container` with the main `stream`, ends prematurely."""
    format_name = get_format_name(container)
    if format_name == "mov":
        entries = stream.index_entries
        return len(entries) > 0 and entries[-1].pos + entries[-1].size > (container.size or 0)
    with path.open("rb") as file:
        return has_truncated_structure(file, format_name)


def has_truncated_structure(file: BinaryIO, format_name: str) -> bool:
    """Return whether `file` ends inside a structure of the container format `format_name`."""
    size = file.seek(0, os.SEEK_END)
    head, tail = _read_at(file, 0, SEARCH_BYTES), _read_at(file, size - SEARCH_BYTES, SEARCH_BYTES)
    match format_name:
        case "matroska":
            _, _, segment = head.partition(MATROSKA_SEGMENT_ID)
            # Leading zero bits encode the width of the integer. All ones means an unknown size.
            width = 9 - int.from_bytes(segment[:1]).bit_length()
            unknown_size = (1 << 7 * width) - 1
            return size < int.from_bytes(segment[:width]) & unknown_size < unknown_size
        case "mpegts":
            return ends_inside_ts_packet(tail)
        case "mpeg":
            return _ends_inside_mpeg_pack(tail)
        case "avi" | "webp_anim":
            # A RIFF file that was written to a pipe has all ones as its size.
            return size < int.from_bytes(head[4:8], "little") < 0xFFFFFFFF
        case "asf":
            _, _, properties = head.partition(ASF_FILE_PROPERTIES_ID)
            return size < int.from_bytes(properties[24:32], "little")
        case "flv":
            # The last bytes of the final size field may look like padding.
            end = size - len(tail) + len(tail.rstrip(PADDING))
            return not any(_is_flv_tag_end(file, end + extra_bytes) for extra_bytes in range(4))
        case "gif":
            return b";" not in tail.rstrip(PADDING)[-4:]
        case "apng":
            return b"IEND" not in tail
        case "jpeg_pipe" | "mjpeg":
            return tail.rfind(b"\xff\xd9") <= tail.rfind(b"\xff\xd8\xff")
    return False


def _ends_inside_mpeg_pack(tail: bytes) -> bool:
    _, start_code, pack = tail.rpartition(MPEG_PACK_START_CODE)
    if not start_code:
        return False
    end = 0
    while header := MPEG_PACKET_HEADER.search(pack, end):
        end = header.end() + int.from_bytes(header[1])
    remainder = pack[end:].removeprefix(MPEG_END_CODE)
    # A longer remainder is padding or a metadata tag.
    return not 0 < end <= len(pack) or 0 < len(remainder) < MPEG_PACKET_HEADER_BYTES


def _is_flv_tag_end(file: BinaryIO, offset: int) -> bool:
    """Compare the tag size that precedes `offset` with the size in that tag's header."""
    tag_bytes = int.from_bytes(_read_at(file, offset - 4, 4))
    payload_bytes = int.from_bytes(_read_at(file, offset - 4 - tag_bytes + 1, 3))
    return payload_bytes + FLV_TAG_HEADER_BYTES == tag_bytes


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(max(0, offset))
    return file.read(size)
