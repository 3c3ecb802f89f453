"""A cancellable parallel map that divides the BLAS threads among small linear-algebra tasks."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from .cancellation import cancellation_hook, poll_cancellation

POLL_INTERVAL_SECONDS = 0.1

# The BLAS thread count is process-wide, so only the holder of this lock changes it.
_BLAS_LIMIT_LOCK = threading.Lock()


def map_parallel[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    max_workers: int | None = None,
    on_result: Callable[[], object] = lambda: None,
) -> list[Result]:
    """Return `function(item)` for each of `items`, computed by at most `max_workers` threads.

    `on_result` is called in the calling thread after each result. An exception in that thread
    aborts the running tasks at their next `poll_cancellation`.
    """
    cancelled = threading.Event()

    def raise_if_cancelled() -> None:
        if cancelled.is_set():
            raise CancelledError

    def run_task(item: Item) -> Result:
        with cancellation_hook.set(raise_if_cancelled):
            return function(item)

    results = []
    with _divide_blas_threads(min(len(items), max_workers or len(items))) as worker_count:
        executor = ThreadPoolExecutor(worker_count)
        try:
            for future in [executor.submit(run_task, item) for item in items]:
                while not wait([future], POLL_INTERVAL_SECONDS).done:
                    poll_cancellation()
                results.append(future.result())
                on_result()
        finally:
            cancelled.set()
            executor.shutdown(cancel_futures=True)
    return results


@contextmanager
def _divide_blas_threads(max_workers: int) -> Iterator[int]:
    """Yield a worker count, and limit BLAS to one worker's fraction of its threads meanwhile.

    BLAS parallelizes small or thin products poorly: one task per thread is twice as fast. A
    concurrent caller gets one worker and leaves the limit unchanged, so it never blocks.
    """
    with ExitStack() as stack:
        worker_count = 1
        if max_workers > 1 and _BLAS_LIMIT_LOCK.acquire(blocking=False):
            stack.callback(_BLAS_LIMIT_LOCK.release)
            blas = _get_blas_controller()
            thread_count = max((library["num_threads"] for library in blas.info()), default=1)
            worker_count = min(max_workers, thread_count)
            if worker_count > 1:
                stack.enter_context(blas.limit(limits=thread_count // worker_count))
        yield worker_count


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
