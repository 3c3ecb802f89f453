"""The two decision rules. A margin is the negative minus the positive reconstruction error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray
from .config import DetectorConfig, ScoringConfig
from .descriptions import compute_fusion_weights
from .lasso import compute_lasso_margins
from .settings import Settings
from .solver import Dictionary, learn_dictionary
from .training_set import TrainingSet
from .weighting import SampleWeights

# A smaller norm of an atom's codes is a smoothed zero.
MIN_ROW_NORM = 1e-4

type Learner = Callable[[FloatArray], Dictionary]


@dataclass(frozen=True)
class DecisionFunction:
    """m directions in the span of the n training samples X. The centred rule has one."""

    dual_coefficients: FloatArray  # (m, n): directions = dual_coefficients @ X
    class_masks: BoolArray | None  # (2, m): the positive and the negative atoms of the paper's rule
    atom_gram: FloatArray  # (m, m)
    explained_fractions: FloatArray  # (n,): of each sample, by the other samples' part of the atoms
    text_coefficient: float = 0.0  # of the text direction, which is added to the centred rule's

    def compute_margins(
        self, products: FloatArray, text_similarities: FloatArray, config: ScoringConfig
    ) -> FloatArray:
        """Return the margins of samples, from their `products` with X and `text_similarities`."""
        projections: FloatArray = products @ self.dual_coefficients.T
        if self.class_masks is not None:
            penalty = config.lasso_penalty
            return compute_lasso_margins(self.atom_gram, projections, self.class_masks, penalty)
        text_term = self.text_coefficient * text_similarities if self.text_coefficient else 0
        return projections[:, 0] + text_term


def fit_decision_function(
    samples: TrainingSet,
    weights: SampleWeights,
    gamma: float,
    settings: Settings,
    config: DetectorConfig,
) -> DecisionFunction:
    """Fit `settings.rule` to `samples` with these `weights` and the sparsity weight `gamma`."""
    max_unlabeled_count = config.dictionary.max_unlabeled_atoms
    learn = partial(
        learn_dictionary,
        group_ids=samples.is_positive + 2 * samples.is_negative + 3 * samples.is_concept,
        initial_indices=_select_atoms(samples, weights, settings.atoms, max_unlabeled_count),
        gamma=gamma,
        p=settings.p,
        q=settings.q,
        weights=weights.loss,
        max_iter=config.dictionary.max_iter,
        tolerance=config.dictionary.tolerance,
    )
    fit_rule = _fit_centered_rule if settings.rule == "centred" else _fit_paper_rule
    return fit_rule(samples, weights, learn, config)


def _fit_centered_rule(
    samples: TrainingSet, weights: SampleWeights, learn: Learner, config: DetectorConfig
) -> DecisionFunction:
    """Learn D on deviations from the class means μₖ, and share it between both classes:

        eₖ = min over a of ‖x − μₖ − a D‖² + λ a E⁻¹ aᵀ,    E = the codes' weighted scatter

    Up to a constant, e₂ − e₁ = x · (I + Dᵀ E D / λ)⁻¹ (μ₁ − μ₂), here normalized to unit length.
    A description replaces μ₁ − μ₂ in a second such direction, and the two are added.
    """
    means, memberships = _compute_class_means(samples, weights)
    dtype = samples.gram.dtype  # An operand in float64 would convert the whole matrix.
    products = means.astype(dtype) @ samples.gram
    halves = products - (products @ means.T) @ memberships.T / 2
    left, right = np.vstack([memberships.T, halves]), np.vstack([halves, memberships.T])
    centered_gram = samples.gram - left.T.astype(dtype) @ right.astype(dtype)
    dictionary = learn(centered_gram)

    atoms = dictionary.dual_coefficients - (dictionary.dual_coefficients @ memberships) @ means
    scatter = (dictionary.codes.T * weights.total) @ dictionary.codes

    def compute_nuisance(scores: FloatArray, penalty: float) -> FloatArray:
        """Return the atoms' reconstruction of the direction that has these `scores` on X."""
        system = scatter @ dictionary.atom_gram + penalty * np.eye(len(atoms))
        return np.asarray(np.linalg.solve(system, scatter @ (atoms @ scores)) @ atoms)

    mean_difference = means[0] - means[1]
    scores = products[0] - products[1]
    direction = mean_difference - compute_nuisance(scores, config.weighting.ridge_penalty)
    norm = max(direction.astype(dtype) @ samples.gram @ direction, 1e-12) ** 0.5
    direction /= norm
    textual = 0.0
    if samples.has_description:
        visual, textual = compute_fusion_weights(
            samples,
            scores / norm,
            weights.background + weights.unlabeled,
            weights.text_prior_weight,
        )
        penalty = config.description.code_penalty
        direction = visual * direction - textual * compute_nuisance(
            samples.text_similarities, penalty
        )
    explained = _compute_explained_fractions(dictionary, centered_gram)
    return DecisionFunction(direction[None], None, np.ones((1, 1)), explained, textual)


def _compute_class_means(
    samples: TrainingSet, weights: SampleWeights
) -> tuple[FloatArray, FloatArray]:
    """Return the means as dual coefficients (k, n), and the samples' memberships in them (n, k).

    The positive and the negative mean come first, followed by one for each nuisance group.
    """
    group_ids = np.unique(samples.group_ids[weights.nuisance > 0])
    nuisances = [weights.nuisance * (samples.group_ids == group_id) for group_id in group_ids]
    class_weights = np.array([weights.positive, weights.negative, *nuisances])
    # A described event may have no positive.
    totals = class_weights.sum(axis=1, keepdims=True)
    means = class_weights / np.where(totals, totals, 1)
    return means, (class_weights / np.maximum(weights.total, 1e-12)).T


def _fit_paper_rule(
    samples: TrainingSet, weights: SampleWeights, learn: Learner, config: DetectorConfig
) -> DecisionFunction:
    """Learn D on the uncentered samples, and assign to each class the atoms that it uses."""
    dictionary = learn(samples.gram)
    is_likely = samples.is_unlabeled & (weights.probabilities > 0.5)
    row_norms = np.array(
        [
            np.sqrt(class_weights[mask] @ dictionary.codes[mask] ** 2 / class_weights[mask].max())
            for class_weights, mask in [
                (weights.positive, samples.is_positive),
                (weights.negative * ~is_likely + 1e-12, samples.negative_class_mask),
            ]
        ]
    )
    thresholds = config.dictionary.min_row_norm_ratio * row_norms.max(1, keepdims=True, initial=0)
    class_masks = row_norms > np.maximum(thresholds, MIN_ROW_NORM)
    is_used = class_masks.any(axis=0)
    return DecisionFunction(
        dictionary.dual_coefficients[is_used],
        class_masks[:, is_used],
        dictionary.atom_gram[np.ix_(is_used, is_used)],
        _compute_explained_fractions(dictionary, samples.gram),
    )


def _select_atoms(
    samples: TrainingSet, weights: SampleWeights, max_count: int, max_unlabeled_count: int
) -> IntArray:
    """Select initial atoms from the three kinds of label round-robin, the hardest first."""
    # Rounded, so that ties do not depend on how the Gram matrix was computed.
    order = np.argsort(
        np.where(samples.is_positive, 1, -1) * weights.z_scores.round(3), kind="stable"
    )
    ranks = np.full(len(samples), np.inf)
    for mask, limit in [
        (samples.is_positive, max_count),
        (samples.is_negative, max_count),
        (~samples.is_positive & ~samples.is_negative, max_unlabeled_count),
    ]:
        candidates = order[mask[order]]
        _, first_indices = np.unique(samples.duplicate_group_ids[candidates], return_index=True)
        selected = candidates[np.sort(first_indices)][:limit]
        ranks[selected] = np.arange(len(selected))
    return np.lexsort((~samples.is_positive, ranks))[: min(max_count, np.isfinite(ranks).sum())]


def _compute_explained_fractions(dictionary: Dictionary, gram: FloatArray) -> FloatArray:
    """Exclude each sample's own contribution to the atoms, which would leave it no residual."""
    squared_norms = np.diagonal(gram)
    products = dictionary.products - dictionary.dual_coefficients * squared_norms
    explained = np.einsum("ij,ji->i", dictionary.codes, products)
    return np.asarray(explained / np.maximum(squared_norms, 1e-12))
