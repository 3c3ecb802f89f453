"""Robust dictionary learning on a Gram matrix (Liu et al., IJCAI 2017, Algorithm 1).

With samples xᵢ of weight vᵢ in groups k, atoms dⱼ and codes aᵢ, it minimizes

    Σᵢ vᵢ (‖xᵢ − Σⱼ aᵢⱼ dⱼ‖² + ε)^(q/2)  +  γ Σₖ Σⱼ (Σ_{i in k} aᵢⱼ² + ε')^(p/2),    ‖dⱼ‖ ≤ 1

by iterative reweighting, which never increases the objective. Atoms are initialized from samples
and stay in their span: D = W X, so no step reads the vectors themselves.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import FloatArray, IntArray
from .cancellation import poll_cancellation

RESIDUAL_SMOOTHING = 1e-6
ROW_SMOOTHING = 1e-12
# An atom whose weighted codes have less energy than this is unused, and is not updated.
MIN_ATOM_ENERGY = 1e-10
# A Gram matrix represents a zero vector, such as one sample minus its mean, only up to rounding.
MIN_SQUARED_NORM = 1e-6
# Atoms are updated sequentially, but a block shares one matrix product with all other atoms.
BLOCK_ATOM_COUNT = 12


@dataclass(frozen=True)
class Dictionary:
    """A dictionary of r atoms, learned from n samples X (n, d)."""

    dual_coefficients: FloatArray  # (r, n): atoms = dual_coefficients @ X
    products: FloatArray  # (r, n): inner products of the atoms with the samples
    atom_gram: FloatArray  # (r, r): inner products of the atoms
    codes: FloatArray  # (n, r): X ≈ codes @ atoms
    residuals: FloatArray  # (n,): squared reconstruction errors
    objectives: list[float]  # initially and after each iteration


def learn_dictionary(
    gram: FloatArray,
    group_ids: IntArray,
    initial_indices: IntArray,
    *,
    gamma: float,
    p: float = 0.8,
    q: float = 1.2,
    weights: FloatArray | None = None,
    max_iter: int = 10,
    tolerance: float = 1e-3,
) -> Dictionary:
    """Learn a dictionary from `gram` = X Xᵀ (n, n), for samples with a norm of about 1.

    group_ids: (n,) the samples of a group share their sparsity pattern.
    initial_indices: (r,) the samples that initialize the atoms. Zero vectors are skipped.
    gamma, p, q: as in the objective.
    weights: (n,) positive loss weights; 1 by default.
    max_iter, tolerance: stop after `max_iter` iterations, each O(n² r + r³), or when the relative
        decrease of the objective is below `tolerance`.
    """
    weights = np.ones(len(gram)) if weights is None else weights
    dtype = gram.dtype  # The large products gain nothing from more precision than `gram` has.
    groups = [np.flatnonzero(group_ids == group_id) for group_id in np.unique(group_ids)]
    squared_norms = np.diagonal(gram).astype(np.float64)
    initial_indices = initial_indices[squared_norms[initial_indices] > MIN_SQUARED_NORM]
    atom_count = len(initial_indices)

    scales = (squared_norms[initial_indices] ** -0.5).astype(dtype)
    duals: FloatArray = np.zeros((atom_count, len(gram)), dtype)
    duals[np.arange(atom_count), initial_indices] = scales
    products: FloatArray = gram[initial_indices] * scales[:, None]

    # Initially all groups have the same row weights, so they share one eigendecomposition.
    loss_weights, batches, row_weights = weights, [np.arange(len(gram))], np.ones((1, atom_count))
    codes = np.zeros((len(gram), atom_count), dtype)
    objectives: list[float] = []
    while True:
        poll_cancellation()
        atom_gram = duals @ products.T
        for rows, penalties in zip(batches, row_weights, strict=True):
            ridges = gamma / loss_weights[rows]
            codes[rows] = _solve_codes(atom_gram, products.T[rows], penalties, ridges)

        explained = np.einsum("ij,ij->i", codes, 2 * products.T - codes @ atom_gram)
        residuals = np.maximum(squared_norms - explained, 0)
        losses = residuals + RESIDUAL_SMOOTHING
        energies = (
            np.array([np.square(codes[rows]).sum(0) for rows in groups], float) + ROW_SMOOTHING
        )
        objectives.append(float(weights @ losses ** (q / 2) + gamma * (energies ** (p / 2)).sum()))
        if len(objectives) > max_iter or _has_converged(objectives, tolerance):
            return Dictionary(duals, products, atom_gram, codes, residuals, objectives)

        loss_weights = weights * q / 2 * losses ** (q / 2 - 1)
        batches, row_weights = groups, p / 2 * energies ** (p / 2 - 1)
        duals, products = _update_atoms(gram, duals, products, codes, loss_weights)


def _has_converged(objectives: list[float], tolerance: float) -> bool:
    return len(objectives) > 1 and abs(objectives[-2] - objectives[-1]) < tolerance * objectives[-2]


def _solve_codes(
    atom_gram: FloatArray, products: FloatArray, penalties: FloatArray, ridges: FloatArray
) -> FloatArray:
    """Solve (atom_gram + ridgesᵢ diag(penalties)) aᵢ = productsᵢ for all i in one decomposition."""
    scales = penalties**-0.5
    eigenvalues, eigenvectors = np.linalg.eigh(atom_gram * np.outer(scales, scales))
    basis = (scales[:, None] * eigenvectors).astype(products.dtype)
    coordinates = products @ basis
    coordinates /= np.maximum(eigenvalues, 0) + ridges[:, None]
    return np.asarray(coordinates @ basis.T)


def _update_atoms(
    gram: FloatArray,
    duals: FloatArray,
    products: FloatArray,
    codes: FloatArray,
    weights: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Run one sweep of block coordinate descent on the unit ball (Mairal et al., 2009)."""
    n = len(gram)
    weighted_codes = codes.T * weights.astype(codes.dtype)
    code_gram = weighted_codes @ codes
    # `products` is linear in `duals`, so one step updates both.
    atoms = np.hstack([duals, products])
    targets = np.hstack([weighted_codes, weighted_codes @ gram])
    active = np.flatnonzero(np.diagonal(code_gram) > MIN_ATOM_ENERGY)
    for start in range(0, len(active), BLOCK_ATOM_COUNT):
        block = active[start : start + BLOCK_ATOM_COUNT]
        energies = code_gram[block, block, None]
        couplings = code_gram[block] / energies
        block_couplings = couplings[:, block]
        np.fill_diagonal(block_couplings, 0)
        couplings[:, block] = 0
        block_atoms, updates = atoms[block], targets[block] / energies - couplings @ atoms
        for atom, update, coupling in zip(block_atoms, updates, block_couplings, strict=True):
            update -= coupling @ block_atoms
            np.divide(update, max(update[:n] @ update[n:], 1) ** 0.5, out=atom)
        atoms[block] = block_atoms
    return atoms[:, :n], atoms[:, n:]
