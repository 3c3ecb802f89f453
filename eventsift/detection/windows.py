"""Scoring overlapping windows by decoding a video, and merging them into intervals."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import batched

import numpy as np

from eventsift.detection.model import Model
from eventsift.detection.segment_scoring import Timeline
from eventsift.encoding.filesystem import fetch_with_identity, has_changed
from eventsift.encoding.store.schema import VideoRecord
from eventsift.pipeline.extractor import create_record
from eventsift.pipeline.segmentation import TOLERANCE_SECONDS, Segmentation
from eventsift.pipeline.tasks import format_open_error
from eventsift.pipeline.threads import map_in_threads
from eventsift.progress import Monitor
from eventsift.sources.video_ref import VideoRef

BLOCK_WINDOWS = 16


def score_files(
    model: Model, videos: Sequence[VideoRef], segmentation: Segmentation, monitor: Monitor
) -> list[tuple[VideoRecord, Timeline | None]]:
    """Decode each of `videos`, and return its record and the scores of its windows, if any."""
    results: dict[str, tuple[VideoRecord, Timeline | None]] = {}
    is_finished = threading.Event()
    score_file = partial(_score_file, model, segmentation, is_finished)
    with (
        ExitStack() as stack,
        monitor.track("Scoring windows", "videos") as update_progress,
        closing(map_in_threads(score_file, videos, model.runtime.worker_count)) as batches,
    ):
        stack.callback(is_finished.set)  # After an error, it stops the videos under way.
        for batch in batches:
            results |= {video.name: result for video, result in batch}
            update_progress(len(results), len(videos), f"{model.extractor.frame_count:,} frames")
    return [results[video.name] for video in videos]


def _score_file(
    model: Model, segmentation: Segmentation, is_finished: threading.Event, video: VideoRef
) -> tuple[VideoRecord, Timeline | None]:
    record = video.apply_name(create_record(segmentation.sampling, None))
    indices: list[int] = []
    scores = []
    try:
        with fetch_with_identity(video.name) as (identity, path):
            stream = model.extractor.extract_segments(path, segmentation)
            for windows in batched(stream, BLOCK_WINDOWS, strict=False):
                if is_finished.is_set():
                    break
                views = model.extractor.finalize(windows)
                lengths = np.array([window.frame_count for window in windows], np.float64)
                if model.length_unit != "frames":
                    lengths /= segmentation.sampling.fps
                scores.append(model.detectors.score(views, lengths))
                indices += (window.segment_index for window in windows)
    except OSError as error:
        return record._replace(error=format_open_error(error)), None
    if not indices:
        return record._replace(error=stream.error or "it has no frames"), None
    starts = np.array(indices, np.float64) * segmentation.step_seconds
    ends = starts + segmentation.step_seconds * segmentation.step_count
    duration_seconds = stream.duration_seconds or float(ends[-1])
    record = record._replace(
        identity=None if has_changed(video.name, identity) else identity,
        status="partial" if stream.error else "ok",
        error=stream.error,
        duration_seconds=duration_seconds,
    )
    return record, Timeline(starts, np.minimum(ends, duration_seconds), np.vstack(scores))


def merge_windows(
    timeline: Timeline, event: int, threshold: float, margin_seconds: float
) -> Iterator[tuple[float, list[float]]]:
    """Yield the score and the (start, end, peak) of each interval of column `event` of `timeline`.

    Windows at or above `threshold` that overlap or touch form one interval. Without any, the best
    window is the only one. A window passes when only part of it shows the event, so each end is
    trimmed by `margin_seconds`, but the interval always contains its best window.
    """
    starts, ends, scores = timeline.start_seconds, timeline.end_seconds, timeline.scores[:, event]
    hits = np.flatnonzero(scores >= threshold)
    gaps = np.flatnonzero(starts[hits[1:]] > ends[hits[:-1]] + TOLERANCE_SECONDS) + 1
    for run in np.split(hits, gaps) if len(hits) else [scores.argmax(axis=0, keepdims=True)]:
        first, best, last = run[0], run[scores[run].argmax()], run[-1]
        # No window is centered at either end of the video.
        start = starts[first] + (margin_seconds if first > 0 else 0)
        end = ends[last] - (margin_seconds if last < len(ends) - 1 else 0)
        times = min(start, starts[best]), max(end, ends[best]), (starts[best] + ends[best]) / 2
        yield float(scores[best]), [round(float(seconds), 3) for seconds in times]
