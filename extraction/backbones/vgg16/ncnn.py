"""VGG-16 with ncnn's Winograd convolutions, which need a quarter of the multiplications."""

import threading
from collections.abc import Sequence
from itertools import pairwise

import ncnn
import numpy as np
import torch
from torch import Tensor

from ...errors import NetworkError
from ..base import BackboneOutput, FeatureFunction, add_input_normalization
from ..weights import Weights
from .model import CONVOLUTION_INDICES, iter_layers
from .onednn import INT8_MAX, quantize_weight

# ncnn's formats: a line of numbered parameters per layer, and the concatenated tensors.
GRAPH_MAGIC = 7767517
CONVOLUTION = "0={outputs} 1=3 4=1 5=1 6={size} 9=1"  # 3 × 3, padded, with a bias and ReLU
INT8_TO_INT8, INT8_TO_FLOAT = "8=102", "8=2"
MAX_POOLING = "0=0 1=2 2=2"
FLOAT_TAG, INT8_TAG = bytes(4), (0x000D4B38).to_bytes(4, "little")
HALF_PRECISIONS = ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_packed", "bf16_storage")


def create_ncnn_vgg(weights: Weights, ranges: Sequence[float] | None) -> FeatureFunction:
    """Return a function that computes pool5 with `weights`, on one core per call.

    Given the activation `ranges` of the hidden layers, all layers but the first run in int8.
    """
    layers, tensor_data = _convert_layers(weights, ranges)
    network = ncnn.Net()
    network.opt.num_threads = 1
    for name in HALF_PRECISIONS:
        setattr(network.opt, f"use_{name}", False)
    network.load_param_mem(_format_graph(layers))
    network.load_model_mem(tensor_data)
    output_name, pool = str(len(layers)), _MemoryPool()

    def forward(pixels: Tensor) -> BackboneOutput:
        allocator = pool.get_allocator(pixels.shape[2:])
        maps = [_compute_pool5(network, output_name, x, allocator) for x in pixels.contiguous()]
        return BackboneOutput(torch.stack(maps))

    return add_input_normalization(forward, torch.float32, torch.device("cpu"))


class _MemoryPool(threading.local):
    """Each thread's buffers. Allocating them for every frame costs a fifth of its time."""

    _frame_shape: torch.Size | None = None

    def get_allocator(self, frame_shape: torch.Size) -> ncnn.Allocator:
        # One allocator for all shapes would grow to 250 MB per thread.
        if frame_shape != self._frame_shape:
            self._frame_shape, self._allocator = frame_shape, ncnn.UnlockedPoolAllocator()
        return self._allocator


def _compute_pool5(
    network: ncnn.Net, output_name: str, planes: Tensor, allocator: ncnn.Allocator
) -> Tensor:
    with network.create_extractor() as extractor:
        extractor.set_blob_allocator(allocator)
        extractor.set_workspace_allocator(allocator)
        # A Mat only borrows memory, which `planes` owns until the clone is made.
        extractor.input("0", ncnn.Mat(planes.numpy()).clone())
        status, maps = extractor.extract(output_name)
    if status:
        raise NetworkError(f"ncnn failed to run VGG-16 (status {status}); memory may be exhausted.")
    return torch.from_numpy(np.array(maps)).permute(1, 2, 0)


def _convert_layers(
    weights: Weights, ranges: Sequence[float] | None
) -> tuple[list[tuple[str, str]], bytes]:
    """Return the type and parameters of each ncnn layer, and the serialized tensors."""
    # ncnn's activations are signed, and its scales are the reciprocals of oneDNN's.
    hidden_count = len(CONVOLUTION_INDICES) - 1
    scales = [INT8_MAX / bound for bound in ranges] if ranges else [None] * hidden_count
    layers, chunks = [], []
    for (weight, bias, is_pooled), (input_scale, output_scale) in zip(
        iter_layers(weights), pairwise([None, *scales, None]), strict=True
    ):
        parameters = CONVOLUTION.format(outputs=len(weight), size=weight.numel())
        if input_scale is None:
            tag, tensors = FLOAT_TAG, [weight, bias]
        else:
            quantized, weight_scales = quantize_weight(weight)
            # ncnn pools only floats.
            parameters += f" {INT8_TO_FLOAT if is_pooled else INT8_TO_INT8}"
            layer_scales = torch.tensor([input_scale] if is_pooled else [input_scale, output_scale])
            tag, tensors = INT8_TAG, [quantized, bias, 1 / weight_scales, layer_scales]
        chunks += [tag, *(tensor.numpy().tobytes() for tensor in tensors)]
        layers.append(("Convolution", parameters))
        if is_pooled:
            layers.append(("Pooling", MAX_POOLING))
    return layers, b"".join(chunks)


def _format_graph(layers: Sequence[tuple[str, str]]) -> str:
    """Return a sequential graph in which each layer and its output are named by their index."""
    lines = [f"{GRAPH_MAGIC}", f"{len(layers) + 1} {len(layers) + 1}", "Input 0 0 1 0"]
    for index, (layer_type, parameters) in enumerate(layers, 1):
        lines.append(f"{layer_type} {index} 1 1 {index - 1} {index} {parameters}")
    return "\n".join(lines)
