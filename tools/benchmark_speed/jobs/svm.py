"""The fit of a linear SVM for one event."""

import time
from pathlib import Path

import numpy as np
from sklearn.svm import LinearSVC

from eventsift.encoding.store.reader import Store


def fit(store: str, positives: list[int], negatives: list[int]) -> dict[str, float]:
    vectors = Store(Path(store)).read_vectors(np.array(positives + negatives), ["vlad"])["vlad"]
    examples = vectors.astype(np.float64)
    start_time = time.perf_counter()
    LinearSVC(C=1).fit(examples, np.arange(len(examples)) < len(positives))
    return {"work_seconds": time.perf_counter() - start_time}
