"""Fitting one event's detector to the Gram matrices of its training rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray
from .calibration import Calibration, calibrate_margins
from .config import DetectorConfig
from .diagnostics import EventDiagnostics, compute_diagnostics
from .labels import IMPLIED, NEGATIVE, POSITIVE, REFERENCE
from .rules import DecisionFunction, fit_decision_function
from .selection import Selection, sample_indices
from .settings import Settings
from .support import compute_support_limits
from .training_set import TrainingSet
from .validation import cross_validate, hold_out_margins
from .view_grams import ViewGrams
from .view_weights import compute_dimension_ratio, fit_view_weights
from .weighting import compute_sample_weights


class EventTask(NamedTuple):
    """Each array has an entry for each row of `selection`."""

    event: int
    selection: Selection
    labels: IntArray
    group_ids: IntArray
    keys: IntArray
    recording_ids: IntArray | None
    concept_ids: list[int]
    has_description: bool = False
    has_bags: bool = False


class EventResult(NamedTuple):
    decision: DecisionFunction
    view_factors: FloatArray  # each view's weight over its default
    calibration: Calibration
    support_limits: FloatArray
    diagnostics: EventDiagnostics


class Reference(NamedTuple):
    """What the background rows show of unrelated videos."""

    concentrations: Sequence[tuple[float, int]]  # of each view
    novelty_floors: FloatArray


def fit_event(
    grams: ViewGrams,
    text_similarities: FloatArray,
    reference: Reference,
    settings: Settings,
    config: DetectorConfig,
    task: EventTask,
) -> EventResult:
    """Fit `task`. `text_similarities` has a row for each row of `grams`, and a column per event."""
    positions = np.searchsorted(grams.indices, task.selection.indices)
    factors: FloatArray = np.ones(len(grams.grams))
    # The paper's rule takes its atoms' products from the directions, which share one metric.
    if settings.rule == "centred" and len(factors) > 1:
        factors = _compute_view_factors(grams, positions, task, reference, config)
    samples = TrainingSet.from_gram(
        grams.combine(positions, factors),
        task.labels,
        group_ids=task.group_ids,
        recording_ids=task.recording_ids,
        sampling_weights=task.selection.sampling_weights,
        text_similarities=text_similarities[positions, task.event]
        if task.has_description
        else None,
        has_bags=task.has_bags,
        config=config,
    )
    weights = compute_sample_weights(samples, settings.labelled_share, config)
    validation = cross_validate(samples, settings, config) if settings.rule == "paper" else None
    gamma = validation.gamma if validation else settings.gamma or config.validation.default_gamma
    decision = fit_decision_function(samples, weights, gamma, settings, config)
    margins = decision.compute_margins(samples.gram, samples.text_similarities, config.scoring)
    validation = validation or hold_out_margins(samples, weights, decision, margins, gamma, config)
    calibration = calibrate_margins(
        samples, weights, validation, margins, settings.prevalence, config
    )
    limits = compute_support_limits(
        grams.terms.novelties[positions],
        samples.is_positive,
        reference.novelty_floors,
        config.support,
    )
    diagnostics = compute_diagnostics(
        samples,
        weights,
        decision,
        validation,
        calibration,
        task.selection.indices,
        task.concept_ids,
        config,
    )
    return EventResult(decision, factors, calibration, limits, diagnostics)


def _compute_view_factors(
    grams: ViewGrams,
    positions: IntArray,
    task: EventTask,
    reference: Reference,
    config: DetectorConfig,
) -> FloatArray:
    def sample_rows(mask: BoolArray, fraction: float = 1) -> IntArray:
        count = int(fraction * config.selection.max_view_sample_count)
        return positions[sample_indices(mask, count, task.keys)]

    defaults = np.array([each.scale**2 for each in grams.normalizer.view_normalizers.values()])
    is_present = grams.terms.scales[positions[task.labels != REFERENCE]].any(axis=0)
    weights: FloatArray = defaults * (is_present | ~is_present.any())
    if "view weights" not in config.disabled_steps:
        typical = grams.select(sample_rows(task.labels != REFERENCE))
        ratios = map(compute_dimension_ratio, typical, reference.concentrations, strict=True)
        weights *= np.minimum(list(ratios), config.weighting.min_dimension_ratio)
        positives = sample_rows(task.labels == POSITIVE, 1 / 4)
        negatives = sample_rows(np.isin(task.labels, (NEGATIVE, IMPLIED)), 3 / 4)
        if min(len(positives), len(negatives)) > 1:
            rows = np.concatenate([positives, negatives])
            unit_grams = grams.select(rows) / defaults[:, None, None]
            is_positive = np.arange(len(rows)) < len(positives)
            weights = fit_view_weights(unit_grams, is_positive, weights, config.weighting)
    return np.asarray(weights / weights.sum() / defaults)
