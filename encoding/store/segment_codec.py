"""The stored bytes of a chunk of segments: their start times, end times, and each view's codes."""

from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .schema import StoreSchema
from .segments import MAX_CODE, Segments, get_segment_view_sizes

TIME_DTYPE = np.dtype("<f8")
BLOCK_SIZE = 32
CODES_PER_BYTE = 4
# The optimal four levels for a normal distribution (Max, 1960), relative to the outer one.
LEVELS = np.array([-1, -0.3, 0.3, 1], np.float32)
OUTER_LEVEL_STDS = 1.51
_BIT_SHIFTS = np.array([0, 2, 4, 6], np.uint8)


class SegmentCodec:
    """Serializes the segments of a store of `schema`: as int8 or, if it is compressed, 2 bits."""

    def __init__(self, schema: StoreSchema) -> None:
        self._view_sizes = get_segment_view_sizes(schema.recipe)
        self._quantizers = {
            name: ResidualQuantizer(schema.quantizers[name].mean)
            for name in self._view_sizes.keys() & schema.quantizers.keys()
        }

    def encode(self, segments: Segments) -> bytes:
        """Return the bytes of `segments`, or raise ValueError if they do not fit the recipe."""
        times = np.array([segments.start_seconds, segments.end_seconds], TIME_DTYPE)
        parts = [times.tobytes()]
        for name, size in self._view_sizes.items():
            codes = segments.views[name]
            if codes.shape != (len(segments), size) or codes.dtype != np.int8:
                raise ValueError(
                    f"segments.views[{name!r}] must be int8 of shape {(len(segments), size)}, "
                    f"got {codes.dtype} of shape {codes.shape}."
                )
            quantizer = self._quantizers.get(name)
            parts.append((quantizer.encode(codes) if quantizer else codes).tobytes())
        return b"".join(parts)

    def decode(self, content: memoryview, segment_count: int) -> Segments:
        """Return the `segment_count` segments in `content`, whose memory they may share."""
        times = np.frombuffer(content, TIME_DTYPE, 2 * segment_count).reshape(2, segment_count)
        views, offset = {}, times.nbytes
        for name, size in self._view_sizes.items():
            quantizer = self._quantizers.get(name)
            row_bytes = quantizer.code_size if quantizer else size
            codes = np.frombuffer(content, np.int8, segment_count * row_bytes, offset)
            rows = codes.reshape(segment_count, row_bytes)
            views[name] = quantizer.decode(rows.view(np.uint8)) if quantizer else rows
            offset += rows.nbytes
        # Copied, so that a caller who keeps only the times does not keep the whole read buffer.
        starts, ends = times.astype(np.float64)
        return Segments(starts, ends, views)


class ResidualQuantizer:
    """Approximates int8 vectors by a multiple of `mean`, plus a residual of 2 bits a component.

    A code has a byte for that multiple, a byte for the scale of each block of components, and
    then the components' levels. It needs no fitting, and decodes by table lookups.
    """

    def __init__(self, mean: NDArray[np.float32]) -> None:
        self._size = len(mean)
        self._block_count = -(-self._size // BLOCK_SIZE)
        self._direction = mean / (np.abs(mean).max() * 2 or 1)
        self.code_size = 1 + self._block_count * (1 + BLOCK_SIZE // CODES_PER_BYTE)

    @cached_property
    def _baselines(self) -> NDArray[np.int16]:
        return np.asarray(np.rint(np.arange(256)[:, None] * self._direction), np.int16)

    def encode(self, vectors: NDArray[np.int8]) -> NDArray[np.uint8]:
        """Return a code for each row of `vectors`."""
        row_count, direction = len(vectors), self._direction
        multiples = _to_bytes(vectors @ direction / (direction @ direction or 1))
        residuals = np.zeros((row_count, self._block_count * BLOCK_SIZE), np.float32)
        residuals[:, : self._size] = vectors - self._baselines[multiples]
        blocks = residuals.reshape(row_count, self._block_count, BLOCK_SIZE)
        magnitudes = np.abs(blocks)
        scales = OUTER_LEVEL_STDS * np.sqrt(np.square(blocks).mean(axis=2, keepdims=True))
        is_outer = magnitudes > scales * LEVELS[2:].mean()
        # The least-squares scale for those levels.
        levels = np.where(is_outer, LEVELS[3], LEVELS[2])
        scales = (magnitudes * levels).sum(axis=2) / np.square(levels).sum(axis=2)
        # Zero residuals alternate in sign, so that they add no bias.
        is_positive = blocks + np.resize([0.25, -0.25], BLOCK_SIZE).astype(np.float32) > 0
        indices = np.where(is_positive, 2 + is_outer, 1 - is_outer).astype(np.uint8)
        groups = indices.reshape(row_count, residuals.shape[1] // CODES_PER_BYTE, CODES_PER_BYTE)
        packed = np.bitwise_or.reduce(groups << _BIT_SHIFTS, axis=2)
        return np.hstack([multiples[:, None], _to_bytes(scales), packed])

    def decode(self, codes: NDArray[np.uint8]) -> NDArray[np.int8]:
        """Return a vector for each row of `codes`."""
        scales, packed = np.split(codes[:, 1:], [self._block_count], axis=1)
        indices = (scales.astype(np.uint16) << 8).repeat(BLOCK_SIZE // CODES_PER_BYTE, axis=1)
        residuals = _build_level_table().take(indices | packed).view(np.int16)
        vectors = self._baselines[codes[:, 0]]
        vectors += residuals[:, : self._size]
        return vectors.clip(-MAX_CODE, MAX_CODE, out=vectors).astype(np.int8)


@cache
def _build_level_table() -> NDArray[np.uint64]:
    """Return the four int16 residuals, as one word, for each scale byte and byte of levels."""
    levels = LEVELS[np.arange(256)[:, None] >> _BIT_SHIFTS & 3]
    residuals = np.asarray(np.rint(np.arange(256)[:, None, None] * levels), np.int16)
    return residuals.view(np.uint64).ravel()


def _to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.rint(values).clip(0, 255), np.uint8)
