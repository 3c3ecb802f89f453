"""The base class of the comparison methods."""

from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.labels import NEGATIVE, POSITIVE

FIRST_CONCEPT = 2


class KernelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier on precomputed inner products, like SVC(kernel="precomputed").

    X: (videos, training videos, views), the products within each view.
    y: POSITIVE, NEGATIVE or, for a method that uses concepts, FIRST_CONCEPT + a concept's index.
    """

    tuned_parameter: ClassVar[str] = "C"  # the parameter that is cross-validated
    uses_concepts: ClassVar[bool] = False
    uses_segments: ClassVar[bool] = False
    classes_ = np.array([NEGATIVE, POSITIVE])

    def predict(self, X: FloatArray) -> IntArray:
        labels: IntArray = np.where(self.decision_function(X) > 0, POSITIVE, NEGATIVE)
        return labels


def get_concept_labels(y: IntArray) -> IntArray:
    return np.unique(y[y >= FIRST_CONCEPT])
