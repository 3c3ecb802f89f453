"""The scikit-learn estimator beside logistic regression, on the data that scikit-learn bundles."""

import time
from collections.abc import Sequence

import numpy as np
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler

from eventsift import RobustDictionaryClassifier
from eventsift.detector.arrays import FloatArray, IntArray
from tools.common.benchmark import Benchmark
from tools.common.tables import format_table

DATA_SETS = ("digits", "breast_cancer", "wine", "iris")
FOLD_COUNT = 4
LABELED_FRACTION = 0.1


def compare_estimators(_: Sequence[Benchmark]) -> str:
    """Tabulate cross-validated accuracy on standardized columns, with all labels and with few."""
    columns = []
    for name in DATA_SETS:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=0).split(X, y)
        columns.append([_measure_fold(X, y, train, test) for train, test in folds])
    rows = (
        [title, *(f"{np.mean([fold[title] for fold in folds]):.1f}" for folds in columns)]
        for title in columns[0][0]
    )
    return format_table(["accuracy", *DATA_SETS], rows)


def _measure_fold(X: FloatArray, y: IntArray, train: IntArray, test: IntArray) -> dict[str, float]:
    X = StandardScaler().fit(X[train]).transform(X)
    few, _ = train_test_split(train, train_size=LABELED_FRACTION, stratify=y[train], random_state=0)
    start_time = time.process_time()
    classifier = RobustDictionaryClassifier().fit(X[train], y[train])
    cpu_seconds, prefix = time.process_time() - start_time, f"{LABELED_FRACTION:.0%} of labels"
    partial_y = np.where(np.isin(train, few), y[train], -1)
    classifiers = {
        "all labels: LogisticRegression": LogisticRegression().fit(X[train], y[train]),
        "all labels: eventsift": classifier,
        f"{prefix}: LogisticRegression": LogisticRegression().fit(X[few], y[few]),
        f"{prefix}: eventsift": RobustDictionaryClassifier().fit(X[few], y[few]),
        "the same with the other rows unlabeled": RobustDictionaryClassifier().fit(
            X[train], partial_y
        ),
    }
    accuracies = {title: 100 * c.score(X[test], y[test]) for title, c in classifiers.items()}
    return accuracies | {"CPU seconds to fit all labels": cpu_seconds}
