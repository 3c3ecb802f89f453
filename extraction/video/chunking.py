"""Split a decode plan into chunks that can be decoded independently, in any order."""

import math
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from .decode_plan import GopRequest

CHUNK_FRAME_COUNT = 128
MAX_UNSPLIT_FRAME_COUNT = 160
# A time this close below a multiple of the grid belongs to the next cell.
GRID_TOLERANCE_SECONDS = 1e-5


class Chunk(NamedTuple):
    """Consecutive frames of a plan."""

    gops: list[GopRequest]
    # A frame may be later than planned, if it replaces a corrupt one or starts an open GOP.
    # Limiting its time to this keeps it out of the next chunk's first cell.
    max_seconds: float


def split_into_chunks(gops: list[GopRequest], grid_seconds: float) -> list[Chunk]:
    """Split `gops` into chunks of similar frame counts, between cells of `grid_seconds`."""
    requests = [(gop.keyframe_index, frame) for gop in gops for frame in gop.frames]
    if len(requests) <= MAX_UNSPLIT_FRAME_COUNT:
        return [Chunk(gops, math.inf)]
    seconds = np.array([frame.seconds for _, frame in requests])
    cells = np.floor((seconds + GRID_TOLERANCE_SECONDS) / grid_seconds)
    chunk_count = max(2, round(len(requests) / CHUNK_FRAME_COUNT))
    ideal_starts = np.arange(chunk_count) * len(requests) // chunk_count
    starts = np.unique(cells.searchsorted(cells[ideal_starts])).tolist()
    limits = [*(cells[starts[1:]] * grid_seconds - 2 * GRID_TOLERANCE_SECONDS).tolist(), math.inf]
    chunks = []
    for (start, stop), max_seconds in zip(pairwise([*starts, len(requests)]), limits, strict=True):
        groups = groupby(requests[start:stop], itemgetter(0))
        chunk_gops = [GopRequest(index, [frame for _, frame in group]) for index, group in groups]
        chunks.append(Chunk(chunk_gops, max(max_seconds, float(seconds[stop - 1]))))
    return chunks
