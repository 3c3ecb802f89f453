"""X-CLIP base: a video network whose frames exchange messages, and its text tower.

Only the class tokens are output, as views of the patch tokens add no accuracy to theirs.
Its multi-frame transformer and its video-conditioned prompts are not used: segments need an
embedding for each frame, and search needs one text vector for all videos.
"""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from .base import IMAGENET_MEAN, IMAGENET_STD, Backbone, BackboneOutput, TextTower
from .registry import BackboneOptions
from .text import TextEmbedding, create_sentence_function, load_tokenizer
from .transformer import (
    Architecture,
    LayerNorm,
    PatchEmbedding,
    VisionNetwork,
    read_clip_attention,
    read_clip_blocks,
    read_linear,
)
from .weights import Checkpoint, HubModel, compute_fingerprint

REPOSITORY = "microsoft/xclip-base-patch32"
HUB_MODEL = HubModel(REPOSITORY, "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963")
ARCHITECTURE = Architecture(width=768, head_count=12, depth=12, epsilon=1e-5)
TEXT_ARCHITECTURE = Architecture(width=512, head_count=8, depth=12, epsilon=1e-5)
EMBEDDING_SIZE = 512
PATCH_SIZE = 32
TOKEN_COUNT = 50
VOCABULARY_SIZE = 49408
SEQUENCE_LENGTH = 77
QUICK_GELU_SLOPE = 1.702


class Network(VisionNetwork):
    """The vision tower with the weights in `weights_path`, or else the default ones."""

    def __init__(self, weights_path: Path | None) -> None:
        super().__init__()
        checkpoint, width = Checkpoint(HUB_MODEL, weights_path), ARCHITECTURE.width
        name = "vision_model.embeddings"
        self.patch_embedding = PatchEmbedding(
            checkpoint.read_tensor(f"{name}.patch_embedding.weight", width, 3, *[PATCH_SIZE] * 2),
            torch.zeros(width),
            IMAGENET_MEAN,
            IMAGENET_STD,
        )
        self.class_token = nn.Buffer(checkpoint.read_tensor(f"{name}.class_embedding", width))
        positions = checkpoint.read_tensor(f"{name}.position_embedding.weight", TOKEN_COUNT, width)
        self.positions = nn.Buffer(positions)
        self.input_norm = LayerNorm(checkpoint, "vision_model.pre_layernorm", ARCHITECTURE)
        self.blocks = read_clip_blocks(checkpoint, "vision_model", ARCHITECTURE, _apply_quick_gelu)
        self.messages = nn.ModuleList(
            _MessagePassing(checkpoint, f"vision_model.encoder.layers.{index}")
            for index in range(ARCHITECTURE.depth)
        )
        self.output_norm = LayerNorm(checkpoint, "vision_model.post_layernorm", ARCHITECTURE)
        projection = checkpoint.read_tensor("visual_projection.weight", EMBEDDING_SIZE, width)
        self.projection = nn.Buffer(projection)
        self.embedding_size = EMBEDDING_SIZE
        self.weights_fingerprint = compute_fingerprint(checkpoint.weights)

    def forward(self, frames: Tensor, group_ids: Tensor | None) -> BackboneOutput:
        mask = None if group_ids is None else group_ids[:, None] == group_ids
        patches = self.patch_embedding(frames).flatten(1, 2)
        tokens = torch.cat([self.class_token.expand(len(frames), 1, -1), patches], dim=1)
        tokens = self.input_norm(tokens + self.positions)
        for block, compute_messages in zip(self.blocks, self.messages, strict=True):
            output_count = 1 if block is self.blocks[-1] else tokens.shape[1]
            messages = compute_messages(tokens[:, 0], mask)
            tokens = block(torch.cat([tokens, messages[:, None]], dim=1), output_count)
        embeddings = self.output_norm(tokens[:, 0]) @ self.projection.T
        return BackboneOutput(embeddings.new_empty(len(frames), 0, 0, 0), embeddings)


class _MessagePassing(nn.Module):
    """Computes an additional token for each frame, from the class tokens of its group."""

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        super().__init__()
        width = ARCHITECTURE.width
        self.projection = read_linear(checkpoint, f"{name}.message_fc", width, width)
        self.norm = LayerNorm(checkpoint, f"{name}.message_ln", ARCHITECTURE)
        self.attention = read_clip_attention(checkpoint, f"{name}.message_attn", ARCHITECTURE)

    def forward(self, class_tokens: Tensor, mask: Tensor | None) -> Tensor:
        messages: Tensor = self.projection(class_tokens)
        return messages.add(self.attention(self.norm(messages)[None], mask=mask)[0])


def create_backbone(options: BackboneOptions, dtype: torch.dtype, device: torch.device) -> Backbone:
    """Return the vision tower with the weights of `options`, in `dtype` on `device`."""
    return Network(options.weights).to_backbone(dtype, device)


def create_text_tower(weights_path: Path | None) -> TextTower:
    """Return the text tower from the hub, or from `weights_path` and the tokenizer next to it."""
    tokenizer = load_tokenizer(HUB_MODEL, weights_path, SEQUENCE_LENGTH)
    tokenizer.enable_padding()
    checkpoint, width = Checkpoint(HUB_MODEL, weights_path), TEXT_ARCHITECTURE.width
    embedding = TextEmbedding(checkpoint, VOCABULARY_SIZE, SEQUENCE_LENGTH, width)
    blocks = read_clip_blocks(checkpoint, "text_model", TEXT_ARCHITECTURE, _apply_quick_gelu)
    output_norm = LayerNorm(checkpoint, "text_model.final_layer_norm", TEXT_ARCHITECTURE)
    projection = checkpoint.read_tensor("text_projection.weight", EMBEDDING_SIZE, width)

    def embed_tokens(token_ids: Tensor, lengths: Tensor) -> Tensor:
        tokens = embedding(token_ids)
        causal_mask = torch.ones(tokens.shape[1], tokens.shape[1], dtype=torch.bool).tril()
        for block in blocks:
            tokens = block(tokens, mask=causal_mask)
        end_tokens: Tensor = output_norm(tokens[torch.arange(len(tokens)), lengths - 1])
        return end_tokens @ projection.T

    embed_sentences = create_sentence_function(tokenizer, embed_tokens)
    return TextTower(embed_sentences, Network(weights_path).weights_fingerprint)


def _apply_quick_gelu(values: Tensor) -> Tensor:
    """Overwrite `values` with values · sigmoid(1.702 values), and return them."""
    return silu(values.mul_(QUICK_GELU_SLOPE), inplace=True).mul_(1 / QUICK_GELU_SLOPE)
