"""The backbone interface, and input normalization."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

# Per RGB channel, on the scale 0 to 255.
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


class BackboneOutput(NamedTuple):
    """The float32 features of a batch of frames."""

    feature_maps: Tensor  # (frames, height, width, channels), or empty
    embeddings: Tensor | None = None  # (frames, embedding_size)

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> BackboneOutput:
        """Return the result of applying `function` to each tensor."""
        embeddings = None if self.embeddings is None else function(self.embeddings)
        return BackboneOutput(function(self.feature_maps), embeddings)

    def select_frames(self, indices: slice | list[int]) -> BackboneOutput:
        """Return the features of the frames at `indices`."""
        return self.map_tensors(lambda tensor: tensor[indices])


class FeatureFunction(Protocol):
    def __call__(self, frames: Tensor, group_ids: Tensor | None = None, /) -> BackboneOutput:
        """Return the features of the uint8 `frames`, of shape (frame_count, height, width, 3).

        In a video network, frames with equal `group_ids` (int64, one per frame) attend to each
        other, and None makes one group of all frames. An image network ignores `group_ids`.
        """


@dataclass(frozen=True)
class Backbone:
    """A network with its weights.

    Attributes:
        compute_features: Maps frames to features. Thread-safe.
        weights_fingerprint: Hash of the weights.
        embedding_size: Length of a frame embedding, or 0 if the network has none.
    """

    compute_features: FeatureFunction
    weights_fingerprint: str
    embedding_size: int = 0


@dataclass(frozen=True)
class TextTower:
    """The text network that is paired with a backbone.

    Attributes:
        embed_sentences: Maps sentences to unit vectors (sentences, embedding_size). Thread-safe.
        weights_fingerprint: Fingerprint of the backbone whose embedding space it shares.
    """

    embed_sentences: Callable[[Sequence[str]], Tensor]
    weights_fingerprint: str


def add_input_normalization(
    forward: Callable[[Tensor], BackboneOutput],
    dtype: torch.dtype,
    device: torch.device,
    *,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> FeatureFunction:
    """Return a `Backbone.compute_features` function that wraps `forward`.

    `forward` receives (frames, 3, height, width) pixels of `dtype` on `device`, normalized by
    `mean` and `std`, which are on the scale 0 to 255.
    """
    shift, scale = torch.tensor(mean, device=device), torch.tensor(std, device=device)

    @torch.inference_mode()
    def compute_features(frames: Tensor, _group_ids: Tensor | None = None) -> BackboneOutput:
        pixels = (frames.to(device) - shift) / scale
        return forward(pixels.to(dtype).permute(0, 3, 1, 2)).map_tensors(Tensor.float)

    return compute_features
