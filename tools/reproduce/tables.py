"""The results as CSV files, and the paper's claims as a Markdown table."""

from pathlib import Path

import numpy as np

from tools.common.tables import format_ratio, format_table, write_table
from tools.reproduce.studies import (
    BASELINES,
    RULES,
    SUPERVISED_SUFFIX,
    SWEEPS,
    VLAD_SUFFIX,
    Results,
)


def write_tables(results: Results, directory: Path) -> None:
    write_table(directory / "table.csv", *_build_main_table(results))
    rows = (
        [method, condition, event, ap[i, j]]
        for method, ap in results.ap.items()
        for i, condition in enumerate(results.conditions)
        for j, event in enumerate(results.events)
    )
    write_table(directory / "events.csv", ["method", "condition", "event", "AP"], rows)
    rows = ([results.events[i], j, value] for (i, j), value in np.ndenumerate(results.objectives))
    write_table(directory / "convergence.csv", ["event", "iteration", "objective"], rows)
    rows = (
        [parameter, setting, rule, value]
        for parameter, curves in results.sensitivity.items()
        for rule, curve in curves.items()
        for setting, value in zip(SWEEPS[parameter], curve, strict=True)
    )
    write_table(directory / "sensitivity.csv", ["parameter", "value", "rule", "mAP"], rows)
    rows = (
        [condition, count, rule, value]
        for condition, curves in results.unlabeled_curves.items()
        for rule, curve in curves.items()
        for count, value in zip(results.unlabeled_counts, curve, strict=True)
    )
    write_table(directory / "pool.csv", ["condition", "videos", "rule", "mAP"], rows)


def format_summary(results: Results) -> str:
    """Format Table 1 and the tests of the paper's claims. Intervals are over the events."""
    event_ap = {name: ap.mean(axis=0) for name, ap in results.ap.items()}
    best = max(BASELINES, key=lambda name: event_ap[name].mean())
    baseline_ap = np.array([results.ap[name][-1] for name in BASELINES])

    def format_gain(name: str, baseline: str) -> str:
        return format_ratio(event_ap[name] - event_ap[baseline], event_ap[baseline])

    def format_top_two_count(name: str) -> str:
        ranks = np.sum(baseline_ap > results.ap[name][-1], axis=0)
        return f"{np.sum(ranks < 2)} of {len(results.events)}"

    claims = [
        ["over the SVM", *(format_gain(rule, "SVM") for rule in RULES)],
        ["on VLAD alone", *(format_gain(r + VLAD_SUFFIX, "SVM" + VLAD_SUFFIX) for r in RULES)],
        [f"over the best comparison method, {best}", *(format_gain(rule, best) for rule in RULES)],
        ["from the unlabeled set", *(format_gain(r, r + SUPERVISED_SUFFIX) for r in RULES)],
        [f"events in the top two, {results.conditions[-1]}", *map(format_top_two_count, RULES)],
    ]
    changes = np.diff(results.objectives)
    return (
        f"{format_table(*_build_main_table(results))}\n\n"
        f"{format_table(['relative gain in mAP', *RULES], claims)}\n\n"
        f"The objective increased in {np.sum(changes > 0)} of {changes.size} iterations."
    )


def _build_main_table(results: Results) -> tuple[list[str], list[list[str]]]:
    return ["method", *results.conditions, "mean"], [
        [name, *(f"{value:.1f}" for value in (*ap.mean(axis=1), ap.mean()))]
        for name, ap in results.ap.items()
    ]
