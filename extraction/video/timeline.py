"""Compute each packet's presentation time from timestamps that may be invalid or missing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import UnreadableVideoError

MAX_DURATION_SECONDS = 100 * 3600
# In streaming formats a longer gap is a discontinuity. In others it is a frame's duration.
MAX_GAP_SECONDS = 10.0
# The largest reorder buffer of H.264 and HEVC.
MAX_REORDERED_FRAMES = 16

type FloatArray = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]
type IndexArray = NDArray[np.intp]


@dataclass(frozen=True)
class Timeline:
    """The presentation times of a video's packets, indexed in decoding order."""

    seconds: FloatArray  # relative to the first displayed frame; -inf if never displayed
    keyframe_indices: IndexArray  # never empty
    duration_seconds: float
    # True if the format has no presentation times, and `seconds[n]` is for the nth decoded frame.
    uses_output_order: bool = False


def build_timeline(
    pts: FloatArray,
    dts: FloatArray,
    is_keyframe: BoolArray,
    is_displayed: BoolArray,
    *,
    last_frame_seconds: float,
    frame_seconds: float,
    allows_discontinuities: bool,
) -> Timeline:
    """Return a continuous timeline that starts at zero.

    `pts` and `dts`, in seconds or NaN, `is_keyframe` and `is_displayed` have an element per packet.
    `frame_seconds` is the nominal duration of a frame. `last_frame_seconds` is the duration of
    the last packet, or 0. With `allows_discontinuities`, long gaps are removed.
    """
    keyframe_indices = np.flatnonzero(is_keyframe) if is_keyframe.any() else np.zeros(1, np.intp)
    indices = np.flatnonzero(is_displayed)
    indices = indices[indices >= keyframe_indices[0]]
    if not len(indices):
        raise UnreadableVideoError("the video stream holds no complete frame")

    times = _fill_missing_timestamps(pts[indices], dts[indices], frame_seconds)
    is_valid = ~_find_timestamp_outliers(times)
    indices, times = indices[is_valid], times[is_valid]
    steps = np.diff(np.unique(times))
    step = float(np.median(steps)) if len(steps) else frame_seconds
    max_gap = max(MAX_GAP_SECONDS, 2 * MAX_REORDERED_FRAMES * step)
    times = _remove_discontinuities(
        times,
        is_keyframe[indices],
        step,
        max_gap if allows_discontinuities else MAX_DURATION_SECONDS,
    )

    # Frames that precede the first keyframe refer to a GOP that is not in the file.
    starts_with_keyframe = indices[0] == keyframe_indices[0]
    start = times[0] if starts_with_keyframe else times[: MAX_REORDERED_FRAMES + 1].min()
    seconds = np.full(len(pts), -np.inf)
    seconds[indices] = np.where(times >= start, times - start, -np.inf)

    # Demuxers may derive the duration of the last packet from a wrong duration in the header.
    last_seconds = min(last_frame_seconds, max(step, 1.0)) if times[-1] == times.max() else 0
    duration_seconds = round(float(times.max() - start) + (last_seconds or step), 6)
    check_duration(duration_seconds)
    return Timeline(seconds, keyframe_indices, duration_seconds)


def check_duration(duration_seconds: float) -> None:
    """Raise `UnreadableVideoError` if `duration_seconds` exceeds `MAX_DURATION_SECONDS`."""
    if duration_seconds > MAX_DURATION_SECONDS:
        raise UnreadableVideoError(
            f"the video lasts {duration_seconds / 3600:,.0f} hours; "
            f"the limit is {MAX_DURATION_SECONDS // 3600}"
        )


def _fill_missing_timestamps(pts: FloatArray, dts: FloatArray, frame_seconds: float) -> FloatArray:
    """Use `pts`, else `dts` plus the median delay, else extrapolate by `frame_seconds`."""
    if pts.min() < pts.max():  # False if any is NaN.
        return pts
    delays = (pts - dts)[np.isfinite(pts - dts)]
    times = np.where(np.isnan(pts), dts + (np.median(delays) if len(delays) else 0.0), pts)
    indices = np.arange(len(times))
    known = np.flatnonzero(np.isfinite(times))
    if not len(known) or times[known].min() == times[known].max():
        return indices.astype(np.float64) * frame_seconds
    previous = known[(np.searchsorted(known, indices, side="right") - 1).clip(min=0)]
    return np.asarray(times[previous] + (indices - previous) * frame_seconds, np.float64)


def _find_timestamp_outliers(times: FloatArray) -> BoolArray:
    """Return a mask of the isolated `times` that are far from those of all nearby packets."""
    is_outlier = np.zeros(len(times), bool)
    radius = MAX_REORDERED_FRAMES + 1
    is_gap = np.abs(np.diff(times[: 1 - radius])) > MAX_GAP_SECONDS
    for index in np.flatnonzero(is_gap[:-1] & is_gap[1:]) + 1:
        neighbors = np.r_[times[max(0, index - radius) : index], times[index + 1 : index + radius]]
        low, high = neighbors.min() - MAX_GAP_SECONDS, neighbors.max() + MAX_GAP_SECONDS
        is_outlier[index] = not low < times[index] < high
    return is_outlier


def _remove_discontinuities(
    times: FloatArray, is_keyframe: BoolArray, step: float, max_gap: float
) -> FloatArray:
    """Shift `times` to continue one `step` after each clock reset or gap above `max_gap`."""
    is_discontinuity = np.abs(np.diff(times, prepend=times[0])) > max_gap
    # A keyframe is never displayed before a frame that was decoded earlier.
    starts = np.union1d(0, np.flatnonzero(is_keyframe | is_discontinuity))
    is_discontinuity[starts[1:]] |= times[starts[1:]] < np.maximum.reduceat(times, starts)[:-1]
    runs = np.split(times, np.flatnonzero(is_discontinuity))
    for index in range(1, len(runs)):
        runs[index] = runs[index] - runs[index][0] + runs[index - 1].max() + step
    return np.concatenate(runs)
