"""Selecting and decoding the frames that preview a result."""

import base64
import io
import logging
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from PIL import Image

from eventsift.detection.segment_scoring import Timeline
from eventsift.encoding.filesystem import fetch_with_identity, has_changed
from eventsift.encoding.store.schema import VideoRecord
from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.frames import Frame
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers.client import DecoderClient
from eventsift.extraction.workers.decoder_pool import DecoderPool
from eventsift.labels.label import TimeInterval
from eventsift.pipeline.segmentation import TOLERANCE_SECONDS
from eventsift.pipeline.threads import map_in_threads
from eventsift.progress import Monitor

THUMBNAILS_PER_RESULT = 3
MIN_SEPARATION_SECONDS = 1.0
# A thumbnail has the area of 224 × 224 pixels. Small cells preserve the aspect ratio.
CELL_PIXELS, MAX_CELLS = 4, 56 * 56
WEBP_QUALITY = 60
# Times that are less than a typical GOP apart are decoded in one pass, at this sampling interval.
MAX_GAP_SECONDS = 8.0
STEP_SECONDS = 0.25
# The decoder repeats a frame that lasts longer than a second, so an older one precedes corruption.
MAX_LAG_SECONDS = 1.0 + STEP_SECONDS
NO_FILE_CAUSE = "its features are not linked to a video file, as in a feature matrix"
CHANGED_FILE_CAUSE = "its content differs from the video that was scored"

logger = logging.getLogger("eventsift")


def select_thumbnail_times(
    timeline: Timeline | None, column: int, interval: TimeInterval
) -> dict[float, float | None]:
    """Return the centers of the best windows in the finite `interval`, with their probabilities.

    `column` is the event's in `timeline`. Evenly spaced times make up for too few windows.
    """
    start, end = interval
    selected: dict[float, float | None] = {}
    if timeline:
        centers, scores = timeline.center_seconds, timeline.scores[:, column]
        is_candidate = (start < centers) & (centers < end)
        while is_candidate.any() and len(selected) < THUMBNAILS_PER_RESULT:
            best = np.where(is_candidate, scores, -np.inf).argmax()
            selected[round(float(centers[best]), 3)] = float(scores[best])
            # Selected windows overlap only if the interval is too short for disjoint ones.
            window_seconds = timeline.end_seconds[best] - timeline.start_seconds[best]
            separation = min(max(window_seconds, MIN_SEPARATION_SECONDS), (end - start) / 4)
            is_candidate &= np.abs(centers - centers[best]) > separation - TOLERANCE_SECONDS
    times = np.linspace(start, end, 2 * THUMBNAILS_PER_RESULT + 1)[1::2]
    selected = selected or dict.fromkeys(times.round(3).tolist())
    for _ in range(THUMBNAILS_PER_RESULT - len(selected)):
        distances = np.abs(times[:, None] - list(selected)).min(axis=1)
        selected.setdefault(round(float(times[distances.argmax()]), 3), None)
    return selected


def select_times_around(best_seconds: float, times: list[float]) -> list[float]:
    """Return `best_seconds`, followed by all of `times` but the one that is nearest to it."""
    return [best_seconds, *sorted(times, key=lambda seconds: abs(seconds - best_seconds))[1:]]


def create_thumbnail_pool(size: int) -> DecoderPool:
    """Return a pool of `size` decoders whose frames have the size of a thumbnail."""
    return DecoderPool(size, cell_pixels=CELL_PIXELS, max_cells=MAX_CELLS)


def decode_thumbnails(
    times_by_video: Mapping[VideoRecord, Collection[float]], worker_count: int, monitor: Monitor
) -> dict[VideoRecord, dict[float, str]]:
    """Return a data URL for each of `times_by_video`, decoded by `worker_count` processes.

    Records without a fingerprint, and missing, changed and unreadable files are logged and get
    none. `monitor` gets the progress.
    """
    errors: dict[str, str] = {}

    def decode_video(record: VideoRecord) -> dict[float, str]:
        try:
            with decoders.acquire_decoder() as decoder:
                return _decode_unchanged_file(decoder, record, times_by_video[record])
        except (OSError, UnreadableVideoError) as error:
            errors[record.name] = getattr(error, "strerror", None) or str(error)
            return {}

    urls: dict[VideoRecord, dict[float, str]] = {}
    with (
        create_thumbnail_pool(min(worker_count, len(times_by_video))) as decoders,
        monitor.track("Decoding thumbnails", "videos") as update_progress,
    ):
        for batch in map_in_threads(decode_video, list(times_by_video), worker_count):
            urls.update(batch)
            update_progress(len(urls), len(times_by_video))
    if errors:
        message = "The report has no thumbnails for %d of its videos, such as %s: %s"
        logger.warning(message, len(errors), *min(errors.items()))
    return urls


def _decode_unchanged_file(
    decoder: DecoderClient, record: VideoRecord, times: Collection[float]
) -> dict[float, str]:
    if record.fingerprint is None:
        raise UnreadableVideoError(NO_FILE_CAUSE)
    with fetch_with_identity(record.name) as (identity, path):
        if identity.fingerprint == record.fingerprint:
            urls = dict(iter_data_urls(decoder, path, sorted(times)))
            if not has_changed(record.name, identity):
                return urls
    raise UnreadableVideoError(CHANGED_FILE_CAUSE)


def iter_data_urls(
    decoder: DecoderClient, path: str, times: list[float]
) -> Iterator[tuple[float, str]]:
    """Yield each of the ascending `times` at which `decoder` finds a frame in `path`, with it."""
    for group in np.split(times, np.flatnonzero(np.diff(times) > MAX_GAP_SECONDS) + 1):
        group_times = group.tolist()
        start, end = group_times[0], group_times[-1] + STEP_SECONDS
        frames: dict[float, Frame] = {}
        for frame in decoder.read(path, Sampling(1 / STEP_SECONDS, None, start, end)):
            for seconds in group_times:
                if seconds not in frames or frame.seconds <= seconds + STEP_SECONDS / 2:
                    frames[seconds] = frame
        for seconds, frame in frames.items():
            if abs(seconds - frame.seconds) <= MAX_LAG_SECONDS:
                file = io.BytesIO()
                Image.fromarray(frame.pixels).save(file, "webp", quality=WEBP_QUALITY, method=0)
                yield (
                    seconds,
                    "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode(),
                )
