"""Held-out margins: in closed form for the centred rule, and from folds for the paper's."""

from dataclasses import dataclass

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray
from .config import DetectorConfig, ValidationConfig
from .metrics import compute_average_precision
from .ridge import Ridge
from .rules import DecisionFunction, fit_decision_function
from .settings import Settings
from .training_set import TrainingSet
from .weighting import SampleWeights, compute_sample_weights

NEVER_HELD_OUT = -1


@dataclass(frozen=True)
class ValidationResult:
    gamma: float
    is_held_out: BoolArray  # the samples that have a margin
    margins: FloatArray  # from a fit without the sample's near-duplicate group


def hold_out_margins(
    samples: TrainingSet,
    weights: SampleWeights,
    decision: DecisionFunction,
    margins: FloatArray,
    gamma: float,
    config: DetectorConfig,
) -> ValidationResult:
    """Remove from the centred rule's fitted `margins` what each sample's own group adds."""
    ridge = Ridge.factorize(samples, weights.total, config.weighting.ridge_penalty)
    optimism = ridge.compute_optimism(decision.dual_coefficients[0])
    return ValidationResult(gamma, np.ones(len(samples), bool), margins - optimism)


def cross_validate(
    samples: TrainingSet, settings: Settings, config: DetectorConfig
) -> ValidationResult:
    """Cross-validate on `samples`. Select γ unless `settings` fixes it or positives are too few."""
    folds = assign_folds(samples, config.validation)
    is_held_out = folds != NEVER_HELD_OUT
    is_evaluated = is_held_out & (samples.is_positive | samples.negative_class_mask)
    y_true, default_gamma = samples.is_positive[is_evaluated], config.validation.default_gamma
    gammas = [settings.gamma or default_gamma]
    if settings.gamma is None and 0 < y_true.sum() < len(y_true):
        gammas = sorted({*config.validation.gammas, default_gamma})

    margins = np.zeros((len(gammas), len(samples)))
    for fold in np.unique(folds[is_held_out]):
        is_test = folds == fold
        subset = samples.select_subset(~is_test)
        weights = compute_sample_weights(subset, settings.labelled_share, config)
        products = samples.gram[is_test][:, ~is_test]
        text_similarities = samples.get_text_similarities(is_test)
        for index, gamma in enumerate(gammas):
            decision = fit_decision_function(subset, weights, gamma, settings, config)
            fold_margins = decision.compute_margins(products, text_similarities, config.scoring)
            margins[index:, is_test] = fold_margins
            if np.abs(decision.explained_fractions).max() < 1e-6:
                break  # All codes are zero, and stay zero for any larger γ.

    best_index = 0
    if len(gammas) > 1:
        best_index = select_candidate(
            y_true, margins[:, is_evaluated], gammas.index(default_gamma), config.validation
        )
    return ValidationResult(gammas[best_index], is_held_out, margins[best_index])


def select_candidate(
    y_true: BoolArray, scores: FloatArray, default_index: int, config: ValidationConfig
) -> int:
    """Return `default_index`, unless another row of `scores` ranks `y_true` clearly better."""
    average_precisions = np.array([compute_average_precision(y_true, row) for row in scores])
    average_precisions[default_index] += config.min_ap_gain / np.sqrt(y_true.sum())
    return int(average_precisions.argmax())


def assign_folds(samples: TrainingSet, config: ValidationConfig) -> IntArray:
    """Return a fold index for each of `samples`, stratified by label and grouped by duplicates."""
    group_ids, group_indices = np.unique(samples.duplicate_group_ids, return_inverse=True)
    strata = np.zeros(len(group_ids), int)
    np.maximum.at(strata, group_indices, 2 * samples.is_positive + samples.is_negative)
    folds = np.empty(len(group_ids), int)
    folds[np.argsort(strata, kind="stable")] = np.arange(len(group_ids)) % config.fold_count
    if np.count_nonzero(strata == 2) < config.min_positive_count:
        folds[strata == 2] = NEVER_HELD_OUT
    if np.count_nonzero(strata < 2) < config.fold_count:
        folds[:] = NEVER_HELD_OUT
    return folds[group_indices]
