"""A labels file that is edited while other programs may edit it too."""

import itertools
import os
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key
from eventsift.formats.grids import check_table_size
from eventsift.labels.editable_table import EditableTable
from eventsift.labels.label import Label
from eventsift.labels.matching import match_labels
from eventsift.labels.path_resolution import resolve_label_paths
from eventsift.output_files import open_atomic

MAX_WRITE_ATTEMPTS = 5
_NUMBERS = itertools.count(1)

# A label with the index of its video.
type VideoLabel = tuple[int, Label]


class Edit(NamedTuple):
    """The labels that one write `removed` and `added`, and what is needed to undo it exactly."""

    removed: list[VideoLabel]
    added: list[VideoLabel]
    compressed_old_data: bytes
    new_data_hash: int


class LabelSnapshot:
    """One version of a labels file, with the content `data`, matched to the paths `videos`.

    `labels` has those that match a video, and `unmatched` the others. Each event has one spelling,
    which `events` gives by event key. A later version has a higher `number`.
    """

    def __init__(self, path: Path, data: bytes, videos: Sequence[str]) -> None:
        self.data, self.table, self.number = data, EditableTable(path, data), next(_NUMBERS)
        matches = match_labels(self.table.labels, videos, allow_unmatched=True)
        self.events = {get_event_key(event): event for event in matches.events}
        self.labels, self.unmatched = matches.labels, matches.unmatched
        self.keys = set(map(get_label_key, self.labels))


def get_label_key(item: VideoLabel) -> tuple[object, ...]:
    """Return what the label `item` states, regardless of its row and spelling."""
    index, label = item
    return index, label.event and get_event_key(label.event), label.positive, label.interval


def rename_label(label: Label, event: str, new_name: str) -> Label:
    """Return `label`, with `new_name` for its event if that is `event`."""
    is_renamed = label.event and get_event_key(label.event) == get_event_key(event)
    return replace(label, event=new_name) if is_renamed else label


class _ConcurrentWriteError(Exception):
    """Another program wrote the file while an edit was prepared."""


class LabelFile:
    """The labels table at `path`, which need not exist, for the paths `videos`. Thread-safe.

    Each edit applies to the file's current content, is checked by reading it back, and is durable
    when it returns. An InputError leaves the file unchanged.
    """

    def __init__(self, path: Path, videos: Sequence[str]) -> None:
        if path.exists() and not path.is_file():
            raise InputError(
                f"{path} is not a file. The labels must be a CSV table, or a new name."
            )
        self.path, self._videos, self._lock = path, videos, threading.RLock()
        self._snapshot: LabelSnapshot | None = None

    def read(self) -> LabelSnapshot:
        """Return the current content. It is the same object while the file is unchanged."""
        with self._lock:
            data = self._read_bytes()
            if self._snapshot is None or data != self._snapshot.data:
                snapshot = LabelSnapshot(self.path, data, self._videos)
                snapshot.table.text_file.check_encoding()
                self._snapshot = snapshot
            return self._snapshot

    def edit(
        self, plan: Callable[[LabelSnapshot], tuple[Sequence[VideoLabel], Sequence[VideoLabel]]]
    ) -> Edit:
        """Remove and add the labels that `plan` returns for the current content."""
        removed: list[VideoLabel] = []
        added: list[VideoLabel] = []

        def build(snapshot: LabelSnapshot) -> LabelSnapshot:
            to_remove, to_add = ({get_label_key(x): x for x in part} for part in plan(snapshot))
            removed[:] = [
                to_remove[key] for key in to_remove.keys() & snapshot.keys - to_add.keys()
            ]
            added[:] = [item for key, item in to_add.items() if key not in snapshot.keys]
            return self._replace_labels(snapshot, removed, added) if removed or added else snapshot

        old, new = self._write(build)
        return Edit(removed, added, zlib.compress(old.data, 1), hash(new.data))

    def undo(self, edit: Edit) -> None:
        """Revert `edit`. If the file was changed since, only the labels of `edit` are reverted."""

        def build(snapshot: LabelSnapshot) -> LabelSnapshot:
            if hash(snapshot.data) != edit.new_data_hash:
                return self._replace_labels(snapshot, edit.added, edit.removed)
            return LabelSnapshot(self.path, zlib.decompress(edit.compressed_old_data), self._videos)

        self._write(build)

    def rename_event(self, event: str, new_name: str) -> None:
        """Replace `event` by `new_name` in every row."""

        def build(snapshot: LabelSnapshot) -> LabelSnapshot:
            data = snapshot.table.rename_event(event, new_name)
            renamed = [(index, rename_label(x, event, new_name)) for index, x in snapshot.labels]
            return self._verify(data, set(map(get_label_key, renamed)))

        self._write(build)

    def _read_bytes(self) -> bytes:
        try:
            check_table_size(self.path, self.path.stat().st_size)
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None

    def _write(
        self, build: Callable[[LabelSnapshot], LabelSnapshot]
    ) -> tuple[LabelSnapshot, LabelSnapshot]:
        """Replace the file by what `build` makes of it, and return both versions."""
        with self._lock:
            for _ in range(MAX_WRITE_ATTEMPTS):
                new = build(old := self.read())
                try:
                    if new.data != old.data:
                        self._replace_file(old.data, new.data)
                except _ConcurrentWriteError:
                    continue
                self._snapshot = new
                return old, new
        raise InputError(f"Another program keeps writing {self.path}. Try again.")

    def _replace_file(self, old_data: bytes, new_data: bytes) -> None:
        # open_atomic holds a lock that other eventsift processes wait for.
        with open_atomic(self.path) as file:
            if self.path.exists():
                if not os.access(self.path, os.W_OK):
                    raise InputError(f"{self.path} is read-only.")
                os.fchmod(file.fileno(), self.path.stat().st_mode)
            file.write(new_data)
            file.flush()
            # Editors take no lock, so the comparison comes after the slow step.
            os.fsync(file.fileno())
            if self._read_bytes() != old_data:
                raise _ConcurrentWriteError

    def _replace_labels(
        self, snapshot: LabelSnapshot, removed: Sequence[VideoLabel], added: Sequence[VideoLabel]
    ) -> LabelSnapshot:
        removed_keys, labels = set(map(get_label_key, removed)), snapshot.table.labels
        # `snapshot.labels` omits repeated rows, and all of them must go.
        resolved = resolve_label_paths(labels, self._videos) if removed else []
        rows = [
            (indices[0], label)
            for indices, label in zip(resolved, labels, strict=False)
            if indices and get_label_key((indices[0], label)) in removed_keys
        ]
        added = [x for x in added if get_label_key(x) not in snapshot.keys]
        expected_keys = snapshot.keys - removed_keys | set(map(get_label_key, added))

        def build(format_path: Callable[[str], str]) -> LabelSnapshot:
            new_labels = list(self._assign_rows(added, rows, format_path))
            data = snapshot.table.replace_labels({label for _, label in rows}, new_labels)
            return self._verify(data, expected_keys)

        try:
            return build(lambda name: name.removeprefix(os.path.join(self.path.parent, "")))
        except InputError:
            # A table from another machine is matched only while it has no path of this one.
            return build(self._shorten_path)

    def _shorten_path(self, name: str) -> str:
        """Return the fewest last components of the path `name` that no other video ends in."""
        suffix = ""
        for part in reversed(name.split("/")):
            suffix = f"/{part}{suffix}"
            if sum(video.endswith(suffix) for video in self._videos) == 1:
                return suffix[1:]
        return name

    def _assign_rows(
        self,
        added: Sequence[VideoLabel],
        removed: Sequence[VideoLabel],
        format_path: Callable[[str], str],
    ) -> Iterator[Label]:
        """Yield each of `added` with its video's path, and the row of a label that it replaces."""
        rows_by_video = defaultdict(list)
        for index, label in removed:
            rows_by_video[index].append(label.row)
        for index, label in added:
            row = rows_by_video[index].pop(0) if rows_by_video[index] else None
            yield replace(label, video=format_path(self._videos[index]), row=row)

    def _verify(self, data: bytes, expected_keys: Collection[object]) -> LabelSnapshot:
        snapshot = LabelSnapshot(self.path, data, self._videos)
        if snapshot.keys != expected_keys:
            raise InputError(
                f"The change would not read back from {self.path}, and was not written. Save the "
                "file as UTF-8, with the columns video,event,label,start_seconds,end_seconds."
            )
        return snapshot
