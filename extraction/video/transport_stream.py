"""Inspect the packets of an MPEG transport stream, which may start at any byte offset."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SYNC_BYTE = 0x47
PACKET_BYTES = 188
# M2TS adds a 4-byte timestamp to each packet, and DVB 16 bytes of error correction.
PACKET_STRIDES = (188, 192, 204)
CHUNK_BYTES = 1 << 22
LOOKAHEAD_BYTES = 512
# A stream is inactive once this many frames per video PID have passed without one of its own.
MAX_INTERLEAVE_FRAMES = 4


def ends_inside_ts_packet(tail: bytes) -> bool:
    """Return whether `tail`, the last bytes of a file, ends in an incomplete packet."""

    def ends_with_packet(stride: int, min_bytes: int, max_bytes: int) -> bool:
        pattern = rb"(?:\x47.{%d}){3}\x47.{%d,%d}\Z" % (stride - 1, min_bytes - 1, max_bytes - 1)
        return re.search(pattern, tail[-4 * stride :], re.DOTALL) is not None

    return not any(
        ends_with_packet(stride, PACKET_BYTES, stride) for stride in PACKET_STRIDES
    ) and any(ends_with_packet(stride, 1, PACKET_BYTES - 1) for stride in PACKET_STRIDES)


def split_at_pid_changes(path: Path, on_progress: Callable[[], None]) -> list[range]:
    """Return the byte ranges of `path` between changes of the video's packet identifier (PID).

    Interleaved streams are simultaneous, and stay in one range. Consecutive ranges overlap by
    less than one frame, so that each includes its program tables. `on_progress` is called for
    every chunk that is read.
    """
    size = path.stat().st_size
    chunks = []
    for chunk_offset in range(0, size, CHUNK_BYTES):
        chunks.append(_find_video_frames(path, chunk_offset))
        on_progress()
    offsets, pids = np.concatenate(chunks, axis=1)

    # Link each frame to the next one of its PID. The PID changes where no link crosses.
    order = np.argsort(pids, kind="stable")
    max_distance = MAX_INTERLEAVE_FRAMES * len(np.unique(pids))
    is_linked = (np.diff(pids[order]) == 0) & (np.diff(order) <= max_distance)
    next_indices = np.arange(len(pids))
    next_indices[order[:-1][is_linked]] = order[1:][is_linked]
    is_last = np.maximum.accumulate(next_indices) == np.arange(len(pids))
    last_indices = np.flatnonzero(is_last[:-1])
    starts, stops = offsets[last_indices] + PACKET_BYTES, offsets[last_indices + 1]
    return list(map(range, [0, *starts], [*stops, size], strict=True))


def _find_video_frames(path: Path, chunk_offset: int) -> NDArray[np.intp]:
    """Return two rows: the file offset and the PID of each video PES header in one chunk."""
    data = np.fromfile(path, np.uint8, CHUNK_BYTES + LOOKAHEAD_BYTES, offset=chunk_offset)
    data = np.pad(data, (0, LOOKAHEAD_BYTES))
    offsets = np.flatnonzero(data[:CHUNK_BYTES] == SYNC_BYTE)
    is_payload_start = data[offsets + 1] & 0xC0 == 0x40
    has_successor = (data[offsets[:, None] + PACKET_STRIDES] == SYNC_BYTE).any(axis=1)
    offsets = offsets[is_payload_start & has_successor]
    header = data[offsets[:, None] + np.arange(5)].astype(np.intp).T
    payload_offsets = offsets + np.where(header[3] & 0x20, 5 + header[4], 4)
    start_codes = data[payload_offsets[:, None] + np.arange(4)].view(">u4").ravel()
    is_video = start_codes >> 4 == 0x1E  # 00 00 01, then a stream id from E0 to EF
    return np.stack([chunk_offset + offsets, (header[1] & 0x1F) << 8 | header[2]])[:, is_video]
