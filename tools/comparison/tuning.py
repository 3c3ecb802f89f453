"""The cross-validation that eventsift applies to γ, for any comparison method."""

import numpy as np
from sklearn.base import clone

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.labels import POSITIVE
from eventsift.detector.training_set import TrainingSet
from eventsift.detector.validation import NEVER_HELD_OUT, assign_folds, select_candidate
from tools.comparison.estimator import FIRST_CONCEPT, KernelClassifier


def compute_folds(gram: FloatArray, y: IntArray) -> IntArray:
    """Return eventsift's folds for `gram` and `y`. Concept videos are never held out."""
    is_labeled = y < FIRST_CONCEPT
    samples = TrainingSet.from_gram(gram[np.ix_(is_labeled, is_labeled)], y[is_labeled])
    folds = np.full(len(y), NEVER_HELD_OUT)
    folds[is_labeled] = assign_folds(samples, DEFAULT_CONFIG.validation)
    return folds


def fit_tuned(
    method: KernelClassifier, X: FloatArray, y: IntArray, folds: IntArray
) -> KernelClassifier:
    """Fit a clone of `method`. Its parameter changes only if a grid value is clearly better."""
    is_held_out, config = folds != NEVER_HELD_OUT, DEFAULT_CONFIG.validation
    y_true, best = y[is_held_out] == POSITIVE, getattr(method, method.tuned_parameter)
    if y_true.any():
        values = list(dict.fromkeys([best, *config.gammas]))
        margins = np.zeros((len(values), len(y)))
        for fold in np.unique(folds[is_held_out]):
            train = folds != fold
            X_train, X_test = X[np.ix_(train, train)], X[np.ix_(~train, train)]
            for row, value in zip(margins, values, strict=True):
                row[~train] = _fit_clone(method, value, X_train, y[train]).decision_function(X_test)
        best = values[select_candidate(y_true, margins[:, is_held_out], 0, config)]
    return _fit_clone(method, best, X, y)


def _fit_clone(
    method: KernelClassifier, value: float, X: FloatArray, y: IntArray
) -> KernelClassifier:
    fitted: KernelClassifier = clone(method).set_params(**{method.tuned_parameter: value}).fit(X, y)
    return fitted
