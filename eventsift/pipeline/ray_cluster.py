"""Connecting to a Ray cluster, or starting a local one."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from eventsift.errors import InputError


def get_task_resources(nodes: Sequence[dict[str, Any]], *, use_gpu: bool) -> tuple[int, int]:
    """Return a task's CPU and GPU counts, such that every GPU of `nodes` can run one task.

    `nodes` is the result of `ray.nodes()`. Without a GPU, or `use_gpu`, a task takes one CPU.
    """
    resources = [node["Resources"] for node in nodes if node["Alive"]]
    cpus_per_gpu = [node.get("CPU", 0) // node["GPU"] for node in resources if node.get("GPU")]
    return (int(min(cpus_per_gpu)), 1) if use_gpu and cpus_per_gpu else (1, 0)


@contextmanager
def connect_to_ray(address: str | None, cpu_count: int | None) -> Iterator[Any]:
    """Yield Ray, on the cluster that the caller has joined, the one at `address`, or a new one."""
    import ray.data

    with ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_set_environment_variable("RAY_USAGE_STATS_ENABLED", "0"))
            options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            if not address:
                stack.enter_context(isolate_local_cluster())
                # Detecting a TPU would query Google's metadata server.
                options |= {"num_cpus": cpu_count, "resources": {"TPU": 0}}
            try:
                ray.init(address or "local", **options)
            except (ConnectionError, ValueError) as error:
                cause = f"Cannot connect to Ray at {address or 'local'}: {error}"
                raise InputError(cause) from error
            stack.callback(ray.shutdown)
        context = ray.data.DataContext.get_current().copy()
        context.enable_progress_bars = context.print_on_execution_start = False
        context.max_errored_blocks = 0
        context.execution_no_progress_timeout_s = -1  # A task of long videos can take hours.
        # Its budget lets only one task run until Ray's autoscaler has answered.
        context.op_resource_reservation_enabled = False
        stack.enter_context(ray.data.DataContext.current(context))
        logger = logging.getLogger("ray.data")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        try:
            yield ray
        except ray.exceptions.RayError as error:
            raise ChildProcessError(f"A Ray task failed: {error}") from error


@contextmanager
def isolate_local_cluster() -> Iterator[None]:
    """Make a Ray head that starts in this block use loopback only, and contact no other host."""
    from unittest.mock import patch  # It imports asyncio, which would slow every command.

    with (
        _set_environment_variable("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # The API server queries cloud metadata addresses even with usage statistics and the
        # dashboard turned off, and Ray has no option to leave it out.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def _set_environment_variable(name: str, value: str) -> Iterator[None]:
    previous = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if previous is None:
            del os.environ[name]
        else:
            os.environ[name] = previous
