"""How often an audit's intervals cover the truth, in simulated collections."""

from collections.abc import Callable
from functools import partial

import numpy as np

from eventsift.detector.arrays import BoolArray, FloatArray
from eventsift.web.audit_statistics import Estimate, Posterior, compute_stratum_edges, sample_ranks
from tools.benchmark_serve.context import Context
from tools.common.tables import format_table

PREVALENCES = (0.005, 0.05)
RESULT_COUNT = 10_000
MAX_SEPARATION, MAX_INVISIBLE_FRACTION = 5.0, 0.3

# Returns a score for each result, given which are positive, and a threshold.
type ScoreSampler = Callable[[BoolArray, np.random.Generator], tuple[FloatArray, float]]


def measure_coverage(context: Context) -> str:
    samplers: dict[str, ScoreSampler] = {
        "DATA's detectors": partial(_resample_scores, _score_test_clips(context)),
        "normal scores": sample_normal_scores,
    }
    rows = [
        [name, f"{prevalence:.1%}", *simulate_audits(sampler, prevalence, context.run_count)]
        for name, sampler in samplers.items()
        for prevalence in PREVALENCES
    ]
    header = ["scores", "prevalence", "count covered", "precision covered", "recall covered"]
    return format_table([*header, "median count interval / truth", "median error"], rows)


def simulate_audits(sample_scores: ScoreSampler, prevalence: float, run_count: int) -> list[str]:
    """Return the cells that summarize `run_count` audits at `prevalence` of `sample_scores`."""
    rng, coverages, ratios = np.random.default_rng(0), [], []
    positive_count = round(prevalence * RESULT_COUNT)
    for _ in range(run_count):
        is_positive = rng.permutation(RESULT_COUNT) < positive_count
        scores, threshold = sample_scores(is_positive, rng)
        is_positive = is_positive[np.argsort(-scores, kind="stable")]
        detected_count = int(np.count_nonzero(scores >= threshold))
        edges = compute_stratum_edges(RESULT_COUNT, detected_count)
        answers = is_positive[np.concatenate(sample_ranks(edges, 1, rng))].astype(np.int64)
        posterior = Posterior(np.diff(edges), np.ones_like(answers), answers)
        cutoff, found = int(edges.searchsorted(detected_count)), is_positive[:detected_count].sum()
        coverages.append(
            [
                _covers(posterior.estimate_count(), positive_count),
                _covers(posterior.estimate_precision(cutoff), found / max(1, detected_count)),
                _covers(posterior.estimate_recall(cutoff), found / positive_count),
            ]
        )
        ratios.append(np.divide(posterior.estimate_count(), positive_count))
    low, _, high = np.median(ratios, axis=0)
    error = np.median([abs(value - 1) for _, value, _ in ratios])
    cells = [f"{fraction:.1%}" for fraction in np.nanmean(coverages, axis=0)]
    return [*cells, f"{low:.2f} to {high:.2f}", f"{error:.0%}"]


def sample_normal_scores(
    is_positive: BoolArray, rng: np.random.Generator
) -> tuple[FloatArray, float]:
    """Return the scores of a detector from useless to excellent, which misses some positives."""
    is_visible = rng.random(len(is_positive)) > rng.uniform(0, MAX_INVISIBLE_FRACTION)
    shifts = rng.uniform(0, MAX_SEPARATION) * (is_positive & is_visible)
    return shifts + rng.standard_normal(len(is_positive)), rng.uniform(1.5, 3.5)


def _covers(estimate: Estimate | None, truth: float) -> float:
    """Return whether `estimate` covers `truth`, or NaN if the page would show none."""
    return np.nan if estimate is None else float(estimate.low <= truth <= estimate.high)


def _score_test_clips(context: Context) -> list[tuple[FloatArray, FloatArray, float]]:
    """Return the scores of the test positives and negatives, and the threshold, of some tasks."""
    corpus = context.corpus
    detectors: list[tuple[FloatArray, FloatArray, float]] = []
    for task in (task for task in corpus.tasks if task.draw == corpus.tasks[0].draw):
        model = context.train_on_rows(task.event, task.labeled_rows)
        scores = model.score(context.test_features).values[:, 0]
        is_positive = corpus.labels[corpus.get_split("test")] == task.event
        detectors.append((scores[is_positive], scores[~is_positive], model.events[0].threshold))
    return detectors


def _resample_scores(
    detectors: list[tuple[FloatArray, FloatArray, float]],
    is_positive: BoolArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, float]:
    positives, negatives, threshold = detectors[rng.integers(len(detectors))]
    # Interpolated quantiles avoid long runs of tied scores.
    levels = rng.random(len(is_positive))
    scores = np.where(is_positive, np.quantile(positives, levels), np.quantile(negatives, levels))
    return scores, threshold
