"""Synthetic feature maps and codebooks."""

import numpy as np

from eventsift.encoding.codebook import Codebook


def make_feature_maps(rng, *, frame_count=3, height=6, width=8, size=512, scene=None):
    """Return sparse, non-negative maps that vary around the latent vector `scene`, like pool5's."""
    scene = rng.normal(size=size) if scene is None else scene
    noise = rng.normal(size=(frame_count, height, width, size))
    return (10 * (noise + 0.6 * scene - 0.5).clip(0)).astype(np.float32)


def make_codebook(rng, *, size=32, whitened_size=12, centroid_count=20, axis_count=6):
    arrays = (
        rng.random(size) / size**0.5,
        rng.normal(size=(size, whitened_size)),
        rng.normal(size=(centroid_count, whitened_size)),
        rng.random(size),
        np.linalg.qr(rng.normal(size=(size, axis_count)))[0],
    )
    return Codebook(*(array.astype(np.float32) for array in arrays))
