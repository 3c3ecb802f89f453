"""The prevalence of an event in the unlabeled set, from the shape of its held-out scores."""

import numpy as np

from .arrays import FloatArray
from .config import MixtureConfig
from .mixture import Mixture, ScoreSample
from .statistics import apply_logistic, compute_logit

CANDIDATE_LOGITS = np.linspace(-7, 1.5, 15)  # from 0.1% to 82%
EM_ITERATION_COUNT = 4


def estimate_prevalence(
    sample: ScoreSample, config: MixtureConfig
) -> tuple[float, FloatArray, Mixture]:
    """Return the prevalence in the unlabeled set, each sample's probability, and their mixture.

    The estimate is the posterior mean of the log odds. Expectation maximization alone (Saerens et
    al., 2002) would follow the noise whenever the classes overlap much.
    """
    prevalence = config.default_prevalence
    if sample.unlabeled.any():
        candidates = apply_logistic(CANDIDATE_LOGITS)
        log_posteriors = config.prevalence_exponent * np.log(candidates) + np.log1p(-candidates)
        log_posteriors += [_compute_log_likelihood(sample, each, config) for each in candidates]
        weights = np.exp(log_posteriors - log_posteriors.max())
        prevalence = float(apply_logistic(weights @ CANDIDATE_LOGITS / weights.sum()))
    return prevalence, *_fit_at_prevalence(sample, prevalence, config)


def _fit_at_prevalence(
    sample: ScoreSample, prevalence: float, config: MixtureConfig
) -> tuple[FloatArray, Mixture]:
    """Locate the background by expectation maximization, starting from the top scores as positives.

    Only labels locate the positives, or any cluster that scores high could stand in for them.
    """
    order, ranks = np.argsort(-sample.scores), np.empty(len(sample.scores))
    ranks[order] = np.cumsum(sample.unlabeled[order]) - sample.unlabeled[order] / 2
    probabilities: FloatArray = 1.0 * (ranks < prevalence * sample.unlabeled.sum())
    for _ in range(EM_ITERATION_COUNT):
        mixture = sample.fit_mixture(probabilities, config, use_labels_only=True)
        log_ratios = mixture.compute_log_ratios(sample.scores)
        probabilities = apply_logistic(compute_logit(prevalence) + log_ratios)
    return probabilities, mixture


def _compute_log_likelihood(sample: ScoreSample, prevalence: float, config: MixtureConfig) -> float:
    _, mixture = _fit_at_prevalence(sample, prevalence, config)
    z_scores, log_std = mixture.standardize(sample.scores), np.log(mixture.std)
    _, background = mixture.compute_log_densities(z_scores)
    positive, _ = mixture.compute_log_densities(sample.hold_out_factor * z_scores)
    prior, _ = mixture.compute_log_densities(np.array(config.prior_separation))
    log_ratios = mixture.compute_log_ratios(sample.scores)
    return float(
        (sample.background + sample.unlabeled) @ (background - log_std)
        + sample.unlabeled @ np.logaddexp(np.log1p(-prevalence), np.log(prevalence) + log_ratios)
        + sample.positive @ (positive - log_std)
        + config.prior_count * prior
    )
