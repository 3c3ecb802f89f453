"""`score`: from a model and videos to scores."""

import math
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import get_args

from eventsift.arguments import check_arguments
from eventsift.detection.dataset import MAX_GAP_SECONDS
from eventsift.detection.model import EventValues, Model
from eventsift.detection.scoring import (
    Scoring,
    can_use_segments,
    score_decoded_windows,
    score_intervals,
    score_videos,
)
from eventsift.encoding.recipe import ExternalRecipe
from eventsift.encoding.store.reader import retry_after_corruption
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import Precision
from eventsift.formats import ScoreFormat
from eventsift.formats.interval_output import check_interval_output, write_interval_output
from eventsift.formats.model_file import read_model
from eventsift.formats.scores import is_scores_file, write_scores
from eventsift.formats.tables import TableSource
from eventsift.formats.trecvid_output import (
    check_detection_path,
    check_trial_ids,
    get_threshold_path,
    write_detection_files,
)
from eventsift.labels.events import read_events, resolve_event_ids
from eventsift.labels.reading import LabelSources
from eventsift.output_files import check_output_path, open_atomic
from eventsift.paths import StrPath, resolve_path
from eventsift.pipeline.cache_store import get_cache_location, open_cache_store
from eventsift.pipeline.options import Engine, RuntimeOptions, SamplingOptions
from eventsift.pipeline.recipes import check_same_recipe, get_source_recipes
from eventsift.pipeline.segmentation import Segmentation
from eventsift.progress import Monitor, ProgressOption
from eventsift.report.page import is_report
from eventsift.sources.discovery import Sources, find_videos
from eventsift.sources.video_ref import VideoRef


@check_arguments
@retry_after_corruption
def score(
    model: StrPath | Model,
    sources: Sources,
    *,
    out: StrPath | None = None,
    format: ScoreFormat = "csv",
    events: TableSource | None = None,
    intervals: bool = False,
    window: float | None = None,
    threshold: EventValues | None = None,
    prevalence: EventValues | None = None,
    report: StrPath | None = None,
    labels: LabelSources | None = None,
    store: StrPath | None = None,
    fps: float | None = None,
    max_frames: int | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    workers: int | None = None,
    engine: Engine = "local",
    address: str | None = None,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Scoring:
    """Compute the probability of each event of a model in each video.

    Args:
        model: A model file, or a loaded model.
        sources: Videos, as in `train`.
        out: The scores file to write, if any.
        format: "csv"; "trecvid" for a MED detection file with a threshold file beside it; or,
            for intervals, "activitynet" (JSON) or "vtt" (a WebVTT track for each video).
        events: TRECVID's EventDB, which gives the EventIDs of the model's events.
        intervals: Whether to find the intervals, of any length, that show each event.
        window: A length in seconds, to find intervals by merging windows of that length.
        threshold, prevalence: In place of the model's, as in `Model.with_operating_point`.
        report: An HTML page to write, for reviewing and annotating the results.
        labels: Labels for the report's precision-recall curves, as in `evaluate`.
        store: The store that caches the vectors of raw video. The default is `out` + ".store",
            and without `out` they are not kept.
        fps, max_frames: As in `extract`. By default, videos are sampled as in training.
        weights, device, precision, workers, engine, address, progress, cancel: As in `extract`.

    Returns:
        The scores, and the videos that could not be read.
    """
    if intervals and window is not None:
        raise InputError("Pass either --intervals or --window: --intervals needs no length.")
    has_intervals = intervals or window is not None or format in ("activitynet", "vtt")
    path = _check_scores_path(out, format, has_events=events is not None, has_times=has_intervals)
    report_path = None if report is None else _check_report_path(report, path, store)
    if labels is not None and not report_path and not (isinstance(labels, list) and not labels):
        raise InputError("--labels is for --report. To measure scores alone, use `evaluate`.")
    if window is not None and max_frames:
        raise InputError("--window needs all of each video: drop --max-frames.")
    options, monitor = SamplingOptions(fps, max_frames), Monitor(progress, cancel)
    runtime = RuntimeOptions(weights, device, precision, workers, engine, address)

    with ExitStack() as stack:
        model_name = "the model" if isinstance(model, Model) else resolve_path(model)
        if not isinstance(model, Model):
            data = read_model(resolve_path(model))
            model = stack.enter_context(Model(**vars(data), runtime=runtime))
        elif overrides := dict(vars(runtime).items() - vars(RuntimeOptions()).items()):
            model = stack.enter_context(replace(model, runtime=replace(model.runtime, **overrides)))
        model = model.with_operating_point(threshold=threshold, prevalence=prevalence)
        videos = find_videos(sources)
        event_ids = model.event_names
        if events is not None:
            event_ids = resolve_event_ids(event_ids, read_events(events))
        if format == "trecvid":
            check_trial_ids((video.name for video in videos), event_ids)
        if report_path:
            # Plain scoring is spared the time that this import takes.
            from eventsift.report.writing import read_report_labels, write_report

            report_labels = read_report_labels(labels, [video.name for video in videos])

        if path and has_intervals:
            check_interval_output(path, format, [video.name for video in videos])
        if has_intervals and isinstance(model.recipe, ExternalRecipe):
            model.recipe.raise_raw_video_error("Finding intervals needs segments")
        sampling, segmentation = options.apply(model.sampling), None
        if has_intervals and not max_frames:
            sampling = replace(sampling, max_frames=None)  # The model's cap would leave gaps.
        if window is not None:
            segmentation = Segmentation.from_window(window, sampling)
        elif has_intervals and not model.segment_detectors:
            raise InputError(
                f"{model_name} has format version 1, and cannot score segments. Train it again, "
                "or pass --window SECONDS."
            )

        if window is not None and segmentation and not can_use_segments(model, window):
            if store is not None or engine != "local":
                raise InputError(
                    "This --window decodes each video anew: drop --store and --engine."
                )
            run = score_decoded_windows(model, videos, segmentation, monitor)
        else:
            cache = stack.enter_context(open_cache_store(store, path, options, monitor))
            recipes = get_source_recipes(videos)
            if has_intervals:
                max_gap_seconds = window or (
                    math.inf if max_frames else max(MAX_GAP_SECONDS, 2 / sampling.fps)
                )
                videos = [_drop_unusable_row(video, max_gap_seconds) for video in videos]
            check_same_recipe({model_name: model.recipe} | recipes | cache.get_recipes(videos))
            videos = replace(
                cache, resample=cache.resample or has_intervals
            ).extract_missing_videos(
                videos, model.extractor, sampling, require_segments=bool(model.segment_detectors)
            )
            start_time = time.perf_counter()
            if has_intervals:
                run = score_intervals(model, videos, window, monitor)
            else:
                run = score_videos(model, videos, monitor)
            elapsed_seconds = time.perf_counter() - start_time

        if path and format == "trecvid":
            thresholds = model.detectors.thresholds
            write_detection_files(
                path, run.scoring, event_ids, thresholds, elapsed_seconds=elapsed_seconds
            )
        elif path and has_intervals:
            durations = dict(zip(run.scoring.videos, run.scoring.durations_seconds, strict=True))
            write_interval_output(path, format, run.scoring.stretches, durations)
        elif path:
            with open_atomic(path) as file:
                write_scores(file, run.scoring)
        if report_path:
            write_report(report_path, model, run, report_labels, window, monitor)
    return run.scoring


def _drop_unusable_row(video: VideoRef, max_gap_seconds: float) -> VideoRef:
    """Return `video`, without its row if that has no segments, or gaps over `max_gap_seconds`."""
    row = video.row
    is_usable = row and (not row.record.frame_count or row.has_dense_segments(max_gap_seconds))
    return video if is_usable else video._replace(row=None)


def _check_scores_path(
    out: StrPath | None, format: ScoreFormat, *, has_events: bool, has_times: bool
) -> Path | None:
    if format not in get_args(ScoreFormat):
        supported = ", ".join(get_args(ScoreFormat))
        raise InputError(f"format is {format!r}, but must be one of {supported}.")
    if format == "trecvid":
        if out is None or has_times:
            raise InputError(
                "--format trecvid requires --out, and cannot hold the times of intervals."
            )
        return check_detection_path(resolve_path(out))
    if has_events:
        raise InputError("--events is for --format trecvid.")
    if out is None:
        return None
    if has_times:
        return check_interval_output(out, format)
    return check_output_path(out, kind="a scores file", can_replace=is_scores_file)


def _check_report_path(report: StrPath, scores_path: Path | None, store: StrPath | None) -> Path:
    path = check_output_path(report, kind="a report", can_replace=is_report)
    threshold_path = scores_path and get_threshold_path(scores_path)
    for other in (scores_path, threshold_path, get_cache_location(store, scores_path)):
        if isinstance(other, Path) and other.resolve() == path.resolve():
            raise InputError(f"The report needs a name of its own: {path} is another output too.")
    return path
