"""SigLIP base: patch tokens, a pooled embedding, and a text tower for that embedding space."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from .base import Backbone, BackboneOutput, TextTower
from .registry import BackboneOptions
from .text import TextEmbedding, create_sentence_function, load_tokenizer
from .transformer import (
    Architecture,
    LayerNorm,
    Linear,
    PatchEmbedding,
    VisionNetwork,
    apply_gelu,
    read_clip_blocks,
    read_linear,
    read_mlp,
)
from .weights import Checkpoint, HubModel, compute_fingerprint

REPOSITORY = "google/siglip-base-patch16-224"
HUB_MODEL = HubModel(REPOSITORY, "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed")
ARCHITECTURE = Architecture(width=768, head_count=12, depth=12, epsilon=1e-6)
PIXEL_MEAN = PIXEL_STD = (127.5, 127.5, 127.5)
PATCH_SIZE = 16
GRID_SHAPE = (14, 14)
VOCABULARY_SIZE = 32000
SEQUENCE_LENGTH = 64
PAD_TOKEN = "</s>"
TRAINED_ACTIVATION = partial(gelu, approximate="tanh")


class Network(VisionNetwork):
    """The vision tower with the weights in `weights_path`, or else the default ones."""

    def __init__(self, weights_path: Path | None) -> None:
        super().__init__()
        checkpoint, width = Checkpoint(HUB_MODEL, weights_path), ARCHITECTURE.width
        name = "vision_model.embeddings"
        self.patch_embedding = PatchEmbedding(
            checkpoint.read_tensor(f"{name}.patch_embedding.weight", width, 3, *[PATCH_SIZE] * 2),
            checkpoint.read_tensor(f"{name}.patch_embedding.bias", width),
            PIXEL_MEAN,
            PIXEL_STD,
        )
        patch_count = GRID_SHAPE[0] * GRID_SHAPE[1]
        positions = checkpoint.read_tensor(f"{name}.position_embedding.weight", patch_count, width)
        self.positions = nn.Buffer(positions)
        # Exact GELU is within 0.0005 of the trained one, and four times as fast on a CPU.
        self.blocks = read_clip_blocks(checkpoint, "vision_model", ARCHITECTURE, apply_gelu)
        self.output_norm = LayerNorm(checkpoint, "vision_model.post_layernorm", ARCHITECTURE)
        self.pooling = _AttentionPooling(checkpoint, "vision_model.head")
        self.embedding_size = width
        self.weights_fingerprint = compute_fingerprint(checkpoint.weights)

    def forward(self, frames: Tensor, _group_ids: Tensor | None) -> BackboneOutput:
        tokens = self.patch_embedding(frames).flatten(1, 2) + self.positions
        tokens = self.output_norm(self.blocks(tokens))
        return BackboneOutput(tokens.unflatten(1, GRID_SHAPE), self.pooling(tokens))


class _AttentionPooling(nn.Module):
    """Attention with one constant query, which needs no key or value for each token.

    The query is multiplied into the key projection, and tokens are pooled before the value one.
    """

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        super().__init__()
        width, head_count = ARCHITECTURE.width, ARCHITECTURE.head_count
        weight = checkpoint.read_tensor(f"{name}.attention.in_proj_weight", 3 * width, width)
        bias = checkpoint.read_tensor(f"{name}.attention.in_proj_bias", 3 * width)
        query_weight, key_weight, value_weight = weight.view(3, head_count, -1, width)
        query_bias, _, value_bias = bias.view(3, head_count, -1)  # Softmax cancels the key's bias.
        probe = checkpoint.read_tensor(f"{name}.probe", 1, 1, width).flatten()
        queries = (query_weight @ probe + query_bias) / (width / head_count) ** 0.5
        self.logit_weight = nn.Buffer(torch.einsum("hd,hdw->wh", queries, key_weight))
        self.value_weight = nn.Buffer(value_weight.clone())
        output = read_linear(checkpoint, f"{name}.attention.out_proj", width, width)
        self.output = Linear(output.weight, output(value_bias.flatten()))
        self.mlp_norm = LayerNorm(checkpoint, f"{name}.layernorm", ARCHITECTURE)
        self.mlp = read_mlp(checkpoint, f"{name}.mlp", ARCHITECTURE, TRAINED_ACTIVATION)

    def forward(self, tokens: Tensor) -> Tensor:
        pooled = (tokens @ self.logit_weight).softmax(dim=1).mT @ tokens
        outputs: Tensor = self.output(
            torch.einsum("nhw,hdw->nhd", pooled, self.value_weight).flatten(1)
        )
        return outputs.add(self.mlp(self.mlp_norm(outputs)))


def create_backbone(options: BackboneOptions, dtype: torch.dtype, device: torch.device) -> Backbone:
    """Return the vision tower with the weights of `options`, in `dtype` on `device`."""
    return Network(options.weights).to_backbone(dtype, device)


def create_text_tower(weights_path: Path | None) -> TextTower:
    """Return the text tower from the hub, or from `weights_path` and the tokenizer next to it."""
    tokenizer = load_tokenizer(HUB_MODEL, weights_path, SEQUENCE_LENGTH)
    # The model pools the last position, so it requires the padding that it was trained with.
    tokenizer.enable_padding(length=SEQUENCE_LENGTH, pad_id=tokenizer.token_to_id(PAD_TOKEN))
    checkpoint, width = Checkpoint(HUB_MODEL, weights_path), ARCHITECTURE.width
    embedding = TextEmbedding(checkpoint, VOCABULARY_SIZE, SEQUENCE_LENGTH, width)
    blocks = read_clip_blocks(checkpoint, "text_model", ARCHITECTURE, TRAINED_ACTIVATION)
    output_norm = LayerNorm(checkpoint, "text_model.final_layer_norm", ARCHITECTURE)
    head = read_linear(checkpoint, "text_model.head", width, width)

    def embed_tokens(token_ids: Tensor, _lengths: Tensor) -> Tensor:
        vectors: Tensor = head(output_norm(blocks(embedding(token_ids))[:, -1]))
        return vectors

    embed_sentences = create_sentence_function(tokenizer, embed_tokens)
    return TextTower(embed_sentences, Network(weights_path).weights_fingerprint)
