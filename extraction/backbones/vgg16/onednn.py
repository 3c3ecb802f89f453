"""VGG-16 in int8 with oneDNN's quantized operators, for CPUs with VNNI."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor

from ..base import IMAGENET_MEAN, IMAGENET_STD, BackboneOutput
from ..weights import Weights
from .model import iter_layers

RANGES_PATH = Path(__file__).with_name("int8_ranges.json")
INT8_MAX = 127
_STRIDE = _DILATION = [1, 1]


def load_activation_ranges(weights_fingerprint: str) -> list[float] | None:
    """Return each hidden layer's upper bound, or None if `weights_fingerprint` is uncalibrated."""
    calibration = json.loads(RANGES_PATH.read_bytes())
    return calibration["ranges"] if calibration["weights"] == weights_fingerprint else None


def quantize_weight(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return a convolution's `weight` in int8, and the scale of each output channel."""
    scales = weight.abs().amax(dim=(1, 2, 3)) / INT8_MAX
    return (weight / scales[:, None, None, None]).round_().to(torch.int8), scales


@dataclass(frozen=True)
class _QuantizedConvolution:
    """A 3 × 3 convolution and ReLU, from uint8 to uint8 or, with no `output_scale`, to float32."""

    packed_weight: Tensor
    weight_scales: Tensor
    zero_points: Tensor
    bias: Tensor
    padding: list[int]
    input_scale: float
    output_scale: float | None

    def __call__(self, maps: Tensor) -> Tensor:
        output: Tensor = torch.ops.onednn.qconv2d_pointwise(
            *(maps, self.input_scale, 0),
            *(self.packed_weight, self.weight_scales, self.zero_points, self.bias),
            *(_STRIDE, self.padding, _DILATION, 1),
            *(self.output_scale or 1.0, 0, None if self.output_scale else torch.float32),
            *("relu", [], ""),
        )
        return output


def _quantize_convolution(
    weight: Tensor, bias: Tensor, padding: list[int], input_scale: float, output_scale: float | None
) -> _QuantizedConvolution:
    quantized, scales = quantize_weight(weight)
    packed = torch.ops.onednn.qconv_prepack(
        quantized, scales, input_scale, 0, _STRIDE, padding, _DILATION, 1, None
    )
    zero_points = torch.zeros(len(scales), dtype=torch.long)
    return _QuantizedConvolution(
        packed, scales, zero_points, bias, padding, input_scale, output_scale
    )


@cache
def has_int8_overflow() -> bool:
    """Return whether oneDNN saturates on this CPU. Without VNNI, it adds products in 16 bits."""
    probe = _quantize_convolution(torch.ones(64, 64, 3, 3), torch.zeros(64), [0, 0], 1.0, None)
    maximum_input = torch.full((1, 8, 8, 64), 255, dtype=torch.uint8).permute(0, 3, 1, 2)
    return bool(probe(maximum_input).min() < 0.999 * 255 * 64 * 9)


class OnednnVgg:
    """Computes pool5 with `weights`, given the activation `ranges` of the hidden layers."""

    def __init__(self, weights: Weights, ranges: Sequence[float]) -> None:
        scales = [upper_bound / 255 for upper_bound in ranges]
        mean = torch.tensor(IMAGENET_MEAN)
        self._padding_color = mean.round().to(torch.uint8)
        self._layers = []
        for (weight, bias, is_pooled), (input_scale, output_scale) in zip(
            iter_layers(weights), pairwise([None, *scales, None]), strict=True
        ):
            padding = [1, 1]
            if input_scale is None:
                # The first layer takes padded raw pixels, so normalization is folded into it.
                weight = weight / torch.tensor(IMAGENET_STD)[:, None, None]
                bias = bias - weight.sum(dim=(2, 3)) @ mean
                padding, input_scale = [0, 0], 1.0
            convolution = _quantize_convolution(weight, bias, padding, input_scale, output_scale)
            self._layers.append((convolution, is_pooled))

    @torch.inference_mode()
    def __call__(self, frames: Tensor, _group_ids: Tensor | None = None) -> BackboneOutput:
        frame_count, height, width, _ = frames.shape
        padded = self._padding_color.repeat(frame_count, height + 2, width + 2, 1)
        padded[:, 1:-1, 1:-1] = frames
        maps = padded.permute(0, 3, 1, 2)
        for convolution, is_pooled in self._layers:
            maps = convolution(maps)
            if is_pooled:
                # Faster than max_pool2d on uint8.
                maps = torch.maximum(maps[:, :, 0::2], maps[:, :, 1::2])
                maps = torch.maximum(maps[..., 0::2], maps[..., 1::2])
        return BackboneOutput(maps.permute(0, 2, 3, 1))
