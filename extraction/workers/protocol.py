"""The wire format between client and server: lines of JSON, and arrays in shared memory."""

import json
import os
import tempfile
from collections.abc import Callable
from typing import IO, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .frame_batches import FrameBatch

type PixelAllocator = Callable[[list[int]], NDArray[np.uint8]]


class Message(NamedTuple):
    """One message. The server sends "ready" once, when it has started.

    It responds to "read" with "plan", if there are several chunks, and with "batch" messages, and
    to both "read" and "clip" with "progress" messages and finally "end" or "error". The client
    responds to "batch" with "release" when the server may overwrite the shared memory.
    """

    kind: Literal["ready", "read", "clip", "plan", "progress", "batch", "release", "end", "error"]
    fields: dict[str, Any]


def send_message(pipe: IO[bytes], message: Message) -> None:
    """Write `message` to `pipe` and flush it."""
    # Fields may be NumPy scalars.
    pipe.write(json.dumps(message, default=lambda scalar: scalar.item()).encode() + b"\n")
    pipe.flush()


def parse_message(line: bytes) -> Message:
    """Return the message that `send_message` wrote as `line`."""
    return Message(*json.loads(line))


def create_shared_memory() -> int:
    """Return the descriptor of a new, empty file in memory.

    It has no name, so it ends with its last process, and the size of /dev/shm does not limit it.
    """
    if hasattr(os, "memfd_create"):
        return os.memfd_create("eventsift-frames")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def write_batch(descriptor: int, batch: FrameBatch) -> Message:
    """Write the arrays of `batch` to the shared memory `descriptor`, and return its message."""
    fields = batch._asdict()
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        for name in ("pixels", "motion"):
            if (array := fields[name]) is not None:
                file.write(np.ascontiguousarray(array).data)
                fields[name] = array.shape
    return Message("batch", fields)


def allocate_pageable_pixels(shape: list[int]) -> NDArray[np.uint8]:
    """Return an uninitialized array of `shape` in ordinary memory."""
    return np.empty(shape, np.uint8)


def read_batch(descriptor: int, message: Message, allocate_pixels: PixelAllocator) -> FrameBatch:
    """Copy the batch of `message` from `descriptor`, to an array from `allocate_pixels(shape)`."""
    fields = message.fields
    arrays: dict[str, Any] = {"pixels": allocate_pixels(fields["pixels"])}
    if fields["motion"]:
        arrays["motion"] = np.empty(fields["motion"], np.float32)
    os.preadv(descriptor, list(arrays.values()), 0)
    return FrameBatch(**fields | arrays)
