"""From the log odds of a video's segments to the video's log odds, and to intervals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .arrays import FloatArray, IntArray
from .inference import DetectorBank

# The normal tail underflows above this z-score, where no duration matters any more.
MAX_ADJUSTED_Z_SCORE = 30.0
MAX_EXPONENT = 700.0
# Undetected intervals that stand out by this much are listed too, for review and for ranking.
MIN_CANDIDATE_Z_SCORE = 2.0
MAX_CANDIDATES = 5  # for each video and event
# An interval ends where the log odds fall to this fraction of its excess over the background,
# and by at least one standard deviation of the background.
EDGE_RATIO = 0.6
MIN_EDGE_FRACTION = 0.25  # of a segment, so that no interval is shorter than half of one


class Interval(NamedTuple):
    """Positions in segments, where segment k lasts from k to k + 1."""

    start: float
    end: float
    peak: float


@dataclass(frozen=True)
class Evidence:
    """One video's `log_odds` from `bank`, of shape (n_segments, n_events), in time order."""

    bank: DetectorBank
    log_odds: FloatArray

    def pool_windows(self, length: int) -> FloatArray:
        """Return the log of the mean odds in each run of `length` segments, or in all of them."""
        odds = np.exp(self.log_odds.clip(-MAX_EXPONENT, MAX_EXPONENT))
        length = min(length, len(odds))
        return np.asarray(np.log(sliding_window_view(odds, length, axis=0).mean(axis=-1)))

    def adjust_for_duration(self, log_odds: FloatArray) -> FloatArray:
        """Lower the `log_odds` of windows by what the best window of background would reach.

        Each z-score is replaced by the one that a single window exceeds as often as any window of
        this video exceeds the original. A threshold then gives one false-alarm rate per video at
        any duration, and clear evidence passes however long the video is.
        """
        from scipy.special import log_ndtr, ndtri_exp  # Slow to import, and clips do not need it.

        window_count = max(1.0, len(self.log_odds) / self.bank.config.window_segment_count)
        z_scores = (log_odds - self.bank.offsets) / self.bank.slopes
        clipped = np.minimum(z_scores, MAX_ADJUSTED_Z_SCORE)
        adjusted: FloatArray = ndtri_exp(window_count * log_ndtr(clipped)) + z_scores - clipped
        return adjusted * self.bank.slopes + self.bank.offsets

    def compute_timeline(self) -> FloatArray:
        """Return each segment's adjusted log odds, limited to those of its best window."""
        length = min(self.bank.config.window_segment_count, len(self.log_odds))
        windows = np.pad(self.pool_windows(length), ((length - 1,) * 2, (0, 0)), mode="edge")
        limits = sliding_window_view(windows, length, axis=0).max(axis=-1)
        return self.adjust_for_duration(np.minimum(self.log_odds, limits))

    def compute_video_log_odds(self) -> FloatArray:
        """Return the adjusted log odds of each event's best window."""
        windows = self.pool_windows(self.bank.config.window_segment_count)
        return self.adjust_for_duration(windows.max(axis=0))

    def find_intervals(self, thresholds: FloatArray) -> Iterator[tuple[int, float, Interval]]:
        """Yield the event, the adjusted log odds and the extent of each interval.

        Intervals of one event do not overlap. There is one for each window whose adjusted log
        odds reach the event's entry of `thresholds`, and for the few best of the other windows.
        """
        length = min(self.bank.config.window_segment_count, len(self.log_odds))
        windows, offsets = self.pool_windows(length), self.bank.offsets
        minimum = np.minimum(offsets + MIN_CANDIDATE_Z_SCORE * self.bank.slopes, thresholds)
        is_seed = windows >= np.minimum(minimum, windows.max(axis=0))
        adjusted = np.full(windows.shape, -np.inf)
        rows = is_seed.any(axis=1)
        adjusted[rows] = self.adjust_for_duration(windows[rows])
        drops = np.maximum((1 - EDGE_RATIO) * (windows - offsets), self.bank.slopes)
        levels = np.minimum(windows - drops, thresholds)
        for event, values in enumerate(self.log_odds.T.tolist()):
            seeds = np.flatnonzero(is_seed[:, event])
            seeds = seeds[np.argsort(-windows[seeds, event], kind="stable")]
            candidate_count = 0
            for seed, interval in grow_intervals(values, seeds, levels[:, event], length):
                yield event, float(adjusted[seed, event]), interval
                candidate_count += adjusted[seed, event] < thresholds[event]
                if candidate_count == MAX_CANDIDATES:
                    break


def grow_intervals(
    values: list[float], seeds: IntArray, levels: FloatArray, window_length: int
) -> Iterator[tuple[int, Interval]]:
    """Yield each disjoint interval of the segment scores `values`, with its seed.

    `seeds` are the first indices of windows of `window_length`, best first. Each window that
    touches no earlier interval grows from its peak while `values` exceed its entry of `levels`.
    """
    is_assigned = [False] * len(values)

    def find_edge(peak: int, step: int, level: float) -> float:
        """Return the position at which the values, interpolated between centers, cross `level`."""
        inner = _extend(values, is_assigned, peak, step, level)
        outer, fraction = inner + step, 0.5
        if 0 <= outer < len(values) and not is_assigned[outer] and values[outer] < level:
            fraction = max(values[inner] - level, 0) / (max(values[inner], level) - values[outer])
        return inner + 0.5 + step * max(fraction, MIN_EDGE_FRACTION)

    for seed in seeds.tolist():
        if not any(is_assigned[max(seed - 1, 0) : seed + window_length + 1]):
            peak = max(range(seed, seed + window_length), key=values.__getitem__)
            start, end = (find_edge(peak, step, float(levels[seed])) for step in (-1, 1))
            first, stop = math.floor(start), math.ceil(end)
            is_assigned[first:stop] = [True] * (stop - first)
            yield seed, Interval(start, end, peak + 0.5)


def _extend(
    values: list[float], is_assigned: list[bool], start: int, step: int, level: float
) -> int:
    """Return the index, going from `start` by `step`, up to which `values` most exceed `level`.

    This is the X-drop extension of sequence alignment: a dip is crossed unless it costs more than
    twice the excess at `start`.
    """
    max_drop = 2 * abs(values[start] - level)
    best_index, drop, index = start, 0.0, start + step
    while 0 <= index < len(values) and not is_assigned[index] and drop <= max_drop:
        drop += level - values[index]
        if drop < 0:
            best_index, drop = index, 0.0
        index += step
    return best_index
