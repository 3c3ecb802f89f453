"""Ranking stored videos and moments by their similarity to a description or to example clips."""

import heapq
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsift.detection.model import MAX_TRIMMED_SECONDS
from eventsift.detection.segment_scoring import Timeline, find_segments, join_timelines, to_seconds
from eventsift.detection.text_encoder import TextEncoder
from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.gram import to_float32
from eventsift.detector.selection import sample_indices
from eventsift.detector.space import FeatureNormalizer, Projection
from eventsift.detector.temporal import grow_intervals
from eventsift.encoding.codebook import EMBEDDING_VIEW
from eventsift.encoding.store.segments import get_segment_view_sizes
from eventsift.pipeline.recipes import get_view_weights
from eventsift.progress import Monitor
from eventsift.sources.feature_set import FeatureSet

NORMALIZATION_SAMPLE_COUNT = 256


@dataclass(frozen=True)
class Match:
    """A moment of a long video, or a whole video, whose times are then None.

    `similarity` is a cosine. It orders the results of one search, and is not a probability.
    `peak_seconds` is the center of the moment's most similar segment.
    """

    video: str
    similarity: float
    start_seconds: float | None = None
    end_seconds: float | None = None
    peak_seconds: float | None = None


class Query(NamedTuple):
    """`compute_similarities` gives a cosine for each row of the views `view_names`."""

    compute_similarities: Callable[[Mapping[str, NDArray[Any]]], NDArray[Any]]
    view_names: list[str]


def create_text_query(text: str, encoder: TextEncoder) -> Query:
    """Return the query for the description `text`, as `encoder` embeds it."""
    (vector,) = encoder.encode([text])
    return Query(lambda views: to_float32(views[EMBEDDING_VIEW]) @ vector, [EMBEDDING_VIEW])


def create_example_query(features: FeatureSet, examples: FeatureSet) -> Query:
    """Return the query for the mean of `examples`, centered on the videos of `features`.

    An example that is an interval of a video with segments gives the mean of those segments.
    """
    views = features.get_views()
    moments = examples.find_segmented(np.array([video.is_interval for video in examples.videos]))
    if moments or _find_long_videos(features):
        # Clips and moments are ranked together, so they are compared in the views that both have.
        views = {name: views[name] for name in get_segment_view_sizes(features.recipe)}
    normalizer = FeatureNormalizer.fit(
        views,
        sample_indices(np.ones(len(features), bool), NORMALIZATION_SAMPLE_COUNT),
        view_weights=get_view_weights(features.recipe),
    )
    total = np.zeros(normalizer.output_size, np.float32)
    for _, block in examples.iter_blocks(np.setdiff1d(np.arange(len(examples)), moments), [*views]):
        total += normalizer.transform(block).sum(axis=0)
    for index, segments in examples.iter_segments(moments):
        rows = find_segments(segments, *examples.videos[index].interval)
        total += normalizer.transform({name: segments.views[name][rows] for name in views}).mean(0)
    project = Projection(normalizer, total[None] / (np.linalg.norm(total) or 1))
    return Query(lambda block: project(block).projections[:, 0], list(views))


def find_matches(features: FeatureSet, query: Query, count: int, monitor: Monitor) -> list[Match]:
    """Return the `count` clips and moments of `features` that best match `query`, best first."""
    long_indices = _find_long_videos(features)
    clips = features.select(np.setdiff1d(np.arange(len(features)), long_indices).tolist())
    matches: list[Match] = []
    if clips:
        similarities = clips.map_blocks(
            lambda _, views: query.compute_similarities(views),
            monitor.track("Searching", "videos"),
            query.view_names,
        )
        order = np.argsort(-similarities, kind="stable")[:count]
        matches = [Match(clips.names[index], float(similarities[index])) for index in order]
    moments = _iter_moments(features.select(long_indices), query, count, monitor)
    return heapq.nlargest(count, chain(matches, moments), key=lambda match: match.similarity)


def _find_long_videos(features: FeatureSet) -> list[int]:
    return features.find_segmented(features.durations_seconds > MAX_TRIMMED_SECONDS)


def _iter_moments(
    features: FeatureSet, query: Query, max_count: int, monitor: Monitor
) -> Iterator[Match]:
    """Yield the best `max_count` disjoint moments of each video of `features`."""
    chunks = features.iter_segment_chunks(range(len(features)))
    with monitor.track("Searching segments", "videos") as update_progress:
        for completed, (index, members) in enumerate(groupby(chunks, lambda chunk: chunk[0]), 1):
            starts, ends, values = join_timelines(
                Timeline(
                    each.start_seconds, each.end_seconds, query.compute_similarities(each.views)
                )
                for _, each in members
                if len(each)
            )
            length = min(DEFAULT_CONFIG.scoring.window_segment_count, len(values))
            means = np.convolve(values, np.full(length, 1 / length), "valid")
            seeds, levels = np.argsort(-means, kind="stable"), (means + np.median(values)) / 2
            intervals = grow_intervals(values.tolist(), seeds, levels, length)
            for seed, interval in islice(intervals, max_count):
                (times,) = to_seconds([interval], starts, ends)
                yield Match(features.names[index], float(means[seed]), *times)
            update_progress(completed, len(features))
