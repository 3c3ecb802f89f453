"""The training entry point: from views and labels to a `DetectorBank`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray, RowIndexable
from .cancellation import cancellation_hook
from .concepts import select_concepts
from .config import DEFAULT_CONFIG, DetectorConfig
from .descriptions import compute_text_directions
from .diagnostics import EventDiagnostics
from .errors import TrainingError
from .event_fitting import EventResult, EventTask, Reference, fit_event
from .gram import StackedRows, compute_gram_matrix
from .gram_cache import GramCache
from .inference import DetectorBank
from .input_checks import check_inputs, check_supervision
from .labels import IMPLIED, NO_GROUP, POSITIVE, REFERENCE, UNLABELED
from .parallel import map_parallel
from .selection import create_keys, sample_indices, select_training_rows
from .settings import DEFAULT_SETTINGS, Settings
from .space import FeatureNormalizer, NormalizedRows, Projection
from .view_grams import ViewGrams
from .view_weights import compute_concentration

# Each uses up to a few hundred megabytes.
MAX_CONCURRENT_EVENTS = 4
# An event with this many other videos for each background row does without those rows.
MAX_VIDEOS_PER_REFERENCE = 2


class _Rows(NamedTuple):
    """The videos, followed by the background rows. Each array has an entry for each."""

    views: Mapping[str, RowIndexable]
    labels: IntArray
    keys: IntArray
    concept_ids: IntArray
    recording_ids: IntArray | None

    def append_background(self, background: Mapping[str, FloatArray]) -> _Rows:
        count = len(background[next(iter(self.views))])
        recording_ids = self.recording_ids
        if recording_ids is not None:
            recording_ids = np.append(recording_ids, recording_ids.max() + 1 + np.arange(count))
        return _Rows(
            {name: StackedRows(view, background[name]) for name, view in self.views.items()},
            np.pad(self.labels, ((0, count), (0, 0)), constant_values=REFERENCE),
            np.append(self.keys, create_keys(count, seed=1)),
            np.append(self.concept_ids, np.full(count, NO_GROUP)),
            recording_ids,
        )


def train_detectors(
    views: Mapping[str, RowIndexable],
    labels: IntArray,
    *,
    lengths: FloatArray,
    view_weights: Mapping[str, float],
    concept_ids: IntArray | None = None,
    concept_text_similarities: FloatArray | None = None,
    descriptions: Mapping[str, FloatArray] | None = None,
    recording_ids: IntArray | None = None,
    is_bag: BoolArray | None = None,
    background: Mapping[str, FloatArray] | None = None,
    blank: Mapping[str, FloatArray] | None = None,
    event_indices: Sequence[int] | None = None,
    cache: GramCache | None = None,
    row_keys: IntArray | None = None,
    settings: Settings = DEFAULT_SETTINGS,
    config: DetectorConfig = DEFAULT_CONFIG,
    progress: Callable[[int, int], object] | None = None,
) -> tuple[DetectorBank, list[EventDiagnostics]]:
    """Train and calibrate one detector per event. Return them with each event's diagnostics.

    views: matrices of unit vectors by name, with a row for each of n videos. They are read in
        blocks, so memory grows by only a few numbers per video. A zero row is a missing view.
    labels: (n, events) codes of the `labels` module. An event needs a positive or a description,
        and a negative, an unlabeled video or `background`.
    lengths: (n,) the length of each video, in any unit.
    view_weights: the default relative weight of each view in an inner product.
    concept_ids: (n,) each video's concept, or `NO_GROUP`.
    concept_text_similarities: (events, concepts), on any scale. None selects concepts visually.
    descriptions: by view name, (events, view size) unit text embeddings, or zeros for an event
        without one. Centred rule only.
    recording_ids: (n,) equal for segments of one recording, which are held out together.
    is_bag: (n,) the rows that average a long video, of which only a part may be positive.
    background: by view name, rows of unrelated videos. They stand in for missing negatives.
    blank: by view name, the unit vector of blank video, for the views that can recognize it.
    event_indices: the columns of `labels` to train, with the results that a full run gives them.
    cache, row_keys: work to reuse, and (n,) pseudo-random integers that identify the rows' vectors
        across calls. Where rows are sampled, those with the smallest keys are taken.
    settings, config: the user's hyperparameters, and the tuned constants.
    progress: called in the calling thread with the completed and the total event count, after each
        event and periodically in between. An exception from it cancels training.
    """
    concept_ids = np.full(len(labels), NO_GROUP) if concept_ids is None else concept_ids
    check_inputs(views, labels, lengths, view_weights, concept_ids, concept_text_similarities)
    is_described = check_supervision(views, labels, descriptions or {}, settings)
    has_bags = (labels[slice(0) if is_bag is None else is_bag] == POSITIVE).any(axis=0)
    events = list(range(labels.shape[1]) if event_indices is None else event_indices)
    if row_keys is None or cache is None:
        cache = GramCache()
    keys = create_keys(len(labels)) if row_keys is None else row_keys.astype(np.uint64)
    rows = _Rows(views, labels, keys, concept_ids, recording_ids)
    rows = rows.append_background(background) if background else rows
    completed_count = 0

    def report_progress(increment: int = 0) -> None:
        nonlocal completed_count
        completed_count += increment
        if progress:
            progress(completed_count, len(events))

    with cancellation_hook.set(report_progress):
        normalizer = _fit_normalizer(rows, view_weights, blank or {}, settings, config, cache)
        text_directions = compute_text_directions(normalizer, descriptions or {}, labels.shape[1])
        reference = cache.memoize(
            "reference", normalizer, partial(_measure_reference, normalizer, background, config)
        )
        tasks = [
            task._replace(has_description=is_described[task.event], has_bags=has_bags[task.event])
            for task in _create_tasks(
                rows,
                events,
                normalizer,
                text_directions,
                concept_text_similarities,
                settings,
                config,
            )
        ]
        results, directions = [], []
        for batch, indices in _iter_batches(tasks, config.selection.max_gram_size):
            batch_keys = rows.keys[indices].tolist()
            grams = ViewGrams.compute(normalizer, rows.views, indices, batch_keys, cache)
            similarities: FloatArray = np.zeros((len(indices), 0))
            if text_directions is not None:
                similarities = grams.project(text_directions)
            batch_results = map_parallel(
                partial(fit_event, grams, similarities, reference, settings, config),
                batch,
                max_workers=MAX_CONCURRENT_EVENTS,
                on_result=partial(report_progress, 1),
            )
            results += batch_results
            directions.append(_compute_directions(grams, batch, batch_results))
            del grams  # Two batches of rows must not be in memory at once.

    all_directions = np.vstack(directions)
    if text_directions is not None:
        coefficients = np.array([[result.decision.text_coefficient] for result in results])
        all_directions += coefficients * text_directions[events]
    calibrations = [result.calibration for result in results]
    video_indices = [task.selection.indices[task.labels != REFERENCE] for task in tasks]
    bank = DetectorBank(
        normalizer,
        config.scoring,
        all_directions,
        _concatenate_class_masks([result.decision.class_masks for result in results]),
        background_margins=np.array([each.background_margin for each in calibrations]),
        gains=np.array([each.gain for each in calibrations]),
        offsets=np.array([each.offset for each in calibrations]),
        thresholds=np.array([each.threshold for each in calibrations]),
        slopes=np.array([each.slope for each in calibrations]),
        prevalences=np.array([each.prevalence for each in calibrations]),
        median_lengths=np.array([np.median(lengths[indices]) for indices in video_indices]),
        support_limits=np.array([result.support_limits for result in results]),
    )
    return bank, [result.diagnostics for result in results]


def _fit_normalizer(
    rows: _Rows,
    view_weights: Mapping[str, float],
    blank: Mapping[str, FloatArray],
    settings: Settings,
    config: DetectorConfig,
    cache: GramCache,
) -> FeatureNormalizer:
    is_reference = rows.labels[:, 0] == REFERENCE
    in_unlabeled_set = (rows.concept_ids < 0) & (settings.labelled_share < 1)
    is_typical = ((rows.labels != UNLABELED).any(axis=1) | in_unlabeled_set) & ~is_reference
    if not is_typical.any():
        raise TrainingError("No video is labeled, and the unlabeled set is empty.")
    # The mean of little but positives would remove the event itself.
    other_count = (rows.labels[is_typical] != POSITIVE).sum(axis=0).min()
    if other_count < config.weighting.min_background_count:
        is_typical |= is_reference
    indices = sample_indices(is_typical, config.selection.max_normalizer_count, rows.keys)

    def fit() -> FeatureNormalizer:
        # The paper's rule is invariant to a vector's sign, so it needs uncentered vectors.
        center = settings.rule == "centred"
        normalizer = FeatureNormalizer.fit(
            rows.views, indices, view_weights=view_weights, center=center, config=config
        )
        return replace(normalizer, blank_vectors={k: blank[k] for k in rows.views if k in blank})

    key = rows.keys[indices].tolist(), dict(view_weights), settings.rule, config
    return cache.memoize("normalizer", key, fit)


def _measure_reference(
    normalizer: FeatureNormalizer,
    background: Mapping[str, FloatArray] | None,
    config: DetectorConfig,
) -> Reference:
    names = list(normalizer.view_normalizers)
    if not background:
        return Reference([(0.0, 0)] * len(names), np.zeros(2 * len(names)))
    projection = Projection(normalizer, np.zeros((0, normalizer.output_size), np.float32))
    # Before a still camera, any change is far from the training videos, but not this far.
    floors = np.median(projection(background).novelties, axis=0) / config.support.novelty_ratio
    return Reference(
        [compute_concentration(compute_gram_matrix(background[k])) for k in names], floors
    )


def _create_tasks(
    rows: _Rows,
    events: list[int],
    normalizer: FeatureNormalizer,
    text_directions: FloatArray | None,
    concept_text_similarities: FloatArray | None,
    settings: Settings,
    config: DetectorConfig,
) -> Iterator[EventTask]:
    """Select the training rows of each of `events`."""
    features, uses_unlabeled = NormalizedRows(normalizer, rows.views), settings.labelled_share < 1
    usable_ids = np.where(uses_unlabeled, rows.concept_ids, NO_GROUP)
    concepts = select_concepts(features, rows.labels, usable_ids, concept_text_similarities, config)
    selections = select_training_rows(
        features,
        rows.labels[:, events],
        (rows.concept_ids < 0) & uses_unlabeled,
        None if text_directions is None else text_directions[events],
        config.selection,
        rows.keys,
    )
    reference_indices = np.flatnonzero(rows.labels[:, 0] == REFERENCE)
    for event, videos in zip(events, selections, strict=True):
        other_count = (rows.labels[videos.indices, event] != POSITIVE).sum()
        needs_reference = other_count < MAX_VIDEOS_PER_REFERENCE * len(reference_indices)
        selection = videos.add_rows(
            *concepts[event].values(), *[reference_indices] * int(needs_reference)
        )
        indices = selection.indices
        labels = rows.labels[indices, event]
        if (labels == POSITIVE).all():
            raise TrainingError(f"Event number {event + 1} has no negative or unlabeled video.")
        positive_events = (rows.labels[indices] == POSITIVE).argmax(axis=1)
        yield EventTask(
            event,
            selection,
            labels,
            np.where(labels == IMPLIED, positive_events, rows.concept_ids[indices]),
            rows.keys[indices],
            None if rows.recording_ids is None else rows.recording_ids[indices],
            list(concepts[event]),
        )


def _iter_batches(
    tasks: Sequence[EventTask], max_gram_size: int
) -> Iterator[tuple[list[EventTask], IntArray]]:
    """Yield runs of `tasks` that share a Gram matrix, each with that matrix's row indices."""
    batch, indices = [tasks[0]], tasks[0].selection.indices
    for task in tasks[1:]:
        union = np.union1d(indices, task.selection.indices)
        if len(union) > max_gram_size:
            yield batch, indices
            batch, union = [], task.selection.indices
        batch, indices = [*batch, task], union
    yield batch, indices


def _compute_directions(
    grams: ViewGrams, tasks: Sequence[EventTask], results: Sequence[EventResult]
) -> FloatArray:
    """Convert the dual coefficients of `results` to directions, in one pass over the rows."""
    blocks, factors = [], []
    for task, result in zip(tasks, results, strict=True):
        duals = result.decision.dual_coefficients
        blocks.append(np.zeros((len(duals), len(grams.indices))))
        blocks[-1][:, np.searchsorted(grams.indices, task.selection.indices)] = duals
        factors.append(np.tile(result.view_factors, (len(duals), 1)))
    return grams.compute_directions(np.vstack(blocks), np.vstack(factors))


def _concatenate_class_masks(event_masks: Sequence[BoolArray | None]) -> BoolArray | None:
    """Return the events' class masks as (events, 2, all atoms), or None for the centred rule."""
    if not (masks := [mask for mask in event_masks if mask is not None]):
        return None
    atom_events = np.repeat(np.arange(len(masks)), [mask.shape[1] for mask in masks])
    return np.asarray(np.hstack(masks) & (atom_events == np.arange(len(masks))[:, None, None]))
