"""Detecting whether a frame differs enough from earlier ones to need its own descriptors."""

import numpy as np
from numpy.typing import NDArray

# Block side in pixels -> the largest mean difference of a block, in levels of 255, that is noise.
# Small blocks detect small objects, and large ones detect faint shadows and changes of lighting.
MAX_NOISE_LEVELS = {2: 10.0, 8: 4.0}
# The limits shrink in proportion for a frame whose standard deviation is below this.
MIN_FULL_CONTRAST = 20.0


class ChangeDetector:
    """Compares each frame with the last changed one, so that slow drift adds up to a change."""

    def __init__(self) -> None:
        self._reference: NDArray[np.uint8] | None = None
        self._contrast: float | None = None

    def has_changed(self, pixels: NDArray[np.uint8]) -> bool:
        """Return whether the preprocessed frame `pixels` differs by more than sensor noise."""
        reference = self._reference
        if reference is not None and reference.shape == pixels.shape:
            ratio = _compute_noise_ratio(np.subtract(pixels, reference, dtype=np.int16))
            if ratio <= 1:
                if self._contrast is None:
                    self._contrast = float(reference.std(axis=(0, 1)).max())
                if ratio <= self._contrast / MIN_FULL_CONTRAST:
                    return False
        self._reference, self._contrast = pixels, None
        return True


def _compute_noise_ratio(sums: NDArray[np.int16]) -> float:
    """Return the largest block mean of the differences `sums`, as a multiple of its limit."""
    ratio, side = 0.0, 1
    for block_side, max_level in MAX_NOISE_LEVELS.items():
        # Blocks overlap, so that an object's alignment does not matter.
        while side < block_side and side < min(sums.shape[:2]):
            sums = sums[side:] + sums[:-side]
            sums = sums[:, side:] + sums[:, :-side]
            side *= 2
        ratio = max(ratio, int(np.abs(sums).max()) / side**2 / max_level)
        if ratio > 1:
            break
    return ratio
