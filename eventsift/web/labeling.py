"""The events and labels of a session: changing them, undoing changes, and noticing lost ones."""

import threading
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key
from eventsift.formats.diagnostics import CellError, quote_value
from eventsift.labels.event_cells import format_event_cell
from eventsift.labels.label import Label, TimeInterval
from eventsift.labels.label_file import (
    Edit,
    LabelFile,
    LabelSnapshot,
    VideoLabel,
    get_label_key,
    rename_label,
)
from eventsift.labels.table_format import parse_event_cell
from eventsift.report.items import get_content_key, group_labels_by_content
from eventsift.report.results import WHOLE_VIDEO, Moment, determines_label, get_implied_label
from eventsift.web.catalog import Catalog

MAX_EVENT_LENGTH = 200
MAX_UNDO_COUNT = 200


class Change(NamedTuple):
    """Label `moment` as `value`, or remove its label if that is None.

    `previous_interval` is the interval that the label had before its edges were moved.
    """

    moment: Moment
    value: bool | None
    previous_interval: TimeInterval | None = None


class Labeling:
    """The labels file `path`, for the videos of `catalog`. Thread-safe."""

    def __init__(self, path: Path, catalog: Catalog) -> None:
        self.file, self._catalog = LabelFile(path, catalog.names), catalog
        self._lock = threading.RLock()
        self._last_valid = self.file.read()
        # Events that this session has shown stay listed while they have no label.
        self._session_events: dict[str, str] = {}
        self._session_labels: dict[object, VideoLabel] = {}
        self._edits: dict[int, Edit] = {}
        self._edit_ids = count(1)

    def read(self) -> tuple[LabelSnapshot, str | None]:
        """Return the latest valid labels, and what is wrong with the file if they are older."""
        with self._lock:
            try:
                self._last_valid = self.file.read()
            except InputError as error:
                return self._last_valid, str(error)
            return self._last_valid, None

    def list_events(self) -> list[str]:
        """Return the names of the events, in alphabetical order."""
        with self._lock:
            events = self._session_events | self.read()[0].events
            return [events[key] for key in sorted(events)]

    def resolve_event(self, name: str) -> str:
        """Return the spelling of the event `name` in `list_events`, or raise an InputError."""
        with self._lock:
            if event := (self._session_events | self.read()[0].events).get(get_event_key(name)):
                return event
        raise InputError(f"There is no event {quote_value(name)}. It may have been renamed.")

    def create_event(self, name: str) -> str:
        """Add an event without labels, and return its `name` with normalized spaces."""
        with self._lock:
            name = self._check_new_name(name, None)
            self._session_events[get_event_key(name)] = name
            return name

    def rename_event(self, event: str, new_name: str) -> str:
        """Rename `event` in every row, and return `new_name` with normalized spaces."""
        with self._lock:
            new_name = self._check_new_name(new_name, event)
            if get_event_key(event) in self.file.read().events:
                self.file.rename_event(event, new_name)
            self._session_events.pop(get_event_key(event), None)
            self._session_events[get_event_key(new_name)] = new_name
            self._edits.clear()  # Undoing one would bring the old name back.
            labels = [
                (i, rename_label(x, event, new_name)) for i, x in self._session_labels.values()
            ]
            self._session_labels = {get_label_key(item): item for item in labels}
            return new_name

    def get_values(
        self, snapshot: LabelSnapshot, event: str, moments: Sequence[Moment]
    ) -> list[bool | None]:
        """Return the label that `snapshot` implies for `event` in each of `moments`."""
        groups = group_labels_by_content(self._catalog.records, snapshot.labels)
        return [
            get_implied_label([x for _, x in groups.get(self._get_key(index), [])], event, interval)
            for index, interval in moments
        ]

    def apply_changes(self, event: str, changes: Sequence[Change], *, overwrite: bool) -> int:
        """Write `changes` to `event` at once, and return the id with which `undo` reverts them.

        Labels that a change contradicts are removed. Without `overwrite`, it is skipped instead.
        """

        def plan(snapshot: LabelSnapshot) -> tuple[list[VideoLabel], list[VideoLabel]]:
            groups = group_labels_by_content(self._catalog.records, snapshot.labels)
            removed: list[VideoLabel] = []
            added: list[VideoLabel] = []
            for (index, interval), value, previous in changes:
                group = groups.get(self._get_key(index), [])
                current = [x for x in group if determines_label(x[1], event, interval)]
                if current and not overwrite:
                    continue
                moved = [x for x in group if previous and _is_moved(x[1], event, previous)]
                removed += moved + [x for x in current if x[1].positive is not value]
                if value is not None and all(item in removed for item in current):
                    start, end = (None, None) if interval == WHOLE_VIDEO else interval
                    added.append((index, Label("", event, value, start, end)))
            return removed, added

        with self._lock:
            edit = self.file.edit(plan)
            self._session_events[get_event_key(event)] = event
            self._record_labels(edit.removed, edit.added)
            self._edits[edit_id := next(self._edit_ids)] = edit
            self._edits.pop(edit_id - MAX_UNDO_COUNT, None)
            return edit_id

    def undo(self, edit_id: int) -> None:
        """Revert the changes for which `apply_changes` returned `edit_id`."""
        with self._lock:
            if (edit := self._edits.get(edit_id)) is None:
                raise InputError("That change can no longer be undone.")
            self.file.undo(edit)
            self._record_labels(edit.added, edit.removed)
            del self._edits[edit_id]

    def find_lost_labels(self) -> list[VideoLabel]:
        """Return this session's labels that the file lacks, as when an old copy is saved."""
        with self._lock:
            keys = self.read()[0].keys
            return [item for key, item in self._session_labels.items() if key not in keys]

    def resolve_lost_labels(self, *, restore: bool) -> None:
        """Write the result of `find_lost_labels` again if `restore` is set, or else forget it."""
        with self._lock:
            lost = self.find_lost_labels()
            if not restore:
                return self._record_labels(lost, [])
            for event in {label.event for _, label in lost if label.event}:
                changes = [Change((i, x.interval), x.positive) for i, x in lost if x.event == event]
                self.apply_changes(self.resolve_event(event), changes, overwrite=True)
            self._record_labels(self.find_lost_labels(), [])

    def _get_key(self, video_index: int) -> str:
        return get_content_key(self._catalog.records[video_index])

    def _record_labels(self, removed: Sequence[VideoLabel], added: Sequence[VideoLabel]) -> None:
        for item in removed:
            self._session_labels.pop(get_label_key(item), None)
        self._session_labels |= {get_label_key(item): item for item in added}

    def _check_new_name(self, name: str, old_name: str | None) -> str:
        name = " ".join(name.split())
        if not (0 < len(name) <= MAX_EVENT_LENGTH and name.isprintable()):
            raise InputError(f"An event's name needs 1 to {MAX_EVENT_LENGTH} printable characters.")
        try:
            parsed = parse_event_cell(format_event_cell(name, quote=True), None)
        except CellError:
            parsed = []
        if parsed != [(name, True)]:
            raise InputError(f"{quote_value(name)} is reserved in a labels file. Use another name.")
        others = {get_event_key(event) for event in self.list_events() if event != old_name}
        if get_event_key(name) in others:
            raise InputError(f"There is an event {quote_value(name)} already.")
        return name


def _is_moved(label: Label, event: str, previous_interval: TimeInterval) -> bool:
    if label.positive:
        return determines_label(label, event, previous_interval)
    return label.event == event and label.interval == previous_interval
