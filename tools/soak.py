"""Inject faults into real runs, and fail at the first data loss.

    python -m tools.soak DATA --work DIR [--small-disk DIR] [kills] [memory] [disk]

DATA has a subdirectory of short clips for each event. For `kills`, choose --clips so that a run
takes longer than the commit interval of a store. `disk` fills the file system of --small-disk
completely, so use a dedicated one: mount -t tmpfs -o size=64m tmpfs DIR
"""

import random
import shutil
import signal
import struct
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import eventsift
from eventsift.encoding.store.reader import Store, is_store
from tools.common.cli import make_parser, parse_path
from tools.common.timing import EVENTSIFT, run_command
from tools.common.workspace import Workspace

DISK_TRIAL_CLIP_COUNT = 80
MAX_SMALL_DISK_BYTES = 2**30
# The free space in each run of the disk trial, relative to the size of the complete store.
FREE_SPACE_FRACTIONS = (0, 0.04, 0.08, 0.15, 0.4, 0.8)
TOLERANCE = 2e-3

type Vectors = dict[str, np.ndarray]


class DataLossError(Exception):
    pass


@dataclass
class Job:
    """A command that writes only into `directory`, and its result when uninterrupted."""

    arguments: list[object]
    directory: Path

    def __post_init__(self) -> None:
        self.output_path = self.directory / "out"
        self.store = (
            self.output_path if self.arguments[0] == "extract" else self.directory / "out.store"
        )
        self.committed: Vectors = {}
        self.seconds = run_command(*self.command).seconds
        self._vectors, self._output = self._read_store(), self._read_output()
        self._names = sorted(self.directory.iterdir())
        self.store_bytes = sum(p.stat().st_size for p in self.store.rglob("*") if p.is_file())
        self.remove_outputs()

    @property
    def command(self) -> list[str]:
        return [str(part) for part in (EVENTSIFT, *self.arguments, "--out", self.output_path)]

    def remove_outputs(self) -> None:
        shutil.rmtree(self.directory)
        self.committed = {}

    def check_outputs(self) -> None:
        vectors = self._read_store()
        check_invariant(vectors.keys() >= self.committed.keys(), "a committed row is missing")
        for name, vector in vectors.items():
            check_invariant(
                vector @ self._vectors[name] > 1 - TOLERANCE, f"{name} has a different vector"
            )
        self.committed = vectors
        if self.output_path.is_file():
            check_invariant(
                np.allclose(self._read_output(), self._output, atol=TOLERANCE), "scores differ"
            )

    def run_to_completion(self) -> None:
        run_command(*self.command)
        self.check_outputs()
        check_invariant(
            self.committed.keys() == self._vectors.keys(), "the resumed run lacks videos"
        )
        check_invariant(
            sorted(self.directory.iterdir()) == self._names, "a file is unexpected or missing"
        )
        self.remove_outputs()

    def _read_store(self) -> Vectors:
        if not is_store(self.store):
            return {}
        store = Store(self.store)
        names = [record.name for record in store.read_records()]
        check_invariant(len(set(names)) == len(names), "a video has two rows")
        if not names:
            return {}
        return dict(
            zip(names, store.read_vectors(np.arange(len(names)))["vlad"].astype(float), strict=True)
        )

    def _read_output(self) -> list[float]:
        if self.arguments[0] == "train":
            return list(
                eventsift.score(self.output_path, self.store, progress=False).values.ravel()
            )
        lines = self.output_path.read_text().splitlines()[1:] if self.output_path.is_file() else []
        return [float(line.split(",")[-2]) for line in sorted(lines)]


def run_kill_trial(workspace: Workspace, count: int, clip_count: int) -> str:
    videos, model = _copy_clips(workspace, clip_count), workspace.work_directory / "model"
    run_command(EVENTSIFT, "train", videos, "--max-frames", 2, "--out", model)
    jobs = [
        Job([*arguments, videos, "--max-frames", 2], workspace.work_directory / str(arguments[0]))
        for arguments in (["extract"], ["train"], ["score", model])
    ]
    rng, signals, nonempty_count, resumed_count = random.Random(0), Counter[str](), 0, 0
    while signals.total() < count:
        job = rng.choice(jobs)
        stop_signal = signal.SIGKILL if rng.random() < 0.8 else signal.SIGINT
        was_stopped = _run_until_signal(job, stop_signal, after_seconds=rng.uniform(0, job.seconds))
        job.check_outputs()
        if was_stopped:
            signals[stop_signal.name] += 1
            nonempty_count += bool(job.committed)
        else:
            job.run_to_completion()
            resumed_count += 1
    for job in jobs:
        job.run_to_completion()
    return (
        f"{count} random interruptions of extract, train and score ({dict(signals)}), "
        f"{nonempty_count} of them with rows in the store: no data loss, and no leaked "
        f"process or file. All {resumed_count + len(jobs)} completed runs match the reference."
    )


def run_memory_trial(workspace: Workspace, count: int) -> str:
    clips, rng = workspace.select_clips(count), random.Random(0)
    directory, store = workspace.work_directory / "many", workspace.work_directory / "many.store"
    directory.mkdir()
    for index in range(count):
        # A `free` box with the index makes each copy's content unique.
        content = clips[index % len(clips)].read_bytes() + struct.pack(">I4sQ", 16, b"free", index)
        file_content = _corrupt_content(content, rng) if index % 10 == 0 else content
        (directory / f"{index:06d}.mp4").write_bytes(file_content)
    run = run_command(EVENTSIFT, "extract", directory, "--out", store, "--max-frames", 1)
    records = Store(store).read_records()
    check_invariant(len(records) == count, "a video has no row")
    check_invariant(
        all(e.frame_count for e in records if int(e.relative_path[:-4]) % 10),
        "a valid video failed",
    )
    check_invariant(all(e.error for e in records if e.status != "ok"), "a failure has no cause")
    peaks = [f"{part.max() / 1e9:.2f}" for part in np.array_split(run.memory_bytes, 5)]
    return (
        f"{count:,} files, a tenth of them corrupted: {dict(Counter(e.status for e in records))}. "
        f"Peak memory in each fifth of the run: {', '.join(peaks)} GB."
    )


def run_disk_trial(workspace: Workspace, small_disk: Path) -> str:
    with TemporaryDirectory(dir=small_disk) as temporary_directory:
        job = Job(
            ["extract", _copy_clips(workspace, DISK_TRIAL_CLIP_COUNT), "--max-frames", 1],
            Path(temporary_directory, "extract"),
        )
        filler = Path(temporary_directory, "filler")
        for fraction in FREE_SPACE_FRACTIONS:
            free_bytes = int(fraction * job.store_bytes)
            filler.write_bytes(bytes(shutil.disk_usage(temporary_directory).free - free_bytes))
            result = subprocess.run(job.command, capture_output=True, text=True, check=False)
            is_reported = "No space left" in result.stderr and "Traceback" not in result.stderr
            check_invariant(
                result.returncode == 1 and is_reported, f"with {free_bytes} bytes: {result.stderr}"
            )
            job.check_outputs()
            filler.unlink()
            job.run_to_completion()
    return (
        f"The disk was full at {len(FREE_SPACE_FRACTIONS)} points of a run. Each was reported, "
        "the store opened, and the resumed run gave the result of an uninterrupted one."
    )


def check_invariant(condition: object, message: str) -> None:
    if not condition:
        raise DataLossError(message)


def _run_until_signal(job: Job, stop_signal: signal.Signals, *, after_seconds: float) -> bool:
    """Run `job`, and return whether `stop_signal` was sent before it exited."""
    process = psutil.Popen(job.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    deadline = time.monotonic() + after_seconds
    while process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.005)
    if process.poll() is not None:
        check_invariant(
            process.returncode == 0, f"{job.arguments[0]} ended with {process.returncode}"
        )
        return False
    children = process.children(recursive=True)
    process.send_signal(stop_signal)
    process.wait(60)
    alive = psutil.wait_procs(children, timeout=10)[1]
    check_invariant(
        all(child.status() == psutil.STATUS_ZOMBIE for child in alive),
        "an orphan process is running",
    )
    return True


def _copy_clips(workspace: Workspace, clip_count: int) -> Path:
    directory = workspace.work_directory / f"videos-{clip_count}"
    for clip in workspace.select_clips(clip_count):
        (directory / clip.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(clip, directory / clip.parent.name / clip.name)
    return directory


def _corrupt_content(content: bytes, rng: random.Random) -> bytes:
    offset = rng.randrange(len(content))
    variants = [
        b"",
        b"<html><body>%d not found</body></html>" % offset,
        content[:offset],
        content[offset:],
        content[:offset] + bytes(len(content) - offset),
        content[:offset] + rng.randbytes(4096) + content[offset + 4096 :],
    ]
    return rng.choice(variants)


def main() -> None:
    parser = make_parser("soak", __doc__)
    parser.add_argument("trials", nargs="+", choices=["kills", "memory", "disk"])
    parser.add_argument("--work", type=parse_path, required=True, help="needs about 2 GB")
    parser.add_argument("--small-disk", type=parse_path)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--clips", type=int, default=400, help="the number of clips for `kills`")
    parser.add_argument("--files", type=int, default=5000)
    options = parser.parse_intermixed_args()
    if "disk" in options.trials and not (
        options.small_disk and shutil.disk_usage(options.small_disk).total <= MAX_SMALL_DISK_BYTES
    ):
        parser.error("disk needs --small-disk, on a file system of at most 1 GiB")
    options.work.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=options.work) as work:
        workspace = Workspace(options.data, Path(work), core_count=1)
        trials = {
            "kills": lambda: run_kill_trial(workspace, options.kills, options.clips),
            "memory": lambda: run_memory_trial(workspace, options.files),
            "disk": lambda: run_disk_trial(workspace, options.small_disk),
        }
        for name in options.trials:
            print(trials[name](), flush=True)


if __name__ == "__main__":
    main()
