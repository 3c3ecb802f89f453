"""The inputs that all methods share: the features, each task's concepts, and kernels."""

import logging
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.concepts import select_concepts
from eventsift.detector.config import DEFAULT_CONFIG, DetectorConfig
from eventsift.detector.gram import to_float32
from eventsift.detector.labels import POSITIVE, UNLABELED
from eventsift.detector.metrics import compute_average_precision
from eventsift.detector.selection import sample_indices
from tools.common.cache import compute_digest
from tools.common.corpus import Task
from tools.common.features import Features, read_features
from tools.comparison.mkllva import SEGMENT_COUNT
from tools.reproduce.experiment import Experiment
from tools.reproduce.kernel_cache import KernelCache
from tools.reproduce.segments import Segments

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class Inputs:
    experiment: Experiment
    features: Features
    concepts: dict[Task, list[IntArray]]  # the rows of each selected concept
    clip_kernels: KernelCache  # a channel per normalized view, then one for raw VLAD
    segment_kernels: KernelCache
    cache_key: str  # changes with any vector, label or split

    @classmethod
    def prepare(
        cls,
        experiment: Experiment,
        store: Path,
        cache_directory: Path,
        config: DetectorConfig = DEFAULT_CONFIG,
    ) -> Self:
        """Read the clips of `experiment` from `store`, and compute what the cache lacks."""
        clips = experiment.corpus.clip_paths
        features = read_features({store: clips}, cache_directory, config.selection.max_gram_size)
        is_readable = features.frame_counts > 0
        for row in np.flatnonzero(~is_readable):
            logger.warning("%s is unreadable, and is excluded.", clips[row])
        experiment = experiment.restrict_training(is_readable)
        corpus, tasks, labeled = experiment.corpus, experiment.tasks, experiment.labeled_rows
        test = experiment.test_rows[is_readable[experiment.test_rows]]
        is_training = np.isin(corpus.splits, ["train", "web"])
        is_training[labeled] = True
        matrix = features.normalize(
            sample_indices(is_training, config.selection.max_normalizer_count)
        )

        labels = np.full((len(clips), len(tasks)), UNLABELED)
        for column, task in zip(labels.T, tasks, strict=True):
            column[list(task.positives)] = POSITIVE
        selected = select_concepts(matrix, labels, corpus.concept_ids, None, config)
        concepts = {task: list(rows.values()) for task, rows in zip(tasks, selected, strict=True)}
        key = compute_digest(
            features.cache_key,
            tasks,
            [column.tolist() for column in (corpus.splits, corpus.labels, corpus.source_videos)],
            [
                (event, t.rows.tolist(), t.is_positive.tolist())
                for event, t in experiment.trials.items()
            ],
        )

        def read_views(rows: IntArray) -> list[FloatArray]:
            views = matrix.normalizer.split_views(matrix[rows])
            return [*views.values(), to_float32(features.views["vlad"][rows])]

        prefix = cache_directory / f"kernels-{key}"
        training = np.unique(np.concatenate([labeled, *(r for c in concepts.values() for r in c)]))
        channels = [(index, index) for index in range(len(features.views) + 1)]
        clip_kernels = KernelCache.build(read_views, channels, test, training, prefix)
        segments = Segments.extract(
            store, clips, labeled, test, cache_directory, features.view_weights
        )
        channels = list(product(range(SEGMENT_COUNT), range(SEGMENT_COUNT)))
        segment_kernels = KernelCache.build(segments.read_features, channels, test, labeled, prefix)
        return cls(experiment, features, concepts, clip_kernels, segment_kernels, key)

    def get_concept_rows(self, task: Task) -> IntArray:
        return np.concatenate([np.zeros(0, int), *self.concepts[task]])

    def get_test_rows(self, task: Task) -> IntArray:
        """Return the readable test clips of `task`."""
        rows = self.experiment.trials[task.event].rows
        return rows[self.features.frame_counts[rows] > 0]

    def compute_ap(self, task: Task, scores: FloatArray) -> float:
        """Return AP in percent, from the `scores` of `get_test_rows`; the rest are misses."""
        trials = self.experiment.trials[task.event]
        all_scores = np.full(len(trials.rows), -np.inf)
        all_scores[self.features.frame_counts[trials.rows] > 0] = scores
        return 100 * compute_average_precision(trials.is_positive, all_scores)
