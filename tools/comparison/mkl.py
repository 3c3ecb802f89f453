"""Multiple kernel learning. With a weight θₘ ≥ 0 for each kernel, and groups g of them:

    min  ½ Σₘ ‖wₘ‖² / θₘ  +  C Σᵢ hinge(yᵢ f(xᵢ))        with Σ_g ‖θ_g‖₂ ≤ 1

One group gives ℓ2 multiple kernel learning, which keeps every kernel; several groups compete, and
uninformative ones get weight 0. The solver alternates between LIBSVM and the closed form for θ.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.svm import SVC

from eventsift.detector.arrays import BoolArray, FloatArray, IntArray

MAX_ITER = 100
# The duality gap at which it stops, as a fraction of the first term.
TOLERANCE = 0.01


@dataclass(frozen=True)
class MKLModel:
    weights: FloatArray  # θ
    coefficients: FloatArray  # yᵢ αᵢ, for each training video
    intercept: float
    objective: float

    def decision_function(self, kernels: FloatArray) -> FloatArray:
        """Return the margins for `kernels` of shape (videos, training videos, kernels)."""
        return np.asarray(self.coefficients @ kernels @ self.weights + self.intercept)


def fit_mkl(
    kernels: FloatArray, y_true: BoolArray, C: float, groups: IntArray | None = None
) -> MKLModel:
    """Fit `kernels` (n, n, k), with group indices `groups` (k,); by default one group."""
    groups = np.zeros(kernels.shape[-1], int) if groups is None else groups
    weights = _solve_weights(np.ones(len(groups)), groups)
    for _ in range(MAX_ITER):
        svm = SVC(kernel="precomputed", C=C).fit(kernels @ weights.astype(kernels.dtype), y_true)
        support, duals = svm.support_, svm.dual_coef_[0]
        quadratic_terms = np.maximum(duals @ (duals @ kernels[np.ix_(support, support)]), 1e-12)
        coefficients = np.bincount(support, duals, len(y_true)).astype(float)
        objective = float(np.abs(duals).sum() - weights @ quadratic_terms / 2)
        model = MKLModel(weights, coefficients, float(svm.intercept_[0]), objective)
        if np.bincount(groups, quadratic_terms**2).max() ** 0.5 < (1 + TOLERANCE) * (
            weights @ quadratic_terms
        ):
            break
        weights = _solve_weights(weights**2 * quadratic_terms, groups)
    return model


def _solve_weights(squared_norms: FloatArray, groups: IntArray) -> FloatArray:
    """Return the θ that minimizes Σ ‖wₘ‖² / θₘ under the constraint."""
    roots = np.cbrt(np.maximum(squared_norms, 1e-30))
    group_norms = np.sqrt(np.bincount(groups, roots**2))
    group_weights = group_norms**1.5 / np.sum(group_norms**1.5)
    weights: FloatArray = roots * (group_weights / group_norms)[groups]
    return weights
