"""The studies: which method runs on which tasks. AP is in percent."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eventsift.detector.arrays import FloatArray
from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.settings import Settings
from tools.common.corpus import Task
from tools.comparison.cssmkl import CSSMKL
from tools.comparison.dmmtl import DMMTL
from tools.comparison.eodl import EODL
from tools.comparison.mkllva import MKLLVA
from tools.comparison.mktl import MKTL
from tools.comparison.svm import SVM
from tools.reproduce.runner import Runner, Solver
from tools.reproduce.solvers import BaselineSolver, ConvergenceSolver, DetectorSolver

BASELINES = ("SVM", "MKTL", "DMMTL", "MKLLVA", "EODL", "CSSMKL")
RULES = {"paper rule": Settings(rule="paper"), "centred rule": Settings(rule="centred")}
VLAD_SUFFIX = ", VLAD alone"
SUPERVISED_SUFFIX = ", no unlabeled set"
SWEEPS = {
    "p": (0.2, 0.5, 0.8, 1.2, 2.0),
    "q": (0.4, 0.8, 1.2, 1.6, 2.0),
    "gamma": DEFAULT_CONFIG.validation.gammas,
}
UNLABELED_FRACTIONS = (0.0, 0.125, 0.25, 0.5, 1.0)
# The paper's smaller condition, if the corpus has it.
SWEEP_CONDITION = "10Ex"

type Curves = dict[str, list[float]]  # mAP values by rule


@dataclass(frozen=True)
class Results:
    conditions: list[str]
    events: list[str]
    sweep_condition: str  # of `objectives` and `sensitivity`
    ap: dict[str, FloatArray]  # by method: (conditions, events)
    # The other fields use the first draw of each event.
    objectives: FloatArray  # (events, iterations + 1)
    sensitivity: dict[str, Curves]  # by parameter
    unlabeled_counts: list[int]
    unlabeled_curves: dict[str, Curves]  # by condition


def run_studies(runner: Runner, seed: int) -> Results:
    corpus, conditions = runner.inputs.experiment.corpus, runner.inputs.experiment.conditions
    first_draws = {name: _select_first_draws(tasks) for name, tasks in conditions.items()}
    condition = SWEEP_CONDITION if SWEEP_CONDITION in conditions else list(conditions)[-1]
    rules = {name: DetectorSolver(settings, seed=seed) for name, settings in RULES.items()}
    counts = [len(corpus.get_unlabeled_set(t)) for tasks in first_draws.values() for t in tasks]

    def sweep_setting(solver: DetectorSolver, name: str, value: float) -> float:
        changes: dict[str, Any] = {"gamma": DEFAULT_CONFIG.validation.default_gamma, name: value}
        solver = replace(solver, settings=replace(solver.settings, **changes))
        return float(runner.compute_ap(solver, first_draws[condition]).mean())

    def sweep_unlabeled(solver: DetectorSolver, tasks: list[Task]) -> list[float]:
        solvers = (replace(solver, unlabeled_fraction=value) for value in UNLABELED_FRACTIONS)
        return [float(runner.compute_ap(variant, tasks).mean()) for variant in solvers]

    return Results(
        conditions=list(conditions),
        events=corpus.events,
        sweep_condition=condition,
        ap={
            name: np.array([runner.compute_ap(solver, tasks) for tasks in conditions.values()])
            for name, solver in _build_solvers(rules, seed).items()
        },
        objectives=runner.run_tasks(ConvergenceSolver(seed=seed), first_draws[condition]),
        sensitivity={
            name: {rule: [sweep_setting(rules[rule], name, v) for v in values] for rule in rules}
            for name, values in SWEEPS.items()
        },
        unlabeled_counts=[round(fraction * np.mean(counts)) for fraction in UNLABELED_FRACTIONS],
        unlabeled_curves={
            name: {rule: sweep_unlabeled(solver, tasks) for rule, solver in rules.items()}
            for name, tasks in first_draws.items()
        },
    )


def _build_solvers(rules: dict[str, DetectorSolver], seed: int) -> dict[str, Solver]:
    methods = SVM(), MKTL(), DMMTL(), MKLLVA(), EODL(random_state=seed), CSSMKL()
    return {
        **dict(zip(BASELINES, map(BaselineSolver, methods), strict=True)),
        **rules,
        **{n + SUPERVISED_SUFFIX: replace(r, unlabeled_fraction=0.0) for n, r in rules.items()},
        "SVM" + VLAD_SUFFIX: BaselineSolver(SVM(), vlad_only=True),
        **{name + VLAD_SUFFIX: replace(rule, vlad_only=True) for name, rule in rules.items()},
    }


def _select_first_draws(tasks: list[Task]) -> list[Task]:
    return list({task.event: task for task in reversed(tasks)}.values())[::-1]
