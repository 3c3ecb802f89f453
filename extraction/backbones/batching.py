"""Dynamic batching: all work on a device, merged across videos and guarded for memory."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import torch

from ..errors import NetworkError

# The GPU stays busy with these while requests accumulate for the next batch.
MAX_BATCHES_IN_FLIGHT = 3

# Maps items, and the most frames that the device may process at once, to a result for each item.
type BatchFunction[Item, Result] = Callable[[list[Item], int], Sequence[Result]]


@cache
def get_device_executor(device: torch.device) -> ThreadPoolExecutor:
    """Return the only thread of this process that runs backbones on `device`.

    MPS is not thread-safe, and cuDNN caches its kernel selection per thread.
    """
    if device.type == "cuda":
        return ThreadPoolExecutor(1, initializer=torch.cuda.set_device, initargs=(device,))
    return ThreadPoolExecutor(1)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether `error` reports exhausted GPU memory. MPS has no exception type for it."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


def copy_to_device(values: Sequence[int], device: torch.device) -> torch.Tensor:
    """Return `values` as a tensor on `device`, without waiting for the device's queued work."""
    is_cuda = device.type == "cuda"
    return torch.tensor(values, dtype=torch.int64, pin_memory=is_cuda).to(
        device, non_blocking=is_cuda
    )


class DeviceFuture[Result](Future[Result]):
    """A future that is done once its kernels are queued, which suffices for further device work."""

    completion_event: torch.cuda.Event | None = None

    def synchronize(self) -> Result:
        """Return the result after its kernels and its copies to the host have finished."""
        result = self.result()
        if self.completion_event:
            self.completion_event.synchronize()
        return result


class _Request(NamedTuple):
    function: BatchFunction[Any, Any]
    item: Any
    frame_count: int
    key: Hashable
    future: DeviceFuture[Any]


class DynamicBatcher:
    """Runs requests for `device` on `executor`, in order.

    With `merges_requests`, for which `executor` must have one thread, pending requests form
    batches of up to `max_batch_size` frames. That size is halved permanently whenever the device
    runs out of memory.
    """

    def __init__(
        self,
        device: torch.device,
        executor: ThreadPoolExecutor,
        max_batch_size: int,
        *,
        merges_requests: bool,
    ) -> None:
        self.max_batch_size = max_batch_size
        self._device, self._executor, self._merges_requests = device, executor, merges_requests
        self._pending: deque[_Request] = deque()
        # The items stay referenced until the device has copied them.
        self._in_flight: deque[tuple[torch.cuda.Event, list[Any]]] = deque()

    def submit[Item, Result](
        self,
        function: BatchFunction[Item, Result],
        item: Item,
        frame_count: int,
        key: Hashable = None,
    ) -> DeviceFuture[Result]:
        """Return the future result of `function` for `item`, which has `frame_count` frames.

        Only requests with equal `function` and `key` share a batch.
        """
        request = _Request(function, item, frame_count, key, DeviceFuture())
        self._pending.append(request)
        self._executor.submit(self._process_pending)
        return request.future

    def cancel_pending(self) -> None:
        """Cancel the requests that have not started."""
        for request in self._pending.copy():
            request.future.cancel()

    def _process_pending(self) -> None:
        if not self._pending:
            return
        batch = [self._pending.popleft()]
        try:
            if len(self._in_flight) >= MAX_BATCHES_IN_FLIGHT:
                self._in_flight[0][0].synchronize()
                self._in_flight.popleft()
            if self._merges_requests:
                self._extend_batch(batch)
            batch = [each for each in batch if each.future.set_running_or_notify_cancel()]
            self._process_with_retry(batch)
        except Exception as error:  # noqa: BLE001 (raised in the calling threads)
            for request in batch:
                if not request.future.done():
                    request.future.set_exception(error)

    def _extend_batch(self, batch: list[_Request]) -> None:
        """Move the pending requests that match `batch`, and fit, into it."""
        first, skipped = batch[0], []
        frame_count = first.frame_count
        for _ in range(len(self._pending)):
            request = self._pending[0]
            is_match = (request.function, request.key) == (first.function, first.key)
            if is_match and frame_count + request.frame_count <= self.max_batch_size:
                batch.append(self._pending.popleft())
                frame_count += request.frame_count
            else:
                skipped.append(self._pending.popleft())
        self._pending.extendleft(reversed(skipped))

    def _process_with_retry(self, batch: list[_Request]) -> None:
        if not batch:
            return
        items = [request.item for request in batch]
        try:
            with torch.inference_mode():
                results = batch[0].function(items, self.max_batch_size)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            failed_size = min(self.max_batch_size, sum(each.frame_count for each in batch))
            if failed_size == 1:
                raise NetworkError(
                    f"{self._device} is out of memory at batch size 1. Free GPU memory, or use "
                    "--device cpu."
                ) from error
            self.max_batch_size = failed_size // 2
        else:
            event = None
            if self._device.type == "cuda":
                event = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
                event.record()
                self._in_flight.append((event, items))
            for request, result in zip(batch, results, strict=True):
                request.future.completion_event = event
                request.future.set_result(result)
            return
        # Outside the handler, the traceback no longer holds the failed attempt's tensors.
        for request in batch:
            self._process_with_retry([request])
