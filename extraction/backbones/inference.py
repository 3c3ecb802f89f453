"""Running a backbone on the frames of several videos at once."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from .base import BackboneOutput
from .batching import copy_to_device
from .loading import LoadedBackbone

# A GPU selects kernels for each batch size, so merged batches are padded to a multiple of this.
BATCH_SIZE_MULTIPLE = 8
PADDING_GROUP_ID = -1


class FrameGroups(Protocol):
    """Frames of shape (frame_count, height, width, 3), and the sizes of their groups."""

    @property
    def pixels(self) -> NDArray[np.uint8]: ...
    @property
    def group_sizes(self) -> list[int]: ...


def compute_batch_features(
    backbone: LoadedBackbone, batches: Sequence[FrameGroups], max_batch_size: int
) -> BackboneOutput:
    """Return the features of the frames of all `batches`, which must have one frame shape.

    Each call of `backbone` gets whole groups: up to `max_batch_size` frames, or else one group.
    The result is on the CPU, unless the device is a CUDA GPU.
    """
    device, is_cuda = backbone.device, backbone.device.type == "cuda"
    inputs = [torch.from_numpy(each.pixels).to(device, non_blocking=is_cuda) for each in batches]
    frames, outputs = _concatenate(inputs), []
    group_sizes = chain.from_iterable(batch.group_sizes for batch in batches)
    for group_ids in _split_groups(group_sizes, max_batch_size):
        frame_count = len(group_ids)
        part, frames = frames[:frame_count], frames[frame_count:]
        padding = -frame_count % BATCH_SIZE_MULTIPLE
        if backbone.merged_batch_size and padding and frame_count + padding <= max_batch_size:
            part = torch.cat([part, part[:1].expand(padding, -1, -1, -1)])
            group_ids += [PADDING_GROUP_ID] * padding
        output = backbone.compute_features(part, copy_to_device(group_ids, device))
        outputs.append(output.select_frames(slice(frame_count)))
    feature_maps, embeddings = zip(*outputs, strict=True)
    output = BackboneOutput(
        _concatenate(feature_maps), None if embeddings[0] is None else _concatenate(embeddings)
    )
    return output if is_cuda else output.map_tensors(torch.Tensor.cpu)


def _concatenate(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors))


def _split_groups(group_sizes: Iterator[int], max_batch_size: int) -> Iterator[list[int]]:
    """Yield the group id of each frame, for each call of the backbone."""
    group_ids: list[int] = []
    for group_id, size in enumerate(group_sizes):
        if group_ids and len(group_ids) + size > max_batch_size:
            yield group_ids
            group_ids = []
        group_ids += [group_id] * size
    yield group_ids
