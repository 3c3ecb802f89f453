"""The codebook: the encoder's learned parameters and its configuration."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .errors import FormatError
from .serialization import Arrays

EMBEDDING_VIEW = "embedding"
MAX_EMBEDDING_SIZE = 2**20

# The file format: stored key -> (attribute, ndim). Fingerprints depend on keys and their order.
_ARRAY_KEYS = {
    "mean": ("mean", 1),
    "projection": ("projection", 2),
    "centres": ("centroids", 2),
    "root_mean": ("root_mean", 1),
    "root_axes": ("root_axes", 2),
}
_EMBEDDING_SIZE_KEY = "embedding_size"
# Stored key -> (attribute, the value for a file that lacks the key).
_CONFIG_KEYS: dict[str, tuple[str, Any]] = {
    "neighbor_count": ("neighbor_count", 5),
    "covariance_band_centers": ("covariance_band_centers", (0.3, 0.7)),
    "covariance_band_std": ("covariance_band_std", 0.2),
    "peak_band_centers": ("peak_band_centers", (0.15, 0.5, 0.85)),
    "peak_band_std": ("peak_band_std", 0.18),
    "horizontal_std": ("horizontal_std", 0.2),
    "peak_exponent": ("peak_exponent", 4),
    "min_peak": ("min_peak", 1e-8),
}


@dataclass(frozen=True)
class EncoderConfig:
    """The encoder's constants. A band is a 2-D Gaussian, in fractions of the frame's size."""

    neighbor_count: int  # centroids that each descriptor is assigned to
    covariance_band_centers: tuple[float, ...]  # vertical
    covariance_band_std: float
    peak_band_centers: tuple[float, ...]
    peak_band_std: float
    horizontal_std: float  # of every band
    # Of the power mean over frames, which is near their maximum but independent of their number.
    peak_exponent: float
    min_peak: float  # It gives a video without activations a nonzero vector.

    def to_dict(self) -> dict[str, Any]:
        """Return the values by stored key."""
        return {key: getattr(self, attribute) for key, (attribute, _) in _CONFIG_KEYS.items()}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """Return the configuration in `stored`, or raise FormatError. Any key may be absent."""
        if unknown_keys := stored.keys() - _CONFIG_KEYS.keys():
            raise FormatError(f"unknown encoder keys {sorted(unknown_keys)}. Upgrade eventsift")
        values: dict[str, Any] = {}
        for key, (attribute, default) in _CONFIG_KEYS.items():
            value = stored.get(key, default)
            is_sequence = isinstance(default, tuple)
            numbers = tuple(value) if is_sequence else (value,)
            types = (int,) if attribute == "neighbor_count" else (int, float)
            if not numbers or not all(type(n) in types and 0 < n < math.inf for n in numbers):
                raise FormatError(f"encoder key {key!r} must be positive, got {value!r}")
            values[attribute] = numbers if is_sequence else value
        return cls(**values)


VERSION_1_CONFIG = EncoderConfig.from_dict({})


@dataclass(frozen=True, eq=False)
class Codebook:
    """For a descriptor x, VLAD encodes (x / ‖x‖ − mean) @ projection against the centroids,
    and the covariance view pools (sign(x) √|x| − root_mean) @ root_axes.

    With `embedding_size` > 0, the backbone's whole-frame embedding is one more view. It is the only
    one for a backbone without descriptors, whose arrays are empty.
    """

    mean: NDArray[np.float32]  # (descriptor_size,)
    projection: NDArray[np.float32]  # (descriptor_size, whitened_size)
    centroids: NDArray[np.float32]  # (centroid_count, whitened_size)
    root_mean: NDArray[np.float32]  # (descriptor_size,)
    root_axes: NDArray[np.float32]  # (descriptor_size, axis_count)
    embedding_size: int = 0
    config: EncoderConfig = VERSION_1_CONFIG

    @property
    def descriptor_size(self) -> int:
        return len(self.mean)

    @property
    def view_sizes(self) -> dict[str, int]:
        """The length of each of a video's vectors, by view name, in stored order."""
        if not self.descriptor_size:
            return {EMBEDDING_VIEW: self.embedding_size}
        triangle_size = math.comb(self.root_axes.shape[1] + 1, 2)
        sizes = {
            "vlad": self.centroids.size,
            "covariance": len(self.config.covariance_band_centers) * triangle_size,
            "peaks": len(self.config.peak_band_centers) * self.descriptor_size,
        }
        return sizes | ({EMBEDDING_VIEW: self.embedding_size} if self.embedding_size else {})

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for key, array in self.to_arrays().items():
            digest.update(f"{key}{array.shape}".encode())
            digest.update(array.tobytes())
        # Only overrides count, so that files without a configuration keep their fingerprints.
        for key, value in self.config.to_dict().items():
            if value != _CONFIG_KEYS[key][1]:
                digest.update(json.dumps([key, value]).encode())
        return digest.hexdigest()[:16]

    def to_arrays(self) -> dict[str, NDArray[np.float32]]:
        """Return the arrays by stored key."""
        values = {key: getattr(self, attribute) for key, (attribute, _) in _ARRAY_KEYS.items()}
        if self.embedding_size:
            values[_EMBEDDING_SIZE_KEY] = [self.embedding_size]
        return {
            key: np.ascontiguousarray(value, np.float32)
            for key, value in values.items()
            if len(value)
        }

    @classmethod
    def from_embedding_size(cls, size: int, config: EncoderConfig = VERSION_1_CONFIG) -> Self:
        """Return the codebook, with `config`, of a backbone with only an embedding of `size`."""
        arrays = {name: np.empty((0,) * ndim, np.float32) for name, ndim in _ARRAY_KEYS.values()}
        return cls(**arrays, embedding_size=size, config=config)

    @classmethod
    def from_arrays(cls, arrays: Arrays, config: EncoderConfig = VERSION_1_CONFIG) -> Self:
        """Return the codebook with `arrays` by stored key and `config`, or raise FormatError."""
        size = 0
        if _EMBEDDING_SIZE_KEY in arrays:
            size = int(_get_valid_array(arrays, _EMBEDDING_SIZE_KEY, 1)[0])
        if len(arrays) == 1 and 0 < size <= MAX_EMBEDDING_SIZE:
            return cls.from_embedding_size(size, config)
        values: dict[str, Any] = {
            attribute: _get_valid_array(arrays, key, ndim)
            for key, (attribute, ndim) in _ARRAY_KEYS.items()
        }
        codebook = cls(**values, embedding_size=size, config=config)
        row_counts = {len(array) for name, array in values.items() if name != "centroids"}
        if not (
            len(row_counts) == 1
            and codebook.projection.shape[1] == codebook.centroids.shape[1]
            and len(codebook.centroids) >= config.neighbor_count
            and 0 <= size <= MAX_EMBEDDING_SIZE
        ):
            shapes = {key: arrays[key].shape for key in _ARRAY_KEYS}
            raise FormatError(f"inconsistent codebook shapes: {shapes}, embedding_size={size}")
        return codebook


def _get_valid_array(arrays: Arrays, key: str, ndim: int) -> NDArray[np.float32]:
    if key not in arrays:
        raise FormatError(f"codebook array {key!r} is missing")
    array = arrays[key]
    if array.dtype != np.float32 or array.ndim != ndim or array.size == 0:
        raise FormatError(
            f"codebook array {key!r} must be float32, non-empty and {ndim}-dimensional, "
            f"got {array.dtype} of shape {array.shape}"
        )
    if not np.isfinite(array).all():
        raise FormatError(f"codebook array {key!r} has values that are not finite")
    return array
