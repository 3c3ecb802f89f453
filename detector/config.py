"""The detector's constants, as frozen dataclasses. docs/method.md describes the steps.

The sections up to `SupportConfig` were chosen by measurement. The others hold bounds on time and
memory, and the paper's method. A z-score is a held-out score in standard deviations above the
background's mean. Counts of samples are counts of near-duplicate groups.
"""

from dataclasses import dataclass
from typing import Literal

type Step = Literal[
    "view weights",
    "unlabeled negatives",
    "pseudo-positives",
    "overlapping events",
]


@dataclass(frozen=True, kw_only=True)
class NormalizationConfig:
    clip_quantile: float = 0.9  # of the component along the mean


@dataclass(frozen=True, kw_only=True)
class DuplicateConfig:
    # A threshold on squared distance, relative to the median of that to the neighbor whose rank is
    # `min_background_count`.
    near_ratio: float = 0.6


@dataclass(frozen=True, kw_only=True)
class WeightingConfig:
    """Weights are relative to a labeled sample's."""

    view_prior_std: float = 0.5  # of the logarithm of a view's weight
    # A view loses weight below this fraction of its effective dimension in unrelated videos.
    min_dimension_ratio: float = 0.5
    ridge_penalty: float = 0.1  # also λ of the centred rule
    min_background_count: int = 20  # what the negatives lack of it, other samples supply
    unlabeled_weight: float = 0.03  # as a negative
    separable_standard_errors: float = 3.0  # of another event, which is then a negative


@dataclass(frozen=True, kw_only=True)
class MixtureConfig:
    """The distribution of z-scores: a skewed background, and normal positives."""

    skewness: float = 0.8
    spread_ratio: float = 0.3  # the positives' variance is 1 + (this · their mean)²
    prior_separation: float = 2.5  # the positives' mean
    prior_std_ratio: float = 0.08  # the background's standard deviation over a perfect match
    prior_count: float = 2  # the samples that a prior counts as
    default_prevalence: float = 0.05  # also the prior probability of a wrong label
    prevalence_exponent: float = 0.25  # the prior on its log odds is p^this · (1 − p)
    # A user's other videos lie this fraction of the way from the reference rows to the positives.
    reference_shift: float = 0.15
    # New videos vary more than held-out ones, which share sources with the training videos.
    std_inflation: float = 1.1
    min_threshold: float = 0.2


@dataclass(frozen=True, kw_only=True)
class DescriptionConfig:
    # Above `ridge_penalty`, because a description has less sample noise than a few positives.
    code_penalty: float = 2.0


@dataclass(frozen=True, kw_only=True)
class ScoringConfig:
    """The constants that inference reads. They are saved with the detectors."""

    length_exponent: float = 0.08
    log_odds_scale: float = 3.0  # larger log odds grow logarithmically, so scores do not saturate
    window_segment_count: int = 3  # segments whose mean odds are one piece of evidence
    max_length_ratio: float = 16.0
    lasso_penalty: float = 0.01  # λ of the paper's rule


@dataclass(frozen=True, kw_only=True)
class BagConfig:
    temperature: float = 0.5  # of the softmax, in standard deviations of the matches


@dataclass(frozen=True, kw_only=True)
class SupportConfig:
    novelty_ratio: float = 2.0  # to the training videos', above which a video is not scored


@dataclass(frozen=True, kw_only=True)
class SelectionConfig:
    """Bounds on time and memory."""

    max_normalizer_count: int = 1000  # rows from which the means are estimated
    max_positive_count: int = 600
    # These apply separately to the negatives and to the unlabeled set.
    max_similar_count: int = 500
    max_random_count: int = 500
    max_gram_size: int = 3000  # rows of a Gram matrix that several events share
    max_view_sample_count: int = 128  # rows from which the view weights are estimated


@dataclass(frozen=True, kw_only=True)
class ConceptConfig:
    """The paper's concept selection."""

    concept_count: int = 10
    max_samples_per_concept: int = 30
    l1_penalty: float = 0.01  # of the elastic net, on unit vectors
    l2_penalty: float = 0.5


@dataclass(frozen=True, kw_only=True)
class DictionaryConfig:
    """The paper's learner."""

    max_iter: int = 3
    tolerance: float = 0.005
    max_unlabeled_atoms: int = 64
    min_row_norm_ratio: float = 0.05  # paper's rule: an atom's code norm over the class's largest


@dataclass(frozen=True, kw_only=True)
class ValidationConfig:
    """The paper's cross-validation of γ."""

    gammas: tuple[float, ...] = (0.01, 0.1, 1.0, 10.0, 100.0)  # increasing
    default_gamma: float = 0.1
    fold_count: int = 3
    min_positive_count: int = 5  # with fewer, there is no choice of γ and no expected AP
    # Another γ must gain this much AP / √positives, which is about the noise of the difference.
    min_ap_gain: float = 0.25


@dataclass(frozen=True, kw_only=True)
class DetectorConfig:
    normalization: NormalizationConfig = NormalizationConfig()
    duplicates: DuplicateConfig = DuplicateConfig()
    weighting: WeightingConfig = WeightingConfig()
    mixture: MixtureConfig = MixtureConfig()
    description: DescriptionConfig = DescriptionConfig()
    scoring: ScoringConfig = ScoringConfig()
    bags: BagConfig = BagConfig()
    support: SupportConfig = SupportConfig()
    selection: SelectionConfig = SelectionConfig()
    concepts: ConceptConfig = ConceptConfig()
    dictionary: DictionaryConfig = DictionaryConfig()
    validation: ValidationConfig = ValidationConfig()
    disabled_steps: frozenset[Step] = frozenset()
    # False suits a generic matrix, in which a row's norm is informative and zeros are data.
    normalize_rows: bool = True


DEFAULT_CONFIG = DetectorConfig()
