"""WebVTT subtitle tracks that show the detected events of a video."""

import html
import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import xxhash

from eventsift.errors import InputError, escape_text
from eventsift.formats.cells import normalize_case
from eventsift.formats.checksums import add_checksum
from eventsift.formats.intervals import Detection

WEBVTT_HEADER = b"WEBVTT eventsift %s\n"
# Leaves room for a hash, the extension and a temporary file's affixes within 255 bytes.
MAX_NAME_BYTES = 200


def write_webvtt(file: BinaryIO, detections: Iterable[Detection]) -> None:
    """Write a cue to `file` for each detected interval among `detections`, in order of time."""
    cues = [
        f"\n{_format_timestamp(x.start_seconds)} --> {_format_timestamp(x.end_seconds)}\n"
        f"{html.escape(escape_text(x.event), quote=False)} ({x.score:.2f})\n"
        for x in sorted(detections, key=lambda x: (x.start_seconds, x.end_seconds))
        if x.detected
    ]
    file.write(add_checksum(WEBVTT_HEADER, ("".join(cues) or "\n").encode()))


def get_track_paths(output_path: Path, videos: Sequence[str]) -> dict[str, Path]:
    """Map each of `videos` to its track: `output_path` if that ends in .vtt, or a file under it.

    Tracks mirror the videos' paths below their common directory, so that players find them.
    """
    if output_path.suffix.lower() == ".vtt":
        if len(videos) > 1:
            raise InputError(
                f"{output_path} can hold one video's track, but there are {len(videos):,} videos. "
                "Pass a directory as --out."
            )
        return dict.fromkeys(videos, output_path)
    parts = [[x for x in posixpath.splitext(video)[0].split("/") if x] or ["_"] for video in videos]
    levels = zip(*(x[:-1] for x in parts), strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    stems = ["/".join(map(_sanitize_name, x[depth:])) for x in parts]
    counts = Counter(map(normalize_case, stems))
    paths = {}
    for video, stem in zip(videos, stems, strict=True):
        if counts[normalize_case(stem)] > 1:
            stem += "-" + xxhash.xxh3_64_hexdigest(ascii(video).encode())
        paths[video] = output_path / f"{stem}.vtt"
    return paths


def _sanitize_name(name: str) -> str:
    # An S3 key may contain dot segments, and components of any length.
    encoded = os.fsencode("_" if name in (".", "..") else name)
    is_too_long = len(encoded) > MAX_NAME_BYTES
    return encoded[:MAX_NAME_BYTES].decode(errors="ignore") if is_too_long else os.fsdecode(encoded)


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
