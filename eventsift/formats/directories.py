"""Selecting the video files of a directory tree."""

import logging
import os
from collections import Counter
from pathlib import Path

from eventsift.encoding.filesystem import FileStat, get_filesystem

MAX_LISTED_SUFFIXES = 20
VIDEO_SUFFIXES = frozenset(
    # Containers
    {".3g2", ".3gp", ".3gp2", ".3gpp", ".amv", ".asf", ".avi", ".divx", ".dv", ".dvr-ms", ".f4v"}
    | {".flv", ".ivf", ".m2p", ".m2t", ".m2ts", ".m4v", ".mj2", ".mjp2", ".mk3d", ".mkv", ".mov"}
    | {".mp4", ".mpe", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogm", ".ogv", ".ps", ".qt"}
    | {".rm", ".rmvb", ".tp", ".trp", ".ts", ".vob", ".vro", ".webm", ".wmv", ".wtv", ".y4m"}
    | {".evo", ".gxf", ".ismv", ".lxf", ".mp4v", ".mpg2", ".mqv", ".nsv", ".nuv", ".tts", ".xvid"}
    # Elementary streams
    | {".264", ".265", ".266", ".av1", ".avc", ".h263", ".h264", ".h265", ".h266", ".hevc"}
    | {".m1v", ".m2v", ".mjpeg", ".mjpg", ".mpv", ".obu", ".vc1", ".vvc", ".dif", ".h261"}
    # Cameras and recorders. Proxy files (.lrv, .lrf) would duplicate their originals.
    | {".360", ".cine", ".dav", ".ifv", ".insv", ".lvf", ".mod", ".mxg", ".osv", ".tod"}
    # Animations
    | {".apng", ".avifs", ".gif", ".webp"}
)
# Recycle bins, snapshots and thumbnail caches of operating systems and NAS devices, in lowercase.
SYSTEM_DIRECTORIES = frozenset(
    {"#recycle", "#snapshot", "$recycle.bin", "@eadir", "@recently-snapshot", "@recycle"}
    | {"@sharebin", "@synoresource", "@tmp", "@transcode", "@__thumb", "__macosx", "found.000"}
    | {"lost+found", "network trash folder", "recycler", "system volume information"}
    | {"temporary items", "~snapshot", "~snapshots"}
)

logger = logging.getLogger("eventsift")


def has_video_suffix(name: str) -> bool:
    """Return whether the file `name` has a video extension."""
    return _get_suffix(name) in VIDEO_SUFFIXES


def is_system_directory(name: str) -> bool:
    """Return whether the directory `name` is a recycle bin, snapshot or cache."""
    return name.lower() in SYSTEM_DIRECTORIES


def scan_directory(directory: str) -> dict[str, FileStat | None]:
    """Return the videos under the local or S3 `directory`, with their stats if it lists them.

    Hidden and system directories are skipped. Other skipped files are logged by extension.
    """
    videos = {}
    skipped_counts: Counter[str] = Counter()
    for path, stat in get_filesystem(directory).iter_files(directory, _is_user_directory):
        name = os.path.basename(path)
        # macOS writes an AppleDouble "._" file for each file on other file systems.
        if not name.startswith("._") and _is_video_file(path):
            videos[path] = stat
        elif not name.startswith("."):
            skipped_counts[_get_suffix(name) or "no extension"] += 1
    if skipped_counts:
        most_common = skipped_counts.most_common(MAX_LISTED_SUFFIXES)
        counts = ", ".join(f"{suffix} ({count:,})" for suffix, count in most_common)
        counts += ", ..." if len(most_common) < len(skipped_counts) else ""
        logger.warning("Skipped files in %s that are not known videos: %s", directory, counts)
    return videos


def list_video_files(directory: Path) -> list[Path]:
    """Return the paths that `scan_directory` finds under the local `directory`."""
    return list(map(Path, scan_directory(str(directory))))


def _is_user_directory(name: str) -> bool:
    return not name.startswith(".") and not is_system_directory(name)


def _get_suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def _is_video_file(path: str) -> bool:
    suffix = _get_suffix(path)
    if suffix not in (".webp", ".ps"):
        return suffix in VIDEO_SUFFIXES
    # These extensions also denote still images and PostScript. A local header distinguishes them.
    header = b""
    if os.path.isfile(path) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            header = file.read(21)
    if suffix == ".ps":
        return not header.startswith(b"%!")
    return len(header) == 21 and header[12:16] == b"VP8X" and bool(header[20] & 0x02)  # animation
