"""Training the two detector banks of a model: for whole videos, and for segments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsift.detection.dataset import Dataset, select_by_key
from eventsift.detection.model import MAX_TRIMMED_SECONDS, UNTRIMMED_RATIO
from eventsift.detection.segment_dataset import SegmentDataset, build_segment_dataset
from eventsift.detector.cancellation import cancellation_hook
from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.diagnostics import EventDiagnostics
from eventsift.detector.gram_cache import GramCache
from eventsift.detector.inference import DetectorBank
from eventsift.detector.labels import POSITIVE, UNLABELED
from eventsift.detector.parallel import map_parallel
from eventsift.detector.settings import Settings
from eventsift.detector.space import FeatureNormalizer
from eventsift.detector.training import train_detectors
from eventsift.encoding.background import load_background, load_blank_vectors
from eventsift.encoding.recipe import ExternalRecipe
from eventsift.encoding.store.segments import get_segment_view_sizes
from eventsift.pipeline.recipes import get_view_weights
from eventsift.progress import Monitor
from eventsift.sources.feature_set import FeatureSet

MAX_CALIBRATION_CLIPS = 64
MIN_SEGMENT_COSINE = 0.5
SEGMENT_STAGE = "Training on segments"

type TrainFunction = Callable[..., tuple[DetectorBank, list[EventDiagnostics]]]
type ProgressCallback = Callable[[int, int], object]
type Step = Callable[[ProgressCallback], TrainedBanks]


@dataclass(frozen=True)
class TextPriors:
    """The `descriptions` and `concept_text_similarities` of `train_detectors`."""

    descriptions: Mapping[str, NDArray[np.float32]] | None
    concept_similarities: NDArray[np.float32] | None


@dataclass(frozen=True)
class TrainingCaches:
    """A cache for each kind of training row: whole videos, their segment views, and segments."""

    videos: GramCache = field(default_factory=GramCache)
    clips: GramCache = field(default_factory=GramCache)
    segments: GramCache = field(default_factory=GramCache)


class TrainedBanks(NamedTuple):
    """`diagnostics` are those of `detectors`, and index any `segments`, or else the samples."""

    detectors: DetectorBank
    segment_detectors: DetectorBank | None
    diagnostics: list[EventDiagnostics]
    segments: SegmentDataset | None = None


def train_banks(
    dataset: Dataset,
    event_indices: Sequence[int],
    priors: TextPriors,
    settings: Settings,
    monitor: Monitor,
    caches: TrainingCaches | None,
) -> TrainedBanks:
    """Train the events at `event_indices` of `dataset` with `priors`, under `settings`.

    If the labels do not suit whole-video vectors, the segment detectors serve as both banks.
    `caches` make the next call on the same videos faster.
    """
    features, caches = dataset.features, caches or TrainingCaches()
    train = partial(
        train_detectors,
        view_weights=get_view_weights(features.recipe),
        concept_text_similarities=priors.concept_similarities,
        descriptions=priors.descriptions,
        background=load_background(features.recipe),
        blank=load_blank_vectors(features.recipe),
        event_indices=event_indices,
    )
    # Prevalence is a fraction of videos, which the fraction of segments does not estimate.
    prevalence = settings.prevalence or DEFAULT_CONFIG.mixture.default_prevalence
    gamma = settings.gamma or DEFAULT_CONFIG.validation.default_gamma
    train_segments = partial(train, settings=replace(settings, prevalence=prevalence, gamma=gamma))
    is_labeled = (dataset.labels != UNLABELED).any(axis=1)
    is_long = features.durations_seconds > MAX_TRIMMED_SECONDS
    steps: dict[str, Step] = {}
    if _can_train_on_videos(dataset):
        train_videos = partial(train, settings=settings)
        steps["Training"] = partial(_train_on_videos, train_videos, dataset, caches.videos)
    if not steps or features.find_segmented(is_labeled & is_long):
        steps[SEGMENT_STAGE] = partial(
            _train_on_segments, train_segments, dataset, caches.segments, monitor
        )
    elif not isinstance(features.recipe, ExternalRecipe):
        steps[SEGMENT_STAGE] = partial(_train_on_clips, train_segments, dataset, caches.clips)

    if len(event_indices) == 1 and len(steps) > 1 and not monitor.progress:
        # One event's matrices are too small to divide among threads.
        banks = map_parallel(partial(_run_cancellable, monitor), list(steps.values()))
    else:
        banks = []
        for stage, step in steps.items():
            with monitor.track(stage, "events") as update_progress:
                banks.append(step(update_progress))
    if len(banks) == 1:
        return banks[0]
    videos, bank = banks[0], banks[1].detectors
    bank = replace(bank, thresholds=videos.detectors.thresholds)
    bank = bank.with_operating_point(prevalence=videos.detectors.prevalences)
    return videos._replace(segment_detectors=bank)


def _run_cancellable(monitor: Monitor, step: Step) -> TrainedBanks:
    """Run `step` in a thread of `map_parallel`, which may cancel it, as may `monitor`."""
    raise_if_aborted = cancellation_hook.get()

    def raise_if_cancelled(*_: int) -> None:
        raise_if_aborted()
        monitor.raise_if_cancelled()

    return step(raise_if_cancelled)


def _train_on_videos(
    train: TrainFunction, dataset: Dataset, cache: GramCache, progress: ProgressCallback
) -> TrainedBanks:
    bank, diagnostics = train(
        dataset.features.get_views(),
        dataset.labels,
        lengths=dataset.features.durations_seconds,
        concept_ids=dataset.concept_ids,
        row_keys=dataset.keys,
        cache=cache,
        progress=progress,
    )
    return TrainedBanks(bank, None, diagnostics)


def _train_on_segments(
    train: TrainFunction,
    dataset: Dataset,
    cache: GramCache,
    monitor: Monitor,
    progress: ProgressCallback,
) -> TrainedBanks:
    segments = build_segment_dataset(dataset, get_view_weights(dataset.features.recipe), monitor)
    bank, diagnostics = train(
        segments.views,
        segments.labels,
        lengths=np.ones(len(segments.labels)),
        concept_ids=dataset.concept_ids[segments.sample_indices],
        recording_ids=segments.recording_ids,
        is_bag=segments.is_bag,
        row_keys=segments.keys,
        cache=cache,
        progress=progress,
    )
    return TrainedBanks(bank, bank, diagnostics, segments)


def _can_train_on_videos(dataset: Dataset) -> bool:
    """Return whether the labels of `dataset` suit whole-video vectors."""
    features = dataset.features
    # A video without segments has only its own vector, however long it is.
    durations = np.minimum(features.durations_seconds, MAX_TRIMMED_SECONDS)
    segmented = features.find_segmented(features.durations_seconds > MAX_TRIMMED_SECONDS)
    durations[segmented] = features.durations_seconds[segmented]
    is_positive = (dataset.labels == POSITIVE).any(axis=1)
    positive_seconds, other_seconds = (
        np.median(durations[mask]) if mask.any() else 0.0 for mask in (is_positive, ~is_positive)
    )
    # Whole-video vectors dilute the event of an untrimmed positive. Beside much longer negatives,
    # they would also teach the length of a video in place of its content.
    return bool(
        positive_seconds < 2 * MAX_TRIMMED_SECONDS
        and other_seconds <= max(MAX_TRIMMED_SECONDS, UNTRIMMED_RATIO * positive_seconds)
        and not any(video.is_interval for video in features.videos)
    )


def _train_on_clips(
    train: TrainFunction, dataset: Dataset, cache: GramCache, progress: ProgressCallback
) -> TrainedBanks:
    """Return segment detectors from the clips' own vectors, which are less noisy than segments."""
    features, labels = dataset.features, dataset.labels
    views = {name: features.get_views()[name] for name in get_segment_view_sizes(features.recipe)}
    bank, diagnostics = train(
        views,
        labels,
        lengths=np.ones(len(labels)),
        concept_ids=dataset.concept_ids,
        row_keys=dataset.keys,
        cache=cache,
        progress=progress,
    )
    is_sampled = select_by_key(
        (labels == POSITIVE).any(axis=1), dataset.keys, MAX_CALIBRATION_CLIPS
    )
    if indices := features.find_segmented(is_sampled):
        cosine = cache.memoize(
            "segment cosine",
            (bank.normalizer, dataset.keys[indices].tolist()),
            partial(_measure_segment_cosine, bank.normalizer, features.select(indices)),
        )
        # That noise shrinks the margins of a clip's segments, and moves them away from the mean.
        factors = np.repeat([cosine**-2, 1], len(views))
        limits = None if bank.support_limits is None else bank.support_limits * factors
        bank = replace(bank, gains=bank.gains / cosine, support_limits=limits)
    return TrainedBanks(bank, bank, diagnostics)


def _measure_segment_cosine(normalizer: FeatureNormalizer, clips: FeatureSet) -> float:
    """Return the median cosine of `clips` with their nearest segment, which decides a score."""
    rows, views = np.arange(len(clips)), clips.get_views()
    vectors = normalizer.transform({name: views[name][rows] for name in normalizer.view_sizes})
    cosines = [
        np.max(normalizer.transform(segments.views) @ vectors[index])
        for index, segments in clips.iter_segments(range(len(clips)))
    ]
    return float(np.clip(np.median(cosines), MIN_SEGMENT_COSINE, 1))
