"""The sections on thresholds and prevalence. Each uses the tasks with the most positives."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.metrics import precision_recall_curve

from eventsift.detector.arrays import BoolArray, FloatArray
from tools.benchmark_accuracy.tables import Cells, format_columns
from tools.common.benchmark import Benchmark
from tools.common.methods import Method, TaskResult

PREVALENCES = (0.005, 0.05, 0.3)
RICH_PREVALENCES = (0.05, 0.3, 0.6)


def measure_absent_events(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate detection in the test clips, if the unlabeled set lacks the event."""

    def measure(benchmark: Benchmark) -> Cells:
        results = benchmark.get_results(Method(unlabeled=0))
        return format_rates(benchmark, results) | {"estimate": _format_estimate(results)}

    return format_columns(benchmarks, measure)


def measure_rich_sets(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate detection after training without negatives, by the unlabeled set's prevalence."""

    def measure(benchmark: Benchmark) -> Cells:
        cells: Cells = {}
        for prevalence in RICH_PREVALENCES:
            results = benchmark.get_results(Method(unlabeled=prevalence, negatives="none"))
            cells |= format_rates(benchmark, results, f"{prevalence:.0%} positive: ")
        return cells

    return format_columns(benchmarks, measure)


def measure_missing_background(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate detection after training on the positives of one or two events alone."""

    def measure(benchmark: Benchmark) -> Cells:
        methods = {"one event: ": Method(unlabeled="none", negatives="none")}
        if len(benchmark.corpus.events) > 1:
            methods["two events: "] = Method(unlabeled="none", negatives="pair")
        cells: Cells = {}
        for prefix, method in methods.items():
            cells |= format_rates(benchmark, benchmark.get_results(method), prefix)
        return cells

    return format_columns(benchmarks, measure)


def measure_prevalence(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate the estimated prevalence and F1, by the prevalence of the unlabeled set."""
    return format_columns(benchmarks, lambda benchmark: format_prevalences(benchmark, Method()))


def measure_blank_clips(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate the detections in blank clips, under the default and every earlier detector."""

    def measure(benchmark: Benchmark) -> Cells:
        benchmark.get_all_results(Method())
        results = benchmark.get_detector_results()
        scores = np.array([result.scores[len(benchmark.corpus.paths) :] for result in results])
        is_detected = scores >= [[result.threshold] for result in results]
        return {
            "detectors": f"{len(results):,}",
            "those that detect a blank clip": f"{is_detected.any(axis=1).sum():,}",
            "highest score": f"{scores.max():.2f}",
        }

    return format_columns(benchmarks, measure)


def format_rates(benchmark: Benchmark, results: Sequence[TaskResult], prefix: str = "") -> Cells:
    """Return the mAP, recall and false-alarm rate of `results`, under titles with `prefix`."""
    recall, false_alarm_rate = benchmark.compute_rates(results)
    return {
        f"{prefix}mAP": f"{benchmark.compute_ap(results).mean():.1f}",
        f"{prefix}recall": f"{recall:.0%}",
        f"{prefix}false alarms": f"{false_alarm_rate:.2%}",
    }


def format_prevalences(
    benchmark: Benchmark, method: Method, shot_count: int | None = None
) -> Cells:
    """Return the median estimate and the F1 of `method` with `shot_count` positives.

    The test clips are weighted to each prevalence. One that is too rare for the corpus is omitted.
    """
    cells, corpus = {}, benchmark.corpus
    for prevalence in PREVALENCES:
        actual = np.median(
            [
                np.mean(corpus.labels[corpus.get_unlabeled_set(task, prevalence)] == task.event)
                for task in benchmark.get_tasks(shot_count)
            ]
        )
        if actual > 2 * prevalence:
            continue
        results = benchmark.get_results(replace(method, unlabeled=prevalence), shot_count)
        pairs = [
            compute_weighted_f1(y_true, scores, scores >= result.threshold, prevalence)
            for result in results
            for y_true, scores in [benchmark.get_test_scores(result)]
        ]
        f1, best_f1 = np.mean(pairs, axis=0)
        title = f"{100 * prevalence:g}% positive"
        cells[f"{title}: estimate (actual)"] = f"{_format_estimate(results)} ({actual:.2%})"
        cells[f"{title}: F1 (of the best)"] = f"{f1:.2f} ({f1 / best_f1:.0%})"
    return cells


def compute_class_weights(y_true: BoolArray, prevalence: float) -> FloatArray:
    """Return weights with a sum of 1, of which the positives of `y_true` have `prevalence`."""
    return np.where(y_true, prevalence / y_true.sum(), (1 - prevalence) / (~y_true).sum())


def compute_weighted_f1(
    y_true: BoolArray, scores: FloatArray, is_detected: BoolArray, prevalence: float
) -> tuple[float, float]:
    """Return the F1 of `is_detected`, and the best F1 of `scores`, at `prevalence`."""
    weights = compute_class_weights(y_true, prevalence)
    precisions, recalls, _ = precision_recall_curve(y_true, scores, sample_weight=weights)
    return (
        float(2 * weights[y_true & is_detected].sum() / (weights[is_detected].sum() + prevalence)),
        np.max(2 * precisions * recalls / np.maximum(precisions + recalls, 1e-12)),
    )


def _format_estimate(results: Sequence[TaskResult]) -> str:
    return f"{np.median([result.prevalence for result in results]):.2%}"
