"""The solvers: dictionary learning and the lasso."""

from importlib.util import find_spec

from tools.benchmark_speed.measurements import format_cost, format_speedup, run_job
from tools.common.tables import format_records
from tools.common.timing import Measurement, select_fastest
from tools.common.workspace import Workspace

ITERATION_COUNT = 10
# The video count, the repeat count, and the number of iterations that scikit-learn is timed on.
DICTIONARY_CASES = [(500, 1, 10), (1000, 2, 10), (5000, 1, 2)]


def time_dictionary(workspace: Workspace) -> str:
    shape, records = _get_shape(workspace), []
    for video_count, repeat_count, timed_count in DICTIONARY_CASES[: workspace.get_size(3, 1)]:
        options = {"video_count": video_count, "max_iter": ITERATION_COUNT, **shape}
        run = _time_learner("eventsift", repeat_count, options)
        partial_run = _time_learner("scikit_learn", 1, options | {"max_iter": timed_count})
        baselines = {"scikit-learn": partial_run.extrapolate(ITERATION_COUNT / timed_count)}
        if find_spec("spams"):
            options["core_count"] = workspace.core_count
            baselines["SPAMS"] = _time_learner("spams", repeat_count, options)
        records.append(
            {
                "videos": f"{video_count:,}",
                "eventsift": format_cost(run),
                **{name: format_cost(baselines.get(name)) for name in ("SPAMS", "scikit-learn")},
                "speedup over the faster": format_speedup(run, select_fastest(baselines.values())),
            }
        )
    caption = (
        f"{shape['size']:,} dimensions, {shape['atom_count']} atoms, {ITERATION_COUNT} iterations, "
        "synthetic. Our time includes the Gram matrix and the atoms. Memory includes the input."
    )
    return format_records(records, caption)


def time_lasso(workspace: Workspace) -> str:
    shape, count, records = _get_shape(workspace), workspace.get_size(2000, 50), []
    cases = [(count, True), (count, False), (count // 10, False)]
    for video_count, reduced in cases[: workspace.get_size(3, 1)]:
        options = {"video_count": video_count, "reduced": reduced, **shape}
        runs = {
            solver: run_job("lasso.time_solver", solver=solver, **options).exclude_setup()
            for solver in ("eventsift", "lasso_cd", "lasso_lars")
        }
        run, *baselines = runs.values()
        records.append(
            {
                "videos": f"{video_count:,}",
                "timed": "the solver alone" if reduced else f"from {shape['size']:,}-d vectors",
                **{name: format_cost(each) for name, each in runs.items()},
                "objectives": " / ".join(f"{r.metrics['objective']:.6f}" for r in runs.values()),
                "speedup over the faster": format_speedup(run, select_fastest(baselines)),
            }
        )
    caption = f"{shape['atom_count']} atoms, synthetic vectors, against `sparse_encode`."
    return format_records(records, caption)


def _get_shape(workspace: Workspace) -> dict[str, int]:
    return {"size": workspace.get_size(65_536, 256), "atom_count": workspace.get_size(100, 10)}


def _time_learner(name: str, repeat_count: int, options: dict[str, int]) -> Measurement:
    runs = (run_job(f"dictionary.time_{name}", **options) for _ in range(repeat_count))
    return select_fastest(run.exclude_setup() for run in runs)
