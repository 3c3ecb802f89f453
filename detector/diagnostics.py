"""Per-event training diagnostics."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray
from .calibration import Calibration
from .config import DetectorConfig
from .labels import NEGATIVE
from .rules import DecisionFunction
from .statistics import compute_logit
from .training_set import TrainingSet
from .validation import ValidationResult
from .weighting import SampleWeights

# These decide what is listed, and affect no score.
MAX_LIST_LENGTH = 10
OUTLIER_RATIO = 0.3  # of the unlabeled set's median explained fraction


class HeldOutMargins(NamedTuple):
    """The `margins` of training rows, each from a fit without it, and the videos it represents."""

    row_indices: IntArray
    margins: FloatArray
    weights: FloatArray


@dataclass(frozen=True)
class EventDiagnostics:
    """Lists of videos contain row indices of the training matrix, the most confident first."""

    expected_ap: float | None  # on held-out samples, if there are enough
    gamma: float
    concept_ids: list[int]
    pseudo_positives: list[int]  # unlabeled videos that were weighted mainly as positives
    outliers: list[int]  # unlabeled videos that the dictionary reconstructs poorly
    suspected_label_errors: list[int]
    unlabeled_set_used: bool  # False if it served only as nuisance
    prevalence: float  # assumed by the scores and by `expected_ap`
    text_prior_weight: float | None  # in [0, 1]; None without a description
    held_out: HeldOutMargins = field(compare=False, repr=False)


def compute_diagnostics(
    samples: TrainingSet,
    weights: SampleWeights,
    decision: DecisionFunction,
    validation: ValidationResult,
    calibration: Calibration,
    row_indices: IntArray,
    concept_ids: list[int],
    config: DetectorConfig,
) -> EventDiagnostics:
    """Return the diagnostics of an event's fit, from `weights` to `calibration`.

    `row_indices` maps `samples` to rows of the training matrix. `concept_ids` are reported.
    """

    def list_top_rows(mask: BoolArray, scores: FloatArray) -> list[int]:
        order = np.argsort(-scores[mask], kind="stable")[:MAX_LIST_LENGTH]
        return [int(index) for index in row_indices[mask][order]]

    unlabeled, explained = samples.in_unlabeled_set, decision.explained_fractions
    is_pseudo = unlabeled & (weights.probabilities > 0.5) & (weights.positive > 0)
    is_other = unlabeled & ~is_pseudo
    median = np.median(explained[is_other]) if is_other.any() else 0
    is_outlier = is_other & (explained < OUTLIER_RATIO * median)
    error_scores = _score_label_errors(samples, weights, config)
    mask = validation.is_held_out
    return EventDiagnostics(
        expected_ap=calibration.expected_ap,
        gamma=calibration.gamma,
        concept_ids=concept_ids,
        pseudo_positives=list_top_rows(is_pseudo, weights.z_scores),
        outliers=list_top_rows(is_outlier & (median > 1e-6), -explained),
        suspected_label_errors=list_top_rows(error_scores > 0, error_scores),
        unlabeled_set_used=bool(weights.unlabeled[unlabeled].any()),
        prevalence=calibration.prevalence,
        text_prior_weight=weights.text_prior_weight if samples.has_description else None,
        held_out=HeldOutMargins(
            row_indices[mask], validation.margins[mask], samples.sampling_weights[mask]
        ),
    )


def _score_label_errors(
    samples: TrainingSet, weights: SampleWeights, config: DetectorConfig
) -> FloatArray:
    """Return one score per sample, which is positive if held-out evidence contradicts its label."""
    scores = np.zeros(len(samples))
    if samples.positive_group_count >= config.validation.min_positive_count:
        is_weak = samples.is_positive & (weights.log_ratios < 0)
        scores[is_weak] = weights.separation / 3 - weights.z_scores[is_weak]
    evidence = weights.log_ratios + compute_logit(config.mixture.default_prevalence)
    return np.where(samples.labels == NEGATIVE, evidence, scores)
