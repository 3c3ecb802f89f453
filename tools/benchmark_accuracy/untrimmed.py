"""The section on untrimmed video, through the public `train` and `score`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from sklearn.metrics import average_precision_score

import eventsift
from eventsift import Features, Model
from eventsift.detection.interval_evaluation import compute_interval_ap
from eventsift.labels.reading import read_labels
from tools.benchmark_accuracy.detection import compute_class_weights, compute_weighted_f1
from tools.benchmark_accuracy.joining import JoinedVideo, VideoJoiner
from tools.benchmark_accuracy.tables import Cells, format_columns
from tools.common.benchmark import Benchmark
from tools.common.corpus import Task

CLIPS_PER_VIDEO = 12
TEST_VIDEO_COUNT = 200
NEGATIVE_VIDEO_COUNT = 20
PREVALENCE = 0.07
IOU_THRESHOLDS = (0.3, 0.5, 0.7)

type Labels = list[dict[str, object]]
type Occurrences = Mapping[str, Sequence[tuple[float, float]]]  # by video name


def measure_untrimmed_videos(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate detection in joined videos or, for a corpus with an intervals.csv, in its clips."""

    def measure(benchmark: Benchmark) -> Cells:
        experiment, rows = _Experiment(benchmark), []
        for task in benchmark.get_tasks():
            if experiment.annotations:
                rows.append(experiment.measure_annotated_clips(task))
            else:
                rows.append(experiment.measure_joined_videos(task))
        return {title: f"{100 * np.mean([row[title] for row in rows]):.1f}" for title in rows[0]}

    return format_columns(benchmarks, measure)


class _Experiment:
    """The clips and the joined videos of `benchmark`. Its measurements are fractions by title."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._corpus = corpus = benchmark.corpus
        store = eventsift.open_store(benchmark.store_path)
        self._clips = [store[str(path)] for path in corpus.clip_paths]
        cache_directory = benchmark.cache_directory / "frames" / benchmark.name
        self._joiner = VideoJoiner(corpus, self._clips[0].recipe, cache_directory)
        self.annotations: dict[tuple[str, str | None], list[tuple[float, float]]] = defaultdict(
            list
        )
        if (path := corpus.directory / "intervals.csv").exists():
            for label in read_labels(path):
                self.annotations[Path(label.video).name, label.event].append(label.interval)

    def measure_annotated_clips(self, task: Task) -> dict[str, float]:
        rows = self._corpus.get_split("test")
        occurrences = {
            _get_name(index): self.annotations[self._corpus.clip_paths[row].name, task.event]
            for index, row in enumerate(rows)
        }
        clips = [self._clips[row] for row in rows]
        return _measure_intervals(self._train_on_clips(task), clips, occurrences)

    def measure_joined_videos(self, task: Task) -> dict[str, float]:
        videos = self._join_training_videos(task)
        whole_labels = [_label(index, index < task.shot_count) for index in range(len(videos))]
        interval_labels = [
            label | dict(zip(("start_seconds", "end_seconds"), times[0], strict=True))
            if (times := self._find_occurrences(video, task.event))
            else label
            for label, video in zip(whole_labels, videos, strict=True)
        ]
        training = [video.features for video in videos]
        models = {
            "trimmed clips": self._train_on_clips(task),
            "intervals": _train(training, interval_labels),
            "whole videos": _train(training, whole_labels),
        }
        test = [video.features for video in self._test_videos]
        occurrences = {
            _get_name(index): self._find_occurrences(video, task.event)
            for index, video in enumerate(self._test_videos)
        }
        return {
            f"labels on {name}: {metric}": value
            for name, model in models.items()
            for metric, value in _measure_videos(model, test, occurrences).items()
        } | _measure_intervals(models["trimmed clips"], test, occurrences)

    @cached_property
    def _test_videos(self) -> list[JoinedVideo]:
        rng, rows = np.random.default_rng(0), self._corpus.get_split("test")
        choices = (rng.choice(rows, CLIPS_PER_VIDEO, False) for _ in range(TEST_VIDEO_COUNT))
        return [self._joiner.join(clips.tolist(), rng) for clips in choices]

    def _train_on_clips(self, task: Task) -> Model:
        """Return the model of the clips of `task`, with the other training clips unlabeled."""
        rows = [*task.labeled_rows, *self._corpus.get_independent_rows(task, "train")]
        labels = [_label(index, index < task.shot_count) for index in range(len(task.labeled_rows))]
        return _train([self._clips[row] for row in rows], labels)

    def _join_training_videos(self, task: Task) -> list[JoinedVideo]:
        """Return a long video around each positive of `task`, and then the negative videos."""
        rng, rows = self._corpus.make_rng(task), self._corpus.get_split("train")
        others = rows[self._corpus.labels[rows] != task.event]
        videos = []
        for index in range(task.shot_count + NEGATIVE_VIDEO_COUNT):
            clips = rng.choice(others, CLIPS_PER_VIDEO, False)
            if index < task.shot_count:
                clips[rng.integers(CLIPS_PER_VIDEO)] = task.positives[index]
            videos.append(self._joiner.join(clips.tolist(), rng))
        return videos

    def _find_occurrences(self, video: JoinedVideo, event: str) -> list[tuple[float, float]]:
        """Return the times of the clips of `video` that show `event`."""
        positions = np.flatnonzero(self._corpus.labels[video.clips] == event)
        return [(video.cut_seconds[k], video.cut_seconds[k + 1]) for k in positions]


def _measure_videos(
    model: Model, videos: Sequence[Features], occurrences: Occurrences
) -> dict[str, float]:
    """Evaluate the `videos` with at most one occurrence, weighted to `PREVALENCE`."""
    scoring = eventsift.score(model, _name_videos(videos), progress=False)
    counts = np.array([len(times) for times in occurrences.values()])
    y_true = counts[counts < 2] == 1
    scores, is_detected = scoring.values[counts < 2, 0], scoring.detected[counts < 2, 0]
    f1, best_f1 = compute_weighted_f1(y_true, scores, is_detected, PREVALENCE)
    weights = compute_class_weights(y_true, PREVALENCE)
    return {
        "mAP": average_precision_score(y_true, scores, sample_weight=weights),
        "F1": f1,
        "best F1": best_f1,
        "recall": is_detected[y_true].mean(),
        "false alarms": is_detected[~y_true].mean(),
    }


def _measure_intervals(
    model: Model, videos: Sequence[Features], occurrences: Occurrences
) -> dict[str, float]:
    scoring = eventsift.score(model, _name_videos(videos), intervals=True, progress=False)
    return {
        f"`--intervals`: mAP at IoU {iou}": compute_interval_ap(scoring.stretches, occurrences, iou)
        for iou in IOU_THRESHOLDS
    }


def _train(videos: Sequence[Features], labels: Labels) -> Model:
    model = eventsift.train(_name_videos(videos), labels=labels, progress=False).model
    assert isinstance(model, Model)
    return model


def _label(index: int, is_positive: bool) -> dict[str, object]:
    return {"video": _get_name(index), "event": "event", "label": is_positive}


def _get_name(index: int) -> str:
    return f"video{index:06d}"


def _name_videos(videos: Sequence[Features]) -> dict[str, Features]:
    return {_get_name(index): video for index, video in enumerate(videos)}
