"""Detected time intervals, and their CSV file."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import batched
from typing import BinaryIO, NamedTuple

import numpy as np

from eventsift.formats.cells import (
    has_decimal_comma,
    parse_bool,
    parse_number,
    parse_seconds,
    unescape_name,
)
from eventsift.formats.csv_writer import BATCH_ROWS, write_csv
from eventsift.formats.diagnostics import CellError
from eventsift.formats.tables import MAX_SCORES_BYTES, Table, TableSource, read_table

INTERVAL_COLUMNS = ("video", "event", "score", "detected", "start_seconds", "end_seconds")


class Detection(NamedTuple):
    """An interval of a video. `score` is that of its best window, centered at `peak_seconds`."""

    video: str
    event: str
    score: float
    detected: bool
    start_seconds: float
    end_seconds: float
    peak_seconds: float


def write_intervals(file: BinaryIO, detections: Iterable[Detection]) -> None:
    """Write `detections` to `file` as CSV, in the given order."""
    transposed = (
        zip(*batch, strict=True) for batch in batched(detections, BATCH_ROWS, strict=False)
    )
    batches = ((videos, events, *map(np.array, rest)) for videos, events, *rest, _ in transposed)
    write_csv(file, INTERVAL_COLUMNS, batches)


def read_intervals(source: TableSource) -> list[Detection]:
    """Return the rows of the intervals table `source`."""
    return parse_intervals(
        read_table(source, INTERVAL_COLUMNS, parameter="intervals", max_bytes=MAX_SCORES_BYTES)
    )


def parse_intervals(table: Table) -> list[Detection]:
    """Parse an intervals `table`. The peak of each interval is taken to be its midpoint."""
    unescape = cache(unescape_name)
    rows = list(table.rows)
    decimal_comma = any("," in x and has_decimal_comma(x) for _, cells in rows for x in cells)

    def parse_row(
        _row: int, video: str, event: str, score: str, detected: str, *times: str | None
    ) -> Detection:
        if not video or not event:
            raise CellError(f"{'event' if video else 'video'} is empty.")
        value = parse_number(score, column="score")
        is_detected = parse_bool(detected, column="detected")
        start = parse_seconds(times[0] or "", column="start_seconds", decimal_comma=decimal_comma)
        end = parse_seconds(times[1] or "", column="end_seconds", decimal_comma=decimal_comma)
        if not 0 <= start <= end:
            raise CellError(f"the interval is {start:g} to {end:g}. It needs 0 <= start <= end.")
        names = unescape(video), unescape(event)
        return Detection(*names, value, is_detected, start, end, (start + end) / 2)

    return list(replace(table, rows=iter(rows)).parse_rows(INTERVAL_COLUMNS, parse_row))
