"""faiss k-means in a child process.

faiss and torch bundle OpenMP runtimes that can crash in one process, so only the child imports
faiss. loky starts it without forking and without importing the caller's main module.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from .errors import CodebookError

ITERATION_COUNT = 25
PARENT_POLL_SECONDS = 0.2


def compute_centroids(
    points: NDArray[np.float32], *, cluster_count: int, seed: int
) -> NDArray[np.float32]:
    """Cluster all rows of `points` with the random `seed`, and return `cluster_count` rows."""
    from loky import ProcessPoolExecutor  # Only fitting needs it.

    with _use_safe_path():
        executor = ProcessPoolExecutor(1, initializer=_monitor_parent, initargs=(os.getpid(),))
        future = executor.submit(_run_kmeans, points, cluster_count, seed)
    try:
        return np.asarray(future.result(), np.float32)
    except (ImportError, RuntimeError) as error:  # A crash of the worker is a RuntimeError too.
        raise CodebookError(f"k-means failed: {error}") from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _use_safe_path() -> Iterator[None]:
    """Keep the processes that loky starts from importing modules of the working directory."""
    name = "PYTHONSAFEPATH"
    is_unset = name not in os.environ
    os.environ.setdefault(name, "1")
    try:
        yield
    finally:
        if is_unset:
            os.environ.pop(name, None)


def _monitor_parent(parent_pid: int) -> None:
    """Exit when the parent does: loky's workers outlive a parent that is killed."""

    def exit_when_orphaned() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=exit_when_orphaned, daemon=True).start()


def _run_kmeans(points: NDArray[np.float32], cluster_count: int, seed: int) -> object:
    import faiss

    row_count, size = points.shape
    # By default faiss subsamples to 256 points for each centroid.
    kmeans = faiss.Kmeans(
        size, cluster_count, niter=ITERATION_COUNT, seed=seed, max_points_per_centroid=row_count
    )
    kmeans.train(points)
    return kmeans.centroids
