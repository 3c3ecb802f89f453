import numpy as np
import pytest

from eventsift.detector import gram
from eventsift.detector.gram import compute_products, to_float32


def test_to_float32_is_exact_for_all_finite_float16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(62, -1)
    assert gram.to_float32(halves).tobytes() == halves.astype(np.float32).tobytes()


def test_blockwise_products_equal_direct_products(monkeypatch):
    monkeypatch.setattr(gram, "GRAM_BLOCK_ROWS", 2)
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((30, 9)).astype(np.float16)
    indices = np.arange(1, 30, 2)
    x, coefficients = vectors[indices].astype(float), rng.standard_normal((3, len(indices)))
    np.testing.assert_allclose(gram.compute_gram_matrix(vectors[indices]), x @ x.T, atol=1e-5)
    np.testing.assert_allclose(
        gram.combine_rows(vectors, indices, coefficients), coefficients @ x, atol=1e-5
    )


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
@pytest.mark.parametrize("direction_count", [3, 8])
def test_compute_products_matches_converted_rows(direction_count, dtype):
    rng = np.random.default_rng(0)
    rows = rng.integers(-9, 9, (300, 5000)).astype(dtype)
    rows[3] = 0
    directions = rng.standard_normal((direction_count, rows.shape[1]), np.float32)
    products, squared_norms = compute_products(directions, rows)
    expected = to_float32(rows).astype(np.float64)
    np.testing.assert_allclose(products, directions @ expected.T, rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(squared_norms, np.vecdot(expected, expected), rtol=1e-4)
