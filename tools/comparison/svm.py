"""SVM: linear, on the labeled videos."""

from typing import Self

from sklearn.svm import SVC

from eventsift.detector.arrays import FloatArray, IntArray
from tools.comparison.estimator import KernelClassifier
from tools.comparison.kernels import sum_kernels


class SVM(KernelClassifier):
    """Minimizes ½ ‖w‖² + C Σ hinge over the concatenated views, with LIBSVM."""

    def __init__(self, C: float = 10.0) -> None:
        self.C = C

    def fit(self, X: FloatArray, y: IntArray) -> Self:
        self.svm_ = SVC(kernel="precomputed", C=self.C).fit(sum_kernels(X), y)
        return self

    def decision_function(self, X: FloatArray) -> FloatArray:
        margins: FloatArray = self.svm_.decision_function(sum_kernels(X))
        return margins
