"""Runs a solver over tasks, with a cache of the results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from eventsift.detector.arrays import FloatArray
from tools.common.cache import compute_digest, load_cached_values
from tools.common.corpus import Task
from tools.reproduce.inputs import Inputs

# A change to any of this code invalidates the cache.
SOURCE_PATTERNS = (
    "detector/*.py",
    "tools/comparison/*.py",
    "tools/common/methods.py",
    "tools/reproduce/solvers.py",
)

# Its repr is part of the cache key, and must include its settings.
type Solver = Callable[[Inputs, Task], list[float]]


@dataclass(frozen=True)
class Runner:
    inputs: Inputs
    cache_directory: Path
    job_count: int

    def run_tasks(self, solver: Solver, tasks: Sequence[Task]) -> FloatArray:
        """Return the values of `solver`, with one row for each of `tasks`."""
        jobs = (
            delayed(load_cached_values)(
                self.cache_directory
                / "results"
                / f"{compute_digest(self._key, solver, task)}.json",
                partial(solver, self.inputs, task),
            )
            for task in tasks
        )
        rows = Parallel(self.job_count, return_as="generator")(jobs)
        return np.array(list(tqdm(rows, "Training", len(tasks), leave=False, disable=None)))

    def compute_ap(self, solver: Solver, tasks: Sequence[Task]) -> FloatArray:
        """Return the AP of `solver` for each event, averaged over its `tasks`."""
        values, events = self.run_tasks(solver, tasks)[:, 0], np.array([t.event for t in tasks])
        return np.array([values[events == e].mean() for e in self.inputs.experiment.corpus.events])

    @cached_property
    def _key(self) -> str:
        root = Path(__file__).parents[2]
        code = [p.read_bytes() for pattern in SOURCE_PATTERNS for p in sorted(root.glob(pattern))]
        return compute_digest(self.inputs.cache_key, code)
