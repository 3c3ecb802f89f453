"""Sample weights in the positive and the negative class, computed before dictionary learning.

A ridge classifier scores each sample with its near-duplicate group held out. A mixture on those
scores gives each sample's probability of showing the event, from which every weight follows.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import BoolArray, FloatArray
from .config import DetectorConfig, WeightingConfig
from .descriptions import compute_fusion_weights, compute_text_prior_weight
from .labels import IMPLIED, NEGATIVE, REFERENCE
from .mixture import ScoreSample
from .prevalence import estimate_prevalence
from .ridge import Ridge
from .statistics import apply_logistic
from .training_set import TrainingSet

# Keeps the negative class nonempty even if every other sample looks positive.
MIN_NEGATIVE_WEIGHT = 1e-4


@dataclass(frozen=True)
class SampleWeights:
    """Each array has shape (n_samples,)."""

    positive: FloatArray
    negative: FloatArray
    nuisance: FloatArray  # in neither class: the sample only shows variation within its group
    loss: FloatArray  # in the dictionary's objective
    background: FloatArray  # videos that it represents in the statistics of background scores
    unlabeled: FloatArray  # videos that it represents in the estimate of the prevalence
    log_ratios: FloatArray  # held-out log likelihood ratios of the event
    z_scores: FloatArray
    probabilities: FloatArray  # of the event, ignoring the sample's label
    prevalence: float
    separation: float  # the positives' expected z-score
    text_prior_weight: float

    @property
    def total(self) -> FloatArray:
        return self.positive + self.negative + self.nuisance


def compute_sample_weights(
    samples: TrainingSet, labeled_fraction: float, config: DetectorConfig
) -> SampleWeights:
    """Run the weighting steps on `samples`, which must include one that is not positive.

    `labeled_fraction`, in (0, 1], is the minimum fraction of the loss weight on labeled samples.
    """
    weighting, disabled, is_positive = config.weighting, config.disabled_steps, samples.is_positive
    # As negatives, concept videos would teach a video's origin, unless there are no others.
    is_nuisance = samples.is_concept & (~samples.is_concept & ~is_positive).any()
    in_pool = samples.is_unlabeled & ~is_nuisance
    unlabeled = samples.sampling_weights * in_pool
    background = compute_background_weights(samples, unlabeled, weighting)

    scores = compute_initial_scores(samples, is_nuisance, config)
    text_weight = 0.0
    if samples.has_description:
        text_weight = compute_text_prior_weight(samples, background + unlabeled, config.mixture)
        visual, textual = compute_fusion_weights(
            samples, scores, background + unlabeled, text_weight
        )
        scores = visual * scores + textual * samples.text_similarities
    count = samples.positive_group_count
    labeled = samples.validation_weights
    hold_out_factor = (count + text_weight) / max(count + text_weight - 1, 1)
    sample = ScoreSample(scores, labeled, background, unlabeled, 1.0, hold_out_factor)
    prevalence, probabilities, mixture = estimate_prevalence(sample, config.mixture)
    log_ratios = mixture.compute_log_ratios(scores)
    if count:
        # Beside the reference rows, any video of the collection resembles the positives.
        reference_weight = float(background[samples.labels == REFERENCE].sum())
        reference_fraction = reference_weight / weighting.min_background_count
        probabilities = probabilities * (1 - reference_fraction * in_pool)
        prevalence += reference_fraction * (config.mixture.default_prevalence - prevalence)

    positive, negative = 1.0 * is_positive, 1.0 * samples.is_negative
    if "overlapping events" not in disabled:
        negative *= weight_other_events(samples, log_ratios, weighting)
    if "pseudo-positives" not in disabled and count:
        positive += weight_pseudo_positives(probabilities * in_pool, samples)
    if "unlabeled negatives" not in disabled or not samples.is_negative.any():
        negative += in_pool * weight_unlabeled_negatives(probabilities, weighting)
    negative += weighting.unlabeled_weight * (samples.labels == REFERENCE)
    negative += MIN_NEGATIVE_WEIGHT * ~(is_positive | is_nuisance)
    return SampleWeights(
        positive=positive,
        negative=negative,
        nuisance=weighting.unlabeled_weight * is_nuisance,
        loss=compute_loss_weights(samples, labeled_fraction, weighting),
        background=background * np.where(samples.labels == IMPLIED, negative, 1),
        unlabeled=unlabeled,
        log_ratios=log_ratios,
        z_scores=mixture.standardize(scores),
        probabilities=probabilities,
        prevalence=prevalence,
        separation=mixture.separation,
        text_prior_weight=text_weight,
    )


def compute_initial_scores(
    samples: TrainingSet, is_nuisance: BoolArray, config: DetectorConfig
) -> FloatArray:
    """Return held-out ridge scores of `samples`, from a fit without those in `is_nuisance`.

    Samples that may be positive have just enough weight to stand in for missing negatives.
    """
    is_certain = samples.is_positive | (samples.labels == NEGATIVE)
    negative_count = samples.count_duplicate_groups(samples.labels == NEGATIVE)
    shortfall = max(0, 1 - negative_count / config.weighting.min_background_count)
    substitutes = 1.0 * ~(is_certain | is_nuisance)
    substitutes *= min(1, shortfall * config.mixture.prior_count / max(float(substitutes.sum()), 1))
    weights = is_certain + substitutes
    ridge = Ridge.factorize(samples, weights, config.weighting.ridge_penalty)
    return ridge.compute_held_out_scores(1.0 * samples.is_positive)


def compute_background_weights(
    samples: TrainingSet, unlabeled: FloatArray, config: WeightingConfig
) -> FloatArray:
    """Return how many background videos each of `samples` represents, beside `unlabeled`.

    Another event is one kind of background, however many videos it has. The reference rows supply
    what all these lack of the minimum count.
    """
    weights = samples.sampling_weights * (samples.labels == NEGATIVE)
    is_implied, is_reference = samples.labels == IMPLIED, samples.labels == REFERENCE
    _, groups, sizes = np.unique(
        samples.group_ids[is_implied], return_inverse=True, return_counts=True
    )
    weights[is_implied] = 1 / sizes[groups]
    shortfall = float(config.min_background_count - weights.sum() - unlabeled.sum())
    if not samples.is_positive.any():
        # A description cannot learn the reference rows' origin, so they are always informative.
        shortfall = config.min_background_count
    weights[is_reference] = max(shortfall, 0) / max(int(is_reference.sum()), 1)
    return weights


def compute_loss_weights(
    samples: TrainingSet, labeled_fraction: float, config: WeightingConfig
) -> FloatArray:
    """Downweight unlabeled `samples` until the labeled ones have `labeled_fraction` of the loss."""
    weights, is_unlabeled = np.ones(len(samples)), samples.is_unlabeled
    if is_unlabeled.any():
        min_total = 2 * config.min_background_count * samples.has_description
        limit = max(float(weights[~is_unlabeled].sum()), min_total) * (1 / labeled_fraction - 1)
        weights[is_unlabeled] *= min(1, limit / float(weights[is_unlabeled].sum()))
    return weights


def weight_pseudo_positives(probabilities: FloatArray, samples: TrainingSet) -> FloatArray:
    """Return positive weights for the unlabeled `samples` that have these `probabilities`.

    They total at most one label's, and shrink as labeled positives make them unnecessary.
    """
    total = float(probabilities.sum())
    return probabilities / max(samples.positive_group_count, total)


def weight_unlabeled_negatives(probabilities: FloatArray, config: WeightingConfig) -> FloatArray:
    """Return the negative weights of unlabeled samples that have these `probabilities`."""
    return config.unlabeled_weight * (1 - probabilities)


def weight_other_events(
    samples: TrainingSet, log_ratios: FloatArray, config: WeightingConfig
) -> FloatArray:
    """Return 1 for `samples`, but less for the implied negatives of an event that overlaps.

    Its `log_ratios` favor this event, and the labels do not separate the two.
    """
    weights, is_implied = np.ones(len(samples)), samples.labels == IMPLIED
    for group_id in np.unique(samples.group_ids[is_implied]):
        members = is_implied & (samples.group_ids == group_id)
        evidence = float(log_ratios[members].mean()) * samples.count_duplicate_groups(members)
        if evidence > 0 and not _is_separable(samples, members, config):
            weights[members] = 2 * apply_logistic(-evidence)
    return weights


def _is_separable(samples: TrainingSet, mask: BoolArray, config: WeightingConfig) -> bool:
    """Test whether the positives and `mask` differ significantly in similarity margin."""
    if min(samples.positive_group_count, samples.count_duplicate_groups(mask)) < 2:
        return False
    first, second = _compute_similarity_margins(samples, samples.is_positive, mask)
    standard_error = np.sqrt(first.var(ddof=1) / len(first) + second.var(ddof=1) / len(second))
    return bool(first.mean() - second.mean() > config.separable_standard_errors * standard_error)


def _compute_similarity_margins(
    samples: TrainingSet, first_mask: BoolArray, second_mask: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return each mask's mean similarities to `first_mask` minus those to `second_mask`."""
    indices = np.flatnonzero(first_mask | second_mask)
    is_distinct = samples.duplicate_group_ids[indices, None] != samples.duplicate_group_ids
    weights = np.column_stack([first_mask, second_mask]) * samples.sampling_weights[:, None]
    weights = weights.astype(np.float32)
    means = (samples.gram[indices] * is_distinct) @ weights / (is_distinct @ weights)
    margins = means[:, 0] - means[:, 1]
    return margins[first_mask[indices]], margins[second_mask[indices]]
