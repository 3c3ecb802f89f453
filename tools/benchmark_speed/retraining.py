"""The time from one new label to a new detector, and to a new ranking, in a loaded `Trainer`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np

import eventsift
from eventsift.encoding.store.segments import SEGMENT_SECONDS, Segments, get_segment_view_sizes
from eventsift.labels.label import Label
from eventsift.labels.reading import read_labels
from eventsift.sources.discovery import Sources
from tools.benchmark_speed import stores
from tools.benchmark_speed.stores import TINY, VIDEO_NAME, VIDEO_SECONDS, StoreSize
from tools.common.tables import format_number, format_records
from tools.common.timing import time_call
from tools.common.workspace import Workspace

EVENT = "event 0"
NEW_LABEL_COUNT = 7
CLIP_SEGMENT_COUNT = 4
INTERVAL_SECONDS = 8.0


def time_retraining(workspace: Workspace) -> str:
    size, hours = (TINY, 5) if workspace.quick else (StoreSize(10, 40, 760), 56)
    clips = eventsift.open_store(stores.get_store(workspace, size))
    clip_labels = read_labels(stores.get_labels(workspace, size)) + [
        Label(VIDEO_NAME.format(size.labeled_count + index), EVENT, positive=not index)
        for index in range(NEW_LABEL_COUNT)
    ]
    write_store = partial(stores.write_segment_store, hours=hours)
    long_store = workspace.get_cached_input(f"segments_{hours}", write_store)
    # The first videos begin with the event, and do not show it in the middle.
    interval_labels = [
        Label(VIDEO_NAME.format(index), EVENT, index % 2 == 0, start, start + INTERVAL_SECONDS)
        for index in range(NEW_LABEL_COUNT + 3)
        for start in [index % 2 * VIDEO_SECONDS / 2]
    ]
    records = [
        {"collection": f"{len(clips):,} clips"}
        | _time_labels({k: _add_segments(x) for k, x in clips.items()}, clip_labels, False),
        {"collection": f"{round(hours * 3600 / SEGMENT_SECONDS):,} segments"}
        | _time_labels(long_store, interval_labels, True),
    ]
    caption = f"Seconds for one event, as the median of {NEW_LABEL_COUNT} new labels."
    return format_records(records, caption)


def _time_labels(sources: Sources, labels: Sequence[Label], intervals: bool) -> dict[str, str]:
    """Time the last of `labels`, as each is added. With `intervals`, those are what is ranked."""
    trainer = eventsift.load_trainer(sources, progress=False)
    rounds = []
    for count in range(len(labels) - NEW_LABEL_COUNT, len(labels) + 1):
        train_seconds, (model, _) = time_call(partial(trainer.train, labels[:count], events=EVENT))
        score_seconds, _ = time_call(partial(trainer.score, model, intervals=intervals))
        rounds.append((train_seconds, train_seconds + score_seconds))
    retraining, ranking = map(median, zip(*rounds[1:], strict=True))
    seconds = {"first training": rounds[0][0], "retraining": retraining, "new ranking": ranking}
    return {name: format_number(value) for name, value in seconds.items()}


def _add_segments(features: eventsift.Features) -> eventsift.Features:
    starts = np.arange(CLIP_SEGMENT_COUNT) * SEGMENT_SECONDS
    names = get_segment_view_sizes(features.recipe)
    views = {name: np.tile(features[name], (CLIP_SEGMENT_COUNT, 1)) for name in names}
    record = features.record._replace(duration_seconds=CLIP_SEGMENT_COUNT * SEGMENT_SECONDS)
    segments = Segments.from_vectors(starts, starts + SEGMENT_SECONDS, views)
    return replace(features, record=record, segments=segments)
