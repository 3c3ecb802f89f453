"""Scoring with trained detectors, and their serialization as named arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import BoolArray, FloatArray
from .config import ScoringConfig
from .lasso import compute_lasso_margins
from .space import FeatureNormalizer, Projection, ViewNormalizer
from .statistics import apply_logistic, compute_logit
from .support import suppress_unsupported

# Stored keys belong to the file format and never change. Stored key -> attribute:
PER_EVENT_KEYS = {
    "centres": "background_margins",
    "gains": "gains",
    "offsets": "offsets",
    "thresholds": "thresholds",
    "usual_frames": "median_lengths",
    "slopes": "slopes",
}
# Stored key -> attribute of `ScoringConfig`, and its value in files that lack the key:
SCORING_KEYS = {
    "lasso_penalty": ("lasso_penalty", 0.01),
    "length_exponent": ("length_exponent", 0.08),
    "max_length_ratio": ("max_length_ratio", 16.0),
    "log_odds_scale": ("log_odds_scale", 3.0),
    "window_segment_count": ("window_segment_count", 3),
}


@dataclass(frozen=True)
class DetectorBank:
    """One calibrated detector per event. Thread-safe."""

    normalizer: FeatureNormalizer
    config: ScoringConfig
    directions: FloatArray  # (m, features): one per event, or the atoms of all events
    class_masks: BoolArray | None  # (events, 2, m) for the paper's rule: the atoms of each class
    # Shape (events,). Log odds = (margin − background margin) · gain + offset.
    background_margins: FloatArray
    gains: FloatArray
    offsets: FloatArray
    thresholds: FloatArray
    median_lengths: FloatArray  # of the training videos
    slopes: FloatArray  # log odds per standard deviation of the background's margins
    prevalences: FloatArray | None = None  # that `offsets` assume; format version 1 has none
    support_limits: FloatArray | None = None  # (events, 2 · views); format version 1 has none

    @property
    def view_sizes(self) -> dict[str, int]:
        return self.normalizer.view_sizes

    def score(self, views: Mapping[str, NDArray[Any]], lengths: NDArray[Any]) -> FloatArray:
        """Return the float64 probability of each event (column) in each video (row).

        views: a matrix (n, size) for each name in `view_sizes`. Other names are ignored.
        lengths: (n,) the length of each video, in the unit that training had.
        """
        return compute_probabilities(self.compute_log_odds(views, lengths), self.config)

    def compute_log_odds(
        self, views: Mapping[str, NDArray[Any]], lengths: NDArray[Any]
    ) -> FloatArray:
        """Return uncompressed log odds, for `views` and `lengths` as in `score`."""
        expected = {name: (len(lengths), size) for name, size in self.view_sizes.items()}
        actual = {name: view.shape for name, view in views.items()}
        if not expected.items() <= actual.items():
            raise ValueError(f"Expected views of shapes {expected}, got {actual}.")
        terms = self._projection(views)
        margins = terms.projections
        if self.class_masks is not None:
            penalty = self.config.lasso_penalty
            margins = np.column_stack(
                [
                    compute_lasso_margins(atom_gram, margins[:, atom_mask], class_masks, penalty)
                    for atom_mask, atom_gram, class_masks in self._dictionaries
                ]
            )
        length_ratios = np.asarray(lengths)[:, None] / self.median_lengths
        scales = compute_length_scale(length_ratios, self.config)
        log_odds = (margins - self.background_margins) * scales * self.gains + self.offsets
        if self.support_limits is None:
            return log_odds
        return suppress_unsupported(log_odds, terms.novelties, self.support_limits)

    def with_operating_point(
        self, threshold: float | None = None, prevalence: float | FloatArray | None = None
    ) -> Self:
        """Return detectors with this `threshold` and `prevalence`, each in (0, 1) or None.

        Raise ValueError if `prevalence` is given, but `prevalences` is None.
        """
        bank, ones = self, np.ones(len(self.thresholds))
        if threshold is not None:
            bank = replace(bank, thresholds=threshold * ones)
        if prevalence is None:
            return bank
        if self.prevalences is None:
            raise ValueError("the prevalence that the scores assume is not recorded")
        shifts = compute_logit(prevalence * ones) - compute_logit(self.prevalences)
        return replace(bank, offsets=self.offsets + shifts, prevalences=prevalence * ones)

    def to_arrays(self, view_names: Iterable[str]) -> dict[str, FloatArray]:
        """Return the arrays to save, with the views in the order of `view_names`."""
        normalizers = {name: self.normalizer.view_normalizers[name] for name in view_names}
        parameters = [(n.mean, n.max_component, n.scale) for n in normalizers.values()]
        if len(normalizers) != len(self.view_sizes) or any(None in row for row in parameters):
            raise ValueError(f"Saving requires all of {list(self.view_sizes)}, row-normalized.")
        directions = self.normalizer.split_views(self.directions)
        arrays = {
            "view_sizes": np.array([self.view_sizes[name] for name in normalizers], float),
            "axes": np.concatenate([normalizer.axis for normalizer in normalizers.values()]),
            "centrings": np.array(parameters),
            "directions": np.hstack([directions[name] for name in normalizers]),
            **{key: getattr(self, name) for key, name in PER_EVENT_KEYS.items()},
        }
        for key, (name, _) in SCORING_KEYS.items():
            arrays[key] = np.array([getattr(self.config, name)], float)
        if self.support_limits is not None:
            order = [list(self.view_sizes).index(name) for name in normalizers]
            limits = self.support_limits.reshape(len(self.thresholds), 2, -1)[:, :, order]
            arrays["support_limits"] = np.ascontiguousarray(limits)
        if blank_vectors := self.normalizer.blank_vectors:
            vectors = [blank_vectors.get(name, 0 * n.axis) for name, n in normalizers.items()]
            arrays["blank"] = np.concatenate(vectors, dtype=np.float32)
        if self.prevalences is not None:
            arrays["prevalences"] = self.prevalences
        if self.class_masks is not None:
            arrays["classes"] = self.class_masks.astype(np.float32, order="C")
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, FloatArray], view_names: Iterable[str]) -> Self:
        """Invert `to_arrays(view_names)`. Raise ValueError if one of `arrays` is invalid."""
        names = list(view_names)
        sizes = _get_array(arrays, "view_sizes", len(names), positive=True)
        event_count = len(_get_array(arrays, "thresholds", None))
        if not (names and event_count) or (sizes % 1).any():
            raise ValueError(f"invalid event count {event_count} or view_sizes {sizes.tolist()}")
        axes = _get_array(arrays, "axes", sum(map(int, sizes))).astype(np.float32)
        parameters = _get_array(arrays, "centrings", len(names), 3).tolist()
        boundaries = np.cumsum(sizes, dtype=int)[:-1]
        view_axes, blank_vectors = np.split(axes, boundaries), {}
        if "blank" in arrays:
            vectors = np.split(_get_array(arrays, "blank", len(axes)), boundaries)
            blank_vectors = {k: v for k, v in zip(names, vectors, strict=True) if v.any()}
        normalizers = {
            name: ViewNormalizer(axis, *row)
            for name, axis, row in zip(names, view_axes, parameters, strict=True)
        }
        scoring: dict[str, Any] = {
            name: type(default)(_get_array(arrays, key, 1).item()) if key in arrays else default
            for key, (name, default) in SCORING_KEYS.items()
        }
        config = ScoringConfig(**scoring)
        counts = config.max_length_ratio, config.window_segment_count
        if min(scoring.values()) < 0 or not config.log_odds_scale or min(counts) < 1:
            raise ValueError(f"invalid scoring constants {scoring}")
        direction_count = None if "classes" in arrays else event_count
        directions = _get_array(arrays, "directions", direction_count, len(axes))
        class_masks = None
        if "classes" in arrays:
            class_masks = _get_array(arrays, "classes", event_count, 2, len(directions)) > 0
        # Only segment detectors use their slopes, and format version 1 has neither.
        arrays = {"slopes": np.ones(event_count), **arrays}
        per_event = {
            name: _get_array(arrays, key, event_count, positive=key in ("usual_frames", "slopes"))
            for key, name in PER_EVENT_KEYS.items()
        }
        if "prevalences" in arrays:
            per_event["prevalences"] = _get_array(arrays, "prevalences", event_count, positive=True)
            if per_event["prevalences"].max() >= 1:
                raise ValueError("array prevalences must contain floats below 1")
        if "support_limits" in arrays:
            shape = event_count, 2, len(names)
            limits = _get_array(arrays, "support_limits", *shape, positive=True)
            per_event["support_limits"] = limits.reshape(event_count, -1)
        normalizer = FeatureNormalizer(normalizers, blank_vectors)
        directions = directions.astype(np.float32, copy=False)
        return cls(normalizer, config, directions, class_masks, **per_event)

    @cached_property
    def _projection(self) -> Projection:
        return Projection(self.normalizer, self.directions)

    @cached_property
    def _dictionaries(self) -> list[tuple[BoolArray, FloatArray, BoolArray]]:
        """For each event under the paper's rule: its atom mask, atom Gram matrix and classes."""
        dictionaries = []
        for class_masks in () if self.class_masks is None else self.class_masks:
            atom_mask = class_masks.any(axis=0)
            atoms = self.directions[atom_mask].astype(np.float64)
            dictionaries.append((atom_mask, atoms @ atoms.T, class_masks[:, atom_mask]))
        return dictionaries


def compute_probabilities(log_odds: FloatArray, config: ScoringConfig) -> FloatArray:
    """Map `log_odds` to probabilities, compressing large values so that none rounds to 1."""
    compressed = config.log_odds_scale * np.arcsinh(log_odds / config.log_odds_scale)
    return apply_logistic(np.minimum(log_odds, np.maximum(compressed, 0)))


def invert_probabilities(probabilities: FloatArray, config: ScoringConfig) -> FloatArray:
    """Return the log odds that `compute_probabilities` maps to `probabilities`, in (0, 1)."""
    logits, scale = compute_logit(probabilities), config.log_odds_scale
    return np.maximum(logits, scale * np.sinh(logits / scale))


def compute_length_scale(length_ratios: FloatArray, config: ScoringConfig) -> FloatArray:
    """Return the margin factor for videos `length_ratios` times as long as the training videos.

    Averaging a long video's scenes reduces the variance of its margin.
    """
    return np.clip(length_ratios, 1, config.max_length_ratio) ** config.length_exponent


def _get_array(
    arrays: Mapping[str, FloatArray], key: str, *shape: int | None, positive: bool = False
) -> FloatArray:
    """Return `arrays[key]` after validating it. None in `shape` matches any length."""
    if key not in arrays:
        raise ValueError(f"array {key} is missing")
    array = arrays[key]
    if array.ndim != len(shape) or any(
        expected not in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"array {key} has shape {array.shape}, expected {shape}")
    if array.dtype.kind != "f" or not np.isfinite(array).all() or (positive and (array <= 0).any()):
        raise ValueError(f"array {key} must contain finite{' positive' * positive} floats")
    return array
