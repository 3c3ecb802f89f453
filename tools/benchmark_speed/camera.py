"""A mostly still 720p camera, with and without the reuse of unchanged frames."""

from functools import partial
from pathlib import Path

import numpy as np

import eventsift
from eventsift.encoding.store.segments import SEGMENT_SECONDS
from tools.benchmark_speed.footage import (
    VideoFormat,
    encode_frames,
    iter_camera_frames,
    join_videos,
)
from tools.benchmark_speed.measurements import format_cost, run_job
from tools.common.tables import format_number, format_records
from tools.common.workspace import Workspace

FORMAT = VideoFormat("h264", 720, 2)
SCENE_SECONDS = 8
# By scene name: the figure's height in pixels, and the seconds for which it crosses the frame.
FIGURES = {"still": (0, 0), "person": (300, SCENE_SECONDS), "distant": (20, 2)}
# Every ten minutes, a person and a distant figure pass.
PERIOD_SCENE_COUNT = 75
SCENE_BY_POSITION = {2: "person", 5: "distant"}


def time_still_camera(workspace: Workspace, minutes: int = 60) -> str:
    scene_count = workspace.get_size(60 * minutes // SCENE_SECONDS, 7)
    names = [SCENE_BY_POSITION.get(i % PERIOD_SCENE_COUNT, "still") for i in range(scene_count)]
    scenes = {name: _get_scene(workspace, name) for name in FIGURES}
    video = workspace.get_cached_input(
        f"camera_{scene_count}.mp4", partial(join_videos, [scenes[name] for name in names])
    )
    model = _train_person_detector(workspace, scenes)
    distant_seconds = SCENE_SECONDS * np.flatnonzero(np.array(names) == "distant")
    records, runs = [], []
    for reuse in (False, True):
        store = workspace.make_output_path("camera")
        runs.append(run_job("coordinator.extract", video=video, store=store, reuse=reuse))
        detections = eventsift.score(model, store, intervals=True, progress=False).stretches
        intervals = sorted((d.start_seconds, d.end_seconds) for d in detections if d.detected)
        visible_count = _count_changes(store, distant_seconds)
        records.append(
            {
                "reuse": "on" if reuse else "off",
                "cost": format_cost(runs[-1]),
                "CPU seconds": format_number(runs[-1].metrics["cpu_seconds"]),
                "speedup": f"{format_number(runs[0].seconds / runs[-1].seconds)}×",
                "distant figures in the vectors": f"{visible_count} of {len(distant_seconds)}",
                "intervals": ", ".join(f"{start:g}–{end:g}" for start, end in intervals),
            }
        )
    caption = (
        f"Extraction of {scene_count * SCENE_SECONDS:,} s of {FORMAT.name} with sensor noise. "
        f"Every ten minutes, from {names.index('person') * SCENE_SECONDS} s on, a person crosses "
        f"in {SCENE_SECONDS} s."
    )
    return format_records(records, caption)


def _get_scene(workspace: Workspace, name: str) -> Path:
    (clip,) = workspace.select_clips(1)
    frames = iter_camera_frames(clip, FORMAT, *FIGURES[name])
    return workspace.get_cached_input(
        f"camera_{name}.mp4", lambda path: encode_frames(frames, FORMAT, path, SCENE_SECONDS)
    )


def _train_person_detector(workspace: Workspace, scenes: dict[str, Path]) -> Path:
    def train_model(path: Path) -> None:
        store, labels = workspace.make_output_path("scenes"), path.with_name("camera_labels.csv")
        eventsift.extract(list(scenes.values()), out=store, progress=False)
        labels.write_text(
            f"video,event,label\n{scenes['person']},person,1\n{scenes['still']},person,0\n"
        )
        eventsift.train(store, labels=labels, out=path, progress=False)

    return workspace.get_cached_input("camera.model", train_model)


def _count_changes(store: Path, times: np.ndarray) -> int:
    """Return at how many of `times` the segment in `store` differs from the previous one."""
    (features,) = eventsift.open_store(store).values()
    assert features.segments
    indices = features.segments.start_seconds.searchsorted(times - SEGMENT_SECONDS / 2)
    peaks = features.segments.views["peaks"]
    return int((peaks[indices] != peaks[indices - 1]).any(axis=1).sum())
