"""Writing detected intervals in any output format."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from eventsift.formats import ScoreFormat
from eventsift.formats.activitynet import ACTIVITYNET_HEADER, Durations, write_activitynet
from eventsift.formats.checksums import has_valid_checksum
from eventsift.formats.intervals import Detection, write_intervals
from eventsift.formats.scores import is_scores_file
from eventsift.formats.webvtt import WEBVTT_HEADER, get_track_paths, write_webvtt
from eventsift.output_files import check_output_path, open_atomic
from eventsift.paths import StrPath, resolve_path


def check_interval_output(out: StrPath, format: ScoreFormat, videos: Sequence[str] = ()) -> Path:
    """Return the path `out` if writing `format` for `videos` replaces only unedited output."""
    if format == "vtt":
        is_track = partial(has_valid_checksum, WEBVTT_HEADER)
        for path in get_track_paths(resolve_path(out), videos).values():
            check_output_path(path, kind="an unedited track", can_replace=is_track)
        return resolve_path(out)
    if format == "activitynet":
        is_results_file = partial(has_valid_checksum, ACTIVITYNET_HEADER)
        return check_output_path(out, kind="an unedited results file", can_replace=is_results_file)
    return check_output_path(out, kind="a scores file", can_replace=is_scores_file)


def write_interval_output(
    path: Path, format: ScoreFormat, detections: Sequence[Detection], durations_by_video: Durations
) -> None:
    """Write `detections` to `path` in `format`. `durations_by_video` has every scored video."""
    if format == "vtt":
        videos = list(durations_by_video)
        # Without the videos that failed, the tracks may have other paths than were checked.
        check_interval_output(path, format, videos)
        detections_by_video: dict[str, list[Detection]] = {video: [] for video in videos}
        for detection in detections:
            detections_by_video[detection.video].append(detection)
        for video, track_path in get_track_paths(path, videos).items():
            with open_atomic(track_path) as file:
                write_webvtt(file, detections_by_video[video])
        return
    with open_atomic(path) as file:
        if format == "activitynet":
            write_activitynet(file, detections, durations_by_video)
        else:
            write_intervals(file, detections)
