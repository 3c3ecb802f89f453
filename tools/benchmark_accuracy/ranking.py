"""The sections on average precision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from eventsift.detector.arrays import FloatArray
from eventsift.detector.config import DetectorConfig, Step
from eventsift.encoding.motion import MOTION_VIEW
from eventsift.encoding.store.quantization import VLAD_VIEW
from tools.benchmark_accuracy.tables import Cells, format_columns
from tools.common.benchmark import Benchmark
from tools.common.methods import MISLABELED_COUNT, Method
from tools.common.tables import format_mean

SVM = Method(classifier="SVM")
# The steps that the default tasks do not exercise. These run with the most positives.
STEP_CONDITIONS: dict[Step, tuple[str, Method]] = {
    "unlabeled negatives": ("with the event absent", Method(unlabeled=0)),
    "overlapping events": (
        "with one event twice",
        Method(unlabeled="none", negatives="overlapping"),
    ),
}


def compare_classifiers(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate mean mAP over the shot counts, and the default's mAP at each."""
    methods = {"SVM on the same features": SVM, "eventsift": Method()}
    if MOTION_VIEW in benchmarks[0].features.views:
        methods |= {
            f"{name}, no motion": replace(m, use_motion=False) for name, m in methods.items()
        }
    methods["eventsift, no unlabeled set"] = Method(unlabeled="none")
    if VLAD_VIEW in benchmarks[0].features.views:
        methods["SVM on VLAD"] = Method(classifier="VLAD SVM", unlabeled="none")

    def measure_shot_counts(benchmark: Benchmark) -> Cells:
        return {
            f"{name}, {count} positives": f"{benchmark.compute_ap(results).mean():.1f}"
            for name, method in (("SVM", SVM), ("eventsift", Method()))
            for count in benchmark.corpus.shot_counts
            if (results := benchmark.get_results(method, count))
        }

    by_shot_count = format_columns(benchmarks, measure_shot_counts)
    return f"{compare_methods(benchmarks, methods)}\n\n{by_shot_count}"


def compare_ablations(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate the mAP that each weighting step adds, under the condition that it is meant for."""

    def compute_gains(benchmark: Benchmark, step: Step) -> FloatArray:
        method = STEP_CONDITIONS[step][1] if step in STEP_CONDITIONS else Method()
        ablated = replace(method, config=DetectorConfig(disabled_steps=frozenset([step])))
        run = benchmark.get_results if step in STEP_CONDITIONS else benchmark.get_all_results
        return benchmark.compute_ap(run(method)) - benchmark.compute_ap(run(ablated))

    steps = {
        f"{step}, {STEP_CONDITIONS[step][0]}" if step in STEP_CONDITIONS else step: step
        for step in get_args(Step.__value__)
    }
    return format_columns(
        benchmarks,
        lambda b: {title: f"{compute_gains(b, step).mean():+.1f}" for title, step in steps.items()},
        mean={
            title: format_mean(*(compute_gains(benchmark, step) for benchmark in benchmarks))
            for title, step in steps.items()
        },
    )


def measure_label_errors(benchmarks: Sequence[Benchmark]) -> str:
    """Tabulate the change in mAP from two kinds of bad labels, at the most positives."""

    def measure(benchmark: Benchmark) -> Cells:
        cells = {}
        for name, method in (("SVM", SVM), ("eventsift", Method())):
            pairs = {
                f"{MISLABELED_COUNT} wrong positives": (method, replace(method, label_noise=True))
            }
            if len(benchmark.corpus.events) > 1:
                disjoint = replace(method, unlabeled="none", negatives="implied")
                pairs["one event twice"] = disjoint, replace(disjoint, negatives="overlapping")
            for title, pair in pairs.items():
                before, after = (benchmark.compute_ap(benchmark.get_results(m)) for m in pair)
                cells[f"{title}: {name}"] = f"{np.mean(after - before):+.1f}"
        is_listed = [
            row in result.diagnostics.suspected_label_errors
            for result in benchmark.get_results(Method(label_noise=True))
            for row in range(MISLABELED_COUNT)
            if result.diagnostics
        ]
        return cells | {"wrong positives that `train` lists": f"{np.mean(is_listed):.0%}"}

    return format_columns(benchmarks, measure)


def compare_methods(benchmarks: Sequence[Benchmark], methods: Mapping[str, Method]) -> str:
    """Tabulate the mean mAP of `methods`, and each one's paired difference from the first."""

    def compute_ap(benchmark: Benchmark, method: Method) -> FloatArray:
        return benchmark.compute_ap(benchmark.get_all_results(method))

    (_, baseline), *others = methods.items()
    differences = {
        name: format_mean(*(compute_ap(b, method) - compute_ap(b, baseline) for b in benchmarks))
        for name, method in others
    }
    return format_columns(
        benchmarks,
        lambda b: {name: f"{compute_ap(b, method).mean():.1f}" for name, method in methods.items()},
        difference=differences,
    )
