"""A scikit-learn adapter over `train_detectors` and `DetectorBank`, for any feature matrix."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_consistent_length, column_or_1d, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .arrays import BoolArray, FloatArray, IntArray
from .config import DetectorConfig, DuplicateConfig, SelectionConfig
from .diagnostics import EventDiagnostics
from .errors import TrainingError
from .inference import DetectorBank
from .labels import NEGATIVE, POSITIVE, UNLABELED
from .selection import sample_indices
from .settings import Rule, Settings
from .training import train_detectors

FLOAT_TYPES = (np.float64, np.float32, np.float16)
MINUS_ONE_PATTERN = re.compile(r"\s*-1(\.0*)?\s*")
PREDICTION_BATCH_ROWS = 4096
MIN_CALIBRATION_COUNT = 5  # of each class
MAX_LANDMARK_COUNT = 256  # of the kernel view
# In a generic matrix, a row's norm is informative, and only equal rows are duplicates.
CONFIG = DetectorConfig(
    normalize_rows=False,
    duplicates=DuplicateConfig(near_ratio=0),
    selection=SelectionConfig(max_similar_count=250, max_random_count=250),
)


@dataclass(frozen=True)
class _TransformedRows:
    """`transform(matrix)`, which has `column_count` columns, computed on demand."""

    matrix: FloatArray
    transform: Callable[[FloatArray], FloatArray]
    column_count: int

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.matrix), self.column_count

    def __getitem__(self, indices: IntArray, /) -> FloatArray:
        return self.transform(self.matrix[indices])


class RobustDictionaryClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Semi-supervised classifier on a robust dictionary, with y = −1 for unlabeled rows.

    More than two classes are learned one-vs-rest. A row has two views: its standardized columns,
    and their Gaussian kernel features.

    Parameters
    ----------
    rule, gamma, p, q, labelled_share, atoms
        As in `Settings`.
    minus_one : {None, "unlabeled", "class"}
        The meaning of −1. By default it marks unlabeled rows, but y with only −1 and 1 is rejected
        as ambiguous. With "unlabeled", such y is learned as 1 against an unlabeled class 0.

    Attributes
    ----------
    classes_ : the labels that can be predicted
    gammas_ : (k,) the γ of each detector: one for the second of two classes, else one per class
    coef_ : (k, n_features) the linear view's part of the log odds, per unit of each column of X.
        It is None under the paper's rule, which is not linear.
    prevalences_ : (k,) the fraction of positives that the probabilities assume
    pseudo_positives_, outliers_, suspected_label_errors_ : for each detector, row indices of X
    """

    def __init__(
        self,
        *,
        rule: Rule = Settings.rule,
        gamma: float | None = Settings.gamma,
        p: float = Settings.p,
        q: float = Settings.q,
        labelled_share: float = Settings.labelled_share,
        atoms: int = Settings.atoms,
        minus_one: Literal["unlabeled", "class"] | None = None,
    ) -> None:
        self.rule = rule
        self.gamma = gamma
        self.p = p
        self.q = q
        self.labelled_share = labelled_share
        self.atoms = atoms
        self.minus_one = minus_one

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` (n_samples, n_features) and `y` (n_samples,), and return self."""
        matrix, targets = validate_data(self, X, y, dtype=FLOAT_TYPES)
        is_unlabeled = self._find_unlabeled(targets)
        options = {name: value for name, value in self.get_params().items() if name != "minus_one"}
        has_unlabeled = bool(is_unlabeled.any()) and Settings(**options).labelled_share < 1
        self.classes_ = _find_classes(targets[~is_unlabeled], has_unlabeled)
        positive_classes = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        labels = np.where(targets[:, None] == positive_classes, POSITIVE, NEGATIVE)
        labels[is_unlabeled] = UNLABELED
        positives, negatives = (labels == POSITIVE).sum(axis=0), (labels == NEGATIVE).sum(axis=0)
        self._fit_views(matrix)
        sizes = {"linear": matrix.shape[1], "kernel": self._kernel.n_components}
        transforms = {"linear": self._standardize, "kernel": self._compute_kernel_features}
        bank, diagnostics = train_detectors(
            {name: _TransformedRows(matrix, transforms[name], sizes[name]) for name in sizes},
            labels,
            lengths=np.ones(len(labels)),
            view_weights=dict.fromkeys(sizes, 1),
            settings=Settings(**options, prevalence=0.5 if negatives.any() else None),
            config=CONFIG,
        )
        if negatives.any():
            bank = bank.with_operating_point(prevalence=positives / (positives + negatives))
            bank = _recalibrate(bank, diagnostics, labels)
        self._bank, self.prevalences_ = replace(bank, support_limits=None), bank.prevalences
        self.gammas_ = np.array([event.gamma for event in diagnostics])
        self.pseudo_positives_ = [event.pseudo_positives for event in diagnostics]
        self.outliers_ = [event.outliers for event in diagnostics]
        self.suspected_label_errors_ = [event.suspected_label_errors for event in diagnostics]
        self.coef_ = None
        if bank.class_masks is None:
            scale = bank.normalizer.view_normalizers["linear"].scale / self._scaler.scale_
            directions = bank.normalizer.split_views(bank.directions)["linear"]
            self.coef_ = bank.gains[:, None] * directions * scale
        return self

    def decision_function(self, X: ArrayLike) -> FloatArray:
        """Return log odds for `X`: (n_samples,) for two classes, else (n_samples, n_classes)."""
        check_is_fitted(self)
        matrix = validate_data(self, X, dtype=FLOAT_TYPES, reset=False)
        batches = (matrix[rows] for rows in gen_batches(len(matrix), PREDICTION_BATCH_ROWS))
        log_odds: FloatArray = np.vstack(list(map(self._compute_log_odds, batches)))
        return log_odds[:, 0] if len(self.classes_) == 2 else log_odds

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the class probabilities (n_samples, n_classes) of `X`."""
        return np.asarray(softmax(log_expit(self._compute_class_log_odds(X)), axis=1))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the most probable class for each row of `X`."""
        class_indices = self._compute_class_log_odds(X).argmax(axis=1)
        return np.asarray(self.classes_[class_indices])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labeled rows of `X` and `y`, under any `sample_weight`."""
        predictions, targets = self.predict(X), column_or_1d(y)
        check_consistent_length(predictions, targets, sample_weight)
        is_labeled = np.asarray((targets != -1) | (self.minus_one == "class"))
        if not is_labeled.any():
            raise TrainingError("y contains no labels: every row is marked -1.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[is_labeled]
        pair = targets[is_labeled].tolist(), predictions[is_labeled].tolist()
        return float(accuracy_score(*pair, sample_weight=weights))

    def _fit_views(self, matrix: FloatArray) -> None:
        is_row = np.ones(len(matrix), bool)
        rows = matrix[sample_indices(is_row, CONFIG.selection.max_normalizer_count)]
        self._scaler = StandardScaler().set_output(transform="default").fit(rows.astype(np.float64))
        # Two standardized rows have a mean squared distance of 2 per column.
        self._kernel = Nystroem(
            gamma=0.5 / matrix.shape[1],
            n_components=min(MAX_LANDMARK_COUNT, len(rows)),
            random_state=0,
        )
        self._kernel.set_output(transform="default").fit(self._standardize(rows))

    def _standardize(self, rows: FloatArray) -> FloatArray:
        return np.asarray(self._scaler.transform(rows.astype(np.float64)))

    def _compute_kernel_features(self, rows: FloatArray) -> FloatArray:
        return np.asarray(self._kernel.transform(self._standardize(rows)))

    def _compute_log_odds(self, rows: FloatArray) -> FloatArray:
        views = {"linear": self._standardize(rows), "kernel": self._compute_kernel_features(rows)}
        return self._bank.compute_log_odds(views, np.ones(len(rows)))

    def _compute_class_log_odds(self, X: ArrayLike) -> FloatArray:
        log_odds = self.decision_function(X)
        return np.column_stack([-log_odds, log_odds]) if log_odds.ndim == 1 else log_odds

    def _find_unlabeled(self, targets: NDArray[Any]) -> BoolArray:
        if self.minus_one not in (None, "unlabeled", "class"):
            raise TrainingError(
                f"minus_one is {self.minus_one!r}, but must be None, 'unlabeled' or 'class'"
            )
        if self.minus_one == "class":
            return np.zeros(len(targets), bool)
        values = set(targets.tolist())
        for value in values:
            if isinstance(value, str) and MINUS_ONE_PATTERN.fullmatch(value):
                raise TrainingError(
                    f"y contains the text {value!r}. Mark unlabeled rows with the number -1, in an "
                    "array of dtype object, or pass minus_one='class'."
                )
        if self.minus_one is None and values == {-1, 1}:
            raise TrainingError(
                "y contains only -1 and 1, which is ambiguous. Pass minus_one='class' if -1 marks "
                "negatives, or minus_one='unlabeled' if it marks rows without a label."
            )
        return np.asarray(targets == -1)


def _recalibrate(
    bank: DetectorBank, diagnostics: list[EventDiagnostics], labels: IntArray
) -> DetectorBank:
    """Refit the log odds of `bank` to its held-out margins, where `labels` are enough for that.

    The bank's own calibration assumes the score distributions of rare events in video.
    """
    gains, offsets = bank.gains.copy(), bank.offsets.copy()
    for event, (rows, margins, weights) in enumerate(each.held_out for each in diagnostics):
        is_labeled, is_positive = labels[rows, event] != UNLABELED, labels[rows, event] == POSITIVE
        if min(is_positive.sum(), (is_labeled & ~is_positive).sum()) >= MIN_CALIBRATION_COUNT:
            unit = bank.gains[event] / bank.slopes[event]
            z_scores = (margins[is_labeled, None] - bank.background_margins[event]) * unit
            fit = LogisticRegression().fit(z_scores, is_positive[is_labeled], weights[is_labeled])
            gains[event], offsets[event] = max(fit.coef_.item(), 0) * unit, fit.intercept_.item()
    return replace(bank, gains=gains, offsets=offsets)


def _find_classes(targets: NDArray[Any], has_unlabeled: bool) -> NDArray[Any]:
    if not len(targets):
        raise TrainingError("y contains no labels: every row is marked -1.")
    check_classification_targets(targets)
    classes = np.unique(targets)
    if has_unlabeled and classes.tolist() == [1]:
        return np.array([0, 1], classes.dtype)
    if len(classes) < 2:
        raise TrainingError(f"y contains only one class, {classes[0]}, but two are required.")
    return classes
