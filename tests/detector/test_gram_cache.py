from unittest.mock import Mock

import numpy as np
import pytest

from eventsift.detector import gram_cache
from eventsift.detector.gram_cache import GramCache

VECTORS = np.random.default_rng(0).standard_normal((200, 8)).astype(np.float16)


def check_loaded_rows(cache, indices):
    rows = cache.load_rows({"view": VECTORS}, np.array(indices), indices)
    expected = VECTORS[indices].astype(np.float32)
    np.testing.assert_array_equal(rows.matrices["view"][rows.slots], expected)
    np.testing.assert_allclose(rows.grams["view"], expected @ expected.T, atol=1e-4)


def test_rows_are_replaced_added_and_removed():
    cache = GramCache()
    windows = [(start, start + 40) for start in range(0, 60, 5)]
    for start, stop in [*windows, (55, 100), (60, 70), (0, 200)]:
        check_loaded_rows(cache, list(range(start, stop)))


def test_interrupted_update_leaves_no_overwritten_row(monkeypatch):
    cache, read_rows = GramCache(), gram_cache.read_rows
    views = {"view": VECTORS, "other": VECTORS}
    cache.load_rows(views, np.arange(40), list(range(40)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        results = [read_rows(VECTORS, np.array([40])), KeyboardInterrupt]
        patch.setattr(gram_cache, "read_rows", Mock(side_effect=results))
        cache.load_rows(views, np.arange(1, 41), list(range(1, 41)))
    rows = cache.load_rows(views, np.arange(40), list(range(40)))
    np.testing.assert_array_equal(rows.matrices["view"][rows.slots], VECTORS[:40])
