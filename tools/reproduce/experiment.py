"""The experimental design: conditions, their tasks, and each event's test clips."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from eventsift import InputError
from eventsift.detector.arrays import BoolArray, IntArray
from tools.common.corpus import Corpus, Task


@dataclass(frozen=True)
class Trials:
    """An event's test clips."""

    rows: IntArray
    is_positive: BoolArray


@dataclass(frozen=True)
class Experiment:
    corpus: Corpus
    conditions: dict[str, list[Task]]  # in increasing order of shot count
    trials: dict[str, Trials]  # by event

    @classmethod
    def read_benchmark(cls, directory: Path) -> Self:
        corpus = Corpus.read(directory)
        conditions = {
            f"{n}Ex": [t for t in corpus.tasks if t.shot_count == n] for n in corpus.shot_counts
        }
        test = corpus.get_split("test")
        trials = {event: Trials(test, corpus.labels[test] == event) for event in corpus.events}
        return cls(corpus, conditions, trials)

    def __post_init__(self) -> None:
        if not self.tasks:
            raise InputError(f"{self.corpus.directory} has no tasks.")
        for name, tasks in self.conditions.items():
            for event in set(self.corpus.events) - {task.event for task in tasks}:
                raise InputError(f"{event} has no task in the condition {name}.")
            for task in tasks:
                if not (task.positives and task.negatives):
                    raise InputError(f"{task.event} lacks readable {name} positives or negatives.")
                if task.event not in self.trials or not self.trials[task.event].is_positive.any():
                    raise InputError(f"{task.event} has no positive test clip.")

    @property
    def tasks(self) -> list[Task]:
        return [task for tasks in self.conditions.values() for task in tasks]

    @property
    def labeled_rows(self) -> IntArray:
        return np.unique(np.concatenate([task.labeled_rows for task in self.tasks]))

    @property
    def test_rows(self) -> IntArray:
        return np.unique(np.concatenate([trials.rows for trials in self.trials.values()]))

    def restrict_training(self, mask: BoolArray) -> Self:
        """Return a copy that trains only on the clips in `mask`. The trials are unchanged."""

        def restrict_task(task: Task) -> Task:
            positives = tuple(row for row in task.positives if mask[row])
            negatives = tuple(row for row in task.negatives if mask[row])
            return replace(task, positives=positives, negatives=negatives)

        conditions = {name: list(map(restrict_task, t)) for name, t in self.conditions.items()}
        corpus = self.corpus.exclude_rows(np.flatnonzero(~mask))
        return replace(self, corpus=corpus, conditions=conditions)
