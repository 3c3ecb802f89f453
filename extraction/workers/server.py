"""The process that runs FFmpeg, so that a crash or a hang fails only one video."""

import ctypes
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

import av

from ..errors import UnreadableVideoError
from ..sampling import Sampling
from ..video.cache import VideoCache
from ..video.clipping import write_clip
from ..video.reader import read_frames
from .frame_batches import BatchOptions, iter_batches
from .protocol import Message, parse_message, send_message, write_batch

PROGRESS_INTERVAL_SECONDS = 0.2
# An open file keeps its disk mounted, and a deleted download on the disk.
CACHE_TIMEOUT_SECONDS = 60
PR_SET_PDEATHSIG = 1


def main() -> None:
    """Serve requests from stdin until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # This terminates the process with its parent even if a blocked call holds the GIL.
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    # Redirect stdout, so that output from libraries cannot corrupt the responses.
    response_pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # Some demuxers report corruption only in the log.
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)

    request_queue: SimpleQueue[Message] = SimpleQueue()
    memory_lock = threading.Lock()  # It is held while the shared memory has an unread batch.
    arguments = (request_queue, memory_lock)
    threading.Thread(target=_receive_requests, args=arguments, daemon=True).start()
    cache = VideoCache()
    send_message(response_pipe, Message("ready", {}))
    while True:
        try:
            request = request_queue.get(timeout=CACHE_TIMEOUT_SECONDS)
        except Empty:
            cache.clear()
        else:
            _handle_request(response_pipe, request, cache, memory_lock)


def _receive_requests(request_queue: SimpleQueue[Message], memory_lock: threading.Lock) -> None:
    """Fill `request_queue`, and exit as soon as stdin closes, even during a request."""
    pipe = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    while (line := pipe.readline()).endswith(b"\n"):
        if (request := parse_message(line)).kind == "release":
            memory_lock.release()
        else:
            request_queue.put(request)
    os._exit(0)


def _handle_request(
    pipe: IO[bytes], request: Message, cache: VideoCache, memory_lock: threading.Lock
) -> None:
    next_progress_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS

    def send_progress() -> None:
        nonlocal next_progress_time
        if time.monotonic() > next_progress_time:
            send_message(pipe, Message("progress", {}))
            next_progress_time = time.monotonic() + PROGRESS_INTERVAL_SECONDS

    def send_plan(chunk_count: int) -> None:
        if chunk_count > 1:
            send_message(pipe, Message("plan", {"chunk_count": chunk_count}))

    options = {**request.fields, "cache": cache, "on_progress": send_progress}
    path = Path(options.pop("path"))
    try:
        if request.kind == "clip":
            write_clip(path, **options)
            send_message(pipe, Message("end", {"duration_seconds": 0.0, "corruption": None}))
        else:
            sampling = Sampling(**options.pop("sampling"))
            batch_options, descriptor = options.pop("batching"), options.pop("shared_memory")
            frames = read_frames(path, sampling, on_plan=send_plan, **options)
            for batch in iter_batches(frames, BatchOptions(**batch_options)):
                memory_lock.acquire()
                try:
                    send_message(pipe, write_batch(descriptor, batch))
                except OSError as error:  # The video is not the cause.
                    memory_lock.release()
                    send_message(pipe, Message("error", {"errno": error.errno}))
                    return
            fields = {"duration_seconds": frames.duration_seconds, "corruption": frames.corruption}
            send_message(pipe, Message("end", fields))
    except UnreadableVideoError as error:
        send_message(pipe, Message("error", {"cause": str(error)}))
    except Exception as error:  # noqa: BLE001 - The client raises it in the parent process.
        origin = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"the decoder raised {error!r} at {Path(origin.filename).name}:{origin.lineno}"
        send_message(pipe, Message("error", {"cause": cause, "traceback": traceback.format_exc()}))


if __name__ == "__main__":
    main()
