"""MKTL: multiple kernel transfer learning (after Luo, Tommasi and Caputo, 2011)."""

from typing import Self

import numpy as np

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.labels import POSITIVE
from tools.comparison.estimator import FIRST_CONCEPT, KernelClassifier, get_concept_labels
from tools.comparison.mkl import fit_mkl
from tools.comparison.svm import SVM


class MKTL(KernelClassifier):
    """ℓ2 multiple kernel learning over each view, and over the score of each prior.

    A prior is an SVM that separates one concept's videos from the other concepts'. The priors'
    kernels are divided by their number, or together they would outweigh the views.
    """

    uses_concepts = True

    def __init__(self, C: float = 10.0) -> None:
        self.C = C

    def fit(self, X: FloatArray, y: IntArray) -> Self:
        self.is_concept_ = is_concept = y >= FIRST_CONCEPT
        concepts = get_concept_labels(y)
        concept_kernels, labeled = X[np.ix_(is_concept, is_concept)], X[~is_concept]
        self.priors_ = [
            SVM().fit(concept_kernels, y[is_concept] == c) for c in concepts if len(concepts) > 1
        ]
        scores = self._compute_prior_scores(labeled)
        self.mean_scores_ = scores.mean(axis=0)
        self.centered_scores_ = scores - self.mean_scores_
        self.model_ = fit_mkl(self._compute_kernels(labeled), y[~is_concept] == POSITIVE, self.C)
        return self

    def decision_function(self, X: FloatArray) -> FloatArray:
        return self.model_.decision_function(self._compute_kernels(X))

    def _compute_prior_scores(self, X: FloatArray) -> FloatArray:
        scores = [prior.decision_function(X[:, self.is_concept_]) for prior in self.priors_]
        return np.array(scores, X.dtype).reshape(-1, len(X)).T

    def _compute_kernels(self, X: FloatArray) -> FloatArray:
        priors = (self._compute_prior_scores(X) - self.mean_scores_)[
            :, None
        ] * self.centered_scores_
        return np.dstack([X[:, ~self.is_concept_], priors / max(len(self.priors_), 1)])
