"""Validation of the arguments of `train_detectors`."""

from collections.abc import Mapping

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray, RowIndexable
from .errors import TrainingError
from .labels import EXCLUDED, IMPLIED, NEGATIVE, POSITIVE, UNLABELED
from .settings import Settings


def check_inputs(
    views: Mapping[str, RowIndexable],
    labels: IntArray,
    lengths: FloatArray,
    view_weights: Mapping[str, float],
    concept_ids: IntArray,
    similarities: FloatArray | None,
) -> None:
    """Raise a TrainingError unless the shapes and the label codes are consistent."""
    if labels.ndim != 2 or not labels.shape[1] or not views:
        raise TrainingError(f"Expected views and 2-D labels, got {list(views)}, {labels.shape}.")
    view_row_counts = {name: view.shape[0] for name, view in views.items()}
    if {len(lengths), len(concept_ids), *view_row_counts.values()} != {len(labels)}:
        raise TrainingError(
            f"Inconsistent row counts: labels={len(labels)}, lengths={len(lengths)}, "
            f"concept_ids={len(concept_ids)}, views={view_row_counts}."
        )
    if not all(0 < view_weights.get(name, 0) < np.inf for name in views):
        raise TrainingError(
            f"view_weights is {view_weights}, but must weight all of {list(views)}."
        )
    if len(invalid := labels[~np.isin(labels, (POSITIVE, NEGATIVE, UNLABELED, IMPLIED, EXCLUDED))]):
        raise TrainingError(f"labels contains the undefined code {invalid[0]}.")
    if similarities is not None:
        event_count, concept_count = similarities.shape
        if event_count != labels.shape[1] or concept_count <= concept_ids.max():
            raise TrainingError(
                f"concept_text_similarities has shape {similarities.shape}, expected "
                f"({labels.shape[1]}, {concept_ids.max() + 1})."
            )


def check_supervision(
    views: Mapping[str, RowIndexable],
    labels: IntArray,
    descriptions: Mapping[str, FloatArray],
    settings: Settings,
) -> BoolArray:
    """Check that each event has a positive or a description, and return which have the latter."""
    lacks_positives = ~(labels == POSITIVE).any(axis=0)
    is_described = np.zeros(labels.shape[1], bool)
    for name, vectors in descriptions.items():
        if settings.rule == "paper":
            raise TrainingError("rule='paper' does not support descriptions.")
        if name not in views:
            raise TrainingError(
                f"descriptions has the key {name!r}, expected one of {list(views)}."
            )
        shape = labels.shape[1], views[name].shape[1]
        if vectors.shape != shape or not np.isfinite(vectors).all():
            raise TrainingError(f"descriptions[{name!r}] must be a finite array of shape {shape}.")
        is_described |= vectors.any(axis=1)
    for event in np.flatnonzero(lacks_positives & ~is_described):
        raise TrainingError(f"Event number {event + 1} has no positive video.")
    for event in np.flatnonzero(lacks_positives & (labels == IMPLIED).any(axis=0)):
        raise TrainingError(f"Event number {event + 1} has implied negatives, but no positive.")
    return is_described
