"""Selection of a bounded training set from any number of videos.

From too many negatives or unlabeled videos it keeps those most similar to the positives, which
determine the decision boundary, and a uniform sample of the rest, which locates the background.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray, RowIndexable
from .config import SelectionConfig
from .gram import combine_rows
from .labels import IMPLIED, NEGATIVE, POSITIVE, UNLABELED
from .space import NormalizedRows, Projection
from .view_grams import project_rows


@dataclass(frozen=True)
class Selection:
    indices: IntArray  # increasing
    sampling_weights: FloatArray  # the number of videos that each row represents

    def add_rows(self, *index_arrays: IntArray) -> Selection:
        """Return a copy that also contains the rows of `index_arrays`, with weight 1."""
        indices = np.concatenate([self.indices, *index_arrays])
        weights = np.append(self.sampling_weights, np.ones(len(indices) - len(self.indices)))
        order = np.argsort(indices)
        return Selection(indices[order], weights[order])


def create_keys(count: int, seed: int = 0) -> IntArray:
    """Return `count` pseudo-random row keys, of which the first ones do not depend on `count`."""
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64)


def sample_indices(mask: BoolArray, max_count: int, keys: IntArray | None = None) -> IntArray:
    """Return the sorted indices of the `max_count` rows of `mask` with the smallest `keys`.

    The default keys are fixed, so that events share rows.
    """
    indices, keys = np.flatnonzero(mask), create_keys(len(mask)) if keys is None else keys
    return np.sort(indices[np.argsort(keys[indices], kind="stable")[:max_count]])


def compute_group_means(features: RowIndexable, groups: list[IntArray]) -> FloatArray:
    """Return the mean of `features` over each index array in `groups`; zeros for an empty one."""
    indices = np.unique(np.concatenate(groups))
    coefficients = np.zeros((len(groups), len(indices)), np.float32)
    for weights, group in zip(coefficients, groups, strict=True):
        weights[np.searchsorted(indices, group)] = 1 / max(len(group), 1)
    return combine_rows(features, indices, coefficients)


def select_training_rows(
    features: NormalizedRows,
    labels: IntArray,
    in_unlabeled_set: BoolArray,
    text_directions: FloatArray | None,
    config: SelectionConfig,
    keys: IntArray,
) -> list[Selection]:
    """Select rows for each event (column of `labels`), in at most one pass over `features`.

    Unlabeled rows outside `in_unlabeled_set` are excluded. `text_directions` has a row per event.
    `keys` are as in `sample_indices`.
    """
    positives = [
        sample_indices(mask, config.max_positive_count, keys) for mask in labels.T == POSITIVE
    ]
    is_negative = (labels == NEGATIVE) | (labels == IMPLIED)
    strata = [is_negative, (labels == UNLABELED) & in_unlabeled_set[:, None]]
    max_count = config.max_similar_count + config.max_random_count
    is_ranked = np.logical_or.reduce(
        np.hstack([stratum & (stratum.sum(axis=0) > max_count) for stratum in strata]), axis=1
    )
    ranked_indices = np.flatnonzero(is_ranked)
    similarities = np.zeros(labels.shape, np.float32)
    if len(ranked_indices):
        background = sample_indices(np.ones(len(labels), bool), config.max_random_count, keys)
        means = compute_group_means(features, [*positives, background])
        directions = means[:-1] - means[-1]
        if text_directions is not None:
            positive_counts = np.array([[len(indices)] for indices in positives], np.float32)
            directions = directions * positive_counts + text_directions
        projection = Projection(features.normalizer, directions)
        terms = project_rows(projection, features.views, ranked_indices)
        similarities[ranked_indices] = terms.projections

    selections = []
    for event, positive_indices in enumerate(positives):
        weights = np.zeros(len(labels))
        weights[positive_indices] = 1
        for stratum in strata:
            weights += _subsample_stratum(stratum[:, event], similarities[:, event], keys, config)
        selections.append(Selection(np.flatnonzero(weights), weights[weights > 0]))
    return selections


def _subsample_stratum(
    mask: BoolArray, similarities: FloatArray, keys: IntArray, config: SelectionConfig
) -> FloatArray:
    """Return the sampling weight of each row, which is 0 if it is not selected."""
    indices = np.flatnonzero(mask)
    top = indices[np.argsort(-similarities[indices], kind="stable")[: config.max_similar_count]]
    weights = np.zeros(len(mask))
    weights[top] = 1
    is_remaining = mask & (weights == 0)
    sampled = sample_indices(is_remaining, config.max_random_count, keys)
    weights[sampled] = is_remaining.sum() / max(len(sampled), 1)
    return weights
