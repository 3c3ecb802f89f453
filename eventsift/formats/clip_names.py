"""File names for clips that are valid and distinct on every file system."""

import ntpath
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath

from eventsift.formats.intervals import Detection

MAX_NAME_BYTES = 100
RESERVED_CHARACTERS = '<>:"/\\|?*'


def assign_clip_paths(detections: Sequence[Detection]) -> list[Path]:
    """Return a relative path for each of `detections`, which are best first within each event."""
    directories: dict[str, str] = {}
    used_names: set[str] = set()
    for event in dict.fromkeys(detection.event for detection in detections):
        name = base_name = _sanitize_name(event)
        suffixes = count(2)
        while name.casefold() in used_names:
            name = f"{base_name}~{next(suffixes)}"
        directories[event] = name
        used_names.add(name.casefold())
    ranks: Counter[str] = Counter()
    paths = []
    for detection in detections:
        ranks[detection.event] += 1
        stem = _sanitize_name(PurePosixPath(detection.video).stem)
        times = f"{round(detection.start_seconds, 1):g}-{round(detection.end_seconds, 1):g}s"
        file_name = f"{ranks[detection.event]:03}_{stem}_{times}.mp4"
        paths.append(Path(directories[detection.event], file_name))
    return paths


def _sanitize_name(text: str) -> str:
    """Return `text` as one path component that is not hidden, reserved or an option."""
    name = "".join(
        character if character.isprintable() and character not in RESERVED_CHARACTERS else "_"
        for character in unicodedata.normalize("NFC", text)
    )
    name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore").lstrip("-. ").rstrip(". ")
    return f"_{name}" if not name or ntpath.isreserved(name) else name
