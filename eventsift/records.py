"""Result records that several layers share."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from eventsift.errors import NoVideosError, join_lines

if TYPE_CHECKING:
    from eventsift.encoding.filesystem import Location
    from eventsift.encoding.store.schema import VideoRecord

MAX_LOGGED_FAILURES = 20

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class VideoFailure:
    """A `video` that could not be read, or only in part, and the `cause`."""

    video: str
    cause: str


def list_failures(records: Iterable[VideoRecord], status: str) -> list[VideoFailure]:
    """Return the videos of `records` whose `status` is "failed" or "partial", sorted by name."""
    failures = [VideoFailure(r.name, r.error or "") for r in records if r.status == status]
    return sorted(failures, key=lambda failure: failure.video)


def report_failures(records: Sequence[VideoRecord]) -> list[VideoFailure]:
    """Log the partial and failed videos of `records`, and return the failed ones.

    Raises `NoVideosError` if all have failed.
    """
    failed = list_failures(records, "failed")
    for failures, summary in (
        (list_failures(records, "partial"), "were corrupt, and gave only some frames"),
        (failed, "could not be read, and were skipped"),
    ):
        if failures:
            lines = [f"{len(failures)} of {len(records)} videos {summary}:"]
            lines += [f"  {each.video}: {each.cause}" for each in failures[:MAX_LOGGED_FAILURES]]
            if len(failures) > MAX_LOGGED_FAILURES:
                lines.append("  ... `eventsift info STORE --failures` lists them all")
            logger.warning(join_lines(lines))
    if len(failed) == len(records):
        raise NoVideosError("No video could be read.")
    return failed


@dataclass(frozen=True)
class Extraction:
    """Of the `videos` in the sources, `computed` were extracted into `store`, from `frames` frames.

    `reused` ones got the vectors of an identical file, or of a store among the sources. The rest
    were in the store already, or `failed`. The `partial` ones could be read only in part.
    """

    store: Location
    videos: int
    computed: int
    reused: int
    frames: int
    failed: list[VideoFailure]
    partial: list[VideoFailure]


def summarize_extraction(
    store: Location,
    records: Sequence[VideoRecord],
    *,
    reused_count: int,
    computed_count: int = 0,
    frame_count: int = 0,
) -> Extraction:
    """Log the failures among `records`, and return the result of a run that wrote to `store`.

    `reused_count`, `computed_count` and `frame_count` become `reused`, `computed` and `frames`.
    """
    failures = report_failures(records), list_failures(records, "partial")
    return Extraction(store, len(records), computed_count, reused_count, frame_count, *failures)
