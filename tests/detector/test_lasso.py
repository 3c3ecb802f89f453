import numpy as np
import pytest
from sklearn.decomposition import sparse_encode

from eventsift.detector.lasso import solve_lasso


def make_problem(seed, atom_count, size):
    rng = np.random.default_rng(seed)
    dictionary = rng.standard_normal((atom_count, size)) + 0.5
    dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
    return dictionary, rng.standard_normal((20, size)) / size**0.5


@pytest.mark.parametrize(("atom_count", "size"), [(1, 5), (30, 200), (40, 15)])
def test_solve_lasso_matches_scikit_learn_objective(atom_count, size):
    dictionary, x = make_problem(0, atom_count, size)

    def compute_objective(codes):
        return ((x - codes @ dictionary) ** 2).sum(axis=1) + 0.05 * np.abs(codes).sum(axis=1)

    actual = solve_lasso(dictionary @ dictionary.T, x @ dictionary.T, penalty=0.05)
    expected = sparse_encode(x, dictionary, algorithm="lasso_lars", alpha=0.025)
    np.testing.assert_allclose(compute_objective(actual), compute_objective(expected), rtol=1e-5)


def test_solve_lasso_is_independent_of_batch():
    dictionary, x = make_problem(1, 30, 40)
    gram, products = dictionary @ dictionary.T, x @ dictionary.T
    batched = solve_lasso(gram, products, penalty=0.01, tolerance=1e-3)
    separate = [solve_lasso(gram, row[None], penalty=0.01, tolerance=1e-3)[0] for row in products]
    np.testing.assert_allclose(batched, separate, atol=1e-12)


def test_solve_lasso_accepts_empty_inputs():
    assert solve_lasso(np.zeros((0, 0)), np.zeros((3, 0)), penalty=0.1).shape == (3, 0)
    assert solve_lasso(np.eye(2), np.zeros((0, 2)), penalty=0.1).shape == (0, 2)
