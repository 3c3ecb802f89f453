import numpy as np
import pytest

from eventsift.web.audit_statistics import Posterior, compute_stratum_edges, sample_ranks


@pytest.mark.parametrize(
    ("result_count", "detected_count"),
    [(1, 0), (60, 7), (61, 61), (74, 9), (100, 95), (10_000, 0), (10_000, 3), (10**6, 50_000)],
)
def test_strata_partition_results_at_threshold(result_count, detected_count):
    edges = compute_stratum_edges(result_count, detected_count)
    assert (edges[0], edges[-1], len(edges) - 1) == (0, result_count, min(result_count, 60))
    assert detected_count in edges


def test_sample_ranks_draws_distinct_ranks_uniformly_in_each_stratum():
    rng, edges = np.random.default_rng(0), np.array([0, 1, 5])
    samples = [sample_ranks(edges, 2, rng) for _ in range(400)]
    assert all(first.tolist() == [0] and len(set(second)) == 2 for first, second in samples)
    assert np.bincount([second[0] for _, second in samples])[1:] == pytest.approx([100] * 4, abs=30)


def test_posterior_of_complete_sample_is_exact():
    ones = np.ones(5, int)
    posterior = Posterior(ones, ones, np.array([1, 1, 0, 1, 0]))
    assert posterior.estimate_count() == (3, 3, 3)
    assert posterior.estimate_precision(4) == (0.75,) * 3
    assert posterior.estimate_recall(2) == (2 / 3,) * 3
    assert (posterior.find_stratum_count(0.9), posterior.find_stratum_count(0.7)) == (2, 4)
    assert Posterior(ones, ones, 0 * ones).estimate_recall(2) is None


def test_count_interval_covers_truth_and_is_informative():
    rng, estimates = np.random.default_rng(0), []
    for _ in range(10):
        is_positive = np.arange(4000) < 200
        is_positive = is_positive[np.argsort(-rng.standard_normal(4000) - 3 * is_positive)]
        edges = compute_stratum_edges(4000, 150)
        answers = is_positive[np.concatenate(sample_ranks(edges, 1, rng))].astype(int)
        estimates.append(Posterior(np.diff(edges), np.ones(60, int), answers).estimate_count())
    low, value, high = np.transpose(estimates)
    assert np.count_nonzero((low <= 200) & (high >= 200)) >= 8
    assert np.median(value) == pytest.approx(200, rel=0.2) and np.median(high / low) < 3
