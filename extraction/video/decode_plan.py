"""Select the frames to sample, and the fewest packets that decode them.

The selection depends only on the file and the sampling parameters, never on the machine.
"""

import math
from collections.abc import Iterable
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from ..errors import UnreadableVideoError
from ..sampling import Sampling
from .timeline import FloatArray, IndexArray, Timeline

# The decoding budget: it takes about a third of the time of one VGG-16 forward pass.
PIXELS_PER_INTERVAL = 5_000_000
MIN_INTERVALS_TO_SUBSAMPLE = 60
MAX_GAP_INTERVALS = 2.5
MAX_UNCAPPED_GAP_SECONDS = 4.0
# A frame with a longer duration is sampled again in each interval that it spans.
MIN_HOLD_SECONDS = 1.0
MAX_INTERVAL_COUNT = 10_000_000
# Ten hours of 4K at 30 frames/s are 9e12 pixels.
MAX_DECODED_PIXELS = 10**13
TOLERANCE_SECONDS = 1e-6


class FrameRequest(NamedTuple):
    """A frame to sample. If it is corrupt, a later frame before `end_seconds` replaces it."""

    packet_index: int
    seconds: float
    end_seconds: float


class GopRequest(NamedTuple):
    """The frames to decode from one keyframe, independently of all other requests."""

    keyframe_index: int
    frames: list[FrameRequest]


def plan_decoding(
    timeline: Timeline,
    sampling: Sampling,
    *,
    frame_pixels: int,
    pixels_per_interval: int = PIXELS_PER_INTERVAL,
) -> list[GopRequest]:
    """Return the requests that apply `sampling` to `timeline`.

    They select the first frame of each interval if, at `frame_pixels` per packet, that decodes
    at most `pixels_per_interval` on average. Otherwise they select cheaper or fewer frames.
    """
    edges = compute_interval_edges(timeline.duration_seconds, sampling)
    interval_count = len(edges) - 1
    display_order = np.flatnonzero(np.isfinite(timeline.seconds))
    display_order = display_order[np.argsort(timeline.seconds[display_order], kind="stable")]
    packet_budget = interval_count * pixels_per_interval / frame_pixels

    gops = group_by_gop(timeline, _select_frames(timeline, display_order, edges, cheapest=False))
    if not sampling.exact and count_decoded_packets(gops) > packet_budget:
        frames = _select_frames(timeline, display_order, edges, cheapest=True)
        gops = group_by_gop(timeline, frames)
        if (
            sampling.allows_subsampling
            and (
                sampling.max_frames or MAX_GAP_INTERVALS / sampling.fps <= MAX_UNCAPPED_GAP_SECONDS
            )
            and interval_count >= MIN_INTERVALS_TO_SUBSAMPLE
            and count_decoded_packets(gops) > packet_budget
        ):
            frames = _subsample_frames(timeline, display_order, edges, frames)
            gops = group_by_gop(timeline, frames)

    decoded_pixels = count_decoded_packets(gops) * frame_pixels
    if decoded_pixels > MAX_DECODED_PIXELS:
        raise UnreadableVideoError(
            f"sampling would decode {decoded_pixels:.1e} pixels; "
            f"the limit is {MAX_DECODED_PIXELS:.0e} (split the file, or set max_frames)"
        )
    return gops


def compute_interval_edges(duration_seconds: float, sampling: Sampling) -> FloatArray:
    """Return the n + 1 edges of the intervals of `sampling` in a video of `duration_seconds`."""
    start = sampling.start_seconds or 0.0
    end = min(sampling.end_seconds or math.inf, duration_seconds)
    if start >= end:
        raise UnreadableVideoError(
            f"the video ends at {duration_seconds:g} s, before the part that starts at {start:g} s"
        )
    interval_count = (end - start - TOLERANCE_SECONDS) * sampling.fps
    if min(interval_count, sampling.max_frames or math.inf) > MAX_INTERVAL_COUNT:
        raise UnreadableVideoError(f"the sampling requests more than {MAX_INTERVAL_COUNT:,} frames")
    if sampling.max_frames is not None and interval_count > sampling.max_frames:
        return np.linspace(start, end, sampling.max_frames + 1)
    min_count = min(sampling.min_frames, sampling.max_frames or sampling.min_frames)
    if interval_count < min_count:
        return np.linspace(start, end, min_count + 1)
    return np.append(start + np.arange(math.ceil(interval_count)) / sampling.fps, end)


def count_decoded_packets(gops: list[GopRequest]) -> int:
    """Return the number of packets that the decoder must receive for `gops`."""
    return sum(
        max(frame.packet_index for frame in gop.frames) - gop.keyframe_index + 1 for gop in gops
    )


def group_by_gop(timeline: Timeline, frames: Iterable[FrameRequest]) -> list[GopRequest]:
    """Group consecutive `frames` by the keyframe of `timeline` from which they decode."""
    keyframe_indices = timeline.keyframe_indices

    def find_keyframe(frame: FrameRequest) -> int:
        gop_index = int(keyframe_indices.searchsorted(frame.packet_index, side="right")) - 1
        # The leading frames of an open GOP also refer to the previous GOP.
        keyframe_seconds = timeline.seconds[keyframe_indices[gop_index]]
        is_leading = timeline.seconds[frame.packet_index] < keyframe_seconds
        return int(keyframe_indices[max(0, gop_index - int(is_leading))])

    return [GopRequest(index, list(group)) for index, group in groupby(frames, find_keyframe)]


def _select_frames(
    timeline: Timeline, display_order: IndexArray, edges: FloatArray, *, cheapest: bool
) -> list[FrameRequest]:
    """Select each interval's first frame or, if `cheapest`, its keyframe or earliest packet."""
    times = np.append(timeline.seconds[display_order], timeline.duration_seconds)
    bounds = times[:-1].searchsorted(edges - TOLERANCE_SECONDS)
    is_keyframe = np.zeros(len(timeline.seconds), bool)
    is_keyframe[timeline.keyframe_indices] = True
    frames = []
    for (low, high), (start, end) in zip(pairwise(bounds), pairwise(edges), strict=True):
        candidates = display_order[low:high]
        if len(candidates):
            index = candidates[0]
            if cheapest:
                keyframe_indices = candidates[is_keyframe[candidates]]
                index = keyframe_indices[0] if len(keyframe_indices) else candidates.min()
            frames.append(FrameRequest(int(index), float(timeline.seconds[index]), float(end)))
        elif not frames or times[low] - times[low - 1] > MIN_HOLD_SECONDS + TOLERANCE_SECONDS:
            frames.append(FrameRequest(int(display_order[low - 1]), float(start), float(end)))
    return frames


def _subsample_frames(
    timeline: Timeline, display_order: IndexArray, edges: FloatArray, frames: list[FrameRequest]
) -> list[FrameRequest]:
    """Keep the keyframes among `frames`, and add the fewest others that bound the gaps."""
    times = timeline.seconds[display_order]
    interval_seconds = edges[1] - edges[0]
    max_gap = MAX_GAP_INTERVALS * interval_seconds
    keyframe_indices = set(timeline.keyframe_indices.tolist())
    # Repeats of a held frame need no decoding, and their intervals contain no other frame.
    anchors = [
        frame
        for frame in frames
        if frame is frames[0]
        or frame.packet_index in keyframe_indices
        or frame.seconds > timeline.seconds[frame.packet_index]
    ]
    ends = [*(anchor.seconds for anchor in anchors[1:]), edges[-1]]
    selected = []
    for anchor, end in zip(anchors, ends, strict=True):
        # Stepping backward from the next anchor leaves the longest tail of the GOP undecoded.
        added = []
        while end - anchor.seconds > max_gap:
            index = times.searchsorted(max(end - max_gap, anchor.seconds + interval_seconds))
            index = min(index, times.searchsorted(end) - 1)
            if times[index] <= anchor.seconds:
                break
            seconds = float(times[index])
            end_seconds = min(end, seconds + interval_seconds)
            added.append(FrameRequest(int(display_order[index]), seconds, end_seconds))
            end = seconds
        selected += [anchor, *reversed(added)]
    return selected if len(selected) <= len(frames) else frames
