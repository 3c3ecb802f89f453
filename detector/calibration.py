"""Calibration of margins to log odds, and the detection threshold.

The log odds are linear in the held-out z-score: the line that best fits the log likelihood ratio
of the scores' mixture, plus the log odds of the prevalence.
"""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import FloatArray
from .config import DetectorConfig
from .labels import REFERENCE
from .mixture import Mixture, ScoreSample
from .statistics import MIN_STD, apply_logistic, compute_logit
from .training_set import TrainingSet
from .validation import ValidationResult
from .weighting import SampleWeights

# However large an unlabeled set without the event, new videos can still be detected.
MIN_PREVALENCE = 0.002
MIN_SLOPE = 0.1
GRID_SIZE = 400


@dataclass(frozen=True)
class Calibration:
    background_margin: float
    gain: float  # log odds per unit of margin
    offset: float  # log odds at `background_margin`
    slope: float  # log odds per standard deviation of the background
    threshold: float
    prevalence: float
    expected_ap: float | None
    gamma: float  # of the held-out margins


def calibrate_margins(
    samples: TrainingSet,
    weights: SampleWeights,
    validation: ValidationResult,
    fitted_margins: FloatArray,
    prevalence: float | None,
    config: DetectorConfig,
) -> Calibration:
    """Fit the calibration to the margins of `samples`, under their `weights`.

    The margins come from `validation` or, where it has none, from `fitted_margins`. A `prevalence`
    of None is that of `weights`.
    """
    is_positive, count = samples.is_positive, samples.positive_group_count
    margins = np.where(validation.is_held_out, validation.margins, fitted_margins)
    positive = samples.validation_weights * validation.is_held_out
    total = count + float(weights.positive[~is_positive].sum()) + weights.text_prior_weight
    sample = ScoreSample(
        margins,
        positive,
        weights.background,
        weights.unlabeled,
        perfect_score=float(fitted_margins[is_positive].mean()) if count else 1.0,
        hold_out_factor=total / max(total - 1, 1),
    )
    mixture = sample.fit_mixture(weights.probabilities, config.mixture)
    inflation = config.mixture.std_inflation
    mixture = replace(
        mixture, std=mixture.std * inflation, separation=mixture.separation / inflation
    )
    if count:
        totals = weights.background + weights.unlabeled
        fraction = float(totals[samples.labels == REFERENCE].sum()) / max(float(totals.sum()), 1)
        shift = fraction * config.mixture.reference_shift * mixture.separation
        mean, separation = mixture.mean + shift * mixture.std, mixture.separation - shift
        mixture = replace(mixture, mean=mean, separation=separation)
    prevalence = prevalence or max(weights.prevalence, MIN_PREVALENCE)
    slope, offset, threshold = _fit_operating_point(mixture, prevalence)
    if np.ptp(margins) < MIN_STD:  # Equal margins are no evidence.
        offset = float(compute_logit(prevalence))

    expected_ap = None
    # The reference rows and other events' videos are not the background that the user will score.
    known = np.where(samples.is_representative, weights.background, 0)
    background = known + weights.unlabeled * (1 - weights.probabilities)
    has_background = 2 * background.sum() >= config.weighting.min_background_count
    if has_background and positive.any() and count >= config.validation.min_positive_count:
        expected_ap = _estimate_ap(margins[positive > 0], margins, background, prevalence)
    return Calibration(
        mixture.mean,
        slope / mixture.std,
        offset,
        slope,
        threshold,
        prevalence,
        expected_ap,
        validation.gamma,
    )


def _fit_operating_point(mixture: Mixture, prevalence: float) -> tuple[float, float, float]:
    """Return the slope and offset of the log odds, and the threshold of the best expected F1."""
    z_scores = np.linspace(-3, 3 * mixture.separation + 4, GRID_SIZE)
    log_positive, log_background = mixture.compute_log_densities(z_scores)
    log_ratios = mixture.compute_log_ratios(mixture.mean + mixture.std * z_scores)
    positive, background = (
        np.exp(each) / np.exp(each).sum() for each in (log_positive, log_background)
    )
    # The fit is closest where the two classes meet, since the decisions are made there. It takes
    # a prevalence between this one and even odds, so that the line stays good for another.
    odds = np.sqrt(prevalence / (1 - prevalence))
    overlap = 1 / (1 / (odds * positive + 1e-300) + 1 / (background + 1e-300))
    slope, intercept = np.polyfit(z_scores, log_ratios, 1, w=np.sqrt(overlap / overlap.max()))
    slope = max(slope, MIN_SLOPE)
    offset = intercept + compute_logit(prevalence)
    true_rates = prevalence * positive[::-1].cumsum()[::-1]
    false_rates = (1 - prevalence) * background[::-1].cumsum()[::-1]
    best = np.argmax(true_rates / (prevalence + true_rates + false_rates))
    probability = apply_logistic(offset + slope * z_scores[best])
    threshold = np.clip(probability, mixture.config.min_threshold, 0.5).round(2)
    return float(slope), float(offset), float(threshold)


def _estimate_ap(
    positive_scores: FloatArray, scores: FloatArray, background: FloatArray, prevalence: float
) -> float:
    """Return the average precision of `positive_scores` among `scores`, at `prevalence`."""
    cutoffs = positive_scores[:, None]
    true_rates = (positive_scores >= cutoffs).mean(axis=1) * prevalence
    # Half a background video is added above every cutoff, as a sample cannot show a rate of 0.
    false_counts = (scores >= cutoffs) @ background + 0.5
    false_rates = false_counts / (background.sum() + 1) * (1 - prevalence)
    return float(np.mean(true_rates / (true_rates + false_rates)))
