"""Running extraction tasks on this machine."""

from collections import deque
from collections.abc import Generator

from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.tasks import ExtractionTask, ResultBatch, TaskRunner
from eventsift.pipeline.threads import TASKS_PER_WORKER, map_in_threads


def run_locally(
    extractor: FeatureExtractor, tasks: deque[ExtractionTask]
) -> Generator[ResultBatch]:
    """Run `tasks` as an `Executor` on the workers of `extractor`."""
    worker_count = extractor.runtime.worker_count
    runner = TaskRunner(extractor, TASKS_PER_WORKER * worker_count)
    return map_in_threads(runner.run, tasks, worker_count)
