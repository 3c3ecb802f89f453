"""The results as SVG figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tools.reproduce.studies import BASELINES, RULES, SWEEPS, Results

# Light for the comparison methods and dark for ours, so that they differ in grayscale too.
COLORS = dict(
    zip(
        (*BASELINES, *RULES),
        ("#bbbbbb", "#88ccee", "#99ddbb", "#ddcc77", "#ccaadd", "#ffbbaa", "#cc3311", "#003377"),
        strict=True,
    )
)


def write_figures(results: Results, directory: Path) -> None:
    plots = {
        "events": _plot_events,
        "convergence": _plot_convergence,
        "sensitivity": _plot_sensitivity,
        "pool": _plot_unlabeled_curves,
    }
    # Event names are not parsed as math, and the output is deterministic.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "fixed"}):
        for name, plot in plots.items():
            figure = Figure(figsize=(10, 3.2), layout="constrained")
            plot(results, figure)
            figure.savefig(directory / f"{name}.svg", metadata={"Date": None, "Creator": None})


def _plot_events(results: Results, figure: Figure) -> None:
    figure.set_figheight(4.2)
    axes, positions = figure.add_subplot(), np.arange(len(results.events))
    width = 1 / (len(COLORS) + 2)
    for index, (name, color) in enumerate(COLORS.items()):
        shift = (index - (len(COLORS) - 1) / 2) * width
        axes.bar(positions + shift, results.ap[name][-1], width, color=color, label=name)
    axes.set_xticks(positions, results.events, rotation=30, ha="right", rotation_mode="anchor")
    axes.set(ylabel=f"AP (%), {results.conditions[-1]}", xlim=(-0.6, len(positions) - 0.4))
    figure.legend(loc="outside upper center", ncols=len(COLORS), frameon=False, columnspacing=1)


def _plot_convergence(results: Results, figure: Figure) -> None:
    figure.set_figwidth(6)
    axes = figure.add_subplot()
    relative = results.objectives / results.objectives[:, :1]
    axes.plot(relative.T, color=COLORS["paper rule"], linewidth=0.7)
    axes.set(xlabel="iteration", ylabel="objective ÷ initial objective")
    axes.set_title(f"A line for each event, {results.sweep_condition}")


def _plot_sensitivity(results: Results, figure: Figure) -> None:
    for index, (parameter, curves) in enumerate(results.sensitivity.items()):
        axes = figure.add_subplot(1, len(SWEEPS), index + 1)
        _plot_curves(axes, SWEEPS[parameter], curves)
        axes.set(
            xlabel=parameter.replace("gamma", "γ"), ylabel=f"mAP (%), {results.sweep_condition}"
        )
    figure.axes[0].legend()


def _plot_unlabeled_curves(results: Results, figure: Figure) -> None:
    for index, (condition, curves) in enumerate(results.unlabeled_curves.items()):
        axes = figure.add_subplot(1, len(results.conditions), index + 1)
        _plot_curves(axes, results.unlabeled_counts, curves)
        axes.set(xlabel="unlabeled videos", ylabel=f"mAP (%), {condition}")
    figure.axes[0].legend()


def _plot_curves(axes: Axes, values: Sequence[float], curves: Mapping[str, list[float]]) -> None:
    for (rule, curve), marker in zip(curves.items(), "so", strict=True):
        axes.plot(curve, marker=marker, color=COLORS[rule], label=rule)
    axes.set_xticks(range(len(values)), [f"{value:g}" for value in values])
