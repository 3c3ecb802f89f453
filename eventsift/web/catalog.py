"""The videos that the application serves, and the units that it shows them in."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from eventsift.detection.model import MAX_TRIMMED_SECONDS
from eventsift.encoding.store.segments import SEGMENT_SECONDS
from eventsift.errors import InputError
from eventsift.pipeline.recipes import find_shared_recipe, get_source_recipes
from eventsift.records import report_failures
from eventsift.report.items import get_content_key
from eventsift.report.results import WHOLE_VIDEO, Moment, Results
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.video_ref import VideoRef

# Training takes a video of up to this length as a trimmed clip.
MAX_CLIP_SECONDS = 2 * MAX_TRIMMED_SECONDS
WINDOW_SECONDS = 5 * SEGMENT_SECONDS
MAX_VARIED_CANDIDATES, VARIED_VIDEO_COUNT = 400, 100


class Catalog:
    """The readable ones of the stored `videos`, whose ids are their indices in `features`.

    `units` has each clip, and each window of each long video. Of identical files, only the first
    is in `units`, `clip_indices` and `long_indices`.
    """

    def __init__(self, videos: Sequence[VideoRef]) -> None:
        if raw_video := next((video for video in videos if not video.row), None):
            raise InputError(
                f"{raw_video.name} is not in a store. Run `eventsift extract VIDEOS --out STORE` "
                "first, and serve that store."
            )
        find_shared_recipe(get_source_recipes(videos))  # It rejects stores that do not compare.
        report_failures([video.stored.record for video in videos])
        self.features = FeatureSet([video for video in videos if video.stored.record.frame_count])
        self.records, self.names = self.features.records, self.features.names
        first_indices: dict[str, int] = {}
        self.canonical_indices = [
            first_indices.setdefault(get_content_key(record), index)
            for index, record in enumerate(self.records)
        ]
        is_distinct = np.equal(self.canonical_indices, np.arange(len(self.records)))
        is_long = is_distinct & (self.features.durations_seconds > MAX_CLIP_SECONDS)
        self.long_indices = self.features.find_segmented(is_long)
        self.clip_indices = np.setdiff1d(np.flatnonzero(is_distinct), self.long_indices).tolist()
        clips = [(index, WHOLE_VIDEO) for index in self.clip_indices]
        windows = [moment for index in self.long_indices for moment in self._split_video(index)]
        self.units = Results.from_moments([*clips, *windows])

    @cached_property
    def indices_by_name(self) -> dict[str, int]:
        """The index of each video, by its path."""
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def varied_order(self) -> NDArray[np.intp]:
        """Indices of `units`, with dissimilar videos first, and each video's windows in turns."""
        rng, video_indices = np.random.default_rng(0), self.units.video_indices
        shuffled = rng.permutation(np.unique(video_indices))
        ranks = np.zeros(len(self.records), int)
        ranks[shuffled] = np.arange(len(shuffled))
        candidates = shuffled[:MAX_VARIED_CANDIDATES]
        varied = candidates[_select_varied_rows(self.features.select(candidates.tolist()))]
        ranks[varied] = np.arange(-len(varied), 0)
        order = np.lexsort((rng.random(len(video_indices)), video_indices))
        turns = np.arange(len(order)) - video_indices[order].searchsorted(video_indices[order])
        return order[np.lexsort((ranks[video_indices[order]], turns))]

    def _split_video(self, index: int) -> list[Moment]:
        duration = round(float(self.features.durations_seconds[index]), 3)
        starts = np.arange(0, duration - WINDOW_SECONDS / 2, WINDOW_SECONDS).tolist()
        return [(index, interval) for interval in pairwise([*starts, duration])]


def _select_varied_rows(features: FeatureSet) -> list[int]:
    """Return rows of `features`, each of which best represents those unlike all earlier ones."""
    views = features.get_views()
    name = next((x for x in ("embedding", "peaks") if x in views), next(iter(views)))
    vectors = views[name][np.arange(len(features))].astype(np.float32)
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6)
    similarities, coverage = vectors @ vectors.T, np.zeros(len(vectors), np.float32)
    rows: list[int] = []
    # This is the greedy solution of facility location.
    for _ in range(min(VARIED_VIDEO_COUNT, len(vectors))):
        gains = np.maximum(similarities, coverage).sum(axis=1)
        gains[rows] = -1
        rows.append(int(gains.argmax()))
        coverage = np.maximum(coverage, similarities[rows[-1]])
    return rows
