"""Retraining in the background, and each event's latest ranking."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from eventsift.base_error import EventsiftError
from eventsift.detection.model import Model
from eventsift.detection.segment_scoring import Timeline, score_segments
from eventsift.detection.trainer import Trainer
from eventsift.errors import InputError
from eventsift.labels.label import Label
from eventsift.labels.label_file import LabelSnapshot
from eventsift.pipeline.options import RuntimeOptions
from eventsift.progress import Monitor
from eventsift.report.results import WHOLE_VIDEO, Moment, Results
from eventsift.sources.feature_set import FeatureSet
from eventsift.web.catalog import Catalog

# Until then, the cores decode the first page.
WARM_UP_DELAY_SECONDS = 2.0

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class Ranking:
    """The `model` of one event, and its probabilities.

    `units` are the catalog's. In `results`, found intervals replace the windows that they overlap.
    `timelines` has the long videos', and `suspects` the labels that may be wrong.
    """

    model: Model
    features: FeatureSet
    units: Results
    results: Results
    timelines: dict[int, Timeline]
    suspects: list[Moment]

    @property
    def threshold(self) -> float:
        return float(self.model.detectors.thresholds[0])

    def load_timelines(self, video_indices: Sequence[int]) -> dict[int, Timeline]:
        """Return the timelines of the videos at `video_indices` that have segments, and others."""
        features, bank = self.features, self.model.segment_detectors
        missing = set(video_indices) - self.timelines.keys()
        indices = [index for index in sorted(missing) if features.videos[index].stored.has_segments]
        scored = score_segments(bank, features, indices, Monitor()) if bank else []
        return self.timelines | {index: each.create_timeline() for index, each in scored}


@dataclass(frozen=True)
class TrainingResult:
    """The `ranking` that training on `snapshot` gave, or else its `error`."""

    snapshot: LabelSnapshot
    version: int
    ranking: Ranking | None = None
    error: str | None = None


class Ranker:
    """A thread that loads the features of `catalog`, and then trains the requested events."""

    def __init__(self, catalog: Catalog, runtime: RuntimeOptions) -> None:
        self._catalog, self._runtime = catalog, runtime
        self._condition, self._cancel = threading.Condition(), threading.Event()
        self._trainer: Trainer | None = None
        self._trainer_lock = threading.Lock()
        self._requests: dict[str, LabelSnapshot] = {}
        self._results: dict[str, TrainingResult] = {}
        self._version = 0
        self._thread = threading.Thread(target=self._run, name="eventsift-ranker", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Cancel the work in progress, and end the thread."""
        with self._condition:
            self._cancel.set()
            self._condition.notify_all()
        self._thread.join()

    def load_trainer(self) -> Trainer:
        """Return the trainer. The first call reads the features into memory."""
        with self._trainer_lock:
            if self._trainer is None:
                videos, monitor = self._catalog.features.videos, Monitor(cancel=self._cancel)
                self._trainer = Trainer(videos, runtime=self._runtime, monitor=monitor)
            return self._trainer

    def get_result(self, event: str, snapshot: LabelSnapshot) -> TrainingResult | None:
        """Return the latest result for `event`, and start training if `snapshot` is newer."""
        with self._condition:
            result = self._results.get(event)
            known = [result and result.snapshot, self._requests.get(event)]
            if all(each.number < snapshot.number for each in known if each):
                self._requests[event] = snapshot
                self._condition.notify_all()
            return result

    def wait_for_ranking(self, event: str, snapshot: LabelSnapshot) -> Ranking:
        """Return the ranking of `event` from `snapshot` or later labels, or raise InputError."""
        with self._condition:
            result = self.get_result(event, snapshot)
            while not (result and result.snapshot.number >= snapshot.number):
                Monitor(cancel=self._cancel).raise_if_cancelled()
                self._condition.wait()
                result = self._results.get(event)
        if result.ranking is None:
            raise InputError(result.error)
        return result.ranking

    def train_model(self, snapshot: LabelSnapshot, events: Sequence[str]) -> Model:
        """Return the model of `events` that `eventsift.train` gives on `snapshot`."""
        labels = self._resolve_labels(snapshot)
        return self.load_trainer().train(labels, events=events, cancel=self._cancel)[0]

    def _resolve_labels(self, snapshot: LabelSnapshot) -> list[Label]:
        return [replace(x, video=self._catalog.names[index]) for index, x in snapshot.labels]

    def _has_work(self) -> bool:
        return bool(self._requests) or self._cancel.is_set()

    def _warm_up(self) -> None:
        """Fill the trainer's caches, which hardly depend on the labels, by training on any one."""
        index, interval = self._catalog.units.get_moment(0)
        start, end = (None, None) if interval == WHOLE_VIDEO else interval
        label = Label(self._catalog.names[index], "warm-up", True, start, end)
        # A real training meets any error again, and reports it.
        with suppress(Exception):
            self.load_trainer().train([label], cancel=self._cancel)

    def _run(self) -> None:
        with self._condition:
            is_idle = not self._condition.wait_for(self._has_work, WARM_UP_DELAY_SECONDS)
        if is_idle:
            self._warm_up()
        while True:
            with self._condition:
                self._condition.wait_for(self._has_work)
                if self._cancel.is_set():
                    return
                event, snapshot = next(iter(self._requests.items()))
            self._version += 1
            result = TrainingResult(snapshot, self._version)
            try:
                result = replace(result, ranking=self._compute_ranking(event, snapshot))
            except (EventsiftError, OSError) as error:
                result = replace(result, error=str(error))
            except Exception as error:
                # Requests wait for this thread, so it must outlive a defect.
                logger.exception("Training %r raised %r.", event, error)
                result = replace(result, error=f"Training raised {error!r}.")
            with self._condition:
                self._results[event] = result
                if (requested := self._requests.pop(event)).number > snapshot.number:
                    self._requests[event] = requested
                self._condition.notify_all()

    def _compute_ranking(self, event: str, snapshot: LabelSnapshot) -> Ranking:
        catalog, trainer, monitor = self._catalog, self.load_trainer(), Monitor(cancel=self._cancel)
        labels = self._resolve_labels(snapshot)
        model, (summary,) = trainer.train(labels, events=[event], cancel=self._cancel)
        scores = np.zeros(len(catalog.units))
        timelines: dict[int, Timeline] = {}
        if catalog.clip_indices:
            clips = trainer.features.select(catalog.clip_indices)
            scores[: len(clips)] = model.compute_probabilities(clips, monitor)[:, 0]
        moments, interval_scores = [], []
        if bank := model.segment_detectors:
            for index, scored in score_segments(
                bank, trainer.features, catalog.long_indices, monitor
            ):
                timeline = timelines[index] = scored.create_timeline()
                windows = catalog.units.find_overlapping((index, WHOLE_VIDEO))
                first_rows = timeline.center_seconds.searchsorted(
                    catalog.units.intervals[windows, 0]
                )
                first_rows = first_rows.clip(max=len(timeline.scores) - 1)
                scores[windows] = np.maximum.reduceat(timeline.scores[:, 0], first_rows)
                for each in scored.find_detections(catalog.names[index], [event]):
                    moments.append((index, (each.start_seconds, each.end_seconds)))
                    interval_scores.append(each.score)
        units = replace(catalog.units, scores=scores)
        remaining = units.select(~catalog.units.mask_overlapping(moments, 0.0))
        results = Results.concatenate(remaining, Results.from_moments(moments, interval_scores))
        suspects = list(map(self._parse_title, summary.suspects))
        return Ranking(model, trainer.features, units, results, timelines, suspects)

    def _parse_title(self, title: str) -> Moment:
        """Return the moment that a training summary calls `title`: `name` or `name#t=start,end`."""
        indices = self._catalog.indices_by_name
        if title in indices:
            return indices[title], WHOLE_VIDEO
        name, _, times = title.rpartition("#t=")
        start, _, end = times.partition(",")
        return indices[name], (float(start), float(end or "inf"))
