"""Select the burst of frames from which motion is measured."""

import numpy as np

from .timeline import Timeline

BURST_SECONDS = 0.4
BURST_FRAME_COUNT = 7  # 15 frames/s
# Below about 5 frames/s, things move too far between frames for optical flow.
MAX_STEP_SECONDS = 0.21
MIN_BURST_FRAME_COUNT = 3
# Of two frames that are equally near a time, this selects the earlier despite rounding.
TIE_BREAK_SECONDS = 0.002


class BurstPlanner:
    """Finds bursts on `timeline`, at the same times whatever its frame rate."""

    def __init__(self, timeline: Timeline) -> None:
        self._seconds = timeline.seconds
        self._times, self._packet_indices = np.unique(timeline.seconds, return_index=True)

    def select_packets(self, first_index: int, stop_index: int) -> list[int]:
        """Return the packets of the burst that starts at `first_index`, in display order.

        All are below `stop_index`. The list is empty if too few frames follow closely enough.
        """
        start = self._seconds[first_index]
        low, high = self._times.searchsorted([start, start + BURST_SECONDS + MAX_STEP_SECONDS / 2])
        times, indices = self._times[low:high], self._packet_indices[low:high]
        is_usable = (np.diff(times, prepend=start) <= MAX_STEP_SECONDS) & (indices < stop_index)
        times = times[np.logical_and.accumulate(is_usable)]
        targets = start + np.linspace(0, BURST_SECONDS, BURST_FRAME_COUNT) - TIE_BREAK_SECONDS
        nearest = np.unique(np.abs(times - targets[:, None]).argmin(axis=1))
        if len(nearest) < MIN_BURST_FRAME_COUNT:
            return []
        return [first_index, *indices[nearest[1:]].tolist()]
