"""Multiple-instance reweighting: which segments of a long positive video show the event.

A bag is a matrix of normalized segments in time order, of which at least one is positive. What
bags have in common, and the background lacks, is the event: so a segment is weighted by its best
match in most other bags.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .arrays import BoolArray, FloatArray
from .cancellation import poll_cancellation
from .config import DetectorConfig

MIN_BAG_COUNT = 3  # with fewer, no bag can be held out
FOLD_COUNT = 5
MAX_REFERENCE_COUNT = 16  # bags in which a segment is matched


@dataclass(frozen=True)
class _Whitening:
    """Subtracts from a vector what ridge regression on the background explains of it."""

    mean: FloatArray
    background: FloatArray  # centered
    inverse: FloatArray

    @classmethod
    def fit(cls, background: FloatArray, penalty: float) -> _Whitening:
        centered = background - (mean := background.mean(axis=0))
        ridge = penalty * np.eye(len(centered), dtype=centered.dtype)
        return cls(mean, centered, np.linalg.inv(centered @ centered.T + ridge))

    def transform(self, rows: FloatArray) -> FloatArray:
        centered = rows - self.mean
        coefficients = centered @ self.background.T @ self.inverse
        return np.asarray(centered - coefficients @ self.background)


def compute_instance_weights(
    bags: Sequence[FloatArray], background: FloatArray, config: DetectorConfig
) -> list[FloatArray]:
    """Return weights that sum to 1 for the rows of each of `bags`, the positives of one event.

    The weights are uniform unless reweighting separates held-out bags better from `background`,
    which is a matrix of other segments with those of one video adjacent.
    """
    uniform_weights = [np.full(len(bag), 1 / len(bag), bag.dtype) for bag in bags]
    if min(len(bags), len(background)) < MIN_BAG_COUNT:
        return uniform_weights
    training_rows, test_rows = np.array_split(background, 2)
    whitening = _Whitening.fit(training_rows, config.weighting.ridge_penalty)
    matches = _compute_matches(bags, whitening)
    folds, gain = np.arange(len(bags)) % FOLD_COUNT, 0.0
    for fold in np.unique(folds):
        poll_cancellation()
        is_training = folds != fold
        for sign, weights in ((1, _reweight(matches, is_training, config)), (-1, uniform_weights)):
            means = [weights[index] @ bags[index] for index in np.flatnonzero(is_training).tolist()]
            (direction,) = whitening.transform(np.mean(means, axis=0, keepdims=True))
            scores = test_rows @ direction
            peaks = [_smooth(bag @ direction).max() for bag in bags[int(fold) :: FOLD_COUNT]]
            gain += sign * (np.array(peaks) - scores.mean()).sum() / (scores.std() or 1)
    if gain <= 0:
        return uniform_weights
    matches = _compute_matches(bags, _Whitening.fit(background, config.weighting.ridge_penalty))
    return _reweight(matches, np.ones(len(bags), bool), config)


def _compute_matches(bags: Sequence[FloatArray], whitening: _Whitening) -> list[FloatArray]:
    """Return, for each bag, the best whitened cosine of each row (axis 0) in each reference bag."""
    references, matches = [], []
    for index, bag in enumerate(bags):
        whitened = whitening.transform(bag)
        norms = np.sqrt(np.maximum(np.vecdot(whitened, bag - whitening.mean), 1e-12))[:, None]
        references += [(bag - whitening.mean) / norms] * (index < MAX_REFERENCE_COUNT)
        matches.append(whitened / norms)
    for index, whitened in enumerate(matches):
        poll_cancellation()
        matches[index] = np.column_stack([(whitened @ rows.T).max(axis=1) for rows in references])
    return matches


def _reweight(
    matches: Sequence[FloatArray], is_usable: BoolArray, config: DetectorConfig
) -> list[FloatArray]:
    """Return the softmax of each bag's median `matches` in the other bags that `is_usable` marks.

    Unlike a mean, the median ignores a scene that a few bags happen to share.
    """
    references = np.flatnonzero(is_usable[:MAX_REFERENCE_COUNT])
    scores = [np.median(m[:, references[references != i]], axis=1) for i, m in enumerate(matches)]
    scale = config.bags.temperature * (np.concatenate(scores).std() or 1)
    weights = [np.exp((each - each.max()) / scale) for each in map(_smooth, scores)]
    return [each / each.sum() for each in weights]


def _smooth(scores: FloatArray) -> FloatArray:
    """Average each of `scores` with its neighbors in time, since an event is contiguous."""
    padded = np.pad(scores, 1, mode="edge")
    return (padded[:-2] + 2 * scores + padded[2:]) / 4
