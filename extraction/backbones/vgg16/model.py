"""The architecture and weights of VGG-16, and its floating-point implementation."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import conv2d, max_pool2d

from ..base import Backbone, BackboneOutput, FeatureFunction, add_input_normalization
from ..registry import BackboneOptions
from ..weights import HubModel, Weights, compute_fingerprint, read_weights

REPOSITORY = "timm/vgg16.tv_in1k"
HUB_MODEL = HubModel(REPOSITORY, "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
# Indices in torchvision's `vgg16().features`, which also name the tensors of a weights file.
CONVOLUTION_INDICES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
POOLED_INDICES = frozenset({2, 7, 14, 21, 28})
CHANNEL_COUNTS = (3, 64, 64, 128, 128, 256, 256, 256, 512, 512, 512, 512, 512, 512)


class Layer(NamedTuple):
    """A padded 3 × 3 convolution and ReLU, followed by 2 × 2 max pooling if `is_pooled`."""

    weight: Tensor
    bias: Tensor
    is_pooled: bool

    def __call__(self, maps: Tensor) -> Tensor:
        maps = conv2d(maps, self.weight, self.bias, padding=1).relu_()
        return max_pool2d(maps, 2) if self.is_pooled else maps


def create_backbone(options: BackboneOptions, dtype: torch.dtype, device: torch.device) -> Backbone:
    """Return VGG-16 with the weights of `options`, in `dtype` on `device`."""
    weights = load_weights(options.weights)
    return Backbone(create_float_vgg(weights, dtype, device), compute_fingerprint(weights))


def load_weights(weights_path: Path | None = None) -> Weights:
    """Return the convolution weights in `weights_path`, or else the default ones."""
    shapes: dict[str, tuple[int, ...]] = {}
    for index, (inputs, outputs) in zip(CONVOLUTION_INDICES, pairwise(CHANNEL_COUNTS), strict=True):
        shapes[f"features.{index}.weight"] = (outputs, inputs, 3, 3)
        shapes[f"features.{index}.bias"] = (outputs,)
    return read_weights(HUB_MODEL, weights_path, shapes)


def iter_layers(weights: Weights) -> Iterator[Layer]:
    """Yield the 13 layers of `weights`, from input to output."""
    for index in CONVOLUTION_INDICES:
        weight, bias = weights[f"features.{index}.weight"], weights[f"features.{index}.bias"]
        yield Layer(weight, bias, index in POOLED_INDICES)


def create_float_vgg(weights: Weights, dtype: torch.dtype, device: torch.device) -> FeatureFunction:
    """Return a function that computes pool5 with `weights`, in `dtype` on `device`."""
    layers = [
        Layer(
            weight.to(device, dtype, memory_format=torch.channels_last),
            bias.to(device, dtype),
            is_pooled,
        )
        for weight, bias, is_pooled in iter_layers(weights)
    ]

    def forward(maps: Tensor) -> BackboneOutput:
        for layer in layers:
            maps = layer(maps)
        return BackboneOutput(maps.permute(0, 2, 3, 1))

    return add_input_normalization(forward, dtype, device)
