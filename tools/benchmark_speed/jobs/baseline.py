"""Shared by both extraction baselines: torchvision's VGG-16, and the sample times."""

import math

import torch
from safetensors.torch import load_file
from torchvision.models import vgg

IMAGE_SIZE = 224
MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) * 255
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1) * 255


def load_vgg_features(weights: str) -> torch.nn.Module:
    """Load only the convolutions from `weights`; the baselines never use the classifier."""
    features: torch.nn.Module = vgg.make_layers(vgg.cfgs["D"])
    features.load_state_dict(
        {
            name.removeprefix("features."): tensor
            for name, tensor in load_file(weights).items()
            if name.startswith("features.")
        }
    )
    return features.eval()


def normalize_pixels(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels - MEAN) / STD


def get_sample_times(duration: float, *, fps: float, fraction: float) -> list[float]:
    """Return the midpoints of equal sampling intervals, in the first `fraction` of the video."""
    count = max(1, round(duration * fps))
    return [(index + 0.5) * duration / count for index in range(math.ceil(count * fraction))]
