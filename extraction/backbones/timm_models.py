"""The last feature map of any pretrained timm model."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..errors import NetworkError
from .base import Backbone, BackboneOutput, add_input_normalization
from .registry import BackboneOptions, make_unknown_backbone_error
from .weights import LOAD_ERRORS, compute_fingerprint, guard_hub_access


def create_backbone(options: BackboneOptions, dtype: torch.dtype, device: torch.device) -> Backbone:
    """Return the timm model that `options` name, in `dtype` on `device`."""
    model = _load_model(options.backbone, options.weights)
    fingerprint = compute_fingerprint(model.state_dict())
    model.to(device, dtype).eval()
    config = model.pretrained_cfg
    is_channels_last = getattr(model, "output_fmt", None) == "NHWC"

    def forward(pixels: Tensor) -> BackboneOutput:
        if config.get("fixed_input_size"):
            size = config["input_size"][1:]
            pixels = interpolate(pixels.float(), size, mode="bilinear", antialias=True).to(dtype)
        maps = model(pixels)[-1]
        return BackboneOutput(maps if is_channels_last else maps.permute(0, 2, 3, 1))

    mean, std = ([255 * value for value in config[key]] for key in ("mean", "std"))
    return Backbone(
        add_input_normalization(forward, dtype, device, mean=mean, std=std), fingerprint
    )


def _load_model(name: str, weights_path: Path | None) -> Any:
    # Only a name in timm's registry may determine what is downloaded.
    registered = {*timm.list_pretrained(), *timm.list_models(pretrained=True, include_tags=False)}
    if name not in registered:
        raise make_unknown_backbone_error(name)
    overlay = {"file": str(weights_path), "custom_load": False} if weights_path else None
    with nullcontext() if weights_path else guard_hub_access(f"timm/{name}"):
        try:
            return timm.create_model(
                name, pretrained=True, features_only=True, pretrained_cfg_overlay=overlay
            )
        except LOAD_ERRORS as error:
            source = weights_path or "the Hugging Face hub"
            raise NetworkError(
                f"Cannot load {name} as a feature extractor from {source}: {error}"
            ) from error
