"""Text as vectors: to compare descriptions with videos, and events with concepts."""

import logging
import re
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from eventsift.encoding.recipe import Recipe
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import TEXT_BACKBONES, format_text_backbones
from eventsift.extraction.errors import NetworkError, format_install_hint
from eventsift.pipeline.options import RuntimeOptions

if TYPE_CHECKING:
    from eventsift.extraction.backbones.base import TextTower

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCE_MODEL_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
# The backbone was trained on captions, and a mean over prompts varies less than any one of them.
PROMPT_TEMPLATES = ("{}", "a photo of {}", "a video of {}")

logger = logging.getLogger("eventsift")


class TextEncoder:
    """Embeds descriptions in the embedding view of `recipe`, and keeps the text tower loaded."""

    def __init__(self, recipe: Recipe, runtime: RuntimeOptions) -> None:
        self.recipe, self._runtime = recipe, runtime

    def encode(self, descriptions: Sequence[str]) -> NDArray[np.float32]:
        """Return a unit row vector for each of `descriptions`."""
        prompts = [t.format(split_words(text)) for text in descriptions for t in PROMPT_TEMPLATES]
        vectors = self._tower.embed_sentences(prompts).numpy()
        return _normalize(vectors.reshape(len(descriptions), len(PROMPT_TEMPLATES), -1).mean(1))

    @cached_property
    def _tower(self) -> TextTower:
        if self.recipe.backbone not in TEXT_BACKBONES:
            raise InputError(
                f"The backbone {self.recipe.backbone} has no text encoder. To find videos from a "
                f"description, extract them to a new store with --backbone "
                f"{format_text_backbones()}."
            )
        from eventsift.extraction.backbones.loading import (
            load_text_tower,  # torch is slow to import.
        )

        weights = self._runtime.get_backbone_options(self.recipe.backbone).weights
        tower = load_text_tower(self.recipe.backbone, weights)
        if tower.weights_fingerprint != self.recipe.weights_fingerprint:
            raise InputError(
                f"These vectors were made with other weights than {weights or 'the default ones'}. "
                "Pass those with --weights."
            )
        return tower


def split_words(name: str) -> str:
    """Return `name` as lowercase words: `PlayingGuitar` and `playing_guitar` give the same."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split())


def has_words(text: str) -> bool:
    """Return whether `text` is printable and contains a letter or digit."""
    return text.isprintable() and any(map(str.isalnum, text))


def compute_text_similarities(
    events: Sequence[str], concepts: Sequence[str]
) -> NDArray[np.float32] | None:
    """Return the cosines of `events` (rows) and `concepts`, or None without a sentence model."""
    if find_spec("sentence_transformers") is None:
        hint = format_install_hint("text")
        logger.warning(
            "Concepts are chosen by visual similarity only. To use their names, %s", hint
        )
        return None
    from sentence_transformers import SentenceTransformer  # torch is slow to import.

    from eventsift.extraction.backbones.weights import guard_hub_access

    try:
        with guard_hub_access(SENTENCE_MODEL):
            model = SentenceTransformer(
                SENTENCE_MODEL, revision=SENTENCE_MODEL_REVISION, device="cpu"
            )
    except NetworkError as error:
        logger.warning("Concepts are chosen by visual similarity only. %s", error)
        return None
    vectors = _normalize(model.encode([split_words(text) for text in (*events, *concepts)]))
    return np.asarray(vectors[: len(events)] @ vectors[len(events) :].T)


def _normalize(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)
