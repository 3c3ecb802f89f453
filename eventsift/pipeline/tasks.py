"""Serializable units of extraction work, and the code that runs one."""

import threading
import weakref
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from functools import lru_cache
from typing import NamedTuple, Protocol

from eventsift.encoding.filesystem import FileIdentity, fetch_with_identity, has_changed
from eventsift.encoding.store.schema import VideoRecord
from eventsift.extraction.sampling import Sampling
from eventsift.pipeline.chunks import ExtractedChunk
from eventsift.pipeline.extractor import FeatureExtractor, create_record
from eventsift.sources.video_ref import VideoRef


class ExtractionTask(NamedTuple):
    """Compute the identity of `video` and, unless `chunk_index` is None, extract that chunk."""

    video: VideoRef  # without a row
    sampling: Sampling
    chunk_index: int | None
    attempt: int = 0


class ExtractionResult(NamedTuple):
    """The record of `chunk` has the file's identity, unless it could not be opened."""

    chunk: ExtractedChunk
    has_changed: bool = False  # since the identity was computed


type ResultBatch = list[tuple[ExtractionTask, ExtractionResult]]


class Executor(Protocol):
    def __call__(self, tasks: deque[ExtractionTask], /) -> Generator[ResultBatch]:
        """Run `tasks` until none is left, and yield results as they arrive.

        The caller may add tasks while iterating. A batch may be empty, to let the caller poll.
        """


class TaskRunner:
    """Runs tasks on `extractor`, and keeps the last `cache_size` files fetched for later tasks."""

    def __init__(self, extractor: FeatureExtractor, cache_size: int) -> None:
        self._extractor = extractor
        self._get_file = lru_cache(cache_size)(_FetchedFile)

    def run(self, task: ExtractionTask) -> ExtractionResult:
        """Return the result of `task`. Threads may call this concurrently."""
        file = self._get_file(task.video.name, task.attempt)
        try:
            identity, path = file.fetch()
        except OSError as error:
            return create_failure(task, format_open_error(error))
        if task.chunk_index is None:
            return ExtractionResult(ExtractedChunk(VideoRecord("", "", identity)))
        chunk = self._extractor.extract_chunk(path, task.sampling, task.chunk_index)
        chunk = chunk._replace(record=chunk.record._replace(identity=identity))
        return ExtractionResult(chunk, has_changed(task.video.name, identity))


def create_failure(task: ExtractionTask, error: str) -> ExtractionResult:
    """Return the result of a `task` that could not run because of `error`."""
    return ExtractionResult(ExtractedChunk(create_record(task.sampling, error)))


def format_open_error(error: OSError) -> str:
    """Return the cause to record for a file whose opening raised `error`."""
    return f"it cannot be opened: {error.strerror or error}"


class _FetchedFile:
    """A file that is hashed, and downloaded if need be, once. It is valid while referenced."""

    def __init__(self, name: str, _attempt: int) -> None:
        self._name, self._lock, self._stack = name, threading.Lock(), ExitStack()
        self._fetched: tuple[FileIdentity, str] | None = None
        weakref.finalize(self, self._stack.close)

    def fetch(self) -> tuple[FileIdentity, str]:
        with self._lock:
            if self._fetched is None:
                self._fetched = self._stack.enter_context(fetch_with_identity(self._name))
            return self._fetched
