"""DINOv2 small: patch tokens as the feature map, and the class token as the embedding."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from .base import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneOutput
from .registry import BackboneOptions
from .transformer import (
    Architecture,
    Attention,
    Block,
    LayerNorm,
    Linear,
    Mlp,
    PatchEmbedding,
    VisionNetwork,
    apply_gelu,
    read_linear,
)
from .weights import Checkpoint, HubModel, compute_fingerprint

REPOSITORY = "timm/vit_small_patch14_dinov2.lvd142m"
HUB_MODEL = HubModel(REPOSITORY, "4610ca143709d58a633b6397a74412c2c3842454")
ARCHITECTURE = Architecture(width=384, head_count=6, depth=12, epsilon=1e-6)
PATCH_SIZE = 14
TRAINED_GRID_SIZE = 37


class Network(VisionNetwork):
    """DINOv2 with the weights in `weights_path`, or else the default ones."""

    def __init__(self, weights_path: Path | None) -> None:
        super().__init__()
        checkpoint, width = Checkpoint(HUB_MODEL, weights_path), ARCHITECTURE.width
        self.patch_embedding = PatchEmbedding(
            checkpoint.read_tensor("patch_embed.proj.weight", width, 3, PATCH_SIZE, PATCH_SIZE),
            checkpoint.read_tensor("patch_embed.proj.bias", width),
            IMAGENET_MEAN,
            IMAGENET_STD,
        )
        positions = checkpoint.read_tensor("pos_embed", 1, 1 + TRAINED_GRID_SIZE**2, width)
        class_token = checkpoint.read_tensor("cls_token", 1, 1, width)
        self.class_token = nn.Buffer(class_token + positions[:, :1])
        grid = torch.unflatten(positions[:, 1:].mT, 2, (TRAINED_GRID_SIZE, -1))
        self._trained_positions = grid.clone()
        self._positions_by_grid: dict[torch.Size, Tensor] = {}
        self.blocks = nn.Sequential(
            *(_read_block(checkpoint, f"blocks.{index}") for index in range(ARCHITECTURE.depth))
        )
        self.output_norm = LayerNorm(checkpoint, "norm", ARCHITECTURE)
        self.embedding_size = width
        self.weights_fingerprint = compute_fingerprint(checkpoint.weights)

    def forward(self, frames: Tensor, _group_ids: Tensor | None) -> BackboneOutput:
        patches = self.patch_embedding(frames)
        if (grid := patches.shape[1:3]) not in self._positions_by_grid:
            positions = interpolate(self._trained_positions, grid, mode="bicubic", antialias=True)
            self._positions_by_grid[grid] = positions.permute(0, 2, 3, 1).contiguous().to(patches)
        patches = (patches + self._positions_by_grid[grid]).flatten(1, 2)
        tokens = torch.cat([self.class_token.expand(len(frames), -1, -1), patches], dim=1)
        tokens = self.output_norm(self.blocks(tokens))
        return BackboneOutput(torch.unflatten(tokens[:, 1:], 1, grid), tokens[:, 0])


def create_backbone(options: BackboneOptions, dtype: torch.dtype, device: torch.device) -> Backbone:
    """Return DINOv2 with the weights of `options`, in `dtype` on `device`."""
    return Network(options.weights).to_backbone(dtype, device)


def _read_block(checkpoint: Checkpoint, name: str) -> Block:
    width, mlp_width = ARCHITECTURE.width, ARCHITECTURE.mlp_width

    def read_scaled_linear(layer_name: str, input_size: int, scale_name: str) -> Linear:
        layer = read_linear(checkpoint, f"{name}.{layer_name}", input_size, width)
        scales = checkpoint.read_tensor(f"{name}.{scale_name}.gamma", width)
        return Linear(scales[:, None] * layer.weight, scales * layer.bias)

    qkv = read_linear(checkpoint, f"{name}.attn.qkv", width, 3 * width)
    hidden = read_linear(checkpoint, f"{name}.mlp.fc1", width, mlp_width)
    return Block(
        LayerNorm(checkpoint, f"{name}.norm1", ARCHITECTURE),
        Attention(qkv, read_scaled_linear("attn.proj", width, "ls1"), ARCHITECTURE.head_count),
        LayerNorm(checkpoint, f"{name}.norm2", ARCHITECTURE),
        Mlp(hidden, apply_gelu, read_scaled_linear("mlp.fc2", mlp_width, "ls2")),
    )
