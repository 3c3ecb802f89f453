"""Retraining and scoring one collection in memory, as its labels change."""

import functools
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from eventsift.arguments import check_arguments
from eventsift.detection.bank_training import TrainingCaches
from eventsift.detection.dataset import (
    Sample,
    build_samples,
    check_positives,
    deduplicate_samples,
)
from eventsift.detection.events import Event, format_names, resolve_events
from eventsift.detection.model import Model
from eventsift.detection.preloading import preload_videos
from eventsift.detection.scoring import Scoring, score_intervals, score_videos
from eventsift.detection.text_encoder import TextEncoder
from eventsift.detection.training import EventTraining, encode_prompts, train_model
from eventsift.detector.settings import DEFAULT_SETTINGS, Settings
from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key
from eventsift.formats.tables import TableSource
from eventsift.labels.label import Label
from eventsift.labels.reading import read_labels
from eventsift.paths import to_list
from eventsift.pipeline.options import RuntimeOptions
from eventsift.pipeline.recipes import check_same_recipe, find_shared_recipe, get_source_recipes
from eventsift.progress import Monitor
from eventsift.records import report_failures
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.video_ref import VideoRef, restrict_views

MAX_PRELOADED_BYTES = 4 * 2**30


class Trainer:
    """Trains on one collection repeatedly, and scores it. `load_trainer` returns one.

    `features` has the readable videos, sorted by name. Threads may share a trainer.
    """

    def __init__(
        self,
        videos: Sequence[VideoRef],
        *,
        settings: Settings = DEFAULT_SETTINGS,
        runtime: RuntimeOptions | None = None,
        monitor: Monitor | None = None,
    ) -> None:
        """Load `videos`, to train under `settings`. The backbone runs by `runtime`."""
        if raw_video := next((video for video in videos if not video.row), None):
            raise InputError(
                f"{raw_video.name} has no stored vectors. Run `eventsift extract` on it, and pass "
                "that store."
            )
        self._recipes = get_source_recipes(videos)
        videos = restrict_views(videos, find_shared_recipe(self._recipes))
        report_failures([video.stored.record for video in videos])
        self.settings, self._runtime = settings, runtime or RuntimeOptions()
        readable = [video for video in videos if video.stored.record.frame_count]
        readable = preload_videos(readable, MAX_PRELOADED_BYTES, monitor or Monitor())
        self.features = FeatureSet(sorted(readable, key=lambda video: video.name))
        # A label of an unreadable video is skipped with a warning, and so must still match it.
        self._videos = [*readable, *(v for v in videos if not v.stored.record.frame_count)]
        self.text_encoder = TextEncoder(self.features.recipe, self._runtime)
        self._encode_text = functools.cache(self.text_encoder.encode)
        self._caches, self._lock = TrainingCaches(), threading.Lock()

    def __repr__(self) -> str:
        return f"<Trainer of {len(self.features):,} videos>"

    @check_arguments
    def train(
        self,
        labels: TableSource | Iterable[TableSource | Label],
        *,
        descriptions: Mapping[str, str] | None = None,
        events: str | Iterable[str] | None = None,
        cancel: threading.Event | None = None,
    ) -> tuple[Model, list[EventTraining]]:
        """Train the detectors that `eventsift.train` gives for the same videos and labels.

        Args:
            labels: All current labels, as in `eventsift.train`.
            descriptions: A description by event name, as `events` of `eventsift.train`.
            events: The names of the events to train. Other events then need no positive, and
                their labels still count. By default all are trained.
            cancel: Set it to raise `CancelledError`.

        Returns:
            A model of those events, and the summary of each that `eventsift.train` returns.
        """
        with self._lock:
            labeled_events, samples = build_samples(
                self._videos, [], [], _parse_labels(labels), has_descriptions=bool(descriptions)
            )
            _check_intervals(samples)
            samples = deduplicate_samples(samples)
            recipe = self.features.recipe
            all_events = resolve_events(labeled_events, descriptions or {}, recipe, self.settings)
            selected = all_events if events is None else _find_events(to_list(events), all_events)
            check_positives([event.name for event in selected if not event.prompt], samples)
            positive_events = {x.event for sample in samples for x in sample.labels if x.positive}
            trainable = [e for e in all_events if e.prompt or e.name in positive_events]
            return train_model(
                samples,
                trainable,
                encode_prompts(trainable, self._encode_text),
                self.settings,
                self._runtime,
                Monitor(cancel=cancel),
                selected_events=selected,
                caches=self._caches,
            )

    @check_arguments
    def score(
        self, model: Model, *, intervals: bool = False, cancel: threading.Event | None = None
    ) -> Scoring:
        """Score the videos of `features`, as `eventsift.score` does.

        Args:
            model: A model of the videos' recipe.
            intervals: Whether to find the intervals that show each event. A video without
                segments counts as one interval.
            cancel: Set it to raise `CancelledError`.

        Returns:
            The scores, in the order of `features`.
        """
        check_same_recipe({"the model": model.recipe} | self._recipes)
        videos, monitor = self.features.videos, Monitor(cancel=cancel)
        if not intervals:
            return score_videos(model, videos, monitor).scoring
        if not model.segment_detectors:
            raise InputError("The model cannot score segments, and so cannot find intervals.")
        return score_intervals(model, videos, None, monitor).scoring


def _parse_labels(labels: Any) -> list[Label]:
    """Return `labels` if it is a list of `Label`, or else read it."""
    if isinstance(labels, list) and all(isinstance(label, Label) for label in labels):
        return labels
    return read_labels(labels)


def _check_intervals(samples: Iterable[Sample]) -> None:
    for sample in samples:
        if not sample.video.row:
            raise InputError(
                f"{sample.labels[0].origin} labels an interval, but the store lacks dense segments "
                f"of {sample.video.name}. Extract it with `--max-frames 0`, or label all of it."
            )


def _find_events(names: Sequence[str], events: Sequence[Event]) -> list[Event]:
    events_by_key = {get_event_key(event.name): event for event in events}
    if not names:
        raise InputError("events is empty, but must name at least one event.")
    if unknown := [name for name in names if get_event_key(name) not in events_by_key]:
        raise InputError(f"There is no label or usable description for {format_names(unknown)}.")
    return [events_by_key[get_event_key(name)] for name in names]
