"""Stores of synthetic vectors, with labels for 20 events."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import (
    SEGMENT_SECONDS,
    Segments,
    get_segment_key,
    get_segment_view_sizes,
)
from eventsift.encoding.store.writer import create_store, open_writer
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE
from tools.benchmark_speed.vectors import CLUSTER_COUNT, iter_unit_blocks, make_unit_vectors
from tools.common.timing import EVENTSIFT, Measurement, run_command
from tools.common.workspace import Workspace

RECIPE = load_bundled_recipe(DEFAULT_BACKBONE).add_motion()
EVENT_COUNT = 20
UNLABELED_POSITIVE_FRACTION = 0.05
VIDEO_SECONDS, CHUNK_SEGMENTS = 1800, 64
VIDEO_NAME = "video_{:07d}.mp4"


@dataclass(frozen=True)
class StoreSize:
    """A store's rows are each event's positives, then the negatives, then the unlabeled videos."""

    positive_count: int
    negative_count: int
    unlabeled_count: int

    @property
    def labeled_count(self) -> int:
        return EVENT_COUNT * self.positive_count + self.negative_count

    @property
    def video_count(self) -> int:
        return self.labeled_count + self.unlabeled_count


TINY = StoreSize(2, 30, 30)


def get_store(workspace: Workspace, size: StoreSize) -> Path:
    name = f"store_{size.video_count}_{RECIPE.codebook.fingerprint}"
    return workspace.get_cached_input(name, partial(write_store, size=size))


def write_store(path: Path, size: StoreSize, commit_each_row: bool = False) -> None:
    recipe, rng = RECIPE, np.random.default_rng(0)
    clusters = rng.integers(EVENT_COUNT, CLUSTER_COUNT, size.video_count)
    clusters[: EVENT_COUNT * size.positive_count] = np.arange(EVENT_COUNT).repeat(
        size.positive_count
    )
    positive_count = int(UNLABELED_POSITIVE_FRACTION * size.unlabeled_count)
    clusters[size.labeled_count :][:positive_count] = np.arange(positive_count) % EVENT_COUNT
    rows = {
        n: chain.from_iterable(iter_unit_blocks(clusters, s)) for n, s in recipe.view_sizes.items()
    }
    create_store(path, recipe)
    with open_writer(path) as writer:
        for index in range(size.video_count):
            identity = FileIdentity(FileStat(0, 0), f"{index:032x}")
            record = VideoRecord("/synthetic/", VIDEO_NAME.format(index), identity, frame_count=8)
            writer.put(record, {name: next(view).astype(np.float16) for name, view in rows.items()})
            if commit_each_row:
                writer.commit()


def write_segment_store(path: Path, hours: int) -> None:
    """Write `hours` of half-hour videos, each with one minute of one event."""
    recipe, count = RECIPE, int(VIDEO_SECONDS / SEGMENT_SECONDS)
    rng, starts = np.random.default_rng(0), np.arange(count) * SEGMENT_SECONDS
    clusters = rng.integers(EVENT_COUNT, CLUSTER_COUNT, count)
    clusters[: count // 30] = 0
    views = {
        name: np.vstack(list(iter_unit_blocks(clusters, size)))
        for name, size in get_segment_view_sizes(recipe).items()
    }
    codes = Segments.from_vectors(starts, starts, views).views
    vectors = {
        name: make_unit_vectors(1, n, np.float16)[0] for name, n in recipe.view_sizes.items()
    }
    chunks = np.array_split(np.arange(count), count // CHUNK_SEGMENTS)
    create_store(path, recipe)
    with open_writer(path) as writer:
        for index in range(hours * 3600 // VIDEO_SECONDS):
            identity = FileIdentity(FileStat(0, 0), f"{index:032x}")
            record = VideoRecord("/synthetic/", VIDEO_NAME.format(index), identity)
            record = record._replace(duration_seconds=VIDEO_SECONDS, frame_count=VIDEO_SECONDS)
            for chunk_index, rows in enumerate(chunks):
                chunk = {name: matrix[(rows + index) % count] for name, matrix in codes.items()}
                segments = Segments(starts[rows], starts[rows] + SEGMENT_SECONDS, chunk)
                writer.put_segments(get_segment_key(record), chunk_index, len(chunks), segments)
            writer.put(record, vectors)


def get_labels(workspace: Workspace, size: StoreSize) -> Path:
    lines = ["video,event,label"]
    for index in range(size.labeled_count):
        event = index // size.positive_count
        label = f"event {event},positive" if event < EVENT_COUNT else ",negative"
        lines.append(f"{VIDEO_NAME.format(index)},{label}")
    name = f"labels_{size.video_count}.csv"
    return workspace.get_cached_input(name, lambda path: path.write_text("\n".join(lines)))


def train_model(workspace: Workspace, size: StoreSize = TINY) -> tuple[Path, Measurement]:
    store, labels = get_store(workspace, size), get_labels(workspace, size)
    model = workspace.make_output_path("model")
    return model, run_command(EVENTSIFT, "train", store, "--labels", labels, "--out", model)


def run_score(workspace: Workspace, model: Path, source: Path, *options: str) -> Measurement:
    output_path = workspace.make_output_path("scores.csv")
    return run_command(EVENTSIFT, "score", model, source, "--out", output_path, *options)
