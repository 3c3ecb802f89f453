"""Large stores, long lists of videos, and Ray."""

import os
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from eventsift.encoding.codebook import Codebook
from eventsift.encoding.filesystem import FileIdentity, get_filesystem
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import Segments, get_segment_key
from eventsift.encoding.store.writer import create_store, open_writer
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE
from tools.benchmark_speed import stores
from tools.benchmark_speed.extraction import run_extract
from tools.benchmark_speed.measurements import NOT_INSTALLED, format_cost
from tools.benchmark_speed.stores import EVENT_COUNT, TINY, StoreSize
from tools.common.tables import format_number, format_records
from tools.common.timing import EVENTSIFT, run_command
from tools.common.workspace import Workspace

BYTES_PER_VIDEO = 150_000
FILES_PER_DIRECTORY = 1000


def time_large_store(workspace: Workspace) -> str:
    records = []
    for size in [TINY] if workspace.quick else [StoreSize(10, 800, n) for n in (9_000, 99_000)]:
        required_bytes = 1.5 * size.video_count * BYTES_PER_VIDEO
        if shutil.disk_usage(workspace.work_directory).free < required_bytes:
            raise OSError(f"{workspace.work_directory} needs {required_bytes:,.0f} free bytes")
        store, (model, run) = stores.get_store(workspace, size), stores.train_model(workspace, size)
        records.append(
            {
                "videos": f"{size.video_count:,}",
                "store": _format_directory_size(store),
                "`train`": format_cost(run),
                "`score`": format_cost(stores.run_score(workspace, model, store)),
            }
        )
        shutil.rmtree(store)
    caption = (
        f"Whole commands on synthetic vectors: {EVENT_COUNT} events with {size.positive_count} "
        f"positives each, {size.negative_count} negatives, and the rest unlabeled. All are scored."
    )
    return format_records(records, caption)


def time_appends(workspace: Workspace) -> str:
    size, records = StoreSize(0, 0, workspace.get_size(3000, 20)), []
    model, _ = stores.train_model(workspace)
    for name, commit_each_row in (("in bulk", False), ("one video per commit", True)):
        stores.write_store(store := workspace.make_output_path("store"), size, commit_each_row)
        cost = format_cost(stores.run_score(workspace, model, store))
        records.append({"written": name, "store": _format_directory_size(store), "`score`": cost})
    return format_records(records, f"{size.video_count:,} synthetic videos.")


def time_listing(workspace: Workspace) -> str:
    records = []
    for count in [100] if workspace.quick else [100_000, 1_000_000]:
        directory, store, path_list = map(
            workspace.make_output_path, ("files", "store", "paths.txt")
        )
        path_list.write_text("\n".join(_make_extracted_files(directory, store, count)))
        os.sync()
        run = run_command(EVENTSIFT, "extract", path_list, "--out", store, "--strict")
        records.append({"listed paths": f"{count:,}", "`extract`": format_cost(run)})
        shutil.rmtree(directory)
        shutil.rmtree(store)
    caption = "The whole command, when every file is already in the store. The vectors are tiny."
    return format_records(records, caption)


def time_ray(workspace: Workspace) -> str:
    if not find_spec("ray"):
        return f"Ray is {NOT_INSTALLED}."
    clips, records = workspace.select_clips(workspace.get_size(100, 10)), []
    for engine in ("local", "ray"):
        small, large = (run_extract(workspace, videos, engine) for videos in (clips[::10], clips))
        frame_count = large.metrics["frame_count"] - small.metrics["frame_count"]
        records.append(
            {
                "engine": engine,
                f"{len(clips[::10])} clips": format_cost(small),
                f"{len(clips)} clips": format_cost(large),
                "steady frames/s": format_number(frame_count / (large.seconds - small.seconds)),
            }
        )
    return format_records(records, "On one machine. The rate is from the two runs' difference.")


def _make_extracted_files(directory: Path, store: Path, count: int) -> list[str]:
    """Create `count` empty files in `directory` and an up-to-date `store`, and return the paths."""
    recipe = load_bundled_recipe(DEFAULT_BACKBONE)
    vector, matrix = np.ones(1, np.float32), np.ones((1, 1), np.float32)
    centroids = matrix.repeat(recipe.codebook.config.neighbor_count, axis=0)
    recipe = replace(recipe, codebook=Codebook(vector, matrix, centroids, vector, matrix))
    views = {name: np.ones(size, np.float16) for name, size in recipe.view_sizes.items()}
    create_store(store, recipe)
    rows = {name: view[None] for name, view in views.items()}
    segments = Segments.from_vectors([0], [1], rows)
    root, filesystem = f"{directory}/", get_filesystem(directory)
    names = [f"{index // FILES_PER_DIRECTORY:04d}/video_{index:07d}.mp4" for index in range(count)]
    with open_writer(store) as writer:
        for index, name in enumerate(names):
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).touch()
            identity = FileIdentity(filesystem.stat(root + name), f"{index:032x}")
            record = VideoRecord(root, name, identity, frame_count=1)
            writer.put_segments(get_segment_key(record), 0, 1, segments)
            writer.put(record, views)
    return [root + name for name in names]


def _format_directory_size(directory: Path) -> str:
    byte_count = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    return f"{byte_count / 1e6:,.0f} MB"
