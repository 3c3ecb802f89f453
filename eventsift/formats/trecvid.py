"""The input tables of TRECVID MED, and its clip and trial ids."""

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from eventsift.formats.cells import FILE_SUFFIX, parse_bool, unescape_name
from eventsift.formats.diagnostics import CellError, quote_value
from eventsift.formats.tables import Table, get_heading_key

CLIP_MD = ("ClipID", "MEDIA_FILE")
EVENT_DB = ("EventID", "EventName")
JUDGEMENT_MD = ("ClipID", "EventID", "INSTANCE_TYPE")
REF = ("TrialID", "Targ")
TRIAL_INDEX = ("TrialID", "ClipID", "EventID")

# Whether a clip of each type is positive. None is undecided.
INSTANCE_TYPES = {
    "positive": True,
    "near_miss": False,
    "miss": False,
    "negative": False,
    "related": None,
    "not_sure": None,
}
_INSTANCE_TYPES_BY_KEY = {get_heading_key(name): value for name, value in INSTANCE_TYPES.items()}
_CLIP_PREFIX = re.compile(r"(?<![^/])HVC(?=\d+\Z)", re.IGNORECASE)
_NUMERIC_ID = re.compile(r"\d+|[\d.,]+E\+\d+", re.IGNORECASE)

type TrialIndex = Mapping[str, tuple[str, str]]  # TrialID -> (ClipID, EventID)


class Judgment(NamedTuple):
    """A row of JudgementMD or Ref. `event` is None for background, `positive` if undecided."""

    row: int
    clip: str
    event: str | None
    positive: bool | None


class Clip(NamedTuple):
    """A row of ClipMD. `video` is the name by which the clip's video is matched."""

    row: int
    id: str
    video: str


def strip_clip_prefix(stem: str) -> str:
    """Return the file name `stem` without the prefix of MED's files: `HVC012345` -> `012345`."""
    return _CLIP_PREFIX.sub("", stem)


def get_clip_id(video: str) -> str:
    """Return the ClipID of the path `video`."""
    return strip_clip_prefix(FILE_SUFFIX.sub("", posixpath.basename(video.replace("\\", "/"))))


def get_clip_key(video: str) -> str:
    """Return the ClipID of `video` without leading zeros, which spreadsheets drop."""
    clip = get_clip_id(video)
    return clip.lstrip("0") if clip.isdigit() else clip


def resolve_trial(trial: str, trials: TrialIndex) -> tuple[str, str]:
    """Return the ClipID and EventID of `trial`, from `trials` or else from `ClipID.EventID`."""
    if trial in trials:
        return trials[trial]
    clip, _, event = unescape_name(trial).rpartition(".")
    if _NUMERIC_ID.fullmatch(trial):
        raise CellError(
            f"TrialID is {quote_value(trial)}. If a spreadsheet converted an id such as "
            "012345.E006 to a number, use the original file. If not, add the TrialIndex to "
            "--labels."
        )
    if not clip or not event:
        raise CellError(
            f"TrialID is {quote_value(trial)}, which is not of the form 012345.E006 and is in no "
            "TrialIndex. Add the TrialIndex file to --labels."
        )
    return clip, event


def parse_trial_index(table: Table, trials: dict[str, tuple[str, str]]) -> None:
    """Add the rows of the TrialIndex `table` to `trials`."""

    def add_trial(_row: int, trial: str, clip: str, event: str) -> None:
        if not (trial and clip and event):
            raise CellError("TrialID, ClipID and EventID must not be empty.")
        if trials.setdefault(trial, (clip, event)) != (clip, event):
            raise CellError(f"TrialID {quote_value(trial)} already has another clip or event.")

    for _ in table.parse_rows(TRIAL_INDEX, add_trial):
        pass


def parse_judgments(table: Table, trials: TrialIndex) -> list[Judgment]:
    """Parse a JudgementMD or Ref `table`, resolving TrialIDs with `trials`."""

    def parse_reference(row: int, trial: str, target: str) -> Judgment:
        return Judgment(row, *resolve_trial(trial, trials), parse_bool(target, column="Targ"))

    if table.schema == REF:
        return list(table.parse_rows(REF, parse_reference))
    return list(table.parse_rows(JUDGEMENT_MD, _parse_judgment))


def parse_clips(table: Table) -> list[Clip]:
    """Parse a ClipMD `table`."""
    return list(table.parse_rows(CLIP_MD, _parse_clip))


def _parse_judgment(row: int, clip: str, event: str, instance_type: str) -> Judgment:
    _check_clip_id(clip)
    key = get_heading_key(instance_type)
    if event.lower() in ("null", ""):
        if _INSTANCE_TYPES_BY_KEY.get(key):
            raise CellError("a positive clip needs an EventID.")
        return Judgment(row, clip, None, positive=False)
    if key not in _INSTANCE_TYPES_BY_KEY:
        raise CellError(
            f"INSTANCE_TYPE is {quote_value(instance_type)}. Write {', '.join(INSTANCE_TYPES)}."
        )
    return Judgment(row, clip, event, _INSTANCE_TYPES_BY_KEY[key])


def _parse_clip(row: int, clip: str, file: str) -> Clip:
    _check_clip_id(clip)
    # The id also matches a transcoded copy, and a row of a feature matrix.
    return Clip(row, clip, clip if not file or get_clip_key(file) == get_clip_key(clip) else file)


def _check_clip_id(clip: str) -> None:
    if not clip:
        raise CellError("ClipID is empty.")
