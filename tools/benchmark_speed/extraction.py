"""Extraction: the whole command against a plain and a tuned script."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from huggingface_hub import hf_hub_download

import eventsift
from tools.benchmark_speed.footage import FORMATS, VideoFormat, encode_video, loop_video
from tools.benchmark_speed.measurements import format_cost, format_speedup, run_job
from tools.common.tables import format_number, format_records
from tools.common.timing import EVENTSIFT, Measurement, run_command
from tools.common.workspace import Workspace

FPS = 1.0
# A pairwise covering array of codec, height and keyframe interval.
PAIRWISE_FORMATS = [
    VideoFormat("h264", 720, 8),
    VideoFormat("h264", 1080, 2),
    VideoFormat("hevc", 720, 2),
    VideoFormat("hevc", 1080, 8),
]
SOURCE_CLIP_COUNT = 24
LOOP_SECONDS = 16


def time_short_clips(workspace: Workspace) -> str:
    clips = workspace.select_clips(workspace.get_size(200, 10))
    plain, tuned = _run_plain(workspace, clips[::10]), _run_tuned(workspace, clips[::10])
    runs = [run_extract(workspace, videos) for videos in (clips[::10], clips)]
    frame_count, records = workspace.get_size(100, 8), []
    job = run_job("backbone.measure_rate", core_count=workspace.core_count, frame_count=frame_count)
    for run in runs:
        factor = run.metrics["video_seconds"] / runs[0].metrics["video_seconds"]
        record = _make_record(
            "short clips", run, plain.extrapolate(factor), tuned and tuned.extrapolate(factor)
        )
        rate = run.metrics["frame_count"] / run.seconds
        record["frames/s"] = format_number(rate)
        records.append(record | {"of the backbone alone": f"{rate / job.metrics['rate']:.0%}"})
    caption = f"The backbone alone runs at {format_number(job.metrics['rate'])} frames/s."
    return format_records(records, f"{caption} {_format_baseline_caption(workspace)}")


def time_coordinator(workspace: Workspace) -> str:
    clips = workspace.select_clips(workspace.get_size(500, 3))
    directory = workspace.make_output_path("coordinator").parent
    metrics = run_job("coordinator.measure_cpu", videos=clips, directory=directory).metrics
    frames_per_clip = metrics["frame_count"] / len(clips)
    record = {
        "input": f"{len(clips)} clips of {format_number(frames_per_clip)} frames",
        "CPU ms per clip": format_number(1000 * metrics["seconds"]),
        "frames per CPU second": format_number(frames_per_clip / metrics["seconds"]),
    }
    caption = (
        "The coordinating process, with a null backbone and encoder: it hashes the files, receives "
        "the frames, finalizes motion and writes the store."
    )
    return format_records([record], caption)


def time_high_definition(workspace: Workspace) -> str:
    formats = FORMATS if workspace.all_formats else PAIRWISE_FORMATS[: workspace.get_size(4, 1)]
    loop_count, video_count, records = workspace.get_size(6, 2), 2, []
    for video_format in formats:
        videos = [_get_video(workspace, video_format, loop_count, i) for i in range(video_count)]
        plain = _run_plain(workspace, videos[:1], 0.5).extrapolate(2 * video_count)
        tuned = _run_tuned(workspace, videos, 0.5)  # It decodes the two files in parallel.
        run = run_extract(workspace, videos)
        records.append(
            _make_record(video_format.name, run, plain, tuned and tuned.extrapolate(video_count))
        )
    caption = "The plain script ran on half a file, the tuned one on two halves."
    return format_records(records, f"{caption} {_format_baseline_caption(workspace)}")


def time_long_file(workspace: Workspace) -> str:
    video_format, loop_count = PAIRWISE_FORMATS[0], workspace.get_size(40, 1)
    videos = [_get_video(workspace, video_format, loop_count, 0)]
    plain = _run_plain(workspace, videos, 0.1).extrapolate(10)
    tuned, run = _run_tuned(workspace, videos, 0.1), run_extract(workspace, videos)
    record = _make_record(video_format.name, run, plain, tuned and tuned.extrapolate(10))
    caption = "The scripts ran on the first tenth of the file."
    return format_records([record], f"{caption} {_format_baseline_caption(workspace)}")


def run_extract(workspace: Workspace, videos: Sequence[Path], engine: str = "local") -> Measurement:
    """Time `eventsift extract` on `videos`, and add the new store's counts as metrics."""
    store = workspace.make_output_path("extracted")
    options = ["--fps", FPS, "--device", "cpu", "--engine", engine]
    _download_weights()
    run = run_command(EVENTSIFT, "extract", *videos, "--out", store, "--strict", *options)
    info = vars(eventsift.info(store))
    metrics = {"video_count": info["videos"], "frame_count": info["frames"]}
    return replace(run, metrics=metrics | {"video_seconds": info["duration_seconds"]})


def _make_record(
    name: str, run: Measurement, plain: Measurement, tuned: Measurement | None
) -> dict[str, str]:
    runs = [run, plain, *([tuned] if tuned else [])]
    seconds, video_count = run.metrics["video_seconds"], run.metrics["video_count"]
    return {
        "input": f"{name}: {video_count:g} × {format_number(seconds / video_count)} s",
        "eventsift": format_cost(run),
        "plain": format_cost(plain),
        "tuned": format_cost(tuned),
        "frames used": " / ".join(f"{each.metrics['frame_count']:,.0f}" for each in runs),
        "video hours per hour": " / ".join(format_number(seconds / each.seconds) for each in runs),
        "speedup over plain": format_speedup(run, plain),
        "speedup over tuned": format_speedup(run, tuned),
    }


def _run_plain(workspace: Workspace, videos: Sequence[Path], fraction: float = 1) -> Measurement:
    return run_job("plain.extract", **_prepare_job(workspace, videos, fraction))


def _run_tuned(
    workspace: Workspace, videos: Sequence[Path], fraction: float = 1
) -> Measurement | None:
    if not (tuning := _tune_baseline(workspace)):
        return None
    options = {name: tuning[name] for name in ("batch_size", "bfloat16")}
    return run_job("tuned.extract", **_prepare_job(workspace, videos, fraction), **options)


def _prepare_job(
    workspace: Workspace, videos: Sequence[Path], fraction: float
) -> dict[str, object]:
    """Load `videos` into the page cache, and return the arguments of a baseline's job."""
    for video in videos:
        with video.open("rb") as file:
            while file.read(2**24):
                pass
    sampling = {"fps": FPS, "fraction": fraction}
    return {
        "videos": videos,
        "weights": _download_weights(),
        "core_count": workspace.core_count,
        **sampling,
    }


@cache
def _tune_baseline(workspace: Workspace) -> dict[str, float]:
    if not find_spec("torchcodec"):
        return {}
    counts = {"core_count": workspace.core_count, "frame_count": workspace.get_size(16, 1)}
    return run_job("tuned.tune_batch_size", weights=_download_weights(), **counts).metrics


@cache
def _download_weights() -> str:
    return hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors")


def _format_baseline_caption(workspace: Workspace) -> str:
    caption = (
        f"Whole commands, at {FPS:g} frame/s. "
        "The baselines stop at pool5: they neither encode nor store."
    )
    if not (tuning := _tune_baseline(workspace)):
        return caption
    return (
        f"{caption} The tuned backbone runs at {format_number(tuning['rate'])} frames/s, with "
        f"batch size {tuning['batch_size']}, in {'bfloat16' if tuning['bfloat16'] else 'float32'}."
    )


def _get_video(
    workspace: Workspace, video_format: VideoFormat, loop_count: int, index: int
) -> Path:
    seconds, clips = workspace.get_size(LOOP_SECONDS, 2), workspace.select_clips(SOURCE_CLIP_COUNT)
    source = workspace.get_cached_input(
        f"{video_format.name}.mp4", lambda path: encode_video(clips, video_format, path, seconds)
    )
    return workspace.get_cached_input(
        f"{video_format.name}_{loop_count * seconds}s_{index}.mp4",
        lambda path: loop_video(source, path, loop_count, title=f"copy {index}"),
    )
