"""Encoding on the backbone's device, in batches that mix the frames and segments of videos."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from torch.nn.functional import embedding_bag

from eventsift.encoding.encoder import Encoder
from eventsift.encoding.motion import MOTION_SIZE, MOTION_VIEW, finalize_motion, normalize_motion
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.quantization import VLAD_VIEW
from eventsift.encoding.store.segments import quantize_rows
from eventsift.extraction.backbones.base import BackboneOutput
from eventsift.extraction.backbones.batching import DynamicBatcher, copy_to_device
from eventsift.extraction.errors import NetworkError
from eventsift.extraction.workers.frame_batches import FrameBatch
from eventsift.extraction.workers.pool import WorkerPool

type Matrices = dict[str, NDArray[np.float16]]


class Part(NamedTuple):
    """The statistics of one frame, or their sum over several frames."""

    matrix: torch.Tensor  # Its row `row_index` has the statistics of the backbone's output.
    row_index: int
    motion: NDArray[np.float32] | None
    batcher: DynamicBatcher  # of the device of `matrix`


class _FinalizeRequest(NamedTuple):
    videos: Sequence[Sequence[Part]]
    segments: Sequence[Sequence[Part]]


class _FinalizeResult(NamedTuple):
    """Views of a whole batch's arrays, which are in pinned memory if a GPU computed them."""

    videos: Matrices
    segments: dict[str, NDArray[np.float32]]  # NumPy is slow to convert float16.
    finite_masks: tuple[NDArray[np.bool_], ...]


class BatchEncoder:
    """Encodes the views of `recipe` from frames, with the backbone of `pool`. It is thread-safe."""

    def __init__(self, recipe: Recipe, pool: WorkerPool) -> None:
        self.pool = pool
        self.has_motion = MOTION_VIEW in recipe.view_sizes
        self._kernels = _Kernels(Encoder(recipe.codebook))

    def iter_parts(self, batches: Iterable[FrameBatch]) -> Iterator[tuple[float, Part]]:
        """Yield the time and the statistics of each frame of `batches`."""
        for batch, matrix, batcher in self.pool.map_batches(batches, self._kernels.accumulate):
            for position, seconds in enumerate(batch.times):
                motion = None if batch.motion is None else batch.motion[position]
                yield seconds, Part(matrix, batch.indices[position], motion, batcher)

    def sum_parts(self, parts: Sequence[Part], *, to_host: bool = False) -> Part:
        """Return the sum of `parts` of one video: on their device or, with `to_host`, the CPU."""
        batcher, function = parts[0].batcher, _sum_to_host if to_host else _sum_on_device
        future = batcher.submit(function, parts, len(parts))
        matrix = future.synchronize() if to_host else future.result()
        return Part(matrix, 0, _sum_motion([parts])[0] if self.has_motion else None, batcher)

    def finalize(
        self, videos: Sequence[Sequence[Part]], segments: Sequence[Sequence[Part]]
    ) -> tuple[Matrices, dict[str, NDArray[np.int8]]]:
        """Return the unit vectors of `videos` and the codes of `segments`, by view name.

        Each of `videos` and `segments` is a set of parts of the same file, and gives one row.
        """
        sets, count = [*videos, *segments], len(videos)
        frame_count = len({id(part) for parts in sets for part in parts})
        request = _FinalizeRequest(videos, segments)
        future = sets[0][0].batcher.submit(self._kernels.finalize, request, frame_count)
        motion = normalize_motion(_sum_motion(sets)) if self.has_motion else None
        result = future.synchronize()
        if not all(mask.all() for mask in result.finite_masks):
            raise NetworkError(
                f"In {self.pool.backbone.precision}, the backbone's output is not finite. "
                "Use --precision float32, or other weights."
            )
        matrices = {name: rows.copy() for name, rows in result.videos.items()}
        codes = {name: quantize_rows(rows) for name, rows in result.segments.items()}
        if motion is not None:
            matrices[MOTION_VIEW] = motion[:count].astype(np.float16)
            codes[MOTION_VIEW] = quantize_rows(motion[count:])
        return matrices, codes

    def serialize(self, parts: Sequence[Part]) -> bytes:
        """Return the sum of `parts` as bytes for `finalize_serialized`."""
        matrix, _, motion, _ = self.sum_parts(parts, to_host=True)
        arrays = {"appearance": matrix[0].numpy()}
        return safetensors.numpy.save(arrays | ({} if motion is None else {"motion": motion}))


def finalize_serialized(contents: Iterable[bytes], recipe: Recipe) -> Matrices | None:
    """Return the vectors of `recipe` for the sum of `contents`, or None if there are none."""
    sums: dict[str, Any] = {}
    for content in contents:
        for name, array in safetensors.numpy.load(content).items():
            sums[name] = sums.get(name, 0) + array
    if not sums:
        return None
    views = Encoder(recipe.codebook).finalize(torch.from_numpy(sums["appearance"]))
    return views | ({MOTION_VIEW: finalize_motion(sums["motion"])} if "motion" in sums else {})


class _Kernels(NamedTuple):
    """The functions that run on the device's thread. They must not keep the pool alive."""

    encoder: Encoder

    def accumulate(self, output: BackboneOutput, frame_counts: list[int]) -> Sequence[torch.Tensor]:
        return _split_rows(self.encoder.accumulate_frames(*output), frame_counts)

    def finalize(self, requests: list[_FinalizeRequest], _max_size: int) -> list[_FinalizeResult]:
        videos = [parts for request in requests for parts in request.videos]
        sums = _sum_rows([*videos, *(parts for request in requests for parts in request.segments)])
        views = self.encoder.finalize_rows(sums, len(videos))
        video_arrays = {n: _copy_to_host(rows[: len(videos)]).numpy() for n, rows in views.items()}
        views.pop(VLAD_VIEW, None)
        segment_arrays = {n: _copy_to_host(rows.float()).numpy() for n, rows in views.items()}
        is_finite = _copy_to_host(sums.sum(dim=1).isfinite()).numpy()
        results, video_rows, segment_rows = [], slice(0), slice(len(videos))
        for request in requests:
            video_rows = slice(video_rows.stop, video_rows.stop + len(request.videos))
            segment_rows = slice(segment_rows.stop, segment_rows.stop + len(request.segments))
            result = _FinalizeResult(
                {name: array[video_rows] for name, array in video_arrays.items()},
                {name: array[segment_rows] for name, array in segment_arrays.items()},
                (is_finite[video_rows], is_finite[segment_rows]),
            )
            results.append(result)
        return results


def _sum_rows(sets: Sequence[Sequence[Part]]) -> torch.Tensor:
    """Return a matrix with the sum of the rows of each of `sets`."""
    matrices = {id(part.matrix): part.matrix for parts in sets for part in parts}
    row_counts = (matrix.shape[0] for matrix in matrices.values())
    starts = dict(zip(matrices, accumulate(row_counts, initial=0), strict=False))
    indices = [starts[id(part.matrix)] + part.row_index for parts in sets for part in parts]
    offsets = list(accumulate(map(len, sets[:-1]), initial=0))
    table = torch.cat(list(matrices.values()))
    # Unlike index_add_, this is deterministic on a GPU, and does not copy repeated rows.
    return embedding_bag(
        copy_to_device(indices, table.device),
        table,
        copy_to_device(offsets, table.device),
        mode="sum",
    )


def _sum_on_device(sets: list[Sequence[Part]], _max_batch_size: int) -> Sequence[torch.Tensor]:
    return _split_rows(_sum_rows(sets), [1] * len(sets))


def _sum_to_host(sets: list[Sequence[Part]], _max_batch_size: int) -> Sequence[torch.Tensor]:
    return list(_copy_to_host(_sum_rows(sets))[:, None])


def _sum_motion(sets: Sequence[Sequence[Part]]) -> NDArray[np.float32]:
    sums = np.zeros((len(sets), MOTION_SIZE), np.float32)
    for row, parts in zip(sums, sets, strict=True):
        for part in parts:
            if part.motion is not None:
                row += part.motion
    return sums


def _split_rows(matrix: torch.Tensor, row_counts: list[int]) -> Sequence[torch.Tensor]:
    """Return copies, so that one video does not keep the rows of the others in memory."""
    if len(row_counts) == 1:
        return [matrix]
    return [rows.clone() for rows in torch.split(matrix, row_counts)]


def _copy_to_host(tensor: torch.Tensor) -> torch.Tensor:
    """Start to copy `tensor`. The copy is complete after `DeviceFuture.synchronize`."""
    return tensor.to("cpu", non_blocking=True)
