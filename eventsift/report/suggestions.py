"""Active learning: which results to annotate next."""

import numpy as np
from numpy.typing import NDArray


def rank_suggestions(
    scores: NDArray[np.float64], threshold: float, is_labeled: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Return the indices of the `scores` where `is_labeled` is False, most informative first.

    They alternate between the highest score, which is a new positive or the worst false positive,
    and the score nearest `threshold`, which is the most uncertain.
    """
    candidates = np.flatnonzero(~is_labeled)
    by_score = np.argsort(-scores[candidates], kind="stable")
    by_uncertainty = np.argsort(np.abs(scores[candidates] - threshold), kind="stable")
    ranks = np.minimum(2 * np.argsort(by_score), 2 * np.argsort(by_uncertainty) + 1)
    return candidates[np.argsort(ranks)]
