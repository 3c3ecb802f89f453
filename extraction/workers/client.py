"""Read sampled frames through a server process, which may crash or hang."""

import os
import select
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, Self, cast

from ..errors import UnreadableVideoError
from ..frames import Frame, FrameStream, VideoGenerator, VideoStream
from ..sampling import Sampling
from .frame_batches import BatchOptions, FrameBatch
from .protocol import (
    Message,
    PixelAllocator,
    allocate_pageable_pixels,
    create_shared_memory,
    parse_message,
    read_batch,
    send_message,
)

SERVER_COMMAND = (sys.executable, "-P", "-m", f"{__package__}.server")
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
# The server reports progress between packets, and an 8K frame takes about a second to decode.
DEFAULT_TIMEOUT_SECONDS = 60.0
STARTUP_TIMEOUT_SECONDS = 600.0
POLL_INTERVAL_SECONDS = 0.25
READ_SIZE_BYTES = 2**14


class DecoderClosedError(RuntimeError):
    """The client was closed or started another video. The file itself may be readable."""


class DecoderClient:
    """Read one video at a time, as frames of at most `max_cells` squares of side `cell_pixels`.

    The server process is killed after `timeout_seconds` without progress, and is restarted for
    the next video.
    """

    def __init__(
        self,
        *,
        cell_pixels: int = 32,
        max_cells: int = 49,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._frame_options = {"cell_pixels": cell_pixels, "max_cells": max_cells}
        self._timeout_seconds = timeout_seconds
        self._lock = threading.Lock()
        self._server = _ServerProcess()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int:
        """The process id of the current server."""
        return self._server.process.pid

    def read(
        self,
        path: str | os.PathLike[str],
        sampling: Sampling,
        *,
        chunk_index: int | None = None,
        grid_seconds: float = 2.0,
    ) -> FrameStream:
        """Start decoding the frames that `sampling` selects from `path`, and return their stream.

        The frames are split into chunks at multiples of `grid_seconds`, and `chunk_index` selects
        one chunk, or all if it is None. Iteration raises `UnreadableVideoError` if the file has no
        usable frame, or if the server fails on it. An unfinished earlier stream is canceled.
        """
        options = BatchOptions(group_seconds=grid_seconds)
        return self.read_batches(path, sampling, options, chunk_index).convert(_iter_frames)

    def read_batches(
        self,
        path: str | os.PathLike[str],
        sampling: Sampling,
        options: BatchOptions,
        chunk_index: int | None = None,
        allocate_pixels: PixelAllocator = allocate_pageable_pixels,
    ) -> VideoStream[FrameBatch]:
        """Return the frames of `read(path, sampling, chunk_index=...)` in batches by `options`.

        No chunk splits a group. The pixels are copied to arrays from `allocate_pixels(shape)`.
        """
        if chunk_index is not None and chunk_index < 0:
            raise ValueError(f"chunk_index must be None or at least 0, not {chunk_index}")
        fields = {
            "sampling": vars(sampling),
            "batching": vars(options),
            "chunk_index": chunk_index,
            "grid_seconds": options.group_seconds,
            **self._frame_options,
        }
        return VideoStream(self._send_request("read", path, fields, allocate_pixels))

    def write_clip(
        self,
        path: str | os.PathLike[str],
        output_path: Path,
        *,
        start_seconds: float,
        end_seconds: float,
        thread_count: int = 1,
    ) -> None:
        """Encode `path` from `start_seconds` to `end_seconds` as the MP4 file `output_path`.

        The encoder uses `thread_count` threads. Failures raise `UnreadableVideoError`.
        """
        fields = {
            "output_path": str(output_path.absolute()),
            "start_seconds": start_seconds,
            "end_seconds": end_seconds,
            "thread_count": thread_count,
        }
        list(self._send_request("clip", path, fields, allocate_pageable_pixels))

    def close(self) -> None:
        """Terminate the server, from any thread. An active stream raises `DecoderClosedError`."""
        with self._lock:
            self._server.terminate()

    def _send_request(
        self,
        kind: Literal["read", "clip"],
        path: str | os.PathLike[str],
        fields: dict[str, Any],
        allocate_pixels: PixelAllocator,
    ) -> VideoGenerator[FrameBatch]:
        # The server keeps its initial working directory.
        fields["path"] = os.fspath(path) if os.path.isabs(path) else str(Path(path).absolute())
        with self._lock:
            if self._server.is_terminated:
                raise DecoderClosedError("the decoder is closed")
            if self._server.is_busy or self._server.process.returncode is not None:
                self._server.terminate()
                self._server = _ServerProcess()
            if kind == "read":
                fields["shared_memory"] = self._server.shared_memory
            self._server.is_busy = True
            self._server.send(Message(kind, fields))
            return self._server.iter_responses(self._timeout_seconds, allocate_pixels)


class _ServerProcess:
    """A server process, whose responses the calling thread reads."""

    def __init__(self) -> None:
        self.is_busy = self.is_terminated = self._is_ready = False
        self._unparsed = b""
        # `terminate` does not close these descriptors, which another thread may be reading.
        self.shared_memory = create_shared_memory()
        weakref.finalize(self, os.close, self.shared_memory).atexit = False
        self._response_pipe, write_end = os.pipe()
        weakref.finalize(self, os.close, self._response_pipe).atexit = False
        self._poller = select.poll()
        self._poller.register(self._response_pipe, select.POLLIN)
        process_future: Future[subprocess.Popen[bytes]] = Future()
        arguments = (process_future, write_end, self.shared_memory)
        threading.Thread(target=_run_process, args=arguments, daemon=True).start()
        self.process = process_future.result()

    def send(self, message: Message) -> None:
        # `iter_responses` reports that the process has exited, or that the pipe is closed.
        with suppress(BrokenPipeError, ValueError):
            send_message(cast(IO[bytes], self.process.stdin), message)

    def iter_responses(
        self, timeout_seconds: float, allocate_pixels: PixelAllocator
    ) -> VideoGenerator[FrameBatch]:
        while True:
            response = self._receive(timeout_seconds if self._is_ready else STARTUP_TIMEOUT_SECONDS)
            self._is_ready = True
            if response.kind == "batch":
                batch = read_batch(self.shared_memory, response, allocate_pixels)
                self.send(Message("release", {}))
                yield batch
            elif response.kind == "plan":
                yield response.fields["chunk_count"]
            elif response.kind == "end":
                self.is_busy = False
                return response.fields["duration_seconds"], response.fields["corruption"]
            elif response.kind == "error":
                self.is_busy = False
                raise _build_server_error(**response.fields)

    def terminate(self) -> None:
        self.is_terminated = True
        self._kill_process()
        with suppress(BrokenPipeError):
            cast(IO[bytes], self.process.stdin).close()

    def _kill_process(self) -> None:
        self.process.kill()
        # A process in uninterruptible I/O does not exit. `_run_process` reaps it later.
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=2)

    def _receive(self, timeout_seconds: float) -> Message:
        # Counting polls, instead of reading a clock, excludes time while the system is suspended.
        remaining_polls = round(timeout_seconds / POLL_INTERVAL_SECONDS)
        while not self.is_terminated:
            line, separator, rest = self._unparsed.partition(b"\n")
            if separator:
                self._unparsed = rest
                return parse_message(line)
            if not remaining_polls:
                self._kill_process()
                raise self._build_error(f"hung: it made no progress for {timeout_seconds:g} s")
            if not self._poller.poll(1000 * POLL_INTERVAL_SECONDS):
                remaining_polls -= 1
            elif data := os.read(self._response_pipe, READ_SIZE_BYTES):
                self._unparsed += data
            elif not self.is_terminated:
                raise self._build_error(f"crashed ({_describe_exit(self.process.wait())})")
        raise DecoderClosedError("the decoder was closed while it was reading")

    def _build_error(self, failure: str) -> Exception:
        if self._is_ready:
            return UnreadableVideoError(f"the decoder {failure}")
        command = subprocess.list2cmdline(SERVER_COMMAND)
        return RuntimeError(f"while starting, the decoder {failure}. To see why, run: {command}")


def _run_process(
    process_future: Future[subprocess.Popen[bytes]], response_pipe: int, shared_memory: int
) -> None:
    # PR_SET_PDEATHSIG fires when the spawning thread exits, so this thread spawns it and stays.
    try:
        process = subprocess.Popen(
            SERVER_COMMAND,
            stdin=subprocess.PIPE,
            stdout=response_pipe,
            stderr=subprocess.DEVNULL,
            pass_fds=[shared_memory],
            env=os.environ | dict.fromkeys(THREAD_COUNT_VARIABLES, "1"),
            start_new_session=True,  # Only the parent receives Ctrl-C.
        )
    except OSError as error:
        process_future.set_exception(error)
        return
    finally:
        os.close(response_pipe)
    process_future.set_result(process)
    process.wait()


def _iter_frames(batches: Iterable[FrameBatch]) -> Iterator[Frame]:
    for batch in batches:
        yield from batch.iter_frames()


def _build_server_error(
    cause: str = "", traceback: str | None = None, errno: int | None = None
) -> Exception:
    if errno is not None:
        return OSError(errno, os.strerror(errno), "the decoder's shared memory")
    error = UnreadableVideoError(cause)
    if traceback is not None:
        error.add_note(traceback)
    return error


def _describe_exit(status: int) -> str:
    return f"exit status {status}" if status >= 0 else str(signal.strsignal(-status))
