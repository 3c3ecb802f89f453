"""A batched lasso solver on precomputed inner products."""

import numpy as np

from .arrays import BoolArray, FloatArray
from .cancellation import poll_cancellation

ITERATIONS_PER_CHECK = 4
MAX_CHECK_COUNT = 1000
# ½ is plain ADMM, and any value below 1 converges.
RELAXATION = 0.85
# Eigenvalues below this fraction of the largest are rounding errors from duplicate atoms.
MIN_EIGENVALUE_RATIO = 1e-6


def solve_lasso(
    atom_gram: FloatArray, products: FloatArray, *, penalty: float, tolerance: float = 1e-6
) -> FloatArray:
    """Return the codes (n, r) that minimize ‖x − a D‖² + `penalty` ‖a‖₁ for each sample x.

    atom_gram: (r, r) D Dᵀ, where the rows of D are the atoms.
    products: (n, r) X Dᵀ.
    tolerance: a sample has converged when an iteration changes no code by more than this.

    This is relaxed ADMM in Douglas–Rachford form. All samples share one matrix inverse, but each
    stops separately, so its codes do not depend on the batch. The same objective in
    `sklearn.decomposition.sparse_encode` has alpha = penalty / 2.
    """
    result = np.zeros(products.shape)
    eigenvalues, eigenvectors = np.linalg.eigh(atom_gram)
    nonzero = eigenvalues[eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues.max(initial=0)]
    if not len(nonzero):
        return result
    rho = np.median(nonzero)
    inverse = (eigenvectors / (eigenvalues + rho)) @ eigenvectors.T
    reflection = RELAXATION * (2 * rho * inverse - np.eye(len(inverse)))
    threshold = penalty / 2 / rho

    # The codes are the soft-thresholded states.
    active, states = np.arange(len(products)), products @ inverse
    offsets = 2 * RELAXATION * states
    for _ in range(MAX_CHECK_COUNT):
        poll_cancellation()
        for _ in range(ITERATIONS_PER_CHECK):
            reflected = np.clip(states, -threshold, threshold)
            reflected *= -2
            reflected += states
            step = reflected @ reflection
            step += offsets
            step -= RELAXATION * states
            states += step
        result[active] = states
        is_active = np.abs(step).max(axis=1) > tolerance
        if not is_active.any():
            break
        active, offsets, states = active[is_active], offsets[is_active], states[is_active]
    result -= np.clip(result, -threshold, threshold)
    return result


def compute_lasso_margins(
    atom_gram: FloatArray, products: FloatArray, class_masks: BoolArray, penalty: float
) -> FloatArray:
    """Return e₂ − e₁, where eₖ = ‖x − a Dₖ‖² for the lasso codes a on the atoms `class_masks[k]`.

    `atom_gram`, `products` and `penalty` are as in `solve_lasso`.
    """
    explained = []
    for mask in class_masks:
        gram, class_products = atom_gram[np.ix_(mask, mask)], products[:, mask]
        codes = solve_lasso(gram, class_products, penalty=penalty)
        explained.append(np.einsum("ij,ij->i", codes, 2 * class_products - codes @ gram))
    margins: FloatArray = explained[0] - explained[1]
    return margins
