"""The page data of each event: its listed results, with their timelines and thumbnails."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import xxhash

from eventsift.detection.model import Model
from eventsift.detection.scoring import ScoringRun
from eventsift.encoding.filesystem import get_filesystem
from eventsift.encoding.store.schema import VideoRecord
from eventsift.formats.cells import normalize_case
from eventsift.formats.csv_writer import format_csv_cell
from eventsift.labels.event_cells import format_event_cell
from eventsift.labels.label import Label, TimeInterval
from eventsift.progress import Monitor
from eventsift.report.items import build_item, format_name, get_content_key, group_labels_by_content
from eventsift.report.page import JsonObject
from eventsift.report.results import WHOLE_VIDEO, Moment, Results, get_implied_label
from eventsift.report.thumbnails import decode_thumbnails

# Each listed result has thumbnails, so events share a total. Suggestions get half as many again.
MIN_EVENT_RESULTS, MAX_EVENT_RESULTS = 8, 60
MAX_TOTAL_RESULTS = 400

# A result's page data, its moment, and its event's column.
type _PreviewRequest = tuple[JsonObject, Moment, int]


def build_event_data(
    model: Model, run: ScoringRun, labels: Sequence[tuple[int, Label]], monitor: Monitor
) -> list[JsonObject]:
    """Return the page data of each event of `model`, from the results of `run`.

    `labels` holds (video index, label) pairs. `monitor` gets the progress of decoding.
    """
    groups = group_labels_by_content(run.records, labels)
    video_labels = [[x for _, x in groups.get(get_content_key(r), [])] for r in run.records]
    shared_labels = [(index, x) for index, group in enumerate(video_labels) for x in group]
    is_trained = np.array([model.was_trained_on(record) for record in run.records], bool)
    count = min(MAX_EVENT_RESULTS, max(MIN_EVENT_RESULTS, MAX_TOTAL_RESULTS // len(model.events)))
    events: list[JsonObject] = []
    requests: list[_PreviewRequest] = []
    for column, results in enumerate(_split_results(run)):
        event, threshold = model.events[column].event, float(model.detectors.thresholds[column])
        is_reviewed = results.mask_reviewed(shared_labels, event)
        is_whole = np.isinf(results.intervals[:, 1])
        is_example = is_trained[results.video_indices] & (is_whole | is_reviewed)
        is_reviewed |= is_example
        best = results.rank("best", threshold, is_reviewed)[:count].tolist()
        suggested = results.rank("suggested", threshold, is_reviewed)[: count // 2].tolist()
        items: dict[int, JsonObject] = {}
        for index in dict.fromkeys(best + suggested):
            video_index, interval = moment = results.get_moment(index)
            label = get_implied_label(video_labels[video_index], event, interval)
            items[index] = _build_annotation_data(run.records[video_index], event, interval) | {
                "probability": None if is_example[index] else float(results.scores[index]),
                "note": "training example" if is_example[index] else None,
                "label": label,
                "is_read_only": label is not None,
            }
            requests.append((items[index], moment, column))
        events.append(
            {
                "name": format_name(event),
                "csv_cell": format_csv_cell(format_event_cell(event)),
                "description": model.events[column].description,
                "threshold": threshold,
                "result_count": len(results),
                "held_out_count": int(np.count_nonzero(~is_example)),
                "detected_count": int(np.count_nonzero(results.scores[~is_example] >= threshold)),
                "items": items,
                "best": best,
                "suggested": suggested,
            }
        )
    _add_previews(requests, run, model.runtime.worker_count, monitor)
    return events


def compute_annotation_id(record: VideoRecord, event: str, interval: TimeInterval) -> str:
    """Return the browser's storage key for `event` in `interval` of the video `record`.

    It reveals no file name and is equal for copies. Changing it would discard saved annotations,
    so it does not follow `get_event_key`.
    """
    words = normalize_case(unicodedata.normalize("NFKC", event)).replace("’", "'").split()
    key = get_content_key(record), " ".join(words), interval
    return xxhash.xxh3_64_hexdigest(ascii(key).encode())


def _split_results(run: ScoringRun) -> list[Results]:
    """Return the results of each event: its intervals if `run` has any, or else whole videos."""
    if not run.scoring.stretches:
        indices = np.arange(len(run.records))
        intervals = np.tile(WHOLE_VIDEO, (len(indices), 1))
        return [Results(indices, intervals, column) for column in run.scoring.values.T]
    video_indices = {record.name: index for index, record in enumerate(run.records)}
    results = []
    for event in run.scoring.events:
        rows = [row for row in run.scoring.stretches if row.event == event]
        moments = []
        for row in rows:
            index = video_indices[row.video]
            start, end = float(row.start_seconds), float(row.end_seconds)
            is_whole = start == 0 and end > (run.records[index].duration_seconds or 0) - 0.001
            moments.append((index, WHOLE_VIDEO if is_whole else (start, end)))
        results.append(Results.from_moments(moments, [row.score for row in rows]))
    return results


def _build_annotation_data(record: VideoRecord, event: str, interval: TimeInterval) -> JsonObject:
    name = record.name
    return {
        "id": compute_annotation_id(record, event, interval),
        "csv_cell": format_csv_cell(name),
        # The name of in-memory features need not be a path.
        "url": get_filesystem(name).get_browser_url(name) if os.path.isabs(name) else None,
    }


def _add_previews(
    requests: Sequence[_PreviewRequest], run: ScoringRun, worker_count: int, monitor: Monitor
) -> None:
    """Add the name, timeline and thumbnails to the page data of each of `requests`."""
    timelines = run.load_timelines(sorted({video_index for _, (video_index, _), _ in requests}))
    times_by_video: dict[VideoRecord, set[float]] = defaultdict(set)
    selections = []
    for item, (video_index, interval), column in requests:
        record = run.records[video_index]
        data, times = build_item(record, interval, timelines.get(video_index), column)
        item.update(data)
        times_by_video[record].update(times)
        selections.append((item, record, times))
    urls = decode_thumbnails(times_by_video, worker_count, monitor)
    for item, record, times in selections:
        item["thumbnails"] = [
            {"seconds": seconds, "url": urls[record][seconds]}
            for seconds in times
            if seconds in urls[record]
        ]
