"""The layers that the transformer backbones share, built from the tensors of a checkpoint.

Importing timm or transformers takes longer than a short extraction, and their layers can neither
mask groups of frames nor skip unused tokens.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear, scaled_dot_product_attention

from .base import Backbone, BackboneOutput
from .weights import Checkpoint

# Pixels enter as (value - PIXEL_CENTER) / PIXEL_CENTER, which is exact in every floating type.
PIXEL_CENTER = 128

type Layer = Callable[[Tensor], Tensor]


class Architecture(NamedTuple):
    """The sizes of a transformer, and the epsilon of its layer normalization."""

    width: int
    head_count: int
    depth: int
    epsilon: float

    @property
    def mlp_width(self) -> int:
        return 4 * self.width


class Linear(nn.Module):
    """Computes inputs @ weight.T + bias."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight, self.bias = nn.Buffer(weight), nn.Buffer(bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


class LayerNorm(nn.Module):
    """The layer normalization `name` of `checkpoint`."""

    def __init__(self, checkpoint: Checkpoint, name: str, architecture: Architecture) -> None:
        super().__init__()
        self.weight = nn.Buffer(checkpoint.read_tensor(f"{name}.weight", architecture.width))
        self.bias = nn.Buffer(checkpoint.read_tensor(f"{name}.bias", architecture.width))
        self.epsilon = architecture.epsilon

    def forward(self, tokens: Tensor) -> Tensor:
        return layer_norm(tokens, self.weight.shape, self.weight, self.bias, self.epsilon)


class Attention(nn.Module):
    """Self-attention. `qkv` gives the queries, keys and values, concatenated."""

    def __init__(self, qkv: Linear, output: Linear, head_count: int) -> None:
        super().__init__()
        self.qkv: Layer = qkv
        self.output: Layer = output
        self.head_count = head_count

    def forward(
        self, tokens: Tensor, output_count: int | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Return the outputs of the first `output_count` `tokens`, attending by `mask`."""
        heads = torch.unflatten(self.qkv(tokens), 2, (3, self.head_count, -1))
        queries, keys, values = heads.permute(2, 0, 3, 1, 4)
        outputs = scaled_dot_product_attention(queries[:, :, :output_count], keys, values, mask)
        return self.output(outputs.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    """Two linear layers, and an `activation` between them that may overwrite its input."""

    def __init__(self, hidden: Linear, activation: Layer, output: Linear) -> None:
        super().__init__()
        self.hidden: Layer = hidden
        self.activation = activation
        self.output: Layer = output

    def forward(self, tokens: Tensor) -> Tensor:
        return self.output(self.activation(self.hidden(tokens)))


class Block(nn.Module):
    """A pre-normalization transformer block."""

    def __init__(
        self, attention_norm: LayerNorm, attention: Attention, mlp_norm: LayerNorm, mlp: Mlp
    ) -> None:
        super().__init__()
        self.attention_norm, self.attention = attention_norm, attention
        self.mlp_norm, self.mlp = mlp_norm, mlp

    def forward(
        self, tokens: Tensor, output_count: int | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """Return the outputs of the first `output_count` `tokens`, attending by `mask`."""
        attended = self.attention(self.attention_norm(tokens), output_count, mask)
        tokens = attended.add_(tokens[:, :output_count])
        outputs: Tensor = self.mlp(self.mlp_norm(tokens)).add_(tokens)
        return outputs


class PatchEmbedding(nn.Module):
    """Maps uint8 frames to a grid of tokens, by the convolution with `weight` and `bias`.

    The normalization by `mean` and `std`, on the scale 0 to 255, is folded into the weights.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor, mean: Sequence[float], std: Sequence[float]
    ) -> None:
        super().__init__()
        weight = weight.permute(0, 2, 3, 1) / torch.tensor(std)
        bias = bias + weight.sum(dim=(1, 2)) @ (PIXEL_CENTER - torch.tensor(mean))
        self.patch_size = weight.shape[1]
        self.projection: Layer = Linear(PIXEL_CENTER * weight.flatten(1), bias)
        self.center = nn.Buffer(torch.tensor(float(PIXEL_CENTER)))

    def forward(self, frames: Tensor) -> Tensor:
        size = self.patch_size
        patches = torch.unflatten(torch.unflatten(frames, 2, (-1, size)), 1, (-1, size))
        patches = patches.transpose(2, 3)
        return self.projection((patches.flatten(3) - self.center).div_(self.center))


class VisionNetwork(nn.Module):
    """A network whose `forward` is a `FeatureFunction` for tensors on its device."""

    embedding_size: int
    weights_fingerprint: str

    def to_backbone(self, dtype: torch.dtype, device: torch.device) -> Backbone:
        """Move the network to `device` in `dtype`, and return it as a backbone."""
        self.to(device, dtype)

        @torch.inference_mode()
        def compute_features(frames: Tensor, group_ids: Tensor | None = None) -> BackboneOutput:
            group_ids = None if group_ids is None else group_ids.to(device)
            output: BackboneOutput = self(frames.to(device), group_ids)
            return output.map_tensors(Tensor.float)

        return Backbone(compute_features, self.weights_fingerprint, self.embedding_size)


def apply_gelu(values: Tensor) -> Tensor:
    """Overwrite `values` with their exact GELU, and return them."""
    torch.ops.aten.gelu_(values)
    return values


def read_linear(checkpoint: Checkpoint, name: str, input_size: int, output_size: int) -> Linear:
    """Return the layer `name` of `checkpoint`, from `input_size` to `output_size` values."""
    weight = checkpoint.read_tensor(f"{name}.weight", output_size, input_size)
    return Linear(weight, checkpoint.read_tensor(f"{name}.bias", output_size))


def read_mlp(
    checkpoint: Checkpoint, name: str, architecture: Architecture, activation: Layer
) -> Mlp:
    """Return the MLP `name` of `checkpoint`, with the sizes of `architecture` and `activation`."""
    hidden = read_linear(checkpoint, f"{name}.fc1", architecture.width, architecture.mlp_width)
    output = read_linear(checkpoint, f"{name}.fc2", architecture.mlp_width, architecture.width)
    return Mlp(hidden, activation, output)


def read_clip_attention(checkpoint: Checkpoint, name: str, architecture: Architecture) -> Attention:
    """Return the attention `name` of `architecture`, from a `checkpoint` in CLIP's layout."""
    *inputs, output = (
        read_linear(checkpoint, f"{name}.{part}_proj", architecture.width, architecture.width)
        for part in ("q", "k", "v", "out")
    )
    qkv = Linear(*(torch.cat([getattr(p, key) for p in inputs]) for key in ("weight", "bias")))
    return Attention(qkv, output, architecture.head_count)


def read_clip_blocks(
    checkpoint: Checkpoint, tower: str, architecture: Architecture, activation: Layer
) -> nn.Sequential:
    """Return the blocks of `tower`, from a `checkpoint` in CLIP's layout.

    They have the sizes of `architecture`, and `activation` in their MLPs.
    """
    names = (f"{tower}.encoder.layers.{index}" for index in range(architecture.depth))
    blocks = (
        Block(
            LayerNorm(checkpoint, f"{name}.layer_norm1", architecture),
            read_clip_attention(checkpoint, f"{name}.self_attn", architecture),
            LayerNorm(checkpoint, f"{name}.layer_norm2", architecture),
            read_mlp(checkpoint, f"{name}.mlp", architecture, activation),
        )
        for name in names
    )
    return nn.Sequential(*blocks)
