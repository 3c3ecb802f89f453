"""The harness for one corpus and one backbone: it builds the store, and runs methods on tasks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

import eventsift
from eventsift.detector.arrays import BoolArray, FloatArray
from eventsift.detector.metrics import compute_average_precision
from eventsift.encoding.store.reader import Store, is_store
from tools.common.blank_clips import get_blank_clips
from tools.common.corpus import Corpus, Task
from tools.common.features import Features, embed_texts, read_features
from tools.common.methods import Description, Method, TaskResult, run_task

UNRELATED_TEXT = "volcano"


@dataclass
class Benchmark:
    """Runs the tasks of `corpus` in `job_count` processes, and keeps their results.

    Features are cached in the subdirectory `backbone` of `work_directory`. A store that is already
    there is used whatever its recipe, so `backbone` may also name a variant that the user made.
    """

    corpus: Corpus
    backbone: str
    work_directory: Path
    job_count: int = 1
    _results: dict[tuple[Method, int], list[TaskResult]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.corpus.directory.name

    @property
    def cache_directory(self) -> Path:
        return self.work_directory / self.backbone

    @cached_property
    def store_path(self) -> Path:
        """The store of the corpus. Clips that it lacks are extracted on first use."""
        path, clips = self.cache_directory / f"{self.name}.store", self.corpus.clip_paths
        if not is_store(path):
            eventsift.extract(clips, out=path, backbone=self.backbone)
        elif missing := set(clips) - {Path(record.name) for record in Store(path).read_records()}:
            eventsift.extract(sorted(missing), out=path)
        return path

    @cached_property
    def features(self) -> Features:
        """A row for each clip of the corpus, followed by one for each blank clip."""
        blank_clips = get_blank_clips(self.work_directory / "blank")
        blank_store = self.cache_directory / "blank.store"
        eventsift.extract(blank_clips, out=blank_store, codebook=self.store_path)
        clips = {self.store_path: self.corpus.clip_paths, blank_store: blank_clips}
        features = read_features(clips, self.cache_directory / "arrays")
        for row in np.flatnonzero(features.frame_counts[: len(self.corpus.paths)] == 0):
            raise eventsift.InputError(
                f"{self.store_path} has no vectors of {self.corpus.paths[row]}."
            )
        return features

    @cached_property
    def text_embeddings(self) -> dict[str, FloatArray]:
        return embed_texts([*self.corpus.events, UNRELATED_TEXT], self.store_path)

    def get_tasks(self, shot_count: int | None = None) -> list[Task]:
        """Return the tasks with `shot_count` positives, by default the most. 0 has no labels."""
        if shot_count == 0:
            return [Task(event, 0, (), ()) for event in self.corpus.events]
        shot_count = shot_count or self.corpus.shot_counts[-1]
        return [task for task in self.corpus.tasks if task.shot_count == shot_count]

    def get_results(self, method: Method, shot_count: int | None = None) -> list[TaskResult]:
        """Return the result of `method` on each of `get_tasks(shot_count)`."""
        tasks, kind = self.get_tasks(shot_count), method.description
        if (key := (method, tasks[0].shot_count)) not in self._results:
            texts = [kind and self._get_text_embedding(task, kind) for task in tasks]
            self._results[key] = Parallel(self.job_count)(
                delayed(run_task)(method, task, self.corpus, self.features, text)
                for task, text in zip(tasks, texts, strict=True)
            )
        return self._results[key]

    def get_all_results(self, method: Method) -> list[TaskResult]:
        """Return the result of `method` on every task of the corpus."""
        return [r for count in self.corpus.shot_counts for r in self.get_results(method, count)]

    def get_detector_results(self) -> list[TaskResult]:
        """Return every result of eventsift that has been computed so far."""
        return [r for results in self._results.values() for r in results if r.diagnostics]

    def get_test_scores(self, result: TaskResult) -> tuple[BoolArray, FloatArray]:
        """Return the test clips' ground truth for the event of `result`, and their scores."""
        rows = self.corpus.get_split("test")
        return self.corpus.labels[rows] == result.task.event, result.scores[rows]

    def compute_ap(self, results: Sequence[TaskResult]) -> FloatArray:
        """Return the mean test AP of `results` in percent, for each unit of a bootstrap.

        The units are the events or, in a corpus with one event, the draws.
        """
        has_one_event = len(self.corpus.events) == 1
        keys = [str(r.task.draw) if has_one_event else r.task.event for r in results]
        units = np.unique_inverse(keys)[1]
        values = [100 * compute_average_precision(*self.get_test_scores(r)) for r in results]
        return np.bincount(units, values) / np.bincount(units)

    def compute_rates(self, results: Sequence[TaskResult]) -> FloatArray:
        """Return the mean recall and false-alarm rate of `results` on the test clips."""
        rates = []
        for result in results:
            y_true, scores = self.get_test_scores(result)
            rates.append([np.mean(scores[mask] >= result.threshold) for mask in (y_true, ~y_true)])
        return np.asarray(np.mean(rates, axis=0))

    def _get_text_embedding(self, task: Task, description: Description) -> FloatArray:
        """Embed the name of the task's event, or a wrong one: another event's if there is any."""
        if description == "correct":
            return self.text_embeddings[task.event]
        others = [event for event in self.corpus.events if event != task.event]
        return self.text_embeddings[self.corpus.make_rng(task).choice(others or [UNRELATED_TEXT])]
