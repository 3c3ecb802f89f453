"""Whether scores are probabilities, and whether the expected AP is the actual one."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from eventsift.detector.arrays import BoolArray, FloatArray
from eventsift.detector.metrics import compute_average_precision
from tools.benchmark_accuracy.tables import Cells, format_columns
from tools.common.benchmark import Benchmark
from tools.common.methods import Method

SCORE_BINS = list(pairwise((0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1)))
MIN_BIN_COUNT = 10


def measure_reliability(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate and plot the fraction of positives by score, at the most positives."""
    path = benchmarks[0].cache_directory / "reliability.svg"
    _write_diagrams(benchmarks, path)
    return f"{format_columns(benchmarks, _measure)}\n\nThe diagrams are in {path}."


def _measure(benchmark: Benchmark) -> Cells:
    bins = _get_bins(benchmark)
    cells = {
        f"positives at scores of {low} to {high}": f"{y.mean():.1%} of {len(y):,}" if len(y) else ""
        for (low, high), (y, _) in zip(SCORE_BINS, bins, strict=True)
    }
    results = benchmark.get_results(Method())
    pairs = [
        (r.diagnostics.expected_ap, compute_average_precision(*benchmark.get_test_scores(r)))
        for r in results
        if r.diagnostics and r.diagnostics.expected_ap is not None
    ]
    cells["tasks with an expected AP"] = f"{len(pairs)} of {len(results)}"
    if pairs:
        expected, actual = 100 * np.mean(pairs, axis=0)
        cells["their expected (actual) mAP"] = f"{expected:.0f} ({actual:.0f})"
    return cells


def _get_bins(benchmark: Benchmark) -> list[tuple[BoolArray, FloatArray]]:
    """Return the ground truth and the scores in each of `SCORE_BINS`, over all tasks."""
    pairs = map(benchmark.get_test_scores, benchmark.get_results(Method()))
    y_true, scores = map(np.concatenate, zip(*pairs, strict=True))
    masks = ((scores > low) & (scores <= high) for low, high in SCORE_BINS)
    return [(y_true[mask], scores[mask]) for mask in masks]


def _write_diagrams(benchmarks: Sequence[Benchmark], path: Path) -> None:
    figure = Figure(figsize=(2 * len(benchmarks) + 0.4, 2.4), layout="constrained")
    all_axes = figure.subplots(1, len(benchmarks), sharey=True, squeeze=False)[0]
    for axes, benchmark in zip(all_axes, benchmarks, strict=True):
        points = [(s.mean(), y.mean()) for y, s in _get_bins(benchmark) if len(y) >= MIN_BIN_COUNT]
        axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=1)
        axes.plot(*zip(*points, strict=True), color="#003377", marker="o", markersize=4)
        axes.set(title=benchmark.name, xlabel="score", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    all_axes[0].set_ylabel("fraction of positives")
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
