"""Selection of an event's concepts by visual and textual similarity."""

import numpy as np

from .arrays import FloatArray, IntArray, RowIndexable
from .config import DetectorConfig
from .labels import POSITIVE, UNLABELED
from .lasso import solve_lasso
from .selection import compute_group_means, sample_indices


def select_concepts(
    features: RowIndexable,
    labels: IntArray,
    concept_ids: IntArray,
    text_similarities: FloatArray | None,
    config: DetectorConfig,
) -> list[dict[int, IntArray]]:
    """Return, per event, the unlabeled row indices of its best concepts by ID, best first.

    The arguments are as in `train_detectors`. Visual and textual similarity have equal weight. The
    visual one is a concept's coefficient in an elastic net that reconstructs the positives' mean
    from the concepts' means (after Yan et al., 2015).
    """
    ids = np.unique(concept_ids[concept_ids >= 0])
    if not len(ids):
        return [{} for _ in labels.T]
    groups = [
        sample_indices(concept_ids == i, config.concepts.max_samples_per_concept) for i in ids
    ]
    max_count = config.selection.max_positive_count
    positives = [sample_indices(mask, max_count) for mask in labels.T == POSITIVE]
    means = compute_group_means(features, groups + positives)
    means /= np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-12)
    gram, cosines = np.split((means @ means[: len(ids)].T).astype(np.float64), [len(ids)])
    gram += config.concepts.l2_penalty * np.eye(len(ids))
    similarities = _standardize_rows(solve_lasso(gram, cosines, penalty=config.concepts.l1_penalty))
    if text_similarities is not None:
        similarities += _standardize_rows(text_similarities[:, ids])
    # Many lasso coefficients are zero, so the cosine breaks ties.
    rankings = np.lexsort((-cosines, -similarities))[:, : config.concepts.concept_count]
    return [
        {int(ids[i]): groups[i][event_labels[groups[i]] == UNLABELED] for i in ranking}
        for ranking, event_labels in zip(rankings, labels.T, strict=True)
    ]


def _standardize_rows(rows: FloatArray) -> FloatArray:
    deviations = rows - rows.mean(axis=1, keepdims=True)
    return np.asarray(deviations / np.maximum(deviations.std(axis=1, keepdims=True), 1e-12))
