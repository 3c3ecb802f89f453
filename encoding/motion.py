"""The motion view: sums of the statistics that the decoders compute for bursts → unit vectors."""

import numpy as np
from numpy.typing import NDArray

MOTION_VIEW = "motion"
MOTION_SIZE = 4096
# It changes with anything in `extraction.motion`, its codebook included, that changes the vectors.
MOTION_VERSION = 1


def finalize_motion(sums: NDArray[np.float32]) -> NDArray[np.float16]:
    """Return `normalize_motion(sums)` in the stored precision."""
    return normalize_motion(sums).astype(np.float16)


def normalize_motion(sums: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return a unit vector for each row of `sums`, of shape (..., MOTION_SIZE).

    A row of zeros, the sum of no bursts, stays zero: the view is then missing.
    """
    roots = np.sign(sums) * np.sqrt(np.abs(sums))
    norms = np.linalg.norm(roots, axis=-1, keepdims=True)
    return np.asarray(roots / np.where(norms > 0, norms, 1), np.float32)
