"""One event's results, and the order in which a page lists them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, groupby
from operator import itemgetter
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsift.labels.label import Label, TimeInterval
from eventsift.report.suggestions import rank_suggestions

WHOLE_VIDEO = (0.0, math.inf)
# Two intervals that share this fraction of the shorter one show the same thing.
MIN_OVERLAP_FRACTION = 0.5
MAX_BATCH_INTERVALS = 64

type Moment = tuple[int, TimeInterval]  # a video's index, and an interval or WHOLE_VIDEO
type Order = Literal["best", "suggested"]


@dataclass(frozen=True)
class Results:
    """Videos or `intervals` of them, of shape (n_results, 2), with their scores for one event."""

    video_indices: NDArray[np.intp]
    intervals: NDArray[np.float64]
    scores: NDArray[np.float64]

    @classmethod
    def from_moments(cls, moments: Sequence[Moment], scores: ArrayLike = 0.0) -> Self:
        """Return the results `moments`, with one of `scores` each."""
        return cls(
            np.array([index for index, _ in moments], np.intp),
            np.array([interval for _, interval in moments], np.float64).reshape(-1, 2),
            np.full(len(moments), scores, np.float64),
        )

    @classmethod
    def concatenate(cls, *parts: Results) -> Self:
        """Join `parts`."""
        columns = zip(*((x.video_indices, x.intervals, x.scores) for x in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.scores)

    def select(self, indices: NDArray[np.intp] | NDArray[np.bool_]) -> Results:
        """Return the results at `indices`."""
        return Results(self.video_indices[indices], self.intervals[indices], self.scores[indices])

    def get_moment(self, index: int) -> Moment:
        """Return the video and the interval of the result at `index`."""
        start, end = self.intervals[index].tolist()
        return int(self.video_indices[index]), (start, end)

    def find_overlapping(
        self, moment: Moment, min_fraction: float = MIN_OVERLAP_FRACTION
    ) -> NDArray[np.intp]:
        """Return the results that share over `min_fraction` of the shorter length with `moment`."""
        indices, is_overlapping = self._compare_intervals(moment[0], [moment[1]], min_fraction)
        return indices[is_overlapping]

    def mask_overlapping(
        self, moments: Iterable[Moment], min_fraction: float = MIN_OVERLAP_FRACTION
    ) -> NDArray[np.bool_]:
        """Return which results `find_overlapping` gives for `min_fraction` and any of `moments`."""
        mask = np.zeros(len(self), bool)
        for video_index, members in groupby(moments, itemgetter(0)):
            for batch in batched(map(itemgetter(1), members), MAX_BATCH_INTERVALS, strict=False):
                indices, is_overlapping = self._compare_intervals(video_index, batch, min_fraction)
                mask[indices[is_overlapping]] = True
        return mask

    def mask_reviewed(self, labels: Iterable[tuple[int, Label]], event: str) -> NDArray[np.bool_]:
        """Return which results are examples for `event` by `labels`, of (video index, label)."""
        located, unlocated = [], []
        for index, label in labels:
            if label.positive and label.is_whole_video:
                unlocated.append(index)  # It does not say which intervals show the event.
            elif is_training_label(label, event):
                located.append((index, label.interval))
        is_whole = np.isin(self.video_indices, unlocated) & np.isinf(self.intervals[:, 1])
        return np.asarray(is_whole | self.mask_overlapping(located))

    def rank(
        self, order: Order, threshold: float, is_reviewed: NDArray[np.bool_]
    ) -> NDArray[np.intp]:
        """Return indices in `order`: by score, or the most informative at `threshold` first.

        Those that `is_reviewed` come last by score, and are never suggested.
        """
        if order == "suggested":
            return rank_suggestions(self.scores, threshold, is_reviewed)
        return np.lexsort((-self.scores, is_reviewed))

    def _compare_intervals(
        self, video_index: int, intervals: Sequence[TimeInterval], min_fraction: float
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return the results of `video_index`, and which of them overlap any of `intervals`."""
        order, sorted_indices = self._video_order
        indices = order[slice(*sorted_indices.searchsorted([video_index, video_index + 1]))]
        # A finite end keeps the comparison of two whole videos defined.
        starts, ends = self.intervals[indices].clip(max=1e12).T
        other_starts, other_ends = np.array(intervals).T[:, :, None]
        overlaps = np.minimum(ends, other_ends) - np.maximum(starts, other_starts)
        lengths = np.minimum(ends - starts, other_ends - other_starts)
        return indices, np.asarray((overlaps > min_fraction * lengths).any(axis=0))

    @cached_property
    def _video_order(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        order = np.argsort(self.video_indices, kind="stable")
        return order, self.video_indices[order]


def is_training_label(label: Label, event: str) -> bool:
    """Return whether `label` gives `event` an example. Any other event's positive is a negative."""
    return label.positive or label.event in (None, event)


def get_implied_label(labels: Sequence[Label], event: str, interval: TimeInterval) -> bool | None:
    """Return whether a video's `labels` imply that `interval` has `event`; None if undetermined."""
    return next((x.positive for x in labels if determines_label(x, event, interval)), None)


def determines_label(label: Label, event: str, interval: TimeInterval) -> bool:
    """Return whether `label` says if `interval` of its video shows `event`."""
    if label.positive:
        return label.event == event and _contains(interval, label.interval)
    return label.event in (None, event) and _contains(label.interval, interval)


def _contains(outer: TimeInterval, inner: TimeInterval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]
