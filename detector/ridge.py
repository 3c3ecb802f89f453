"""Weighted kernel ridge regression, whose held-out scores need no refitting."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .arrays import FloatArray, IntArray
from .cancellation import poll_cancellation
from .training_set import TrainingSet

# A sample of less weight changes no score, and is left out of the linear system.
MIN_WEIGHT = 1e-3
MAX_DIRECT_SIZE = 64


@dataclass(frozen=True)
class Ridge:
    """The linear system of the `active` rows of `samples`."""

    samples: TrainingSet
    active: IntArray
    factor: FloatArray  # F, where Fᵀ F is the inverse of the kernel plus the diagonal `noise`
    noise: FloatArray

    @classmethod
    def factorize(cls, samples: TrainingSet, weights: FloatArray, penalty: float) -> Self:
        """Invert the system of `samples` with these `weights`, `penalty` and an intercept."""
        poll_cancellation()
        active = np.flatnonzero(weights > MIN_WEIGHT)
        system, noise = samples.gram[active].take(active, axis=1), penalty / weights[active]
        system += 1
        system[np.diag_indices(len(active))] += noise
        factor = np.zeros_like(system)
        _factorize_inverse(system, factor, float(noise.min(initial=np.inf)))
        return cls(samples, active, factor, noise)

    def compute_held_out_scores(self, targets: FloatArray) -> FloatArray:
        """Regress on `targets`, and return each score without its near-duplicate group."""
        coefficients = np.zeros(len(targets))
        coefficients[self.active] = (
            self.factor @ targets[self.active].astype(self.factor.dtype) @ self.factor
        )
        fitted = (
            self.samples.gram @ coefficients.astype(self.samples.gram.dtype) + coefficients.sum()
        )
        return np.asarray(fitted - self.compute_optimism(coefficients))

    def compute_optimism(self, coefficients: FloatArray) -> FloatArray:
        """Return what each sample's group adds to its score under the dual `coefficients`.

        That is the score of the part of the group that the other samples do not span. It is exact
        for this regression's own coefficients, and approximate for those of a similar detector.
        """
        active, group_ids = self.active, self.samples.duplicate_group_ids
        optimism = np.zeros(len(coefficients))
        inverse_diagonal = np.einsum("ij,ij->j", self.factor, self.factor)
        optimism[active] = coefficients[active] * (1 / inverse_diagonal - self.noise)
        grouped = np.flatnonzero(np.bincount(group_ids)[group_ids[active]] > 1)
        inverse_rows = self.factor[:, grouped].T @ self.factor
        for group_id in np.unique(group_ids[active[grouped]]):
            is_member = group_ids[active[grouped]] == group_id
            indices, rows = grouped[is_member], inverse_rows[is_member]
            correction = np.linalg.solve(rows[:, indices], coefficients[active[indices]]) @ rows
            members = np.flatnonzero(group_ids == group_id)
            optimism[members] = (self.samples.gram[members][:, active] + 1) @ correction
        return optimism


def _factorize_inverse(matrix: FloatArray, output: FloatArray, min_eigenvalue: float) -> None:
    """Write F to the zero `output`, such that Fᵀ F inverts the positive definite `matrix`.

    F is the inverse of a block Cholesky factor: inverting `matrix` itself by blocks is unstable in
    float32. Only rounding errors can put an eigenvalue below `min_eigenvalue`.
    """
    if len(matrix) <= MAX_DIRECT_SIZE:
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        output[:] = (eigenvectors / np.sqrt(np.maximum(eigenvalues, min_eigenvalue))).T
        return
    head, tail = np.s_[: len(matrix) // 2], np.s_[len(matrix) // 2 :]
    first, second = output[head, head], output[tail, tail]
    _factorize_inverse(matrix[head, head], first, min_eigenvalue)
    coupling = matrix[tail, head] @ first.T
    _factorize_inverse(matrix[tail, tail] - coupling @ coupling.T, second, min_eigenvalue)
    output[tail, head] = -second @ (coupling @ first)
