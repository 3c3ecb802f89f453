"""Convert HLG, PQ and wide-gamut frames to standard dynamic range (ITU-R BT.2100, BT.2408)."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

# Code points of ITU-T H.273.
PQ, HLG = 16, 18
BT709_PRIMARIES, BT2020_PRIMARIES = 1, 9

REFERENCE_WHITE_NITS = 203
PEAK_NITS = {PQ: 10_000, HLG: 1000}
HLG_SYSTEM_GAMMA = 1.2
DISPLAY_GAMMA = 2.4
# Light below this fraction of reference white is unchanged. Phones expose skies and walls far
# above reference white, so the highlights need a large part of the output range.
KNEE = 0.3
BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def needs_tone_mapping(transfer: int, primaries: int) -> bool:
    """Return whether the H.273 codes `transfer` and `primaries` denote HDR or a wide gamut."""
    return transfer in PEAK_NITS or primaries == BT2020_PRIMARIES


def convert_to_sdr(rgb: NDArray[np.uint16], transfer: int, primaries: int) -> NDArray[np.uint8]:
    """Convert 16-bit `rgb` with the H.273 codes `transfer` and `primaries` to 8-bit BT.709."""
    light = _build_linearization_table(transfer)[rgb]
    if transfer == HLG:
        light *= (light @ BT2020_LUMINANCE)[..., None] ** (HLG_SYSTEM_GAMMA - 1)
        light *= PEAK_NITS[HLG] / REFERENCE_WHITE_NITS
    if primaries != BT709_PRIMARIES:  # Untagged HDR is BT.2020.
        light = light @ BT2020_TO_BT709.T
    if transfer in PEAK_NITS:
        # The extended Reinhard curve above the knee: slope 1 at the knee, and the peak maps to 1.
        excess = (light - KNEE).clip(min=0) / (1 - KNEE)
        peak_excess = (PEAK_NITS[transfer] / REFERENCE_WHITE_NITS - KNEE) / (1 - KNEE)
        compressed = excess * (1 + excess / peak_excess**2) / (1 + excess)
        light = light.clip(max=KNEE) + (1 - KNEE) * compressed
    return np.asarray(light.clip(0, 1) ** (1 / DISPLAY_GAMMA) * 255 + 0.5, np.uint8)


@cache
def _build_linearization_table(transfer: int) -> NDArray[np.float32]:
    """Return the linear light of each 16-bit value: 1 is reference white, or for HLG the peak."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        ratio = (root - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * root)
        light = ratio ** (1 / 0.1593017578125) * PEAK_NITS[PQ] / REFERENCE_WHITE_NITS
    elif transfer == HLG:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(signal <= 0.5, signal**2 / 3, highlights)
    else:
        light = signal**DISPLAY_GAMMA
    return np.asarray(light, np.float32)
