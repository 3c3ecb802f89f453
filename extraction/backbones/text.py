"""Tokenization and batching for the text towers."""

from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import normalize

from ..errors import NetworkError
from .weights import Checkpoint, HubModel, download_file

TOKENIZER_FILENAME = "tokenizer.json"
TEXT_BATCH_SIZE = 16


class TextEmbedding:
    """Maps token ids to vectors of `width`, by the tables of a `checkpoint` in CLIP's layout."""

    def __init__(
        self, checkpoint: Checkpoint, vocabulary_size: int, max_length: int, width: int
    ) -> None:
        name = "text_model.embeddings.{}_embedding.weight"
        self._tokens = checkpoint.read_tensor(name.format("token"), vocabulary_size, width)
        self._positions = checkpoint.read_tensor(name.format("position"), max_length, width)

    def __call__(self, token_ids: Tensor) -> Tensor:
        return self._tokens[token_ids] + self._positions[: token_ids.shape[1]]


def load_tokenizer(hub_model: HubModel, weights_path: Path | None, max_length: int) -> Tokenizer:
    """Return the tokenizer next to `weights_path`, or of `hub_model`, cutting at `max_length`."""
    if weights_path is None:
        path = download_file(hub_model, TOKENIZER_FILENAME)
    elif not (path := weights_path.with_name(TOKENIZER_FILENAME)).is_file():
        raise NetworkError(f"Text input requires {path}. Download it from {hub_model.repository}.")
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.enable_truncation(max_length)
    return tokenizer


def create_sentence_function(
    tokenizer: Tokenizer, embed_tokens: Callable[[Tensor, Tensor], Tensor]
) -> Callable[[Sequence[str]], Tensor]:
    """Return a `TextTower.embed_sentences` function.

    `embed_tokens` receives a batch of ids that `tokenizer` has padded, and their unpadded lengths.
    """

    def embed_batch(sentences: Sequence[str]) -> Tensor:
        encodings = tokenizer.encode_batch(list(sentences))
        lengths = torch.tensor([sum(encoding.attention_mask) for encoding in encodings])
        return embed_tokens(torch.tensor([encoding.ids for encoding in encodings]), lengths)

    @torch.inference_mode()
    def embed_sentences(sentences: Sequence[str]) -> Tensor:
        batches = batched(sentences, TEXT_BATCH_SIZE, strict=False)
        return normalize(torch.cat([embed_batch(batch) for batch in batches]), dim=1)

    return embed_sentences
