"""The time to the first page, and from a label to the new ranking."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from tools.benchmark_serve.client import Server, run_server
from tools.benchmark_serve.context import Context
from tools.benchmark_speed.stores import StoreSize, write_segment_store, write_store
from tools.common.tables import format_table
from tools.common.timing import time_call

LABEL_COUNT = 12
BROWSING_SECONDS = 10  # before the first label
# These are the page's.
FIRST_PAGE_SIZE, THUMBNAIL_REQUESTS, POLL_SECONDS = 12, 3, 0.1
SEGMENT_HOURS = 56  # 100,800 segments

type Item = dict[str, Any]


def measure_latency(context: Context) -> str:
    videos = partial(write_store, size=StoreSize(1, 0, 980))
    segments = partial(write_segment_store, hours=SEGMENT_HOURS)
    event = context.corpus.events[0]
    cases: dict[str, tuple[Path, Callable[[Item], bool] | None]] = {
        "DATA, with thumbnails": (context.store, lambda item: f"/{event}/" in item["path"]),
        "1,000 synthetic videos": (context.get_synthetic_store("videos", videos), None),
        "100,800 synthetic segments": (context.get_synthetic_store("segments", segments), None),
    }
    rows = [
        [name, *(f"{seconds:.2f}" for seconds in _measure_store(store, is_positive))]
        for name, (store, is_positive) in cases.items()
    ]
    header = ["seconds", "first page", "first label", "later labels: median", "max", "median CPU"]
    return format_table(header, rows)


def _measure_store(store: Path, is_positive: Callable[[Item], bool] | None) -> list[float]:
    """Without `is_positive`, `store` has no video files, and every third label is positive."""
    start_time = time.perf_counter()
    with TemporaryDirectory() as directory, run_server(store, Path(directory, "l.csv")) as server:
        server.request("")
        server.call("state")
        items = server.call("results", tab="browse")["items"]
        if is_positive:
            _load_thumbnails(server, items[:FIRST_PAGE_SIZE])
        first_page_seconds = time.perf_counter() - start_time
        if is_positive:
            items = server.call("results", tab="browse", count=240)["items"]
            items = [item for item in items if is_positive(item)]
        time.sleep(BROWSING_SECONDS)
        server.call("event", name="event")
        process, durations, cpu_durations = psutil.Process(server.pid), [], []
        for index in range(LABEL_COUNT):
            value = is_positive(items[0]) if is_positive else index % 3 == 0
            cpu_seconds = sum(process.cpu_times()[:2])
            seconds, items = time_call(partial(_label_and_list, server, items[0], value))
            durations.append(seconds)
            cpu_durations.append(sum(process.cpu_times()[:2]) - cpu_seconds)
    first, *later = durations
    return [first_page_seconds, first, median(later), max(later), median(cpu_durations[1:])]


def _load_thumbnails(server: Server, items: list[Item]) -> None:
    def load(item: Item) -> None:
        server.call("thumbnails", video=item["video"], times=item["thumbnail_times"])

    with ThreadPoolExecutor(THUMBNAIL_REQUESTS) as executor:
        list(executor.map(load, items))


def _label_and_list(server: Server, item: Item, value: bool) -> list[Item]:
    change = {"video": item["video"], "interval": item["interval"], "value": value}
    server.call("labels", event="event", changes=[change])
    while not server.call("state", event="event")["ranking"]["is_current"]:
        time.sleep(POLL_SECONDS)
    return list(server.call("results", event="event", tab="suggested")["items"])
