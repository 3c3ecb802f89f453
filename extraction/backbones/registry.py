"""Backbone specifications and options. Standard library only, for a short start-up time."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ..errors import NetworkError

Precision = Literal["auto", "int8", "bfloat16", "float16", "float32"]
# Incremented when a preprocessing change makes new vectors incomparable with stored ones.
PREPROCESSING_VERSION = 1


@dataclass(frozen=True)
class BackboneSpec:
    """The properties of a backbone that are known without loading it.

    Attributes:
        module: Relative name of the module that defines `create_backbone`.
        cell_pixels: Side of an input cell. Frames are resized to a whole number of cells.
        max_cells: Maximum number of cells per frame.
        view_weights: Detector weight by view name, or None for the detector's defaults.
        group_size: Maximum number of consecutive frames that attend to each other. A shorter
            video is sampled more densely, so that it has this many frames.
        group_seconds: No group spans a multiple of this time, which is a whole number of segments.
        has_feature_maps: False if the frame embedding is the only output.
        has_text_tower: Whether the module defines `create_text_tower`.
    """

    module: str
    cell_pixels: int = 32
    max_cells: int = 49
    view_weights: Mapping[str, float] | None = None
    group_size: int = 1
    group_seconds: float = 2.0
    has_feature_maps: bool = True
    has_text_tower: bool = False


DEFAULT_BACKBONE = "vgg16"
BACKBONES = {
    DEFAULT_BACKBONE: BackboneSpec(".vgg16.model"),
    "dinov2": BackboneSpec(".dinov2", cell_pixels=28),
    # SigLIP and X-CLIP were trained on images resized to a square, regardless of aspect ratio.
    "siglip": BackboneSpec(
        ".siglip",
        cell_pixels=224,
        max_cells=1,
        view_weights={"vlad": 1, "covariance": 0.25, "peaks": 0.25, "embedding": 1.5},
        has_text_tower=True,
    ),
    "xclip": BackboneSpec(
        ".xclip",
        cell_pixels=224,
        max_cells=1,
        view_weights={"embedding": 1, "motion": 0.5},
        group_size=8,
        group_seconds=8.0,
        has_feature_maps=False,
        has_text_tower=True,
    ),
}
TEXT_BACKBONES = tuple(name for name, spec in BACKBONES.items() if spec.has_text_tower)
_TIMM_SPEC = BackboneSpec(".timm_models")
# Names also come from untrusted model files, and timm would accept a repository or a path.
_NAME_PATTERN = re.compile(r"\w{1,100}(\.[\w-]{1,100})?", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class BackboneOptions:
    """The backbone to load, and how to run it.

    Attributes:
        backbone: A key of `BACKBONES`, or the name of a pretrained timm model.
        weights: Path of a weights file, or None to download the default weights.
        device: "auto", "cpu", "mps", "cuda" or "cuda:N".
        precision: Numeric type of inference. "auto" selects the fastest accurate one.
    """

    backbone: str = DEFAULT_BACKBONE
    weights: Path | None = None
    device: str = "auto"
    precision: Precision = "auto"

    def __post_init__(self) -> None:
        get_backbone_spec(self.backbone)
        if self.precision not in (allowed := get_args(Precision)):
            raise NetworkError(
                f"precision is {self.precision!r}, but must be one of {', '.join(allowed)}."
            )
        if self.weights and not self.weights.is_file():
            raise NetworkError(f"The weights file {self.weights} does not exist.")


def get_backbone_spec(name: str) -> BackboneSpec:
    """Return the specification of the backbone `name`. Raise `NetworkError` if it is malformed."""
    if not _NAME_PATTERN.fullmatch(name):
        raise make_unknown_backbone_error(name)
    return BACKBONES.get(name, _TIMM_SPEC)


def format_text_backbones() -> str:
    """Return the names of the backbones with a text tower, for a message."""
    return " or ".join(TEXT_BACKBONES)


def make_unknown_backbone_error(name: str) -> NetworkError:
    """Return an error that rejects `name` and lists the valid backbones."""
    return NetworkError(
        f"backbone is {name[:200]!r}, but must be {', '.join(BACKBONES)}, or the name of a "
        "pretrained timm model, such as resnet50.a1_in1k."
    )
