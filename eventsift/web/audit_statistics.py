"""A stratified sample of a ranking, and what its labels imply about all the results.

The ranking is cut into strata that grow with the rank, and each round draws one result uniformly
from each, so that a result's probability is known. A stratum's positives are its size times its
rate. Sixty labels cannot give sixty rates, so neighbors share evidence: the log odds of the rate
are a random walk over the log of the rank, which tends to fall. Intervals are the posterior's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STRATUM_COUNT = 60
MAX_DETECTED_STRATA = 20
# Without it, the first few ranks would span as many doublings as all the others.
RANK_OFFSET = 10
PARTICLE_COUNT = 20_000
CREDIBLE_QUANTILES = (0.025, 0.5, 0.975)
# The prior, in log odds for each doubling of the rank. The rate falls by a first drift down to a
# knee, and by a second one below it: there lie the positives that the detector cannot see.
INITIAL_MEAN, INITIAL_STD = 0.0, 4.0
MAX_LOG_ODDS = 6.0
HEAD_DRIFTS, TAIL_DRIFTS, KNEES = (0.0, 4.0), (-0.1, 1.2), (-5.0, 0.0)
STEP_STD = 0.8
# Where a good detector's positives end, the rate falls abruptly to one of these log odds.
JUMPS_PER_DOUBLING, JUMP_TARGETS = 0.4, (-9.0, -1.0)

type Counts = NDArray[np.int64]


class Estimate(NamedTuple):
    """A posterior median, between the ends of its 95% interval."""

    low: float
    value: float
    high: float


class Posterior:
    """The positives in strata of `sizes`, given the `positive_counts` among `label_counts`."""

    def __init__(self, sizes: Counts, label_counts: Counts, positive_counts: Counts) -> None:
        self._edges = np.append(0, np.cumsum(sizes))
        self._has_positive, self._has_negative = positive_counts > 0, positive_counts < label_counts
        rng = np.random.default_rng(0)
        rates = _sample_rates(self._edges, label_counts, positive_counts, rng)
        counts = positive_counts + rng.binomial(sizes - label_counts, rates)
        self._cumulative = np.pad(np.cumsum(counts, axis=1), ((0, 0), (1, 0)))

    def estimate_count(self, first_stratum: int = 0) -> Estimate:
        """Return the number of positives from `first_stratum` on."""
        estimate = _summarize(self._cumulative[:, -1] - self._cumulative[:, first_stratum])
        return estimate if self._has_positive[first_stratum:].any() else estimate._replace(low=0)

    def estimate_precision(self, stratum_count: int) -> Estimate | None:
        """Return the precision of the first `stratum_count` strata, or None if that is 0."""
        if not (size := self._edges[stratum_count]):
            return None
        counterexamples = self._has_positive[:stratum_count], self._has_negative[:stratum_count]
        return _summarize_fraction(self._cumulative[:, stratum_count] / size, *counterexamples)

    def estimate_recall(self, stratum_count: int) -> Estimate | None:
        """Return the recall of the first `stratum_count` strata; None if no positive is likely."""
        found, total = self._cumulative[:, [stratum_count, -1]].T
        if not np.median(total):
            return None
        counterexamples = np.split(self._has_positive, [stratum_count])
        return _summarize_fraction(found[total > 0] / total[total > 0], *counterexamples)

    def find_stratum_count(self, precision: float) -> int | None:
        """Return the most strata whose estimated precision reaches `precision`, if any does."""
        medians = np.median(self._cumulative[:, 1:], axis=0) / self._edges[1:]
        return (
            int(reached[-1]) + 1 if len(reached := np.flatnonzero(medians >= precision)) else None
        )


def compute_stratum_edges(result_count: int, detected_count: int) -> Counts:
    """Return the ranks that delimit the strata of `result_count`. `detected_count` is one."""
    if result_count <= STRATUM_COUNT:
        return np.arange(result_count + 1)
    rest_count = result_count - detected_count
    head_count = min(detected_count, max(MAX_DETECTED_STRATA, STRATUM_COUNT - rest_count))
    edges = np.linspace(0, detected_count, head_count + 1).round().astype(int).tolist()
    for remaining in range(STRATUM_COUNT - head_count, 0, -1):
        start = edges[-1] + RANK_OFFSET
        growth = ((result_count + RANK_OFFSET) / start) ** (1 / remaining)
        edges.append(edges[-1] + max(1, round(start * (growth - 1))))
    return np.unique(np.minimum(edges, result_count))


def sample_ranks(edges: Counts, round_count: int, rng: np.random.Generator) -> list[Counts]:
    """Return, for each stratum between `edges`, a distinct rank for up to `round_count` rounds."""
    return [
        start + rng.choice(size, min(size, round_count), replace=False)
        for start, size in zip(edges[:-1], np.diff(edges), strict=True)
    ]


def _sample_rates(
    edges: Counts, label_counts: Counts, positive_counts: Counts, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return posterior rates of shape (n_particles, n_strata), from a bootstrap particle filter."""
    positions = np.log2((edges[:-1] + edges[1:]) / 2 + RANK_OFFSET)
    ranges = HEAD_DRIFTS, TAIL_DRIFTS, KNEES
    parameters = np.array([rng.uniform(*each, PARTICLE_COUNT) for each in ranges])
    paths = np.empty((len(positions), PARTICLE_COUNT))
    log_odds = rng.normal(INITIAL_MEAN, INITIAL_STD, PARTICLE_COUNT)
    log_weights = np.zeros(PARTICLE_COUNT)
    for stratum, step in enumerate(np.diff(positions, prepend=positions[0])):
        head_drift, tail_drift, knee = parameters
        log_odds -= step * np.where(log_odds > knee, head_drift, tail_drift)
        log_odds += STEP_STD * np.sqrt(step) * rng.standard_normal(PARTICLE_COUNT)
        is_jump = (log_odds > JUMP_TARGETS[1]) & (
            rng.random(PARTICLE_COUNT) < JUMPS_PER_DOUBLING * step
        )
        log_odds[is_jump] = rng.uniform(*JUMP_TARGETS, np.count_nonzero(is_jump))
        paths[stratum] = log_odds = log_odds.clip(max=MAX_LOG_ODDS)
        log_weights += positive_counts[stratum] * log_odds
        log_weights -= label_counts[stratum] * np.log1p(np.exp(log_odds))
        weights = np.exp(log_weights - np.max(log_weights))
        weights /= weights.sum()
        if 1 / (weights @ weights) < PARTICLE_COUNT / 2 or stratum == len(positions) - 1:
            kept = np.repeat(np.arange(PARTICLE_COUNT), rng.multinomial(PARTICLE_COUNT, weights))
            paths[: stratum + 1] = paths[: stratum + 1, kept]
            parameters, log_odds = parameters[:, kept], log_odds[kept]
            log_weights[:] = 0
    return np.asarray(1 / (1 + np.exp(-paths[:, ::5].T)))


def _summarize(draws: NDArray[np.float64] | Counts) -> Estimate:
    return Estimate(*np.quantile(draws, CREDIBLE_QUANTILES, method="nearest").tolist())


def _summarize_fraction(
    draws: NDArray[np.float64], excludes_zero: NDArray[np.bool_], excludes_one: NDArray[np.bool_]
) -> Estimate:
    """As with Jeffreys intervals, 0 and 1 are included unless a stratum's label excludes them."""
    low, value, high = _summarize(draws)
    return Estimate(low if excludes_zero.any() else 0, value, high if excludes_one.any() else 1)
