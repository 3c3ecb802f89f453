"""A pool of decoder processes and compute threads that share a backbone."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, cycle, pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from ..backbones.base import BackboneOutput
from ..backbones.batching import DynamicBatcher, get_device_executor
from ..backbones.inference import compute_batch_features
from ..backbones.loading import LoadedBackbone, load_backbone, resolve_devices
from ..backbones.registry import BackboneOptions, get_backbone_spec
from ..errors import UnreadableVideoError
from ..frames import Frame, FrameStream, VideoStream
from ..sampling import Sampling
from .decoder_pool import DecoderPool
from .frame_batches import BatchOptions, FrameBatch, iter_batches
from .protocol import allocate_pageable_pixels

# Maps the features of merged batches, and the frame count of each batch, to a result for each.
type FeatureTransform[Result] = Callable[[BackboneOutput, list[int]], Sequence[Result]]

_thread_count_lock = threading.Lock()


class WorkerPool:
    """Runs `worker_count` decoder processes and compute threads for the backbone of `options`.

    Each compute thread runs torch single-threaded, which is faster than parallelizing each
    operator. A GPU has one thread instead. All methods are thread-safe, but a compute thread must
    not wait for the pool. The processes end on `close`, on garbage collection, and at exit.

    Attributes:
        backbone: The backbone on the first device. With several GPUs, videos alternate.
        batch_options: How the frames of one video are batched for `backbone`.
        frame_count: Number of frames processed so far.
    """

    def __init__(self, options: BackboneOptions, worker_count: int) -> None:
        self.worker_count = worker_count
        self.frame_count = 0
        self.spec = spec = get_backbone_spec(options.backbone)
        self._lock = threading.Lock()
        self._executor = ThreadPoolExecutor(worker_count, initializer=_disable_torch_parallelism)
        # The processes start up while the backbone loads.
        self._decoders = DecoderPool(
            worker_count, cell_pixels=spec.cell_pixels, max_cells=spec.max_cells
        )
        devices: list[tuple[LoadedBackbone, DynamicBatcher]] = []
        self._finalizer = weakref.finalize(
            self, _shut_down, self._executor, self._decoders, devices
        )
        try:
            for device in resolve_devices(options.device)[:worker_count]:
                backbone = load_backbone(replace(options, device=device))
                devices.append((backbone, self._create_batcher(backbone)))
        except BaseException:
            self.close()
            raise
        self.backbone = devices[0][0]
        self.batch_options = BatchOptions(
            self.backbone.batch_size, spec.group_size, spec.group_seconds
        )
        self._devices = cycle(devices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def open_batches(
        self, path: str | os.PathLike[str], sampling: Sampling, chunk_index: int | None = None
    ) -> Iterator[VideoStream[FrameBatch]]:
        """Wait for an idle decoder, and yield the frames of `path` that `sampling` selects.

        `chunk_index` selects one chunk of the video, and None all of it.
        """
        is_cuda = self.backbone.device.type == "cuda"
        allocate = _allocate_pinned_pixels if is_cuda else allocate_pageable_pixels
        with self._decoders.acquire_decoder() as decoder:
            yield decoder.read_batches(path, sampling, self.batch_options, chunk_index, allocate)

    @contextmanager
    def open_video(self, path: str | os.PathLike[str], sampling: Sampling) -> Iterator[FrameStream]:
        """Like `open_batches(path, sampling)`, but yield a stream of single frames."""
        with self._decoders.acquire_decoder() as decoder:
            yield decoder.read(path, sampling, grid_seconds=self.spec.group_seconds)

    def map_batches[Result](
        self, batches: Iterable[FrameBatch], transform: FeatureTransform[Result]
    ) -> Iterator[tuple[FrameBatch, Result, DynamicBatcher]]:
        """Yield each of `batches`, what `transform` makes of its features, and their batcher.

        `transform` runs on the device's thread. Batches of all videos with the same `transform`
        may be merged. An `UnreadableVideoError` of `batches` follows the earlier results.
        """
        with self._lock:
            backbone, batcher = next(self._devices)
        function = _Inference(backbone, transform)
        pending: deque[tuple[FrameBatch, Future[Result]]] = deque()

        def iter_results(keep_count: int) -> Iterator[tuple[FrameBatch, Result, DynamicBatcher]]:
            while pending and (len(pending) > keep_count or pending[0][1].done()):
                batch, future = pending.popleft()
                result = future.result()
                with self._lock:
                    self.frame_count += len(batch.times)
                yield batch, result, batcher

        try:
            for batch in batches:
                shape = batch.pixels.shape
                pending.append((batch, batcher.submit(function, batch, shape[0], shape[1:])))
                yield from iter_results(self.worker_count)
            yield from iter_results(0)
        except UnreadableVideoError:
            yield from iter_results(0)
            raise
        finally:
            for _, future in pending:
                future.cancel()

    def map_features[Result](
        self, frames: Iterable[Frame], function: Callable[[list[float], BackboneOutput], Result]
    ) -> Iterator[Result]:
        """Yield `function(times, features)` for each batch of `frames`. Features are on the CPU."""
        batches = iter_batches(frames, self.batch_options)
        for batch, output, _ in self.map_batches(batches, _split_on_host):
            yield function(batch.times, output.select_frames(batch.indices))

    def close(self) -> None:
        """Terminate the decoders, cancel the queued tasks, and wait for the running ones."""
        self._finalizer()
        self._executor.shutdown()

    def _create_batcher(self, backbone: LoadedBackbone) -> DynamicBatcher:
        device, merged_size = backbone.device, backbone.merged_batch_size
        executor = get_device_executor(device) if merged_size else self._executor
        max_size = merged_size or backbone.batch_size
        return DynamicBatcher(device, executor, max_size, merges_requests=bool(merged_size))


@dataclass(frozen=True)
class _Inference[Result]:
    """A `BatchFunction` that compares equal for all videos with one backbone and transform."""

    backbone: LoadedBackbone
    transform: FeatureTransform[Result]

    def __call__(self, batches: list[FrameBatch], max_batch_size: int) -> Sequence[Result]:
        output = compute_batch_features(self.backbone, batches, max_batch_size)
        return self.transform(output, [len(batch.pixels) for batch in batches])


def _split_on_host(output: BackboneOutput, frame_counts: list[int]) -> list[BackboneOutput]:
    output = output.map_tensors(torch.Tensor.cpu)
    bounds = pairwise(accumulate(frame_counts, initial=0))
    return [output.select_frames(slice(start, stop)) for start, stop in bounds]


def _allocate_pinned_pixels(shape: list[int]) -> NDArray[np.uint8]:
    return torch.empty(shape, dtype=torch.uint8, pin_memory=True).numpy()


def _disable_torch_parallelism() -> None:
    """Make torch single-threaded in the calling thread only."""
    with _thread_count_lock:
        default_count = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the default for new threads. Restoring it here would undo the limit.
        restorer = threading.Thread(target=torch.set_num_threads, args=(default_count,))
        restorer.start()
        restorer.join()


def _shut_down(
    executor: ThreadPoolExecutor,
    decoders: DecoderPool,
    devices: list[tuple[LoadedBackbone, DynamicBatcher]],
) -> None:
    # Garbage collection may call this on a compute thread, which cannot join itself.
    executor.shutdown(wait=False, cancel_futures=True)
    for _, batcher in devices:
        batcher.cancel_pending()
    decoders.close()
