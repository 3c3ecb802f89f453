"""Matching labels to videos, and checking them for contradictions."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from eventsift.formats.cells import get_event_key, normalize_case
from eventsift.formats.diagnostics import quote_value, raise_if_errors
from eventsift.labels.label import Label
from eventsift.labels.path_resolution import resolve_label_paths

_ROUNDED_ID = re.compile(r"\d[.,]?\d*e\+\d+", re.IGNORECASE)


@dataclass(frozen=True)
class LabelMatches:
    """Deduplicated labels, with one spelling of each event.

    `labels` holds (video index, label) pairs. `events` is in order of first occurrence.
    """

    labels: list[tuple[int, Label]]
    events: list[str]
    unmatched: list[Label]


def match_labels(
    labels: Sequence[Label],
    videos: Sequence[str],
    *,
    event_names: Iterable[str] = (),
    allow_unmatched: bool = False,
) -> LabelMatches:
    """Match each of `labels` to one of the paths `videos`.

    An event is spelled as in `event_names`, or else as in its first label. A label that matches
    several videos or contradicts another is an InputError, and so is one that matches none unless
    `allow_unmatched` is set.
    """
    spellings = {get_event_key(name): name for name in event_names}
    canonical: dict[str | None, str | None] = {None: None}
    errors = []
    # A matched video is keyed by its index, and any other by its name.
    labels_by_video: dict[int | str, dict[object, Label]] = defaultdict(dict)
    for label, indices in zip(labels, resolve_label_paths(labels, videos), strict=True):
        if label.event is not None and label.event not in canonical:
            canonical[label.event] = spellings.setdefault(get_event_key(label.event), label.event)
        if len(indices) > 1 or not (indices or allow_unmatched):
            errors.append(_format_match_error(label, indices, videos))
            continue
        event = canonical[label.event]
        video = indices[0] if indices else _normalize_name(label.video)
        labels_by_video[video].setdefault(
            (event, label.positive, label.interval),
            label if event == label.event else replace(label, event=event),
        )
    for group in labels_by_video.values():
        if len(group) > 1:
            errors += find_contradictions(group.values())
    raise_if_errors(errors)
    pairs = [(video, x) for video, group in labels_by_video.items() for x in group.values()]
    return LabelMatches(
        labels=[(video, label) for video, label in pairs if isinstance(video, int)],
        events=[event for event in dict.fromkeys(canonical.values()) if event is not None],
        unmatched=[label for video, label in pairs if isinstance(video, str)],
    )


def find_contradictions(labels: Iterable[Label]) -> list[str]:
    """Return a message for each positive inside a negative, among the `labels` of one video."""
    errors = []
    # For each event, the negative that ends last among those that have started.
    latest: dict[str | None, Label] = {}
    for label in sorted(labels, key=lambda label: (label.interval[0], label.positive)):
        if not label.positive:
            previous = latest.get(label.event, label)
            latest[label.event] = max(previous, label, key=lambda label: label.interval[1])
            continue
        for negative in (latest.get(label.event), latest.get(None)):
            if negative and negative.interval[1] >= label.interval[1]:
                errors.append(
                    f"{label.origin}: {quote_value(label.video)} is positive for "
                    f"{quote_value(label.event or '')}, but "
                    f"{'negative' if negative.event else 'background'} in {negative.origin}."
                )
    return errors


def _normalize_name(video: str) -> str:
    return posixpath.normpath(normalize_case(video).replace("\\", "/"))


def _format_match_error(label: Label, indices: list[int], videos: Sequence[str]) -> str:
    prefix = f"{label.origin}: {quote_value(label.video)} matches"
    if indices:
        first, second = (quote_value(videos[index]) for index in indices[:2])
        return (
            f"{prefix} {len(indices):,} videos, such as {first} and {second}. "
            "Write more of its path, or its whole file name."
        )
    advice = " A spreadsheet seems to have rounded this id: format the column as text."
    return (
        f"{prefix} no video of the collection.{advice * bool(_ROUNDED_ID.fullmatch(label.video))}"
    )
