"""Which events get a detector, and for which of them a description is training evidence."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eventsift.detection.text_encoder import has_words
from eventsift.detector.settings import Settings
from eventsift.encoding.recipe import Recipe
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import TEXT_BACKBONES, format_text_backbones
from eventsift.formats.cells import get_event_key
from eventsift.formats.diagnostics import quote_value

MAX_LISTED_NAMES = 5

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class Event:
    """`prompt` is the text that the detector learns from, or None if it learns from labels only."""

    name: str
    description: str
    prompt: str | None


def resolve_events(
    labeled_events: Sequence[str],
    descriptions: Mapping[str, str],
    recipe: Recipe,
    settings: Settings,
) -> list[Event]:
    """Return `labeled_events`, and then the others of `descriptions` if text can train them."""
    descriptions_by_key = {get_event_key(name): text for name, text in descriptions.items()}
    labeled_keys = set(map(get_event_key, labeled_events))
    unlabeled_events = [name for name in descriptions if get_event_key(name) not in labeled_keys]
    text_error = _check_text_support(recipe, settings)
    if text_error and unlabeled_events:
        message = f"No labels, and so no detector, for {format_names(unlabeled_events)}. "
        if not labeled_events:
            raise InputError(message + text_error)
        logger.warning("%s%s", message, text_error)
    events = []
    for name in labeled_events if text_error else [*labeled_events, *unlabeled_events]:
        text = descriptions_by_key.get(get_event_key(name))
        has_prompt = text is not None and not text_error and has_words(text or name)
        events.append(Event(name, text or "", (text or name) if has_prompt else None))
    return events


def format_names(names: Sequence[str]) -> str:
    """Return the first of `names`, quoted, and the number of the others."""
    remaining_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {remaining_count:,} more" if remaining_count > 0 else ""
    return ", ".join(map(quote_value, names[:MAX_LISTED_NAMES])) + suffix


def _check_text_support(recipe: Recipe, settings: Settings) -> str | None:
    """Return why a description alone cannot train a detector, or None if it can."""
    if recipe.backbone not in TEXT_BACKBONES:
        return (
            f"The backbone {recipe.backbone} has no text encoder. Label a video of each event, or "
            f"extract the videos to a new store with --backbone {format_text_backbones()}."
        )
    if settings.rule == "paper":
        return "The paper's rule takes no descriptions. Label some videos, or omit --rule."
    return None
