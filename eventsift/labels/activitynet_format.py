"""Labels from ActivityNet JSON: ground truth (`database`), or reviewed `results`."""

import logging
from pathlib import Path

from eventsift.errors import InputError
from eventsift.formats import activitynet
from eventsift.formats.activitynet import Durations, JsonObject
from eventsift.formats.cells import get_event_key
from eventsift.formats.diagnostics import CellError, quote_value
from eventsift.formats.grids import format_value
from eventsift.labels.event_cells import format_event_cell
from eventsift.labels.label import Label
from eventsift.labels.table_format import parse_event_cell

logger = logging.getLogger("eventsift")


def is_activitynet_path(path: Path) -> bool:
    """Return whether `path` is a JSON file, optionally followed by `#SUBSET`."""
    return activitynet.is_json_path(_split_subset(path)[0])


def read_activitynet_labels(path: Path) -> list[Label]:
    """Return the labels in the ActivityNet JSON file `path`, which may end in `#SUBSET`."""
    path, subset = _split_subset(path)
    document = activitynet.load_json_object(path)
    is_exhaustive = "database" in document or "results" not in document
    if is_exhaustive:
        entries, durations = _get_ground_truth(document, path, subset)
    elif subset is None:
        entries, durations = activitynet.get_results(document, path)
    else:
        raise InputError(f"{path} holds results, which have no subset {quote_value(subset)}.")
    empty_count = 0

    def parse_entry(video: str, entry: JsonObject) -> list[Label]:
        nonlocal empty_count
        if "detected" not in entry and entry.get("score", 1) != 1:
            raise CellError("a result with a score is not a label. Remove score, or add detected.")
        if not activitynet.parse_detected(entry):
            return []
        start = end = None
        if is_exhaustive or "segment" in entry:
            start, end = activitynet.parse_segment(entry)
            if start == end:  # The official ground truth has some.
                empty_count += 1
                return []
        cell = format_event_cell(activitynet.parse_event_name(entry), quote=True)
        return [
            Label(video, event, positive, start, end, path, None, is_exhaustive, durations[video])
            for event, positive in parse_event_cell(cell, None)
        ]

    labels = [x for row in activitynet.parse_entries(path, entries, parse_entry) for x in row]
    if empty_count:
        logger.warning("%s: segments of length 0, which give no label: %d", path, empty_count)
    labels += [
        Label(video, None, False, source=path, video_duration_seconds=durations[video])
        for video, video_entries in entries.items()
        if is_exhaustive and not video_entries
    ]
    if not labels:
        raise InputError(f"{path} has no labels.")
    return labels


def _split_subset(path: Path) -> tuple[Path, str | None]:
    name, separator, subset = path.name.rpartition("#")
    has_subset = name and separator and not path.exists()
    return (path.parent / name, subset) if has_subset else (path, None)


def _get_ground_truth(
    document: JsonObject, path: Path, subset: str | None
) -> tuple[JsonObject, Durations]:
    """Return the annotations and the duration of each video in `subset`, or in the only one."""
    database = document.get("database", document)
    if not isinstance(database, dict) or not all(isinstance(x, dict) for x in database.values()):
        raise InputError(
            f'{path} is not ActivityNet JSON: it needs "database", with an object for each video.'
        )
    subsets = {video: get_event_key(format_value(x.get("subset"))) for video, x in database.items()}
    # The annotations of a test subset are withheld: its empty lists do not mean background.
    names = sorted({subsets[video] for video, x in database.items() if x.get("annotations")})
    if not names:
        raise InputError(f'{path} has no video with "annotations".')
    if subset is None and len(names) == 1:
        subset = names[0]
    if subset is None or (subset := get_event_key(subset)) not in names:
        raise InputError(
            f"{path} has annotations in the subsets {', '.join(map(quote_value, names))}. "
            f"Select one, as in {path.name}#{names[-1]}."
        )
    videos = {video: x for video, x in database.items() if subsets[video] == subset}
    return {video: x.get("annotations") for video, x in videos.items()}, {
        video: activitynet.parse_duration(x.get("duration", x.get("duration_second")))
        for video, x in videos.items()
    }
