import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from eventsift.extraction.backbones.base import BackboneOutput
from eventsift.extraction.backbones.batching import DynamicBatcher
from eventsift.extraction.backbones.inference import compute_batch_features
from eventsift.extraction.backbones.loading import LoadedBackbone
from eventsift.extraction.errors import NetworkError
from eventsift.extraction.workers.frame_batches import FrameBatch
from tests.support.commands import wait_until

CPU = torch.device("cpu")


@pytest.fixture
def executor():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def run_together(batcher, executor, requests):
    """Queue all `requests` before the first one runs, and return their futures."""
    is_queued = threading.Event()
    executor.submit(is_queued.wait)
    futures = [batcher.submit(*request) for request in requests]
    is_queued.set()
    return futures


@pytest.mark.parametrize(
    ("merges_requests", "expected"),
    [(True, [[0, 1, 3], [2], [4]]), (False, [[0], [1], [2], [3], [4]])],
)
def test_batcher_merges_pending_requests_with_one_key(executor, merges_requests, expected):
    batches = []

    def negate(items, _):
        batches.append(items)
        return [-item for item in items]

    batcher = DynamicBatcher(CPU, executor, 6, merges_requests=merges_requests)
    futures = run_together(batcher, executor, [(negate, i, 2, i == 2) for i in range(5)])
    assert [future.synchronize() for future in futures] == [0, -1, -2, -3, -4]
    assert batches == expected


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory (...)")]
)
def test_batcher_keeps_reduced_size_after_out_of_memory(executor, error):
    def copy_items(items, max_batch_size):
        if max_batch_size > 3:
            raise error
        return items

    batcher = DynamicBatcher(CPU, executor, 256, merges_requests=True)
    futures = run_together(batcher, executor, [(copy_items, item, 8) for item in "ab"])
    assert [future.result() for future in futures] == ["a", "b"]
    assert batcher.max_batch_size == 2


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(torch.OutOfMemoryError(), NetworkError), (RuntimeError("other"), RuntimeError)],
)
def test_batcher_raises_unrecoverable_error(executor, error, expected_type):
    def raise_error(*_):
        raise error

    batcher = DynamicBatcher(CPU, executor, 8, merges_requests=True)
    for future in run_together(batcher, executor, 2 * [(raise_error, None, 4)]):
        with pytest.raises(expected_type):
            future.result()


def test_batcher_is_freed_after_use(executor):
    batcher = DynamicBatcher(CPU, executor, 8, merges_requests=True)
    batcher.submit(lambda items, _: items, 0, 1).result()
    reference = weakref.ref(batcher)
    del batcher
    wait_until(lambda: reference() is None)


@pytest.mark.parametrize("max_batch_size", [1, 4, 128])
def test_compute_batch_features_keeps_groups_whole_and_apart(max_batch_size):
    def sum_groups(frames, group_ids):
        assert len(frames) == 8 if max_batch_size == 128 else len(frames) <= max(3, max_batch_size)
        is_same_group = group_ids[:, None] == group_ids
        return BackboneOutput(frames, is_same_group.float() @ frames.flatten(1).float())

    options = {"precision": "float32", "batch_size": 2, "merged_batch_size": 128}
    backbone = LoadedBackbone(sum_groups, "", device=CPU, **options)
    pixels = np.arange(1, 8, dtype=np.uint8).reshape(-1, 1, 1, 1)
    batches = [
        FrameBatch(pixels[:5], [3, 2], [], [], None),
        FrameBatch(pixels[5:], [2], [], [], None),
    ]
    output = compute_batch_features(backbone, batches, max_batch_size)
    assert output.embeddings.flatten().tolist() == [6, 6, 6, 9, 9, 13, 13]
