"""Wall time and peak memory of commands and calls."""

import shlex
import subprocess
import sysconfig
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

REPOSITORY_ROOT = Path(__file__).parents[2]
EVENTSIFT = Path(sysconfig.get_path("scripts"), "eventsift")
MEMORY_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    seconds: float
    memory_bytes: list[int]  # sampled throughout the run
    stdout: str = ""
    stderr: str = ""
    metrics: dict[str, float] = field(default_factory=dict)  # reported by the job itself
    is_extrapolated: bool = False

    @property
    def peak_bytes(self) -> int:
        return max(self.memory_bytes)

    def exclude_setup(self) -> Measurement:
        """Return a copy without the job's start-up and input generation."""
        return replace(self, seconds=self.metrics["work_seconds"])

    def extrapolate(self, factor: float) -> Measurement:
        """Estimate a run with `factor` times the work and frames, and the same start-up."""
        seconds = self.seconds + (factor - 1) * self.metrics["work_seconds"]
        metrics = self.metrics | {"frame_count": factor * self.metrics.get("frame_count", 0)}
        return replace(self, seconds=seconds, metrics=metrics, is_extrapolated=factor != 1)


def time_call[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    """Return the wall time of `function` in seconds, and its result."""
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def select_fastest(measurements: Iterable[Measurement]) -> Measurement:
    return min(measurements, key=lambda measurement: measurement.seconds)


def run_command(*command: object) -> Measurement:
    """Measure `command`. Raise RuntimeError if its exit status is not 0."""
    arguments, samples, finished = list(map(str, command)), [0], threading.Event()

    def sample_memory(pid: int) -> None:
        while not finished.wait(MEMORY_INTERVAL_SECONDS):
            samples.append(_get_resident_bytes(pid))

    start_time = time.perf_counter()
    with subprocess.Popen(
        arguments, cwd=REPOSITORY_ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        threading.Thread(target=sample_memory, args=(process.pid,), daemon=True).start()
        stdout, stderr = process.communicate()
        seconds = time.perf_counter() - start_time
        finished.set()
    if status := process.returncode:
        raise RuntimeError(f"{shlex.join(arguments)[:500]}: exit status {status}\n{stderr[-3000:]}")
    return Measurement(seconds, samples, stdout, stderr)


def _get_resident_bytes(pid: int) -> int:
    """Sum over the process `pid` and its descendants, so that shared pages count repeatedly."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total
