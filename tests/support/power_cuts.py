"""Simulate power cuts while a store is written, and check what survives.

The real code runs with `os.fsync` observed. Before each sync and each file deletion, the directory
is copied as a disk could hold it after a power cut: every file whose content or directory entry is
not synced may be missing, empty, truncated or zeroed. In every second copy the drive has also lost
a synced file of the latest commit.
"""

import os
import random
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from lance.file import LanceFileSession

import eventsift
from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.encoding.store import writer as store_writer
from eventsift.encoding.store.quantization import Quantizer
from eventsift.encoding.store.reader import Store, is_store
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import Segments, get_segment_key, get_segment_view_sizes
from eventsift.encoding.store.table import writer as table_writer
from eventsift.encoding.store.writer import StoreWriter, create_store, open_writer

VIDEO_COUNT = 6
CHUNK_COUNT = 2
CUTS_PER_RUN = 10
CORRUPTIONS: dict[str, Callable[[bytes], bytes]] = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
}

# The bytes of each video's vectors and of its segments, by its name.
type Contents = dict[str, tuple[bytes, bytes]]


class DataLossError(Exception):
    pass


@dataclass
class Scenario:
    """`run` writes to a store that starts as a copy of `initial_store`, or absent."""

    name: str
    run: Callable[[Path], object]
    initial_store: Path | None = None


@dataclass
class Disk:
    """Tracks what is durable under `root`, and saves an image at each index in `cut_indices`."""

    root: Path
    rng: random.Random
    cut_indices: list[int]
    event_count: int = 0
    # Each image, with the index of the commit that must survive, and whether synced files did.
    images: list[tuple[Path, int, bool]] = field(default_factory=list)
    commits: list[Contents] = field(default_factory=list)
    synced_contents: set[tuple[int, int, int]] = field(default_factory=set)
    synced_entries: set[tuple[int, str]] = field(default_factory=set)
    commit_paths: list[set[Path]] = field(default_factory=list)

    def run(self, scenario: Scenario) -> None:
        store = self.root / "store"
        self.root.mkdir()
        if scenario.initial_store:
            shutil.copytree(scenario.initial_store, store)
        for path in (self.root, *self.root.rglob("*")):
            self._record_sync(path)
        self._record_commit()
        delete_file = LanceFileSession.delete_file

        def observe_fsync(descriptor: int) -> None:
            self._record_event()
            self._record_sync(descriptor)

        def observe_deletion(session: LanceFileSession, path: str) -> None:
            delete_file(session, path)
            self._record_event()

        def observe_commit(method: Callable[..., None]) -> Callable[..., None]:
            def call_and_record(*arguments: Any) -> None:
                method(*arguments)
                self._record_commit()
                self._record_event()

            return call_and_record

        with ExitStack() as patches:
            for target, name, value in (
                (os, "fsync", observe_fsync),
                (LanceFileSession, "delete_file", observe_deletion),
                (StoreWriter, "commit", observe_commit(StoreWriter.commit)),
                (StoreWriter, "delete", observe_commit(StoreWriter.delete)),
                (store_writer, "FRAGMENT_ROWS", 2),
                (store_writer, "MAX_PENDING_CHUNK_BYTES", 20_000),  # Commits inside a video.
                (table_writer, "MAX_SMALL_FRAGMENTS", 3),
            ):
                patches.enter_context(patch.object(target, name, value))
            scenario.run(store)

    def _record_sync(self, target: Path | int) -> None:
        status = os.stat(target)
        self.synced_contents.add(_get_content_key(status))
        if os.path.isdir(target):
            self.synced_entries.update((status.st_ino, name) for name in os.listdir(target))

    def _record_commit(self) -> None:
        contents = read_contents(self.root / "store")
        if [contents] != self.commits[-1:]:
            self.commits.append(contents)
            self.commit_paths.append(set(self.root.rglob("*")))

    def _record_event(self) -> None:
        for _ in range(self.cut_indices.count(self.event_count)):
            self._save_image()
        self.event_count += 1

    def _save_image(self) -> None:
        image = self.root.with_name(f"{self.root.name}-{len(self.images)}")
        shutil.copytree(self.root, image)
        for path in sorted(self.root.rglob("*"), reverse=True):
            copy = image / path.relative_to(self.root)
            is_linked = (path.parent.stat().st_ino, path.name) in self.synced_entries
            if not is_linked and self.rng.random() < 0.5:
                shutil.rmtree(copy) if path.is_dir() else copy.unlink()
            elif path.is_file() and _get_content_key(path.stat()) not in self.synced_contents:
                self._corrupt(copy)
        commit_index = len(self.commits) - 1
        if has_lost_file := len(self.images) % 2 == 1:
            table = self.rng.choice(["store", "store", "store/segments", "store/checkpoints"])
            paths = self.root.glob(f"{table}/{self.rng.choice(['_versions/*.manifest', 'data/*'])}")
            newest = max(paths, key=lambda path: path.stat().st_mtime_ns, default=None)
            # The file belongs to the commit in progress or, if there is none, to the latest one.
            is_committed = newest in self.commit_paths[-1]
            is_older = commit_index == 0 or newest in self.commit_paths[-2]
            is_in_progress = not self.commit_paths[-1].issuperset(self.root.glob("store/_v*/*"))
            if newest and not (is_committed and (is_older or is_in_progress)):
                self._corrupt(image / newest.relative_to(self.root))
                commit_index -= is_committed and table == "store"
        self.images.append((image / "store", commit_index, not has_lost_file))

    def _corrupt(self, path: Path) -> None:
        if path.exists():
            path.write_bytes(self.rng.choice(list(CORRUPTIONS.values()))(path.read_bytes()))


def simulate_power_cuts(directory: Path, cut_count: int) -> Counter[str]:
    """Simulate `cut_count` cuts under `directory`, and return their count for each scenario."""
    rng, counts, event_counts = random.Random(0), Counter[str](), {}
    scenarios = _create_scenarios(directory)
    cuts_per_run = min(CUTS_PER_RUN, max(1, cut_count // len(scenarios)))
    for scenario in cycle(scenarios):
        if not (remaining_count := cut_count - counts.total()):
            break
        (run_directory := directory / "run").mkdir()
        if scenario.name not in event_counts:
            dry_run = Disk(run_directory / "dry_run", rng, [])
            dry_run.run(scenario)
            event_counts[scenario.name] = dry_run.event_count
        indices = rng.choices(
            range(event_counts[scenario.name]), k=min(cuts_per_run, remaining_count)
        )
        disk = Disk(run_directory / "disk", rng, indices)
        disk.run(scenario)
        for store, commit_index, is_intact in disk.images:
            actual, *expected = read_contents(store), *disk.commits[commit_index:]
            # A lost file can cost segments, which repeating the command must then restore.
            if not is_intact:
                actual, *expected = map(_drop_segments, (actual, *expected))
            if actual not in expected:
                raise DataLossError(f"{scenario.name}: {store} lacks commit {commit_index}")
            scenario.run(store)
            if read_contents(store) != disk.commits[-1]:
                raise DataLossError(f"{scenario.name}: repeating it did not complete {store}")
            counts[scenario.name] += 1
        shutil.rmtree(run_directory)
    return counts


def read_contents(path: Path) -> Contents:
    """Return the contents of the store at `path`, if there is one."""
    if not is_store(path):
        return {}
    store, contents = Store(path), {}
    for position, record in enumerate(store.read_records()):
        vectors = store.read_vectors(np.array([position])).values()
        chunks = store.iter_segments([record] if store.has_segments(record) else [])
        codes = [matrix for _, segments in chunks for matrix in segments.views.values()]
        contents[record.name] = b"".join(map(bytes, vectors)), b"".join(map(bytes, codes))
    return contents


def _drop_segments(contents: Contents) -> Contents:
    return {name: (vectors, b"") for name, (vectors, _) in contents.items()}


def _create_scenarios(directory: Path) -> list[Scenario]:
    recipe, rng = load_bundled_recipe("vgg16"), np.random.default_rng(0)
    (video_directory := directory / "videos").mkdir()
    for index in range(0, VIDEO_COUNT, 2):
        (video_directory / f"{index}.mp4").touch()

    def extract(path: Path, modified_ns: int = 0, video_count: int = VIDEO_COUNT) -> None:
        create_store(path, recipe)
        with open_writer(path) as writer:
            for index in range(video_count):
                identity = FileIdentity(FileStat(0, modified_ns), f"{index}-{modified_ns}")
                record = VideoRecord(
                    f"{video_directory}/", f"{index}.mp4", identity, frame_count=1, row_id=index
                )
                key = get_segment_key(record)
                if writer.records.get(index) == record and writer.has_segments(key):
                    continue
                draw = np.random.default_rng([index, modified_ns]).random
                checkpoints = {chunk[0] for chunk in writer.read_checkpoints(key)}
                for chunk_index in range(CHUNK_COUNT):
                    sizes = get_segment_view_sizes(recipe).items()
                    views = {view: draw((1, size)) for view, size in sizes}
                    segments = Segments.from_vectors([chunk_index], [chunk_index + 1], views)
                    if chunk_index not in checkpoints:
                        writer.put_segments(key, chunk_index, CHUNK_COUNT, segments, b"checkpoint")
                sizes = recipe.view_sizes.items()
                writer.put(record, {view: draw(size).astype(np.float16) for view, size in sizes})

    full, partial, compressed = (directory / name for name in ("full", "partial", "compressed"))
    extract(full)
    extract(partial, video_count=2)
    # Random codewords: fitting them writes nothing, and takes seconds.
    quantizers = {
        view: Quantizer(np.zeros(size, np.float32), rng.random((256, 64), np.float32))
        for view, size in recipe.view_sizes.items()
    }
    create_store(compressed, recipe, quantizers)
    return [
        Scenario("extract", extract),
        Scenario("extract changed videos", lambda path: extract(path, modified_ns=1), full),
        Scenario("merge", lambda path: eventsift.merge(full, out=path, progress=False), partial),
        Scenario("compress", lambda p: eventsift.compress(full, out=p, progress=False), compressed),
        Scenario("prune", eventsift.prune, full),
    ]


def _get_content_key(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
