"""`clips`: detected intervals as playable video files."""

import logging
import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from eventsift.arguments import check_arguments
from eventsift.encoding.filesystem import get_filesystem
from eventsift.errors import InputError, NoVideosError, join_lines
from eventsift.extraction.clip_marker import is_clip_file
from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.workers.client import DecoderClient
from eventsift.extraction.workers.decoder_pool import DecoderPool
from eventsift.formats.clip_names import assign_clip_paths
from eventsift.formats.intervals import Detection, read_intervals
from eventsift.formats.scores import Scores
from eventsift.formats.tables import TableSource
from eventsift.output_files import check_output_path, open_atomic
from eventsift.paths import StrPath, resolve_location, resolve_path
from eventsift.pipeline.options import RuntimeOptions
from eventsift.pipeline.threads import map_in_threads
from eventsift.progress import Monitor, ProgressOption
from eventsift.records import MAX_LOGGED_FAILURES, VideoFailure

logger = logging.getLogger("eventsift")

# Clips of one video, by output path.
type _Batch = list[tuple[Path, Detection]]


@dataclass(frozen=True)
class Clipping:
    """The `paths` of the written clips, by event and best first, and a failure for each other."""

    paths: list[Path]
    failed: list[VideoFailure]


@check_arguments
def clips(
    intervals: Scores | TableSource,
    *,
    out: StrPath,
    top: int | None = None,
    padding: float = 0.0,
    workers: int | None = None,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Clipping:
    """Cut intervals out of their videos, as H.264/AAC MP4 files.

    Args:
        intervals: An intervals file or table, or a result of `score` that has intervals.
        out: The output directory. A clip is `EVENT/RANK_VIDEO_START-ENDs.mp4` inside it.
        top: Cut this many best intervals of each event. By default, all detected ones are cut.
        padding: Seconds to add before and after each interval.
        workers, progress, cancel: As in `extract`.

    Returns:
        The written files, and the clips whose video could not be read.

    Raises:
        NoVideosError: If there are clips to cut, and all fail.
    """
    if top is not None and top < 1:
        raise InputError(f"top is {top}, but must be at least 1.")
    if not 0 <= padding < math.inf:
        raise InputError(f"padding is {padding}, but must be a finite number of seconds from 0.")
    worker_count = RuntimeOptions(workers=workers).worker_count
    detections = [
        detection._replace(
            video=str(resolve_location(detection.video)),
            start_seconds=max(0.0, detection.start_seconds - padding),
            end_seconds=detection.end_seconds + padding,
        )
        for detection in _select_detections(_load_detections(intervals), top)
    ]
    paths = [
        check_output_path(resolve_path(out) / path, kind="a clip", can_replace=is_clip_file)
        for path in assign_clip_paths(detections)
    ]
    batches = _group_by_video(zip(paths, detections, strict=True), worker_count)
    causes = _write_batches(batches, worker_count, Monitor(progress, cancel))
    failed = [
        VideoFailure(detection.video, causes[path])
        for path, detection in zip(paths, detections, strict=True)
        if path in causes
    ]
    if failed:
        lines = [f"  {each.video}: {each.cause}" for each in dict.fromkeys(failed)]
        summary = f"{len(failed)} of {len(paths)} clips could not be cut:"
        logger.warning(join_lines([summary, *lines[:MAX_LOGGED_FAILURES]]))
        if len(failed) == len(paths):
            raise NoVideosError("No clip could be cut.")
    return Clipping([path for path in paths if path not in causes], failed)


def _load_detections(intervals: Scores | TableSource) -> list[Detection]:
    if not isinstance(intervals, Scores):
        return read_intervals(intervals)
    detections: list[Detection] = getattr(intervals, "stretches", [])
    if not detections:
        raise InputError("intervals has only scores of whole videos. Score with intervals=True.")
    return detections


def _select_detections(detections: list[Detection], top: int | None) -> list[Detection]:
    """Return the `top` or else the detected intervals, by event and best first."""
    by_event: defaultdict[str, list[Detection]] = defaultdict(list)
    for detection in sorted(detections, key=lambda detection: -detection.score):
        if top is not None or detection.detected:
            by_event[detection.event].append(detection)
    return [detection for event in sorted(by_event) for detection in by_event[event][:top]]


def _group_by_video(items: Iterable[tuple[Path, Detection]], worker_count: int) -> list[_Batch]:
    """Return a batch per video. A local video with many clips is divided among the workers."""
    by_video: defaultdict[str, _Batch] = defaultdict(list)
    for path, detection in items:
        by_video[detection.video].append((path, detection))
    max_size = math.ceil(sum(map(len, by_video.values())) / worker_count)
    batches = []
    for video, batch in by_video.items():
        count = math.ceil(len(batch) / max_size) if get_filesystem(video).is_local else 1
        batches += [batch[index::count] for index in range(count)]
    return sorted(batches, key=len, reverse=True)


def _write_batches(batches: list[_Batch], worker_count: int, monitor: Monitor) -> dict[Path, str]:
    """Write `batches` in parallel, and return the cause of each failure by output path."""
    decoder_count = min(worker_count, len(batches))
    causes: dict[Path, str | None] = {}

    def write_batch(batch: _Batch) -> None:
        with decoders.acquire_decoder() as decoder:
            _write_batch(batch, decoder, worker_count // decoder_count, causes.__setitem__)

    with ExitStack() as stack:
        update_progress = stack.enter_context(monitor.track("Cutting", "clips"))
        decoders = stack.enter_context(DecoderPool(decoder_count))
        clip_count = sum(map(len, batches))
        for _ in stack.enter_context(closing(map_in_threads(write_batch, batches, worker_count))):
            update_progress(len(causes), clip_count)
    return {path: cause for path, cause in causes.items() if cause is not None}


def _write_batch(
    batch: _Batch,
    decoder: DecoderClient,
    thread_count: int,
    on_result: Callable[[Path, str | None], None],
) -> None:
    """Write each clip of `batch`, and call `on_result` with its path and its cause of failure."""
    video = batch[0][1].video
    with ExitStack() as stack:
        try:
            local_path = stack.enter_context(get_filesystem(video).fetch(video))
        except OSError as error:
            for path, _ in batch:
                on_result(path, f"the file cannot be read: {error.strerror or error}")
            return
        temporary_path = Path(stack.enter_context(TemporaryDirectory()), "clip.mp4")
        for path, detection in batch:
            try:
                decoder.write_clip(
                    local_path,
                    temporary_path,
                    start_seconds=detection.start_seconds,
                    end_seconds=detection.end_seconds,
                    thread_count=thread_count,
                )
            except UnreadableVideoError as error:
                on_result(path, str(error))
                continue
            with temporary_path.open("rb") as source, open_atomic(path) as file:
                shutil.copyfileobj(source, file)
            on_result(path, None)
