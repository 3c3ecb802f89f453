import numpy as np
import pytest

from eventsift.detector.solver import RESIDUAL_SMOOTHING, ROW_SMOOTHING, learn_dictionary
from tests.detector.synthetic import normalize_rows


def run_reference_algorithm(x, groups, initial_indices, weights, gamma, p, q, max_iter):
    """Run the paper's updates on the vectors themselves, with one inverse per sample."""
    atoms = normalize_rows(x[initial_indices])
    sigma = weights
    lam = {group: np.ones(len(initial_indices)) for group in set(groups)}

    def solve_codes():
        return np.array(
            [
                np.linalg.inv(atoms @ atoms.T + gamma / sigma[i] * np.diag(lam[group]))
                @ (atoms @ x[i])
                for i, group in enumerate(groups)
            ]
        )

    codes = solve_codes()
    for _ in range(max_iter):
        errors = ((x - codes @ atoms) ** 2).sum(axis=1)
        sigma = weights * q / 2 * (errors + RESIDUAL_SMOOTHING) ** (q / 2 - 1)
        for group in lam:
            energy = (codes[groups == group] ** 2).sum(axis=0)
            lam[group] = p / 2 * (energy + ROW_SMOOTHING) ** (p / 2 - 1)
        a, b = codes.T @ np.diag(sigma) @ codes, codes.T @ np.diag(sigma) @ x
        for j in range(len(atoms)):
            if a[j, j] > 1e-10:
                atom = atoms[j] + (b[j] - a[j] @ atoms) / a[j, j]
                atoms[j] = atom / max(np.linalg.norm(atom), 1)
        codes = solve_codes()
    return atoms, codes


def make_random_problem(seed):
    rng = np.random.default_rng(seed)
    n, size = rng.integers(6, 40), rng.integers(3, 60)
    x = normalize_rows(rng.standard_normal((n, size)) + rng.uniform(0, 2))
    initial_indices = rng.choice(n, rng.integers(1, n + 1), replace=False)
    options = {
        "gamma": 10 ** rng.uniform(-2, 0),
        "p": rng.uniform(0.5, 2),
        "q": rng.uniform(0.8, 2),
        "weights": rng.uniform(0.2, 1, n),
    }
    return x, rng.integers(0, 4, n), initial_indices, options


def make_planted_problem(rng, *, atom_count=4, group_size=20, size=60):
    true_atoms = normalize_rows(rng.standard_normal((atom_count, size)))
    groups = np.repeat(np.arange(atom_count), group_size)
    x = true_atoms[groups] * rng.uniform(0.7, 1, (len(groups), 1))
    return true_atoms, groups, x + 0.05 * rng.standard_normal(x.shape)


@pytest.mark.parametrize("seed", range(12))
def test_learn_dictionary_matches_reference_algorithm(seed):
    x, groups, initial_indices, options = make_random_problem(seed)
    dictionary = learn_dictionary(
        x @ x.T, groups, initial_indices, max_iter=5, tolerance=0, **options
    )
    atoms, codes = run_reference_algorithm(x, groups, initial_indices, max_iter=5, **options)
    np.testing.assert_allclose(dictionary.dual_coefficients @ x, atoms, atol=1e-5)
    np.testing.assert_allclose(dictionary.codes, codes, atol=1e-5)


@pytest.mark.parametrize("seed", range(25))
def test_learn_dictionary_objective_is_non_increasing(seed):
    x, groups, initial_indices, options = make_random_problem(seed)
    dictionary = learn_dictionary(
        x @ x.T, groups, initial_indices, max_iter=20, tolerance=0, **options
    )
    atoms = dictionary.dual_coefficients @ x
    assert len(dictionary.objectives) == 21
    assert np.diff(dictionary.objectives).max() < 1e-8
    assert np.linalg.norm(atoms, axis=1).max() < 1 + 1e-8
    np.testing.assert_allclose(dictionary.atom_gram, atoms @ atoms.T, atol=1e-8)
    errors = ((x - dictionary.codes @ atoms) ** 2).sum(axis=1)
    np.testing.assert_allclose(dictionary.residuals, errors, atol=1e-8)


def test_learn_dictionary_recovers_planted_atoms_per_group():
    true_atoms, groups, x = make_planted_problem(np.random.default_rng(0))
    initial_indices = np.arange(0, len(x), 20)
    dictionary = learn_dictionary(x @ x.T, groups, initial_indices, gamma=1.0, max_iter=30)
    assert np.diag(normalize_rows(x[initial_indices]) @ true_atoms.T).max() < 0.96
    assert np.diag(dictionary.dual_coefficients @ x @ true_atoms.T).min() > 0.99
    used = (
        np.array([np.linalg.norm(dictionary.codes[groups == k], axis=0) for k in range(4)]) > 0.01
    )
    np.testing.assert_array_equal(used, np.eye(4, dtype=bool))


def test_learn_dictionary_small_q_is_robust_to_outliers():
    rng = np.random.default_rng(1)
    true_atoms, _, x = make_planted_problem(rng, atom_count=1, group_size=40)
    x[-3:] = 4 * normalize_rows(rng.standard_normal((1, 60)) + 3 * true_atoms)

    def compute_cosine(q):
        dictionary = learn_dictionary(x @ x.T, np.zeros(40, int), np.array([0]), gamma=0.01, q=q)
        return abs(normalize_rows(dictionary.dual_coefficients @ x) @ true_atoms.T).item()

    assert compute_cosine(1.2) > 0.97
    assert compute_cosine(2) < 0.9


def test_learn_dictionary_large_gamma_zeroes_codes():
    x, groups, initial_indices, _ = make_random_problem(0)
    dictionary = learn_dictionary(x @ x.T, groups, initial_indices, gamma=100)
    assert np.abs(dictionary.codes).max() < 1e-6
    assert np.isfinite(dictionary.dual_coefficients).all()


@pytest.mark.parametrize("nonzero", [0, 4])
def test_learn_dictionary_skips_zero_vectors_and_accepts_duplicates(nonzero):
    x = np.zeros((7, 5))
    x[:nonzero] = 0.4
    dictionary = learn_dictionary(x @ x.T, np.zeros(7, int), np.arange(7), gamma=0.01)
    assert len(dictionary.dual_coefficients) == nonzero
    assert dictionary.residuals.max() < 1e-3
