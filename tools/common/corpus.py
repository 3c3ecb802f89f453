"""A benchmark corpus: its clips, its tasks, and each task's unlabeled sets."""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from eventsift import InputError
from eventsift.detector.arrays import IntArray

# A number is the fraction of positives in a subset of "mixed".
type UnlabeledSet = Literal["none", "mixed", "web"] | float


@dataclass(frozen=True)
class Task:
    """One random draw of an event's labeled clips, as row indices of the corpus."""

    event: str
    draw: int
    positives: tuple[int, ...]
    negatives: tuple[int, ...]

    @property
    def shot_count(self) -> int:
        return len(self.positives)

    @property
    def labeled_rows(self) -> IntArray:
        return np.array(self.positives + self.negatives, int)


@dataclass(frozen=True)
class Corpus:
    """`paths` and the arrays have one entry per clip."""

    directory: Path
    paths: list[str]
    splits: NDArray[np.str_]
    labels: NDArray[np.str_]
    source_videos: NDArray[np.str_]
    tasks: list[Task]

    @classmethod
    def read(cls, directory: Path, *, include_concepts: bool = True) -> Self:
        """Read videos.csv and tasks.csv in `directory`. `include_concepts` keeps that split."""
        draws: dict[tuple[int, str, int], dict[str, list[int]]] = {}
        try:
            clips = _read_csv(directory / "videos.csv")
            clips = [clip for clip in clips if include_concepts or clip["part"] != "concepts"]
            indices = {clip["path"]: index for index, clip in enumerate(clips)}
            for row in _read_csv(directory / "tasks.csv"):
                key = int(row["shots"]), row["event"], int(row["draw"])
                draws.setdefault(key, defaultdict(list))[row["label"]].append(indices[row["path"]])
            splits, labels, source_videos = (
                np.array([clip[key] for clip in clips]) for key in ("part", "label", "source_video")
            )
        except (OSError, KeyError, ValueError) as error:
            raise InputError(f"{directory} is not a valid benchmark corpus: {error}") from error
        tasks = [
            Task(event, draw, tuple(rows["positive"]), tuple(rows["negative"]))
            for (_, event, draw), rows in sorted(draws.items())
        ]
        return cls(directory, [c["path"] for c in clips], splits, labels, source_videos, tasks)

    @property
    def events(self) -> list[str]:
        return sorted({task.event for task in self.tasks})

    @property
    def shot_counts(self) -> list[int]:
        return sorted({task.shot_count for task in self.tasks})

    @property
    def clip_paths(self) -> list[Path]:
        return [self.directory / path for path in self.paths]

    @property
    def concept_ids(self) -> IntArray:
        return np.where(self.splits == "concepts", np.unique_inverse(self.labels)[1], -1)

    def get_split(self, name: str) -> IntArray:
        return np.flatnonzero(self.splits == name)

    def get_independent_rows(self, task: Task, split: str) -> IntArray:
        """Return the clips of `split` that share no source video with the labels of `task`."""
        rows = self.get_split(split)
        return rows[~np.isin(self.source_videos[rows], self.source_videos[task.labeled_rows])]

    def get_unlabeled_set(self, task: Task, kind: UnlabeledSet = "mixed") -> IntArray:
        """Return the rows of the unlabeled set of `task` that `kind` selects."""
        web, train = (self.get_independent_rows(task, split) for split in ("web", "train"))
        mixed = np.concatenate([train, web])
        if isinstance(kind, str):
            return {"none": web[:0], "web": web, "mixed": mixed}[kind]
        rows = self.make_rng(task).permutation(mixed)
        is_positive = self.labels[rows] == task.event
        positives, negatives = rows[is_positive], rows[~is_positive]
        if not kind:
            return np.sort(negatives)
        odds = kind / (1 - kind)
        positives = positives[: max(1, round(odds * len(negatives)))]
        return np.sort(np.append(positives, negatives[: round(len(positives) / odds)]))

    def make_rng(self, task: Task, *seeds: int) -> np.random.Generator:
        return np.random.default_rng([*seeds, task.draw, self.events.index(task.event)])

    def exclude_rows(self, rows: IntArray) -> Self:
        """Return a copy in which `rows` belong to no split."""
        is_excluded = np.isin(np.arange(len(self.paths)), rows)
        return replace(self, splits=np.where(is_excluded, "unused", self.splits))


def _read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
