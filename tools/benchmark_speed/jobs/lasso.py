"""The lasso of the paper's rule: min ‖x − a D‖² + λ‖a‖₁ for each video x."""

import time

import numpy as np
from numpy.typing import NDArray

from tools.benchmark_speed.vectors import make_unit_vectors

PENALTY = 0.01

type Matrix = NDArray[np.floating]


def time_solver(
    solver: str, video_count: int, size: int, atom_count: int, reduced: bool
) -> dict[str, float]:
    """Time `solver`, "eventsift" or an algorithm of `sparse_encode`, as the best of two runs.

    `reduced` poses the same problem in the atoms' span, which leaves only the solver to be timed.
    """
    all_vectors = make_unit_vectors(atom_count + video_count, size, np.float32)
    dictionary, vectors = all_vectors[:atom_count], all_vectors[atom_count:]
    gram, products = _compute_products(dictionary, vectors)
    if reduced:
        cholesky = np.linalg.cholesky(gram)
        coordinates = np.linalg.solve(cholesky, products.T).T
        dictionary = np.column_stack([cholesky, np.zeros(atom_count)])
        vectors = np.column_stack([coordinates, np.sqrt(1 - np.square(coordinates).sum(axis=1))])
    if solver != "eventsift":
        # In float32 coordinate descent never meets its tolerance, and is several times slower.
        dictionary, vectors = dictionary.astype(float), vectors.astype(float)
    durations = []
    for _ in range(2):
        start_time = time.perf_counter()
        codes = _encode(solver, dictionary, vectors)
        durations.append(time.perf_counter() - start_time)
    residuals = 1 + np.einsum("ij,ij->i", codes, codes @ gram - 2 * products)
    objective = np.mean(residuals + PENALTY * np.abs(codes).sum(axis=1))
    return {"work_seconds": min(durations), "objective": float(objective)}


def _encode(solver: str, dictionary: Matrix, vectors: Matrix) -> Matrix:
    if solver == "eventsift":
        from eventsift.detector.lasso import solve_lasso

        return solve_lasso(*_compute_products(dictionary, vectors), penalty=PENALTY)
    from sklearn.decomposition import sparse_encode

    return np.asarray(sparse_encode(vectors, dictionary, algorithm=solver, alpha=PENALTY / 2))


def _compute_products(dictionary: Matrix, vectors: Matrix) -> tuple[Matrix, Matrix]:
    return (dictionary @ dictionary.T).astype(float), (vectors @ dictionary.T).astype(float)
