"""Decoder processes that threads share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from typing import Any, Self

from .client import DecoderClient


class DecoderPool:
    """Starts `decoder_count` clients with the arguments `options`. It is thread-safe."""

    def __init__(self, decoder_count: int, **options: Any) -> None:
        self._idle_decoders: SimpleQueue[DecoderClient] = SimpleQueue()
        with ExitStack() as stack:
            for _ in range(decoder_count):
                self._idle_decoders.put(stack.enter_context(DecoderClient(**options)))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def acquire_decoder(self) -> Iterator[DecoderClient]:
        """Wait for an idle decoder, and yield it for exclusive use."""
        decoder = self._idle_decoders.get()
        try:
            yield decoder
        finally:
            self._idle_decoders.put(decoder)

    def close(self) -> None:
        """Terminate every decoder, including those in use."""
        self._stack.close()
