"""ActivityNet's JSON files: results for temporal localization, and ground truth."""

import json
import math
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from eventsift.errors import InputError
from eventsift.formats.cells import parse_bool, parse_number, parse_seconds
from eventsift.formats.checksums import add_checksum
from eventsift.formats.diagnostics import CellError, quote_value, raise_if_errors
from eventsift.formats.grids import check_table_size, format_value
from eventsift.formats.intervals import Detection
from eventsift.formats.scores import IntervalScores, assemble_interval_scores

ACTIVITYNET_HEADER = b'{"generator": "eventsift %s",\n'
_PREFIXED_YOUTUBE_ID = re.compile(r"v_([\w-]{11})")

type JsonObject = dict[str, Any]
type Durations = Mapping[str, float | None]  # in seconds, by video


def is_json_path(path: Path) -> bool:
    """Return whether `path` is a file that has the extension .json or starts with an object."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return path.suffix.lower() == ".json" or file.read(1) == b"{"
    except OSError:
        return False


def write_activitynet(
    file: BinaryIO, detections: Iterable[Detection], durations_by_video: Durations
) -> None:
    """Write `detections` to `file` as ActivityNet results.

    `durations_by_video` has every scored video. Their paths and durations go under the key
    `videos`, which ActivityNet's scorer ignores.
    """
    ids = _get_video_ids(durations_by_video)
    results: dict[str, list[JsonObject]] = {video_id: [] for video_id in ids.values()}
    for video, event, score, detected, start, end, _ in detections:
        results[ids[video]].append(
            {"label": event, "score": float(score), "segment": [float(start), float(end)]}
            | {"detected": bool(detected)}
        )
    document = {
        "version": "VERSION 1.3",
        "external_data": {"used": True, "details": "Features of a pretrained network."},
        "videos": {
            ids[video]: {"path": video, "duration": parse_duration(seconds)}
            for video, seconds in durations_by_video.items()
        },
        "results": results,
    }
    body = json.dumps(document, indent=1).removeprefix("{\n") + "\n"
    file.write(add_checksum(ACTIVITYNET_HEADER, body.encode()))


def read_activitynet_results(path: Path) -> IntervalScores:
    """Read any system's results from `path`. An entry without `detected` counts as detected."""
    document = load_json_object(path)
    entries, durations = get_results(document, path)

    def parse_entry(video: str, entry: JsonObject) -> Detection:
        event = parse_event_name(entry)
        score = parse_number(format_value(entry.get("score")), column="score")
        start, end = parse_segment(entry)
        return Detection(video, event, score, parse_detected(entry), start, end, (start + end) / 2)

    detections = list(parse_entries(path, entries, parse_entry))
    if not detections:
        raise InputError(f"{path} has no results.")
    return assemble_interval_scores(path, detections, durations)


def load_json_object(path: Path) -> JsonObject:
    """Return the JSON object in the file `path`, rejecting duplicate keys."""

    def make_object(pairs: list[tuple[str, Any]]) -> JsonObject:
        if len(result := dict(pairs)) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(f"the key {quote_value(key)} occurs twice in one object")
        return result

    try:
        check_table_size(path, path.stat().st_size)
        document = json.loads(path.read_bytes(), object_pairs_hook=make_object)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} is not ActivityNet JSON: its top level must be an object.")
    return document


def get_results(document: JsonObject, path: Path) -> tuple[JsonObject, Durations]:
    """Return the entries and the duration of each video in the results `document`, from `path`."""
    results, metadata = document.get("results"), document.get("videos")
    if not isinstance(results, dict):
        raise InputError(f'{path} has no object "results", with a list for each video.')
    entries, durations = {}, {}
    for video_id, video_entries in results.items():
        fields = metadata.get(video_id) if isinstance(metadata, dict) else None
        fields = fields if isinstance(fields, dict) else {}
        video = format_value(fields.get("path")) or video_id
        if video in entries:
            raise InputError(f"{path}: two ids have the path {quote_value(video)}.")
        entries[video], durations[video] = video_entries, parse_duration(fields.get("duration"))
    return entries, durations


def parse_entries[Parsed](
    path: Path, entries_by_video: JsonObject, parse: Callable[[str, JsonObject], Parsed]
) -> Iterator[Parsed]:
    """Yield `parse(video, entry)` for `entries_by_video` of `path`, collecting CellErrors."""
    errors = []
    for video, entries in entries_by_video.items():
        location = f"{path}, video {quote_value(video)}"
        if not (video and isinstance(entries, list) and all(isinstance(x, dict) for x in entries)):
            errors.append(f'{location}: expected an id with a list of "label", "segment" objects.')
            continue
        for index, entry in enumerate(entries):
            try:
                yield parse(video, entry)
            except CellError as error:
                errors.append(f"{location}, entry {index}: {error}")
    raise_if_errors(errors)


def parse_event_name(entry: JsonObject) -> str:
    """Return the `label` of `entry`."""
    name = entry.get("label")
    if not isinstance(name, str | int) or not str(name).strip() or "\0" in str(name):
        raise CellError(f"label is {quote_value(format_value(name))}. It must be an event name.")
    return str(name)


def parse_detected(entry: JsonObject) -> bool:
    """Return the `detected` of `entry`, or True if it has none."""
    return parse_bool(format_value(entry.get("detected", True)), column="detected")


def parse_segment(entry: JsonObject) -> tuple[float, float]:
    """Return the start and end of the `segment` of `entry`, which may be equal."""
    segment = entry.get("segment")
    if not isinstance(segment, list) or len(segment) != 2:
        raise CellError(f"segment is {quote_value(json.dumps(segment))}. Write [start, end].")
    start, end = (
        parse_seconds(format_value(x).strip(), column="segment", decimal_comma=False)
        for x in segment
    )
    if not 0 <= start <= end:
        raise CellError(f"segment is [{start:g}, {end:g}]. It needs 0 <= start <= end.")
    return start, end


def parse_duration(value: object) -> float | None:
    """Return `value` as a duration in seconds, or None unless it is a positive finite number."""
    try:
        seconds = float(format_value(value))
    except ValueError:
        return None
    return seconds if 0 < seconds < math.inf else None


def _get_video_ids(videos: Iterable[str]) -> dict[str, str]:
    """Map each of `videos` to its file stem or YouTube id or, if that is not unique, to itself."""
    stems = {video: posixpath.splitext(posixpath.basename(video))[0] for video in videos}
    ids = {x: y[1] if (y := _PREFIXED_YOUTUBE_ID.fullmatch(s)) else s for x, s in stems.items()}
    counts = Counter(ids.values())
    return {video: x if counts[x] == 1 and x not in stems else video for video, x in ids.items()}
