"""Kernels and coordinates from the views' inner products."""

import numpy as np

from eventsift.detector.arrays import FloatArray

# Eigenvalues below this fraction of the largest are rounding errors.
MIN_EIGENVALUE_RATIO = 1e-5


def sum_kernels(products: FloatArray) -> FloatArray:
    """Return the inner products of the concatenated views."""
    kernel: FloatArray = products.sum(axis=-1, dtype=np.float64)
    return kernel


def compute_variances(kernels: FloatArray) -> FloatArray:
    """Return the samples' variance in the feature space of each of `kernels` (n, n, k)."""
    variances: FloatArray = np.diagonal(kernels).mean(axis=-1) - kernels.mean(axis=(0, 1))
    return variances


def compute_principal_axes(gram: FloatArray) -> FloatArray:
    """Return the map from products with the samples of `gram` to their principal coordinates."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_nonzero = eigenvalues > MIN_EIGENVALUE_RATIO * eigenvalues[-1]
    axes: FloatArray = eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])
    return axes


def compute_sample_axes(gram: FloatArray) -> FloatArray:
    """Return `gram`^(−½), which maps to the orthonormal axes nearest to the samples."""
    axes = compute_principal_axes(gram)
    rotated: FloatArray = axes @ (axes / np.linalg.norm(axes, axis=0)).T
    return rotated
