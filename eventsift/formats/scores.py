"""The scores of videos for events, and their CSV file."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key, parse_bool, parse_number, unescape_name
from eventsift.formats.csv_writer import (
    BATCH_ROWS,
    Column,
    encode_texts,
    format_csv_header,
    write_csv,
)
from eventsift.formats.diagnostics import (
    CellError,
    SourceName,
    format_location,
    quote_value,
    raise_if_errors,
)
from eventsift.formats.intervals import INTERVAL_COLUMNS, Detection, parse_intervals
from eventsift.formats.tables import Table

SCORE_COLUMNS = ("video", "event", "score", "detected")

type NumberedScore = tuple[int, str, str, float, bool]  # a row number, then a ScoreRow's fields


class ScoreRow(NamedTuple):
    """One video's score for one event."""

    video: str
    event: str
    score: float
    detected: bool


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """`values` and `detected` have shape (n_videos, n_events). A missing value is NaN."""

    videos: Sequence[str]
    events: Sequence[str]
    values: NDArray[np.float64]
    detected: NDArray[np.bool_]

    def ranked(self, event: str | None = None, *, top: int | None = None) -> list[ScoreRow]:
        """Return the rows of `event`, or of each event, best first and at most `top` of each."""
        if top is not None and (not isinstance(top, Integral) or top < 0):
            raise InputError(f"top must be None or an integer of at least 0; got {top!r}.")
        columns = range(len(self.events)) if event is None else [self._find_event(event)]
        return [
            ScoreRow(
                self.videos[row],
                self.events[column],
                float(self.values[row, column]),
                bool(self.detected[row, column]),
            )
            for column in columns
            for row in argsort_descending(self.values[:, column])[:top]
        ]

    def __iter__(self) -> Iterator[ScoreRow]:
        for event in self.events:
            yield from self.ranked(event)

    def __repr__(self) -> str:
        return f"Scores({len(self.videos):,} videos, events={list(self.events)})"

    def _find_event(self, event: str) -> int:
        keys = list(map(get_event_key, self.events))
        if not isinstance(event, str) or get_event_key(event) not in keys:
            raise InputError(f"Unknown event {event!r}. The events are: {', '.join(self.events)}.")
        return keys.index(get_event_key(event))


@dataclass(frozen=True, eq=False, repr=False)
class IntervalScores(Scores):
    """Parsed intervals, with each video's highest score. `durations_seconds` is by video index."""

    stretches: list[Detection]
    durations_seconds: list[float | None]


def argsort_descending(values: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the indices of the non-NaN `values`, highest first, with ties in input order."""
    return np.argsort(-values, kind="stable")[: np.count_nonzero(~np.isnan(values))]


def write_scores(file: BinaryIO, scores: Scores) -> None:
    """Write `scores` to `file` as CSV, best first within each event."""
    videos = encode_texts(scores.videos)

    def iter_batches() -> Iterator[Sequence[Column]]:
        for column, event in enumerate(scores.events):
            values = np.ascontiguousarray(scores.values[:, column])
            detected = np.ascontiguousarray(scores.detected[:, column])
            order = argsort_descending(values)
            for start in range(0, len(order), BATCH_ROWS):
                rows = order[start : start + BATCH_ROWS]
                yield videos.take(rows), event, values[rows], detected[rows]

    write_csv(file, SCORE_COLUMNS, iter_batches())


def is_scores_file(path: Path) -> bool:
    """Return whether `path` is exactly as `score` writes it, unlike a spreadsheet's copy."""
    from pyarrow import csv

    headers = format_csv_header(SCORE_COLUMNS), format_csv_header(INTERVAL_COLUMNS)
    options = csv.ConvertOptions(
        column_types={"score": pa.float64(), "detected": pa.bool_()},
        include_columns=["score", "detected"],
        true_values=["true"],
        false_values=["false"],
        null_values=[],
    )
    try:
        with path.open("rb") as file:
            if file.readline(max(map(len, headers))) not in headers:
                return False
            file.seek(0)
            for _ in csv.open_csv(file, convert_options=options):
                pass
    except OSError, pa.ArrowInvalid:
        return False
    return True


def parse_scores(table: Table) -> Scores:
    """Parse a scores `table`. If its rows are intervals, a video gets its highest score."""
    if table.find_column("start_seconds") is not None:
        return assemble_interval_scores(table.source, parse_intervals(table), {})
    unescape = cache(unescape_name)

    def parse_row(row: int, video: str, event: str, score: str, detected: str) -> NumberedScore:
        if not video or not event:
            raise CellError(f"{'event' if video else 'video'} is empty.")
        value = parse_number(score, column="score")
        return row, unescape(video), unescape(event), value, parse_bool(detected, column="detected")

    return assemble_scores(table.source, table.parse_rows(SCORE_COLUMNS, parse_row))


def assemble_interval_scores(
    source: SourceName, detections: list[Detection], durations: Mapping[str, float | None]
) -> IntervalScores:
    """Build scores from the `detections` in `source`, and the videos that `durations` adds."""
    get_key = cache(get_event_key)
    best_rows: dict[tuple[str, str], Detection] = {}
    for row in detections:
        key = row.video, get_key(row.event)
        best_rows[key] = max(best_rows.get(key, row), row, key=lambda x: (x.score, x.detected))
    scores = assemble_scores(source, ((0, *row[:4]) for row in best_rows.values()), durations)
    return IntervalScores(
        **vars(scores),
        stretches=detections,
        durations_seconds=list(map(durations.get, scores.videos)),
    )


def assemble_scores(
    source: SourceName, rows: Iterable[NumberedScore], known_videos: Iterable[str] = ()
) -> Scores:
    """Build Scores from `rows` of the table `source`, rejecting conflicting duplicates.

    `known_videos` are included even if they have no row.
    """
    videos = {video: index for index, video in enumerate(known_videos)}
    events: dict[str, tuple[int, str]] = {}
    row_numbers, video_indices, event_indices = array("q"), array("q"), array("q")
    values, detected = array("d"), array("b")

    @cache
    def get_event_index(event: str) -> int:
        return events.setdefault(get_event_key(event), (len(events), event))[0]

    for row, video, event, value, is_detected in rows:
        row_numbers.append(row)
        video_indices.append(videos.setdefault(video, len(videos)))
        event_indices.append(get_event_index(event))
        values.append(value)
        detected.append(is_detected)

    names, shape = [name for _, name in events.values()], (len(videos), len(events))
    scores = Scores(list(videos), names, np.full(shape, np.nan), np.zeros(shape, bool))
    indices = np.asarray(video_indices), np.asarray(event_indices)
    scores.values[indices], scores.detected[indices] = values, detected
    is_overwritten = (scores.values[indices] != values) | (scores.detected[indices] != detected)
    raise_if_errors(
        [
            f"{format_location(source, row_numbers[i])}: "
            f"{quote_value(scores.videos[video_indices[i]])} has another score for "
            f"{quote_value(names[event_indices[i]])} in a later row."
            for i in np.flatnonzero(is_overwritten)
        ]
    )
    return scores
