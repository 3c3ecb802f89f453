"""A text description as a prior on the detector's direction.

A sample's text similarity is its product with that direction. The prior has the weight of at most
one labeled positive, and none if the positives are no more similar to it than the background.
"""

from collections.abc import Mapping

import numpy as np

from .arrays import FloatArray
from .config import MixtureConfig
from .mixture import Mixture
from .space import FeatureNormalizer
from .statistics import MIN_STD, apply_logistic, compute_mean_and_std
from .training_set import TrainingSet


def compute_text_directions(
    normalizer: FeatureNormalizer, descriptions: Mapping[str, FloatArray], event_count: int
) -> FloatArray | None:
    """Return (`event_count`, features) directions that give cosines with `descriptions`.

    They apply to the outputs of `normalizer`. Without descriptions the result is None.
    """
    if not descriptions:
        return None
    directions = np.zeros((event_count, normalizer.output_size), np.float32)
    for name, vectors in descriptions.items():
        scale = normalizer.view_normalizers[name].scale
        normalizer.split_views(directions)[name][:] = vectors / scale
    return directions


def compute_text_prior_weight(
    samples: TrainingSet, background: FloatArray, config: MixtureConfig
) -> float:
    """Return the probability that the description fits the positives, under `background`."""
    if not samples.is_positive.any():
        return 1.0
    similarities = samples.text_similarities
    mixture = Mixture(
        *compute_mean_and_std(similarities, background), config.prior_separation, config
    )
    log_ratios = mixture.compute_log_ratios(similarities[samples.is_positive])
    return float(apply_logistic(log_ratios.mean() * np.sqrt(samples.positive_group_count)))


def compute_fusion_weights(
    samples: TrainingSet, scores: FloatArray, background: FloatArray, text_prior_weight: float
) -> tuple[float, float]:
    """Return the coefficients of the visual `scores` and of the text similarities in their sum.

    Under the `background` weights, the standard deviations of the two terms have the ratio of the
    positive count to `text_prior_weight`.
    """
    if not samples.positive_group_count:
        return 0.0, 1.0
    text_fraction = text_prior_weight / (text_prior_weight + samples.positive_group_count)
    _, visual_std = compute_mean_and_std(scores, background)
    _, text_std = compute_mean_and_std(samples.text_similarities, background)
    if text_std <= MIN_STD:
        return 1.0, 0.0
    return 1 - text_fraction, text_fraction * visual_std / text_std
