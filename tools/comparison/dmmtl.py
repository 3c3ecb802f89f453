"""DMMTL: the dirty model for multi-task learning (after Jalali et al., 2010)."""

from typing import Self

import numpy as np
from scipy.sparse.linalg import svds

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.labels import NEGATIVE, POSITIVE
from tools.comparison.estimator import KernelClassifier, get_concept_labels
from tools.comparison.kernels import compute_sample_axes, sum_kernels

# λ at a penalty of 1, times the number of negatives: a negative's feature gets a gradient in
# proportion to its weight.
PENALTY_UNIT = 0.04
MAX_ITER = 1000


class DMMTL(KernelClassifier):
    """Least squares for T tasks, the event and each concept, each against the negatives:

        min  ½ Σₜ Σᵢ vᵢₜ (yᵢₜ − xᵢ · (bₜ + sₜ) − cₜ)²  +  λ √T Σⱼ maxₜ |Bⱼₜ|  +  λ Σⱼₜ |Sⱼₜ|

    B holds the features that tasks share, and S those of single tasks. The weights v give each
    class half of a task. There is a feature for each training video: see `compute_sample_axes`.
    scikit-learn has no ℓ1/ℓ∞ penalty, so this is accelerated proximal gradient descent.
    """

    tuned_parameter = "penalty"
    uses_concepts = True

    def __init__(self, penalty: float = 1.0, tol: float = 0.01) -> None:
        self.penalty = penalty
        self.tol = tol

    def fit(self, X: FloatArray, y: IntArray) -> Self:
        gram = sum_kernels(X)
        self.axes_ = compute_sample_axes(gram)
        features = gram @ self.axes_
        is_member, is_negative = (
            y[:, None] == [POSITIVE, *get_concept_labels(y)],
            y[:, None] == NEGATIVE,
        )
        targets = 1.0 * is_member - is_negative
        weights = (is_member / is_member.sum(axis=0) + is_negative / is_negative.sum()) / 2
        self.lambda_ = self.penalty * PENALTY_UNIT / int(is_negative.sum())
        self.shared_, self.sparse_ = _solve(features, targets, weights, self.lambda_, self.tol)
        fitted = features @ (self.shared_ + self.sparse_)
        self.intercepts_ = (weights * (targets - fitted)).sum(axis=0)
        return self

    def decision_function(self, X: FloatArray) -> FloatArray:
        direction = self.axes_ @ (self.shared_ + self.sparse_)[:, 0]
        margins: FloatArray = sum_kernels(X) @ direction + self.intercepts_[0]
        return margins


def _solve(
    features: FloatArray, targets: FloatArray, weights: FloatArray, penalty: float, tol: float
) -> FloatArray:
    """Return B and S, once no entry of the proximal gradient exceeds `tol` × λ."""
    task_count = targets.shape[1]
    # B and S get the same gradient, which doubles the curvature.
    step = 1 / (2 * max(_compute_lipschitz_constant(features, column) for column in weights.T))
    solution = extrapolated = np.zeros((2, features.shape[1], task_count))
    momentum_steps = 0
    for _ in range(MAX_ITER):
        errors = features @ extrapolated.sum(axis=0) - targets
        errors -= (weights * errors).sum(axis=0)  # The optimal intercept.
        shared, sparse = extrapolated - step * (features.T @ (weights * errors))
        bounds, threshold = (
            _compute_clip_bounds(shared, step * penalty * task_count**0.5),
            step * penalty,
        )
        updated = np.array(
            [shared.clip(-bounds, bounds), sparse - sparse.clip(-threshold, threshold)]
        )
        change, velocity = updated - extrapolated, updated - solution
        momentum_steps = 0 if np.vdot(change, velocity) < 0 else momentum_steps + 1
        solution, extrapolated = updated, updated + momentum_steps / (momentum_steps + 3) * velocity
        if np.abs(change).max() < tol * threshold:
            break
    return solution


def _compute_lipschitz_constant(features: FloatArray, weights: FloatArray) -> float:
    rows = weights > 0
    scaled = (features[rows] - weights @ features) * np.sqrt(weights[rows, None])
    return float(svds(scaled, k=1, tol=1e-2, random_state=0)[1][0] ** 2)


def _compute_clip_bounds(rows: FloatArray, threshold: float) -> FloatArray:
    """Return each row's ℓ∞ proximal bound, at which clipping removes `threshold` in total."""
    sums = np.sort(np.abs(rows), axis=1)[:, ::-1].cumsum(axis=1)
    candidates = (sums - threshold) / np.arange(1, rows.shape[1] + 1)
    bounds: FloatArray = candidates.max(axis=1, keepdims=True, initial=0)
    return bounds
