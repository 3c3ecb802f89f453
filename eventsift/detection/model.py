"""A trained model: every event's detector, and the recipe that scores raw video."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from eventsift.arguments import check_arguments
from eventsift.detection.dataset import compute_key
from eventsift.detection.segment_scoring import score_segments
from eventsift.detector.inference import DetectorBank, compute_probabilities
from eventsift.encoding.store.schema import VideoRecord
from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key
from eventsift.formats.model_file import ModelData, check_model_path, write_model
from eventsift.formats.scores import Scores
from eventsift.paths import StrPath
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import RuntimeOptions
from eventsift.pipeline.recipes import check_same_recipe, get_source_recipes
from eventsift.pipeline.video_input import VideoInput
from eventsift.progress import Monitor
from eventsift.sources.discovery import load_feature_set
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.features import Features
from eventsift.sources.memory_store import parse_arrays

# A video of up to this length is a trimmed clip, and one of this multiple of it is untrimmed.
MAX_TRIMMED_SECONDS = 16.0
UNTRIMMED_RATIO = 3.0

# One value for all events, or a value for some of them by name.
type EventValues = float | Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Model(ModelData):
    """A detector for each of `events`. `load_model` and `train` return one.

    The backbone is loaded on first use and stays loaded. Threads may share a model.
    """

    runtime: RuntimeOptions = field(default_factory=RuntimeOptions)
    extractor: FeatureExtractor = field(init=False)

    def __post_init__(self) -> None:
        extractor = FeatureExtractor.from_recipe(self.recipe, self.runtime, self.sampling)
        object.__setattr__(self, "extractor", extractor)

    def __repr__(self) -> str:
        return f"<Model of {self.event_names} on {self.recipe.backbone}>"

    @property
    def event_names(self) -> list[str]:
        return [summary.event for summary in self.events]

    @check_arguments
    def score(
        self,
        video: VideoInput | FeatureSet | Mapping[str, Any],
        *,
        frame_rate: float | None = None,
    ) -> Scores:
        """Compute the probability of each event in one video, or in each video of a store.

        Args:
            video: A path or `s3://` URI, a file's bytes, a binary file object, RGB frames as a
                uint8 array of shape (frame_count, height, width, 3), the result of
                `FeatureExtractor.extract` or a mapping of those by name, the result of
                `open_store`, or arrays by view name. Those have no frame count, and so get no
                correction for a video that is longer than the training videos.
            frame_rate: The frames per second of an array of frames. By default all are used.

        Returns:
            Scores with a row for each video and a column for each event.

        Raises:
            NoVideosError: If no frame of `video` can be read.
        """
        if not isinstance(video, Mapping):
            video = self.extractor.extract(video, frame_rate=frame_rate)
        elif frame_rate is not None:
            raise InputError("frame_rate is only for an array of frames, and video has features.")
        if isinstance(video, Features):
            video = {video.record.name: video}
        elif not isinstance(video, FeatureSet) and Features not in map(type, video.values()):
            video = parse_arrays(video, self.recipe)
        features = load_feature_set(video)
        check_same_recipe({"the model": self.recipe} | get_source_recipes(features.videos))
        return self.create_scores(features.names, self.compute_probabilities(features, Monitor()))

    @check_arguments
    def with_operating_point(
        self, *, threshold: EventValues | None = None, prevalence: EventValues | None = None
    ) -> Self:
        """Return a model with other thresholds or prevalences, without retraining.

        Args:
            threshold: The score from which a video or interval is detected, in (0, 1).
            prevalence: The fraction of the scored videos that show an event, in (0, 1). It shifts
                the scores, and keeps their order. Either may be a mapping by event name.

        Returns:
            A model that shares this one's backbone, so that closing one closes both.
        """
        if prevalence is not None and self.detectors.prevalences is None:
            raise InputError(
                "The model has format version 1, and does not record the prevalence that its "
                "scores assume. Train it again, or use --threshold in place of --prevalence."
            )
        thresholds = self._parse_fractions("threshold", threshold)
        prevalences = self._parse_fractions("prevalence", prevalence)

        def update_bank(bank: DetectorBank) -> DetectorBank:
            bank = replace(bank, thresholds=_replace_values(bank.thresholds, thresholds))
            if not prevalences or bank.prevalences is None:
                return bank
            return bank.with_operating_point(None, _replace_values(bank.prevalences, prevalences))

        events = list(self.events)
        for column, value in thresholds.items():
            events[column] = replace(events[column], threshold=value)
        for column, value in prevalences.items():
            # The expected AP holds only at the prevalence of training.
            events[column] = replace(events[column], prevalence=value, expected_ap=None)
        detectors = update_bank(self.detectors)
        segment_detectors: DetectorBank | None = detectors
        if self.segment_detectors is not self.detectors:
            segment_detectors = self.segment_detectors and update_bank(self.segment_detectors)
        model = replace(
            self, events=events, detectors=detectors, segment_detectors=segment_detectors
        )
        object.__setattr__(model, "extractor", self.extractor)
        return model

    def _parse_fractions(self, parameter: str, values: EventValues | None) -> dict[int, float]:
        """Return the `values` of `parameter` by event index, or raise an InputError."""
        if not isinstance(values, Mapping):
            values = {} if values is None else dict.fromkeys(self.event_names, values)
        columns = {get_event_key(name): column for column, name in enumerate(self.event_names)}
        for name, value in values.items():
            if get_event_key(str(name)) not in columns:
                raise InputError(f"{parameter} names {name!r}, which is no event of the model.")
            if not (isinstance(value, Real) and 0 < float(value) < 1):
                raise InputError(f"{parameter} is {value!r}, but must be between 0 and 1.")
        return {columns[get_event_key(str(name))]: float(value) for name, value in values.items()}

    def was_trained_on(self, record: VideoRecord) -> bool:
        """Return whether the video of `record` is known to have been labeled in training."""
        return compute_key(record) in (self.labeled_video_keys or ())

    def compute_probabilities(self, features: FeatureSet, monitor: Monitor) -> NDArray[np.float64]:
        """Return the probability of each event (column) in each video of `features` (row)."""
        log_odds = np.zeros((len(features), len(self.events)))
        weights = np.zeros_like(log_odds)
        if bank := self.segment_detectors:
            segment_weights = self._compute_segment_weights(features.durations_seconds)
            if indices := features.find_segmented(segment_weights.any(axis=1)):
                weights[indices] = segment_weights[indices]
                for index, scored in score_segments(bank, features, indices, monitor):
                    log_odds[index] = weights[index] * scored.evidence.compute_video_log_odds()
        if (is_whole := (weights < 1).any(axis=1)).any():
            whole = features if is_whole.all() else features.select(np.flatnonzero(is_whole))
            lengths = (
                whole.frame_counts if self.length_unit == "frames" else whole.durations_seconds
            )
            log_odds[is_whole] += (1 - weights[is_whole]) * whole.map_blocks(
                lambda indices, views: self.detectors.compute_log_odds(views, lengths[indices]),
                monitor.track("Scoring", "videos"),
                list(self.detectors.view_sizes),
            )
        return np.asarray(compute_probabilities(log_odds, self.detectors.config), np.float64)

    def _compute_segment_weights(self, durations_seconds: NDArray[Any]) -> NDArray[np.float64]:
        """Return the weight of the segments' log odds against that of each whole-video vector.

        That vector is the better evidence for a clip, and dilutes an event in a longer video.
        """
        if self.detectors is self.segment_detectors:
            return np.ones((len(durations_seconds), len(self.events)))
        # The training videos are clips here, unless they had no segments.
        clip_seconds = 2 * np.minimum(self.detectors.median_lengths, MAX_TRIMMED_SECONDS)
        ratios = durations_seconds[:, None] / clip_seconds
        return np.asarray(np.clip(np.log(ratios) / np.log(UNTRIMMED_RATIO), 0, 1))

    def create_scores(self, videos: Sequence[str], values: NDArray[np.float64]) -> Scores:
        """Return the probabilities `values` of `videos` with the decisions at the thresholds."""
        return Scores(videos, self.event_names, values, values >= self.detectors.thresholds)

    @check_arguments
    def save(self, path: StrPath) -> None:
        """Write the model to the file `path`, which must be new or hold a model."""
        write_model(check_model_path(path), self)

    def close(self) -> None:
        """Release the backbone and end the decoder processes. Garbage collection does so too."""
        self.extractor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _replace_values(values: NDArray[Any], updates: Mapping[int, float]) -> NDArray[np.float64]:
    return np.array([updates.get(index, value) for index, value in enumerate(values)], np.float64)
