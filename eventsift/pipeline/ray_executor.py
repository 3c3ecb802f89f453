"""Running extraction tasks on Ray Data. Only the driver writes the store."""

import pickle
import uuid
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

import pyarrow as pa

from eventsift.base_error import EventsiftError
from eventsift.encoding.recipe import Recipe
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import RuntimeOptions
from eventsift.pipeline.ray_cluster import connect_to_ray, get_task_resources
from eventsift.pipeline.tasks import (
    ExtractionResult,
    ExtractionTask,
    ResultBatch,
    TaskRunner,
    create_failure,
)
from eventsift.pipeline.threads import TASKS_PER_WORKER

BLOCK_TASKS_PER_WORKER = 8
BLOCK_CHUNKS_PER_WORKER = 2
MAX_ATTEMPTS = 3  # of a block with one task
MIN_QUEUED_BLOCKS = 256  # The queue is what makes an autoscaling cluster grow.

# In a worker process: the runner of its latest job, which keeps the backbone loaded.
_runners: dict[str, TaskRunner] = {}


@dataclass(frozen=True)
class _Job:
    id: str
    recipe: Recipe
    runtime: RuntimeOptions
    cpu_count: int  # of one Ray task
    gpu_count: int

    @property
    def worker_count(self) -> int:
        return max(1, self.cpu_count)


class _AttemptCounter:
    """The actor that limits the attempts of each block, which Ray Data retries without limit."""

    def __init__(self, max_attempts: int) -> None:
        self._max_attempts = max_attempts
        self._counts = Counter[int]()

    def start_attempt(self, block_id: int) -> bool:
        self._counts[block_id] += 1
        return self._counts[block_id] <= self._max_attempts


def run_on_ray(extractor: FeatureExtractor, tasks: deque[ExtractionTask]) -> Generator[ResultBatch]:
    """Run `tasks` as an `Executor` on a cluster, whose workers each load a copy of `extractor`."""
    recipe, runtime = extractor.recipe, extractor.runtime
    with connect_to_ray(runtime.address, runtime.workers) as ray:
        resources = get_task_resources(ray.nodes(), use_gpu=runtime.device != "cpu")
        weights = runtime.get_backbone_options(recipe.backbone).weights
        job = _Job(uuid.uuid4().hex, recipe, replace(runtime, weights=weights), *resources)
        while tasks:
            pending = dict(enumerate(tasks))
            tasks.clear()
            errors: dict[int, str] = {}
            yield from _run_round(ray, job, pending, errors, is_retry=False)
            if pending:
                yield from _run_round(ray, job, pending, errors, is_retry=True)
            crash = f"the Ray worker died on it {MAX_ATTEMPTS} times"
            yield [
                (task, create_failure(task, errors.get(task_id, crash)))
                for task_id, task in pending.items()
            ]


def _run_round(
    ray: Any,
    job: _Job,
    pending: dict[int, ExtractionTask],
    errors: dict[int, str],
    *,
    is_retry: bool,
) -> Iterator[ResultBatch]:
    """Run `pending`, remove those that finish, and put the others' exceptions in `errors`."""
    # On the driver's node, the one node that the run cannot outlive anyway.
    affinity = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    actor = ray.remote(_AttemptCounter).options(num_cpus=0, scheduling_strategy=affinity)
    # A retry has one task in each block, so that a video that kills its worker fails alone.
    block_size = 1 if is_retry else BLOCK_TASKS_PER_WORKER * job.worker_count
    if any(task.chunk_index for task in pending.values()):
        # A block's results arrive only at its end, and each block may download its video again.
        block_size = min(block_size, BLOCK_CHUNKS_PER_WORKER * job.worker_count)
    slot_count = int(ray.cluster_resources().get("CPU", 1)) // job.worker_count
    # One row for each block: Ray Data would merge blocks that are smaller than `batch_size`.
    blocks = list(map(dict, batched(pending.items(), block_size, strict=False)))
    concurrency = min(len(blocks), max(MIN_QUEUED_BLOCKS, 2 * slot_count))
    results = (
        ray.data.from_arrow(_to_block(blocks))
        .repartition(target_num_rows_per_block=1)
        .map_batches(
            _run_block,
            fn_args=(ray.put(job), actor.remote(MAX_ATTEMPTS if is_retry else 1)),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=concurrency),
            num_cpus=job.cpu_count,
            num_gpus=job.gpu_count,
            max_calls=0,  # A worker keeps its backbone loaded between blocks.
        )
    )
    for block in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        batch = []
        for task_id, result in _from_block(block):
            if isinstance(result, EventsiftError):
                raise result
            if isinstance(result, str):
                errors[task_id] = result
            elif task_id in pending:
                batch.append((pending.pop(task_id), result))
        yield batch


def _run_block(block: pa.Table, job_reference: Any, attempt_counter: Any) -> pa.Table:
    (tasks,) = _from_block(block)
    # Unlike ray.get, a future does not make Ray start another worker on this core meanwhile.
    if not attempt_counter.start_attempt.remote(min(tasks)).future().result():
        return _to_block([])
    job: _Job = job_reference.future().result()
    thread_count = TASKS_PER_WORKER * job.worker_count
    if job.id not in _runners:
        _runners.clear()
        runtime = replace(job.runtime, workers=job.worker_count)
        extractor = FeatureExtractor.from_recipe(job.recipe, runtime)
        _runners[job.id] = TaskRunner(extractor, thread_count)
    with ThreadPoolExecutor(thread_count) as threads:
        results = threads.map(partial(_run_task, _runners[job.id]), tasks.values())
        return _to_block(list(zip(tasks, results, strict=True)))


def _run_task(runner: TaskRunner, task: ExtractionTask) -> ExtractionResult | EventsiftError | str:
    try:
        return runner.run(task)
    except EventsiftError as error:
        return error  # No video is the cause, so the driver raises it.
    except Exception as error:  # noqa: BLE001 - the task is retried, as this node may be the cause
        return f"the Ray worker raised {type(error).__name__}: {error}"


def _to_block(items: Sequence[object]) -> pa.Table:
    return pa.table({"item": pa.array(map(pickle.dumps, items), pa.large_binary())})


def _from_block(block: pa.Table) -> Iterator[Any]:
    return map(pickle.loads, block["item"].to_pylist())
