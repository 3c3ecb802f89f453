"""Reading the `labels` argument: files, directories and in-memory tables."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from eventsift.errors import InputError
from eventsift.formats import trecvid
from eventsift.formats.tables import DataFrame, TableSource, read_table
from eventsift.labels.activitynet_format import is_activitynet_path, read_activitynet_labels
from eventsift.labels.directory_format import read_directory_labels
from eventsift.labels.label import Label
from eventsift.labels.table_format import CLASS_SCHEMA, EVENT_SCHEMA, parse_label_table
from eventsift.labels.trecvid_format import parse_trecvid_labels
from eventsift.paths import resolve_path

type LabelSources = TableSource | Iterable[TableSource]


class PathReader(NamedTuple):
    """A label format that is not a table."""

    accepts: Callable[[Path], bool]
    read: Callable[[Path], list[Label]]


# A new format is added here. A path that no reader accepts is read as a table.
PATH_READERS = (
    PathReader(Path.is_dir, read_directory_labels),
    PathReader(is_activitynet_path, read_activitynet_labels),
)
_SCHEMAS = (
    EVENT_SCHEMA,
    *(trecvid.JUDGEMENT_MD, trecvid.REF, trecvid.TRIAL_INDEX, trecvid.CLIP_MD, trecvid.EVENT_DB),
    CLASS_SCHEMA,
)


class Annotations(NamedTuple):
    """Labels, the TrialIndex that came with them, and whether any table was TRECVID's."""

    labels: list[Label]
    trials: trecvid.TrialIndex
    is_trecvid: bool


def read_labels(labels: LabelSources | None) -> list[Label]:
    """Return the labels in `labels`: a file, a directory or an in-memory table, or several."""
    return read_annotations(labels).labels


def read_annotations(labels: LabelSources | None) -> Annotations:
    """Read `labels` as `read_labels` does, and return them with their TRECVID context."""
    parsed: list[Label] = []
    trials: dict[str, tuple[str, str]] = {}
    trecvid_tables = []
    for parameter, source in _split_sources(labels).items():
        if isinstance(source, str | os.PathLike):
            path = resolve_path(source)
            if reader := next((reader for reader in PATH_READERS if reader.accepts(path)), None):
                parsed += reader.read(path)
                continue
        table = read_table(source, *_SCHEMAS, parameter=parameter)
        if table.schema in (EVENT_SCHEMA, CLASS_SCHEMA):
            parsed += parse_label_table(table)
        elif table.schema == trecvid.TRIAL_INDEX:
            trecvid.parse_trial_index(table, trials)
        elif table.schema == trecvid.EVENT_DB:
            raise InputError(f"{table.source} names events, not clips. Pass it with --events.")
        else:
            trecvid_tables.append(table)
    if trecvid_tables:
        parsed += parse_trecvid_labels(trecvid_tables, trials, parsed)
    if trials and not parsed:
        raise InputError("A TrialIndex lists trials without their labels. Pass the Ref file too.")
    return Annotations(parsed, trials, bool(trecvid_tables))


def _split_sources(labels: LabelSources | None) -> dict[str, Any]:
    """Return each source in `labels`, by the name that error messages give it."""
    if labels is None:
        return {}
    is_single = isinstance(labels, str | bytes | os.PathLike | DataFrame | Mapping)
    if is_single or not isinstance(labels, Iterable):
        return {"labels": labels}
    items = list(labels)
    if any(isinstance(item, Mapping | tuple) for item in items):
        return {"labels": items}
    return {f"labels[{index}]": item for index, item in enumerate(items)}
