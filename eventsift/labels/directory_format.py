"""Labels from directory names: one subdirectory for each event."""

from dataclasses import replace
from pathlib import Path, PurePath

from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key
from eventsift.formats.directories import is_system_directory, list_video_files
from eventsift.labels.label import BACKGROUND_NAMES, UNLABELED_NAMES, Label
from eventsift.paths import StrPath


def get_directory_label(relative_path: StrPath) -> Label | None:
    """Return the label that the first directory of `relative_path` gives, or None for none."""
    path = PurePath(relative_path)
    directories = path.parts[:-1]
    # Path lists and existing stores can contain videos from system directories.
    if not directories or any(map(is_system_directory, directories)):
        return None
    key = get_event_key(directories[0])
    if key in UNLABELED_NAMES:
        return None
    if key in BACKGROUND_NAMES:
        return Label(str(path), None, positive=False)
    return Label(str(path), directories[0], positive=True)


def read_directory_labels(directory: Path) -> list[Label]:
    """Return the labels of the videos under `directory`."""
    labels = [
        replace(label, video=str(video))
        for video in list_video_files(directory)
        if (label := get_directory_label(video.relative_to(directory)))
    ]
    if not labels:
        raise InputError(
            f"{directory} gives no labels: it needs a subdirectory of videos for each event."
        )
    return labels
