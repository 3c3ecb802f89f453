"""Running tasks in threads of this process."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from queue import Empty, SimpleQueue

# Tasks also download and hash, so more of them run than there are workers.
TASKS_PER_WORKER = 4
POLL_SECONDS = 0.25


def map_in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], worker_count: int
) -> Generator[list[tuple[Task, Result]]]:
    """Call `function` on each of `tasks`, and yield lists of (task, result) as they finish.

    An empty list is yielded every `POLL_SECONDS` without a result. If `tasks` is a deque, the
    caller may add to it while iterating. `worker_count` sets the number of concurrent calls.
    """
    pending = tasks if isinstance(tasks, deque) else deque(tasks)
    finished: SimpleQueue[tuple[Task, Result] | BaseException] = SimpleQueue()
    started: SimpleQueue[tuple[Task] | None] = SimpleQueue()

    def run_tasks() -> None:
        while item := started.get():
            try:
                finished.put((item[0], function(item[0])))
            except BaseException as error:  # noqa: BLE001 - raised again in the caller's thread
                finished.put(error)

    thread_count = running_count = 0
    try:
        while pending or running_count:
            while pending and running_count < TASKS_PER_WORKER * worker_count:
                started.put((pending.popleft(),))
                running_count += 1
                if thread_count < running_count:
                    # Unlike a ThreadPoolExecutor, it lets the process exit during a download.
                    threading.Thread(target=run_tasks, daemon=True).start()
                    thread_count += 1
            try:
                item = finished.get(timeout=POLL_SECONDS)
            except Empty:
                yield []
                continue
            if isinstance(item, BaseException):
                raise item
            running_count -= 1
            yield [item]
    finally:
        for _ in range(thread_count):
            started.put(None)
