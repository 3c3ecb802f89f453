"""The commands that read stores, and the command line's start-up time."""

import re
import sys
from functools import partial

from eventsift.encoding.store.reader import read_recipe
from tools.benchmark_speed import stores
from tools.benchmark_speed.measurements import format_cost, format_speedup, run_job
from tools.benchmark_speed.stores import EVENT_COUNT, TINY, StoreSize
from tools.common.tables import format_number, format_records
from tools.common.timing import EVENTSIFT, run_command, select_fastest
from tools.common.workspace import Workspace


def time_train(workspace: Workspace) -> str:
    records = []
    for size in [TINY] if workspace.quick else [StoreSize(10, 40, 960), StoreSize(100, 1000, 5000)]:
        _, run = stores.train_model(workspace, size)
        fit = run_job(
            "svm.fit",
            store=stores.get_store(workspace, size),
            positives=list(range(size.positive_count)),
            negatives=list(range(size.positive_count, size.labeled_count)),
        ).exclude_setup()
        baseline = fit.extrapolate(EVENT_COUNT)
        records.append(
            {
                "positives, negatives, unlabeled": f"{EVENT_COUNT} × {size.positive_count}, "
                f"{size.negative_count:,}, {size.unlabeled_count:,}",
                "eventsift": format_cost(run),
                "LinearSVC": format_cost(baseline),
                "speedup": format_speedup(run, baseline),
            }
        )
    caption = (
        "The whole command, on synthetic vectors. LinearSVC has one fit per event, at C = 1, on "
        "the VLAD vectors of the labeled videos. The first was timed."
    )
    return format_records(records, caption)


def time_score(workspace: Workspace) -> str:
    (model, _), records = stores.train_model(workspace), []
    for size in [TINY] if workspace.quick else [StoreSize(0, 0, 4000), StoreSize(0, 0, 40_000)]:
        store = stores.get_store(workspace, size)
        columns = list(read_recipe(store).view_sizes)
        scan = select_fastest(
            run_job("scan.scan_store", store=store, columns=columns, batch_size=batch_size)
            for batch_size in (16, 64, 256)
        )
        run = select_fastest(
            stores.run_score(workspace, model, store) for _ in range(workspace.get_size(3, 1))
        )
        records.append(
            {
                "videos": f"{size.video_count:,}",
                "eventsift": format_cost(run),
                "scan": format_cost(scan),
                "videos/s": format_number(size.video_count / run.seconds),
                "time relative to the scan": f"{format_number(run.seconds / scan.seconds)}×",
            }
        )
    caption = (
        f"{EVENT_COUNT} events. Both are whole commands, with the store in the page cache. "
        "The scan only reads the vectors with Lance, at its best batch size."
    )
    return format_records(records, caption)


def time_segments(workspace: Workspace) -> str:
    (model, _), records = stores.train_model(workspace), []
    for hours in [1] if workspace.quick else [100, 1000]:
        write_store = partial(stores.write_segment_store, hours=hours)
        store = workspace.get_cached_input(f"segments_{hours}", write_store)
        byte_count = sum(path.stat().st_size for path in store.glob("segments/data/*"))
        records.append(
            {
                "hours": f"{hours:,}",
                "MB an hour": format_number(byte_count / 1e6 / hours),
                "score": format_cost(stores.run_score(workspace, model, store)),
                "--intervals": format_cost(
                    stores.run_score(workspace, model, store, "--intervals")
                ),
            }
        )
    return format_records(records, f"{EVENT_COUNT} events, as whole commands.")


def time_startup(workspace: Workspace) -> str:
    (model, _), (clip,) = stores.train_model(workspace), workspace.select_clips(1)
    rounds = [
        {
            "`--help`": run_command(EVENTSIFT, "--help"),
            "`import torch`": run_command(sys.executable, "-c", "import torch"),
            "`score`, one short raw clip": stores.run_score(workspace, model, clip),
        }
        for _ in range(workspace.get_size(7, 1))
    ]
    costs = {name: format_cost(select_fastest(runs[name] for runs in rounds)) for name in rounds[0]}
    store, labels = stores.get_store(workspace, TINY), stores.get_labels(workspace, TINY)
    for arguments in (
        ["train", store, "--labels", labels, "--out", workspace.make_output_path("new_model")],
        ["score", model, store, "--out", workspace.make_output_path("scores.csv")],
        ["info", store],
    ):
        run = run_command(sys.executable, "-X", "importtime", EVENTSIFT, *arguments)
        torch = "with torch" if re.search(r"\| +torch$", run.stderr, re.MULTILINE) else "no torch"
        costs[f"`{arguments[0]}` on a store of {TINY.video_count}"] = f"{format_cost(run)}, {torch}"
    records = [{"command": command, "cost": cost} for command, cost in costs.items()]
    return format_records(records, f"The first three are the best of {len(rounds)} runs.")
