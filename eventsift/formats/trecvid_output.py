"""The system output of TRECVID MED: a detection file and its threshold file."""

import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key, parse_number, unescape_name
from eventsift.formats.csv_writer import Column, format_csv_header, write_csv
from eventsift.formats.diagnostics import CellError, quote_value, raise_if_errors
from eventsift.formats.scores import NumberedScore, Scores, argsort_descending, assemble_scores
from eventsift.formats.tables import Table, TableSource, read_table
from eventsift.formats.trecvid import TrialIndex, get_clip_id, resolve_trial
from eventsift.output_files import check_output_path, open_atomic

# MED14 added Rank, and MED16 dropped Score.
DETECTION_SCHEMAS = ("TrialID", "Score"), ("TrialID", "Rank")
# Processing times of extraction and training, which happen in other runs.
UNMEASURED_COLUMNS = ("EAGTPT", "EMDTPT", "EBGMDTPT", "SEARCHMDTPT")

_DETECTION_COLUMNS = ("TrialID", "Score", "Rank")
_THRESHOLD_COLUMNS = (
    *("EventID", "DetectionThreshold", "RankThreshold", "DetectionTPT"),
    *UNMEASURED_COLUMNS,
)
_OWN_DETECTION_ROW = re.compile(rb'".+","[\d.e-]+","\d+"\n')
_OWN_THRESHOLD_ROW = re.compile(rb'".+","[\d.e-]+","\d+","\d+\.\d{12}"(,"0"){4}\n')

logger = logging.getLogger("eventsift")


@dataclass(frozen=True, eq=False, repr=False)
class TrialScores(Scores):
    """A parsed detection file. `videos` are ClipIDs; `values` are negated ranks if it has any."""

    has_thresholds: bool


def get_threshold_path(detection_path: Path) -> Path:
    """Return the path of the threshold file that belongs to `detection_path`."""
    prefix, marker, suffix = detection_path.name.rpartition("detection")
    name = f"{prefix}threshold{suffix}" if marker else f"{detection_path.stem}.threshold.csv"
    return detection_path.with_name(name)


def check_detection_path(path: Path) -> Path:
    """Return `path` if writing it and its threshold file replaces only eventsift's own output."""
    threshold_path = get_threshold_path(path)

    def is_own_threshold_file(file: Path) -> bool:
        return file.is_file() and _matches_format(file, _THRESHOLD_COLUMNS, _OWN_THRESHOLD_ROW)

    def is_own_detection_file(file: Path) -> bool:
        # Detection files of all systems have one format, so the threshold file identifies ours.
        return is_own_threshold_file(threshold_path) and _matches_format(
            file, _DETECTION_COLUMNS, _OWN_DETECTION_ROW
        )

    check_output_path(threshold_path, kind="a threshold file", can_replace=is_own_threshold_file)
    return check_output_path(path, kind="a detection file", can_replace=is_own_detection_file)


def check_trial_ids(videos: Iterable[str], event_ids: Sequence[str]) -> None:
    """Raise an InputError unless each pair of `videos` and `event_ids` has a unique TrialID."""
    errors = [
        f"The event {quote_value(event)} cannot be an EventID, since it "
        f"{'has a dot' if '.' in event else 'occurs twice'}. Give it one with --events."
        for event in dict.fromkeys(event_ids)
        if "." in event or event_ids.count(event) > 1
    ]
    videos_by_clip: dict[str, str] = {}
    errors += [
        f"{quote_value(other)} and {quote_value(video)} would both be the clip "
        f"{quote_value(clip)}. The TRECVID format needs unique file names."
        for video in videos
        if (other := videos_by_clip.setdefault(clip := get_clip_id(video), video)) != video
    ]
    raise_if_errors(errors)


def write_detection_files(
    path: Path,
    scores: Scores,
    event_ids: Sequence[str],
    thresholds: NDArray[np.floating],
    *,
    elapsed_seconds: float,
) -> None:
    """Write `scores` to the detection file `path`, and `thresholds` to its threshold file.

    `event_ids` has the EventID of each event, and `elapsed_seconds` is the scoring time.
    """
    clips = list(map(get_clip_id, scores.videos))

    def iter_detections() -> Iterator[Sequence[Column]]:
        for event, values in zip(event_ids, scores.values.T, strict=True):
            order = argsort_descending(values)
            trials = [f"{clips[row]}.{event}" for row in order]
            yield trials, values[order], np.arange(1, len(order) + 1)

    threshold_columns: list[Column] = [
        event_ids,
        # NIST detects a score strictly above the threshold, or a rank strictly below it.
        np.nextafter(np.asarray(thresholds, np.float64), 0),
        scores.detected.sum(axis=0) + 1,
        f"{elapsed_seconds / 3600 / len(event_ids):.12f}",
        *"0" * len(UNMEASURED_COLUMNS),
    ]
    with (
        open_atomic(path) as detection_file,
        open_atomic(get_threshold_path(path)) as threshold_file,
    ):
        write_csv(detection_file, _DETECTION_COLUMNS, iter_detections(), quote_all=True)
        write_csv(threshold_file, _THRESHOLD_COLUMNS, [threshold_columns], quote_all=True)
        detection_file.flush()
        threshold_file.flush()
        # A run that is killed between the two renames must not leave files of two runs.
        path.resolve().unlink(missing_ok=True)


def parse_detections(
    table: Table, thresholds: TableSource | None, trials: TrialIndex
) -> TrialScores:
    """Parse any system's detection `table`, resolving TrialIDs with `trials`.

    `thresholds` is a threshold table. None selects the detection file's own, if it exists.
    """
    if thresholds is None and isinstance(table.source, Path):
        default_path = get_threshold_path(table.source)
        thresholds = default_path if default_path.exists() else None
    if thresholds is None:
        logger.warning(
            "%s has no threshold file, so only AP is measured. Pass --thresholds.", table.source
        )
    column, limits = ("", {}) if thresholds is None else _read_thresholds(thresholds, table)

    @cache
    def get_threshold(event: str) -> float:
        if get_event_key(event) not in limits:
            raise InputError(f"The threshold table has no row for the event {quote_value(event)}.")
        return limits[get_event_key(event)]

    def parse_row(row: int, trial: str, score: str | None, rank: str | None) -> NumberedScore:
        clip, event = resolve_trial(trial, trials)
        score_value = math.nan if score is None else parse_number(score, column="Score")
        value = score_value if rank is None else -parse_number(rank, column="Rank")
        if column == "RankThreshold":
            return row, clip, event, value, -value < get_threshold(event)
        return row, clip, event, value, bool(column) and score_value > get_threshold(event)

    scores = assemble_scores(table.source, table.parse_rows(_DETECTION_COLUMNS, parse_row))
    return TrialScores(**vars(scores), has_thresholds=thresholds is not None)


def _read_thresholds(source: TableSource, detections: Table) -> tuple[str, dict[str, float]]:
    """Return the threshold column that applies to `detections`, and its value by event key."""
    schemas = [
        ("EventID", threshold_column)
        for column, threshold_column in [("Rank", "RankThreshold"), ("Score", "DetectionThreshold")]
        if detections.find_column(column) is not None
    ]
    table = read_table(source, *schemas, parameter="thresholds")
    column = table.schema[1]
    thresholds: dict[str, float] = {}

    def parse_row(_row: int, event: str, text: str) -> tuple[str, float]:
        key, threshold = get_event_key(unescape_name(event)), parse_number(text, column=column)
        if thresholds.setdefault(key, threshold) != threshold:
            raise CellError(f"{quote_value(event)} has another {column} in an earlier row.")
        return key, threshold

    return column, dict(table.parse_rows(table.schema, parse_row))


def _matches_format(path: Path, columns: Sequence[str], row_pattern: re.Pattern[bytes]) -> bool:
    header = format_csv_header(columns, quote_all=True)
    with path.open("rb") as file:
        return file.read(len(header)) == header and all(map(row_pattern.fullmatch, file))
