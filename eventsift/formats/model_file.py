"""The model file: its content, its stored keys, and reading and writing it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from eventsift.detector.inference import DetectorBank
from eventsift.detector.settings import Settings
from eventsift.encoding.errors import FormatError
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.serialization import Arrays, load_tensor_file, read_file_kind
from eventsift.encoding.store.segments import get_segment_view_sizes
from eventsift.extraction.sampling import Sampling
from eventsift.output_files import check_output_path, open_atomic
from eventsift.paths import StrPath

# Stored key -> (attribute, conversion to a JSON type). The keys belong to the file format.
type KeyTable = Mapping[str, tuple[str, Callable[[Any], object]]]

SAMPLING_KEYS: KeyTable = {
    "fps": ("fps", float),
    "max_frames": ("max_frames", int),
    "start_seconds": ("start_seconds", float),
    "end_seconds": ("end_seconds", float),
    "exact": ("exact", bool),
}
SETTINGS_KEYS: KeyTable = {
    "rule": ("rule", str),
    "gamma": ("gamma", float),
    "p": ("p", float),
    "q": ("q", float),
    "labelled_share": ("labelled_share", float),
    "prevalence": ("prevalence", float),
    "atoms": ("atoms", int),
}
EVENT_KEYS: KeyTable = {
    "event": ("event", str),
    "description": ("description", str),
    "description_trust": ("description_trust", float),
    "positives": ("positives", int),
    "negatives": ("negatives", int),
    "implied_negatives": ("implied_negatives", int),
    "unlabeled": ("unlabeled", int),
    "threshold": ("threshold", float),
    "prevalence": ("prevalence", float),
    "expected_ap": ("expected_ap", float),
    "gamma": ("gamma", float),
    "pool_used": ("pool_used", bool),
    "concepts": ("concepts", list),
}


@dataclass(frozen=True)
class EventSummary:
    """What a model records about one event. It names no video, since models are shared."""

    event: str
    description: str
    # The weight of the description as a prior, from 0 to 1. None if it was not used.
    description_trust: float | None
    positives: int
    negatives: int
    implied_negatives: int
    unlabeled: int
    threshold: float
    # The fraction of positive videos that the scores assume. Format version 1 may lack it.
    prevalence: float | None
    expected_ap: float | None
    gamma: float
    pool_used: bool
    concepts: list[str]


@dataclass(frozen=True, eq=False)
class ModelData:
    """The content of a model file.

    `detectors` score whole-video vectors, and `segment_detectors` segments. They are one object
    if the labels do not suit whole-video vectors. A model of format version 1 has no
    `segment_detectors`, and its `length_unit` is "frames". `labeled_video_keys` has a hash of each
    video that was labeled in training, and is None in format version 1.
    """

    recipe: Recipe
    sampling: Sampling
    settings: Settings
    events: list[EventSummary]
    detectors: DetectorBank
    segment_detectors: DetectorBank | None = None
    length_unit: str = "seconds"
    labeled_video_keys: frozenset[int] | None = None


def is_model_file(path: Path) -> bool:
    """Return whether the header of the file `path` declares a model."""
    return read_file_kind(path) == "model"


def check_model_path(path: StrPath) -> Path:
    """Return the absolute `path`, after checking that a model may be written to it."""
    return check_output_path(path, kind="a model", can_replace=is_model_file)


def write_model(path: Path, model: ModelData) -> None:
    """Write `model` to the file `path`, atomically."""
    metadata: dict[str, object] = {
        "sampling": _serialize_fields(model.sampling, SAMPLING_KEYS),
        "settings": _serialize_fields(model.settings, SETTINGS_KEYS),
        "events": [_serialize_fields(event, EVENT_KEYS) for event in model.events],
        "length_unit": model.length_unit,
    }
    sections: dict[str, Arrays] = {}
    if model.labeled_video_keys is not None:
        sections["labeled"] = {"keys": np.array(sorted(model.labeled_video_keys), np.uint64)}
    if model.detectors is not model.segment_detectors:
        sections["detectors"] = model.detectors.to_arrays(model.recipe.view_sizes)
    if bank := model.segment_detectors:
        sections["segment_detectors"] = bank.to_arrays(get_segment_view_sizes(model.recipe))
    with open_atomic(path) as file:
        file.write(model.recipe.serialize("model", metadata, **sections))


def read_model(path: Path) -> ModelData:
    """Return the content of the model file `path`, or raise `FormatError`."""
    file = load_tensor_file(path)
    if file.kind != "model":
        raise FormatError(f"{path} is a {file.kind}, not a model. `eventsift train` makes one.")
    recipe = Recipe.from_tensor_file(file)
    try:
        settings = Settings(**_parse_fields(file.metadata["settings"], SETTINGS_KEYS))
        # Format version 1 records a prevalence only if it was a setting.
        events = [
            EventSummary(**_parse_fields({"prevalence": settings.prevalence, **event}, EVENT_KEYS))
            for event in file.metadata["events"]
        ]
        detectors = segment_detectors = None
        if arrays := file.get_section("segment_detectors"):
            view_sizes = get_segment_view_sizes(recipe)
            detectors = segment_detectors = _parse_bank(arrays, view_sizes, len(events))
        if (arrays := file.get_section("detectors")) or not detectors:
            detectors = _parse_bank(arrays, recipe.view_sizes, len(events))
        if file.format_version == 1 and settings.prevalence:
            detectors = replace(detectors, prevalences=np.full(len(events), settings.prevalence))
        keys = file.get_section("labeled").get("keys")
        return ModelData(
            recipe,
            Sampling(**_parse_fields(file.metadata["sampling"], SAMPLING_KEYS)),
            settings,
            events,
            detectors,
            segment_detectors,
            str(file.metadata.get("length_unit", "frames")),
            None if keys is None else frozenset(keys.tolist()),
        )
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise FormatError(f"{path} is corrupt: {error}") from error


def _parse_bank(arrays: Arrays, view_sizes: dict[str, int], event_count: int) -> DetectorBank:
    bank, expected = DetectorBank.from_arrays(arrays, view_sizes), (event_count, view_sizes)
    if (actual := (len(bank.thresholds), bank.view_sizes)) != expected:
        raise ValueError(f"its detectors have the events and views {actual}, not {expected}")
    return bank


def _serialize_fields(record: object, keys: KeyTable) -> dict[str, object]:
    """Return the attributes of `record` that `keys` lists, as JSON values by stored key."""
    return {
        key: None if (value := getattr(record, name)) is None else convert(value)
        for key, (name, convert) in keys.items()
    }


def _parse_fields(stored: Mapping[str, object], keys: KeyTable) -> dict[str, Any]:
    """Return the values of `stored` that `keys` lists, by attribute name."""
    return {
        name: None if stored[key] is None else convert(stored[key])
        for key, (name, convert) in keys.items()
    }
