"""The distribution of held-out scores: a mixture of the background and the positives.

The background is skewed to the right, as some of it resembles the event. A normal distribution
would take that tail for positives, and so find an event that is absent.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import FloatArray
from .config import MixtureConfig
from .statistics import MIN_STD, compute_mean_and_std

MIN_SEPARATION = 1.0
# The skewed distribution has a lower bound, so a normal tail replaces it below this z-score.
TAIL_Z_SCORE = -1.5


@dataclass(frozen=True)
class Mixture:
    """`mean` and `std` are the background's, and `separation` is the positives' mean z-score."""

    mean: float
    std: float
    separation: float
    config: MixtureConfig

    def standardize(self, scores: FloatArray) -> FloatArray:
        """Return the z-scores of `scores`."""
        return (scores - self.mean) / self.std

    def compute_log_densities(self, z_scores: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the positive and the background log density at `z_scores`, up to a constant."""
        # The background is g + b (g² − 1) for a standard normal g (Cornish and Fisher, 1938).
        b = self.config.skewness / 6
        derivatives = np.sqrt(1 + 4 * b * (np.maximum(z_scores, TAIL_Z_SCORE) + b))
        normal = (derivatives - 1) / (2 * b) + np.minimum(z_scores - TAIL_Z_SCORE, 0)
        spread = np.hypot(1, self.config.spread_ratio * self.separation)
        return (
            -(((z_scores - self.separation) / spread) ** 2) / 2 - np.log(spread),
            -(normal**2) / 2 - np.log(derivatives),
        )

    def compute_log_ratios(self, scores: FloatArray) -> FloatArray:
        """Return the log likelihood ratio of the event for each of `scores`."""
        # Beyond these z-scores, the ratio of two unequal tails would turn back.
        z_scores = np.clip(self.standardize(scores), -1, 2 * self.separation + 2)
        return np.asarray(np.subtract(*self.compute_log_densities(z_scores)))


@dataclass(frozen=True)
class ScoreSample:
    """Held-out `scores`, and the number of videos that each represents in three roles."""

    scores: FloatArray
    positive: FloatArray
    background: FloatArray
    unlabeled: FloatArray
    perfect_score: float  # of a positive that the detector was fitted to
    hold_out_factor: float  # corrects for a held-out positive's fit having one positive fewer

    def fit_mixture(
        self, probabilities: FloatArray, config: MixtureConfig, *, use_labels_only: bool = False
    ) -> Mixture:
        """Return the mixture in which the unlabeled samples are positive with `probabilities`.

        With `use_labels_only`, they do not count in the separation.
        """
        background = self.background + self.unlabeled * (1 - probabilities) + 1e-12
        mean, std = compute_mean_and_std(self.scores, background)
        count, prior_count = background.sum(), config.prior_count
        prior_std = config.prior_std_ratio * (self.perfect_score - mean)
        variance = (count * std**2 + prior_count * prior_std**2) / (count + prior_count)
        std = max(float(np.sqrt(variance)), MIN_STD)
        hidden = self.unlabeled * probabilities * (not use_labels_only)
        z_sum = (self.hold_out_factor * self.positive + hidden) @ (self.scores - mean) / std
        total = self.positive.sum() + hidden.sum() + prior_count
        separation = (z_sum + prior_count * config.prior_separation) / total
        return Mixture(mean, std, max(float(separation), MIN_SEPARATION), config)
