"""The segments that the segment detectors are trained on, selected from labeled samples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from eventsift.detection.dataset import Dataset, compute_key, select_by_key
from eventsift.detection.model import MAX_TRIMMED_SECONDS
from eventsift.detection.segment_scoring import find_segments, iter_segment_chunks
from eventsift.detector.bags import compute_instance_weights
from eventsift.detector.cancellation import poll_cancellation
from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.gram import to_float32
from eventsift.detector.labels import EXCLUDED, IMPLIED, POSITIVE, UNLABELED
from eventsift.detector.space import FeatureNormalizer
from eventsift.encoding.store.segments import Segments, concatenate_segments
from eventsift.progress import Monitor

# These bound the memory and time of training.
MAX_POSITIVE_SAMPLES, MAX_POSITIVE_SEGMENTS = 128, 8  # of one event, and of one sample
MAX_VIDEOS, MAX_SEGMENTS = 2000, 4000  # of the negatives and of the unlabeled videos, each
MAX_BAG_ROWS, MAX_BAG_BACKGROUND_ROWS = 64, 800
# Neighboring segments are nearly redundant, so those that matter less are taken further apart.
NEGATIVE_STRIDE, UNLABELED_STRIDE = 2, 4
GOLDEN_RATIO = (1 + 5**0.5) / 2

type Matrices = dict[str, NDArray[Any]]


class SegmentDataset(NamedTuple):
    """Arrays with a row for each training segment, as `train_detectors` takes them."""

    views: Matrices  # int8 codes or, if there are bags, float32
    labels: NDArray[np.int8]
    sample_indices: NDArray[np.int64]
    times: NDArray[np.float64]  # start and end in seconds; NaN for a row of a whole sample
    is_bag: NDArray[np.bool_]
    keys: NDArray[np.uint64]  # equal only for equal vectors, as in `Dataset`

    @property
    def recording_ids(self) -> NDArray[np.int64]:
        """The segments of one positive sample count as one example. Others count separately."""
        is_positive = (self.labels == POSITIVE).any(axis=1)
        return np.where(is_positive, -1 - self.sample_indices, np.arange(len(self.labels)))


def build_segment_dataset(
    dataset: Dataset, view_weights: Mapping[str, float], monitor: Monitor
) -> SegmentDataset:
    """Select the training segments of `dataset`. A change of one label changes few of them.

    A trimmed clip or an interval gives its segments. A long positive video is a bag: it gives a
    weighted mean of its segments, compared under `view_weights`, for each of its events. What lies
    outside a video's labeled intervals is unlabeled. `monitor` can cancel the call.
    """
    labels, videos = dataset.labels, dataset.features.videos
    is_positive, is_unlabeled = labels == POSITIVE, (labels == UNLABELED).all(axis=1)
    quotas = np.zeros(len(labels), int)
    for mask in is_positive.T:
        quotas[select_by_key(mask, dataset.keys, MAX_POSITIVE_SAMPLES)] = MAX_POSITIVE_SEGMENTS
    for mask in (is_unlabeled, ~is_positive.any(axis=1) & ~is_unlabeled):
        is_selected = select_by_key(mask, dataset.keys, MAX_VIDEOS)
        quotas[is_selected] = MAX_SEGMENTS // max(1, int(is_selected.sum()))
    indices_by_content = defaultdict(list)
    for index, video in enumerate(videos):
        indices_by_content[compute_key(video.stored.record)].append(index)
    groups = [(key, group) for key, group in indices_by_content.items() if quotas[group].any()]
    pool_count = sum(all(is_unlabeled[i] or videos[i].is_interval for i in g) for _, g in groups)
    unlabeled_quota = max(1, MAX_SEGMENTS // max(1, pool_count))
    # The row of an interval has segments, even if the video's own row has none.
    features = dataset.features.select(
        max(group, key=lambda index: videos[index].is_interval) for _, group in groups
    )

    parts: list[SegmentDataset] = []
    bags: dict[int, Matrices] = {}
    chunks = iter_segment_chunks(features, range(len(features)))
    for position, members in groupby(chunks, lambda chunk: chunk[0]):
        monitor.raise_if_cancelled()
        poll_cancellation()
        (key, group), segments = groups[position], concatenate_segments(x for _, x in members)
        is_outside = np.ones(len(segments), bool)
        is_long = len(segments) > 1 and segments.end_seconds[-1] > MAX_TRIMMED_SECONDS
        for index in (index for index in group if not is_unlabeled[index]):
            video, codes = videos[index], labels[index]
            inside = find_segments(segments, video.start_seconds, video.end_seconds)
            is_outside[inside] = False
            if not quotas[index]:
                continue
            if not video.is_interval:
                if is_long and is_positive[index].any():
                    bags[index] = _pool_rows(segments, MAX_BAG_ROWS)
                    codes = np.where(codes == POSITIVE, EXCLUDED, codes)
                # Some of its segments show the events of its other labels.
                codes = np.where(is_positive[group].any(0) & (codes == IMPLIED), EXCLUDED, codes)
            parts.append(_select_rows(index, key, segments, inside, codes, quotas[index]))
        if len(outside := np.flatnonzero(is_outside)):
            codes = np.full_like(labels[0], UNLABELED)
            parts.append(_select_rows(group[0], key, segments, outside, codes, unlabeled_quota))
    parts.sort(key=lambda part: part.sample_indices[0])
    if not bags:
        return _concatenate(parts)
    parts = [p._replace(views={k: to_float32(v) for k, v in p.views.items()}) for p in parts]
    return _concatenate([*parts, *_reduce_bags(bags, labels, parts, view_weights)])


def _select_rows(
    index: int,
    video_key: int,
    segments: Segments,
    rows: NDArray[np.intp],
    codes: NDArray[np.int8],
    max_count: int,
) -> SegmentDataset:
    """Return at most `max_count` of the `rows` of `segments`, evenly spread, labeled `codes`."""
    stride = UNLABELED_STRIDE if (codes == UNLABELED).all() else NEGATIVE_STRIDE
    count = max(1, min(max_count, len(rows) if POSITIVE in codes else round(len(rows) / stride)))
    # Every prefix of this order is evenly spread, so another count or interval keeps most rows.
    rows = np.sort(rows[np.argsort((rows * GOLDEN_RATIO + 0.5) % 1)[:count]])
    return SegmentDataset(
        {name: view[rows] for name, view in segments.views.items()},
        np.tile(codes, (count, 1)),
        np.full(count, index),
        np.column_stack([segments.start_seconds[rows], segments.end_seconds[rows]]),
        np.zeros(count, bool),
        np.array([xxhash.xxh3_64_intdigest(row.tobytes(), video_key) for row in rows], np.uint64),
    )


def _pool_rows(segments: Segments, max_count: int) -> Matrices:
    """Return the vectors of `segments`, with neighbors averaged down to `max_count` rows."""
    count = min(max_count, len(segments))
    return {
        name: np.stack(
            [to_float32(r).mean(axis=0) for r in np.array_split(view, count)], dtype="f2"
        )
        for name, view in segments.views.items()
    }


def _reduce_bags(
    bags: Mapping[int, Matrices],
    labels: NDArray[np.int8],
    parts: Sequence[SegmentDataset],
    view_weights: Mapping[str, float],
) -> Iterator[SegmentDataset]:
    """Yield a row for each of `bags` and each of its events, with `parts` as the background."""
    others = _concatenate(parts)
    typical_rows = np.flatnonzero(
        select_by_key(np.ones(len(others.labels), bool), others.keys, MAX_SEGMENTS)
    )
    normalizer = FeatureNormalizer.fit(others.views, typical_rows, view_weights=view_weights)
    for event, is_positive in enumerate(labels.T == POSITIVE):
        if not (indices := [index for index in sorted(bags) if is_positive[index]]):
            continue
        is_background = ~np.isin(others.labels[:, event], (POSITIVE, EXCLUDED))
        rows = select_by_key(is_background, others.keys, MAX_BAG_BACKGROUND_ROWS)
        background = normalizer.transform({k: view[rows] for k, view in others.views.items()})
        # Trimmed positives come first, as they are the best references for matching.
        trimmed = [part.views for part in parts if part.labels[0, event] == POSITIVE]
        instances = list(map(normalizer.transform, [*trimmed, *map(bags.__getitem__, indices)]))
        all_weights = compute_instance_weights(instances, background, DEFAULT_CONFIG)
        for index, weights in zip(indices, all_weights[len(trimmed) :], strict=True):
            codes = np.full_like(labels[[index]], EXCLUDED)
            codes[0, event] = POSITIVE
            # Scaled to length 1, a mean would differ from every segment along the overall mean.
            views = {name: weights[None] @ to_float32(view) for name, view in bags[index].items()}
            times = np.full((1, 2), np.nan)
            keys = np.array([xxhash.xxh3_64_intdigest(np.hstack([*views.values()]))], np.uint64)
            yield SegmentDataset(views, codes, np.array([index]), times, np.ones(1, bool), keys)


def _concatenate(parts: Sequence[SegmentDataset]) -> SegmentDataset:
    views, *columns = zip(*parts, strict=True)
    matrices = {name: np.concatenate([each[name] for each in views]) for name in views[0]}
    return SegmentDataset(matrices, *map(np.concatenate, columns))
