"""CSSMKL: class-specific sparse multiple kernel learning (after Liu, Gu et al., 2016)."""

from typing import Self

import numpy as np

from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.labels import POSITIVE
from tools.comparison.estimator import KernelClassifier
from tools.comparison.kernels import compute_variances
from tools.comparison.mkl import fit_mkl

# Of the Gaussian kernels, between unit vectors.
SQUARED_WIDTHS = (1.0, 4.0, 16.0)


class CSSMKL(KernelClassifier):
    """Multiple kernel learning with a group of Gaussian kernels for each view, and few groups.

    Each event is a class, with kernel weights of its own. Each view must have a constant norm.
    """

    def __init__(self, C: float = 10.0) -> None:
        self.C = C

    def fit(self, X: FloatArray, y: IntArray) -> Self:
        self.squared_norms_ = np.diagonal(X).mean(axis=-1)
        kernels = self._compute_gaussian_kernels(X)
        # Equal variances keep the weights from selecting kernels by their scale.
        self.scales_ = 1 / np.maximum(compute_variances(kernels), 1e-12)
        kernels *= self.scales_
        groups = np.repeat(np.arange(X.shape[-1]), len(SQUARED_WIDTHS))
        self.model_ = fit_mkl(kernels, y == POSITIVE, self.C, groups)
        self.view_weights_ = np.sqrt(np.bincount(groups, self.model_.weights**2))
        return self

    def decision_function(self, X: FloatArray) -> FloatArray:
        return self.model_.decision_function(self._compute_gaussian_kernels(X) * self.scales_)

    def _compute_gaussian_kernels(self, X: FloatArray) -> FloatArray:
        """Return the kernels minus 1, which an SVM ignores, to keep wide kernels precise."""
        exponents = (X / self.squared_norms_ - 1)[..., None] / np.array(SQUARED_WIDTHS, X.dtype)
        kernels: FloatArray = np.expm1(exponents, out=exponents).reshape(*X.shape[:2], -1)
        return kernels
