"""EODL: event-oriented dictionary learning (after Yan et al., 2015)."""

from typing import Self

import numpy as np

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.labels import NEGATIVE, POSITIVE
from eventsift.detector.lasso import solve_lasso
from eventsift.detector.settings import Settings
from tools.comparison.estimator import KernelClassifier, get_concept_labels
from tools.comparison.kernels import compute_principal_axes, sum_kernels

# λ at a penalty of 1.
PENALTY_UNIT = 0.01
CLASSIFIER_RIDGE = 0.1
CONCEPT_NEGATIVE_COUNT = 200
LASSO_TOLERANCE = 1e-4


class EODL(KernelClassifier):
    """A dictionary Dₜ and a classifier wₜ on its codes Aₜ for the event, and for each concept:

        min  Σₜ ‖Xₜ − Aₜ Dₜ‖² + coupling ‖Xₜ − Aₜ D P‖² + λ ‖Aₜ‖₁ + ‖yₜ − Aₜ wₜ‖² + ridge ‖wₜ‖²

    The dictionary D, in the subspace with the orthonormal rows P, is shared by all. Atom norms
    are at most 1. Xₜ holds the task's samples (y = 1) and negatives (y = 0). No step of the
    alternation raises the objective. A new video is coded without the classifier's term.
    """

    tuned_parameter = "penalty"
    uses_concepts = True

    def __init__(
        self,
        penalty: float = 1.0,
        coupling: float = 0.1,
        subspace: int = 32,
        max_iter: int = 3,
        random_state: int = 0,
    ) -> None:
        self.penalty = penalty
        self.coupling = coupling
        self.subspace = subspace
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: FloatArray, y: IntArray) -> Self:
        gram = sum_kernels(X)
        self.axes_ = compute_principal_axes(gram)
        features = gram @ self.axes_
        classes = [POSITIVE, *get_concept_labels(y)]
        members, initial_rows = self._select_task_rows(gram, y, classes)
        samples: list[FloatArray] = [features[rows] for rows in members]
        targets = [1.0 * (y[rows] == label) for rows, label in zip(members, classes, strict=True)]

        self.dictionaries_ = _project_to_unit_ball(features[initial_rows])
        self.classifiers_ = 1.0 * (y[initial_rows] == np.array(classes)[:, None])
        self.subspace_ = np.eye(features.shape[1])[-self.subspace :]  # Variance increases by axis.
        self.shared_ = self.dictionaries_.mean(axis=0) @ self.subspace_.T
        self.objectives_: list[float] = []
        for _ in range(self.max_iter):
            codes = [self._compute_codes(t, samples[t], targets[t]) for t in range(len(classes))]
            self._update_parameters(samples, targets, codes)
            self.objectives_.append(self._compute_objective(samples, targets, codes))
        return self

    def decision_function(self, X: FloatArray) -> FloatArray:
        margins: FloatArray = (
            self._compute_codes(0, sum_kernels(X) @ self.axes_) @ self.classifiers_[0] - 0.5
        )
        return margins

    def _select_task_rows(
        self, gram: FloatArray, y: IntArray, classes: list[int]
    ) -> tuple[list[IntArray], IntArray]:
        """Return each task's rows, and its initial atoms: its class, then hard negatives."""
        rng = np.random.default_rng(self.random_state)
        negatives = np.flatnonzero(y == NEGATIVE)
        negatives = negatives[np.argsort(-gram[y == POSITIVE].mean(axis=0)[negatives])]
        class_rows = [rng.permutation(np.flatnonzero(y == label)) for label in classes]
        members = [np.append(rows, negatives[:CONCEPT_NEGATIVE_COUNT]) for rows in class_rows]
        members[0] = np.append(class_rows[0], negatives)
        count = min(len(class_rows[0]), Settings.atoms // 2)
        initial_rows = [np.append(np.resize(rows, count), negatives) for rows in class_rows]
        return members, np.array([rows[: Settings.atoms] for rows in initial_rows])

    def _compute_codes(
        self, task: int, samples: FloatArray, targets: FloatArray | None = None
    ) -> FloatArray:
        atoms, shared = self.dictionaries_[task], self.shared_ @ self.subspace_
        gram = atoms @ atoms.T + self.coupling * shared @ shared.T
        products = samples @ (atoms + self.coupling * shared).T
        if targets is not None:
            gram += np.outer(self.classifiers_[task], self.classifiers_[task])
            products += np.outer(targets, self.classifiers_[task])
        return solve_lasso(
            gram, products, penalty=self.penalty * PENALTY_UNIT, tolerance=LASSO_TOLERANCE
        )

    def _update_parameters(
        self, samples: list[FloatArray], targets: list[FloatArray], codes: list[FloatArray]
    ) -> None:
        code_grams = np.array([task_codes.T @ task_codes for task_codes in codes])
        correlations = np.array(
            [task_codes.T @ rows for task_codes, rows in zip(codes, samples, strict=True)]
        )
        self.dictionaries_ = _update_atoms(self.dictionaries_, code_grams, correlations)
        regularized = code_grams + CLASSIFIER_RIDGE * np.eye(len(self.shared_))
        for task, task_codes in enumerate(codes):
            self.classifiers_[task] = np.linalg.solve(regularized[task], targets[task] @ task_codes)
        correlation = correlations.sum(axis=0)
        self.shared_ = _update_atoms(
            self.shared_, code_grams.sum(axis=0), correlation @ self.subspace_.T
        )
        left, _, right = np.linalg.svd(self.shared_.T @ correlation, full_matrices=False)
        self.subspace_ = left @ right

    def _compute_objective(
        self, samples: list[FloatArray], targets: list[FloatArray], codes: list[FloatArray]
    ) -> float:
        total = CLASSIFIER_RIDGE * np.sum(self.classifiers_**2)
        for task, task_codes in enumerate(codes):
            total += np.sum((samples[task] - task_codes @ self.dictionaries_[task]) ** 2)
            total += self.coupling * np.sum(
                (samples[task] - task_codes @ self.shared_ @ self.subspace_) ** 2
            )
            total += np.sum((targets[task] - task_codes @ self.classifiers_[task]) ** 2)
            total += self.penalty * PENALTY_UNIT * np.abs(task_codes).sum()
        return float(total)


def _update_atoms(
    atoms: FloatArray, code_grams: FloatArray, correlations: FloatArray
) -> FloatArray:
    """Take a projected gradient step on ‖X − A D‖², given AᵀA and AᵀX."""
    curvatures = np.abs(code_grams).sum(axis=-1, keepdims=True) + 1e-12
    return _project_to_unit_ball(atoms + (correlations - code_grams @ atoms) / curvatures)


def _project_to_unit_ball(atoms: FloatArray) -> FloatArray:
    scaled: FloatArray = atoms / np.maximum(np.linalg.norm(atoms, axis=-1, keepdims=True), 1)
    return scaled
