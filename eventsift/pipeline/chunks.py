"""Joining the chunks in which a long video is extracted, through checkpoints in the store."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.schema import VideoRecord, Views
from eventsift.encoding.store.segments import Segments

# These keys of a checkpoint belong to the store format. Stored key -> attribute of VideoRecord:
_CHECKPOINT_KEYS = {
    "error": "error",
    "duration_seconds": "duration_seconds",
    "frames": "frame_count",
    "precision": "precision",
}


class ExtractedChunk(NamedTuple):
    """One of `chunk_count` parts of a video.

    The only chunk of a video has its `views`, unless it failed. Each of several has a `checkpoint`.
    """

    record: VideoRecord  # without a name, and of this chunk's frames alone
    views: Views | None = None
    segments: Segments | None = None
    chunk_count: int = 1
    checkpoint: bytes | None = None


def serialize_checkpoint(record: VideoRecord, statistics: bytes | None) -> bytes:
    """Return a line of JSON with the outcome in `record`, followed by any `statistics`."""
    fields = {key: getattr(record, name) for key, name in _CHECKPOINT_KEYS.items()}
    return json.dumps(fields).encode() + b"\n" + (statistics or b"")


def join_checkpoints(
    checkpoints: Iterable[bytes], template: VideoRecord, recipe: Recipe
) -> tuple[VideoRecord, Views | None]:
    """Return `template` with the outcome of all `checkpoints`, and the video's vectors, if any."""
    from eventsift.pipeline.batch_encoder import finalize_serialized  # torch is slow to import.

    records = []

    def iter_statistics() -> Iterator[bytes]:
        for checkpoint in checkpoints:
            line, _, content = checkpoint.partition(b"\n")
            fields = json.loads(line)
            records.append(template._replace(**{n: fields[k] for k, n in _CHECKPOINT_KEYS.items()}))
            if content:
                yield content

    views = finalize_serialized(iter_statistics(), recipe)
    error = next((record.error for record in records if record.error), None)
    record = max(records, key=lambda record: record.frame_count)._replace(
        status="failed" if views is None else "partial" if error else "ok",
        error=error,
        duration_seconds=max(record.duration_seconds or 0.0 for record in records),
        frame_count=sum(record.frame_count for record in records),
    )
    return record, views
