"""What the sections share: the corpus, its store, and a trainer on its training split."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import eventsift
from eventsift.detection.model import Model
from eventsift.detection.trainer import Trainer
from eventsift.labels.label import Label
from eventsift.sources.feature_set import FeatureSet
from tools.common.cache import ensure_cached
from tools.common.corpus import Corpus


@dataclass
class Context:
    """`store_path` is a store of `data_directory`, or None to extract one in `work_directory`."""

    data_directory: Path
    work_directory: Path
    store_path: Path | None
    draw_count: int
    run_count: int

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.read(self.data_directory)

    @cached_property
    def store(self) -> Path:
        if self.store_path:
            return self.store_path
        splits = [self.data_directory / split for split in ("train", "test")]
        eventsift.extract(splits, out=(path := self.work_directory / "auto.store"))
        return path

    @cached_property
    def trainer(self) -> Trainer:
        return Trainer(self.load_split("train").videos)

    @cached_property
    def test_features(self) -> FeatureSet:
        return self.load_split("test")

    def load_split(self, split: str) -> FeatureSet:
        """Return the clips of `split`, in the corpus's order."""
        features, paths = eventsift.open_store(self.store), self.corpus.clip_paths
        indices = {name: index for index, name in enumerate(features.names)}
        return features.select(indices[str(paths[row])] for row in self.corpus.get_split(split))

    def train_on_rows(self, event: str, rows: Iterable[int]) -> Model:
        """Return the model of `event`, from the true labels of the corpus's `rows`."""
        corpus = self.corpus
        labels = [
            Label(
                str(corpus.directory / corpus.paths[row]), event, str(corpus.labels[row]) == event
            )
            for row in rows
        ]
        return self.trainer.train(labels)[0]

    def get_synthetic_store(self, name: str, write_store: Callable[[Path], None]) -> Path:
        """Return the store `name` in the work directory, which `write_store` creates once."""
        return ensure_cached(self.work_directory / f"{name}.store", write_store)
