"""Scoring stored segments: each video's evidence, its timeline, and its intervals."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsift.detector.inference import DetectorBank, compute_probabilities, invert_probabilities
from eventsift.detector.temporal import Evidence, Interval
from eventsift.encoding.store.segments import (
    SEGMENT_SECONDS,
    Segments,
    concatenate_segments,
    get_segment_view_sizes,
)
from eventsift.formats.intervals import Detection
from eventsift.progress import Monitor
from eventsift.sources.feature_set import FeatureSet

# The chunks of short videos are scored together, until they have this many segments.
BLOCK_SEGMENTS = 640


class Timeline(NamedTuple):
    """A video's windows in time order."""

    start_seconds: NDArray[np.float64]
    end_seconds: NDArray[np.float64]
    scores: NDArray[np.floating]  # (windows, events)

    @property
    def center_seconds(self) -> NDArray[np.float64]:
        return (self.start_seconds + self.end_seconds) / 2


class ScoredSegments(NamedTuple):
    """The times of one video's segments, and their `evidence`."""

    start_seconds: NDArray[np.float64]
    end_seconds: NDArray[np.float64]
    evidence: Evidence

    def create_timeline(self) -> Timeline:
        """Return the probability around each segment, whose maximum is the video's."""
        return Timeline(*self[:2], self._to_probabilities(self.evidence.compute_timeline()))

    def pool_windows(self, segment_count: int) -> Timeline:
        """Return the probability of each run of `segment_count` segments, as if it were a clip."""
        scores = self._to_probabilities(self.evidence.pool_windows(segment_count))
        return Timeline(self.start_seconds[: len(scores)], self.end_seconds[-len(scores) :], scores)

    def find_detections(self, video: str, events: Sequence[str]) -> Iterator[Detection]:
        """Yield the detected intervals of `events` in `video`, and the best undetected ones."""
        thresholds = self.evidence.bank.thresholds
        min_log_odds = invert_probabilities(thresholds, self.evidence.bank.config)
        intervals = list(self.evidence.find_intervals(min_log_odds))
        scores = self._to_probabilities(np.array([log_odds for _, log_odds, _ in intervals]))
        times = to_seconds([extent for *_, extent in intervals], *self[:2])
        for (event, *_), score, row in zip(intervals, scores.tolist(), times, strict=True):
            yield Detection(video, events[event], score, bool(score >= thresholds[event]), *row)

    def _to_probabilities(self, log_odds: NDArray[np.floating]) -> NDArray[np.float64]:
        return np.asarray(compute_probabilities(log_odds, self.evidence.bank.config), np.float64)


def join_timelines(chunks: Iterable[Timeline]) -> Timeline:
    """Concatenate the `chunks` of a video, and give each unsampled segment its nearest's scores.

    A number of segments is then a duration, whatever the frame rate.
    """
    starts, ends, scores = map(np.concatenate, zip(*chunks, strict=True))
    grid = np.arange(starts[0], starts[-1] + SEGMENT_SECONDS / 2, SEGMENT_SECONDS)
    nearest = np.searchsorted((starts[:-1] + starts[1:]) / 2, grid)
    return Timeline(grid, np.append(grid[1:], ends[-1]), scores[nearest])


def to_seconds(
    intervals: Sequence[Interval], starts: NDArray[np.float64], ends: NDArray[np.float64]
) -> list[list[float]]:
    """Return the times of `intervals` of the adjacent segments with these `starts` and `ends`."""
    edges = np.append(starts, ends[-1])
    times: list[list[float]] = np.interp(intervals, np.arange(len(edges)), edges).round(3).tolist()
    return times


def find_segments(segments: Segments, start: float | None, end: float | None) -> NDArray[np.intp]:
    """Return the indices of the `segments` that lie mostly in an interval, or else the nearest."""
    starts, ends = segments.start_seconds, segments.end_seconds
    overlaps = np.minimum(ends, end or np.inf) - np.maximum(starts, start or 0.0)
    return np.flatnonzero((overlaps >= (ends - starts) / 2) | (overlaps == overlaps.max()))


def iter_segment_chunks(
    features: FeatureSet, indices: Sequence[int]
) -> Iterator[tuple[int, Segments]]:
    """Yield each of `indices` with each chunk of its segments, consecutively and in time order.

    A video of `features` that has no segments counts as one segment.
    """
    segmented = [index for index in indices if features.videos[index].stored.has_segments]
    yield from features.iter_segment_chunks(segmented)
    others = np.setdiff1d(np.array(indices, int), segmented)
    for offsets, block in features.iter_blocks(others, [*get_segment_view_sizes(features.recipe)]):
        for row, index in enumerate(others[offsets].tolist()):
            views = {name: matrix[row : row + 1] for name, matrix in block.items()}
            yield index, Segments.from_vectors([0], features.durations_seconds[[index]], views)


def score_segments(
    bank: DetectorBank, features: FeatureSet, indices: Sequence[int], monitor: Monitor
) -> Iterator[tuple[int, ScoredSegments]]:
    """Yield each of `indices` with the scores of `bank` for that video of `features`."""
    with monitor.track("Scoring segments", "videos") as update_progress:
        chunks = _score_chunks(bank, iter_segment_chunks(features, indices))
        for count, (index, members) in enumerate(groupby(chunks, lambda chunk: chunk[0]), 1):
            parts = (timeline for _, timeline in members)
            starts, ends, log_odds = join_timelines(parts)
            yield index, ScoredSegments(starts, ends, Evidence(bank, log_odds))
            update_progress(count, len(indices))


def _score_chunks(
    bank: DetectorBank, chunks: Iterator[tuple[int, Segments]]
) -> Iterator[tuple[int, Timeline]]:
    while True:
        block, row_count = [], 0
        while row_count < BLOCK_SEGMENTS and (chunk := next(chunks, None)):
            block.append(chunk)
            row_count += len(chunk[1])
        if not block:
            return
        views = concatenate_segments(segments for _, segments in block).views
        log_odds, start = bank.compute_log_odds(views, np.ones(row_count)), 0
        for index, segments in block:
            # Copies of the times do not keep the block that was read in memory.
            times = segments.start_seconds.copy(), segments.end_seconds.copy()
            yield index, Timeline(*times, log_odds[start : (start := start + len(segments))])
