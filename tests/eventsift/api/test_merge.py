from dataclasses import replace

import numpy as np
import pytest

import eventsift
from tests.support.stores import RECIPE, make_event_layout, make_synthetic_store, read_vlad_vectors


def test_merge_keeps_each_video_once(tmp_path):
    first = make_synthetic_store(tmp_path / "1", {"a.mp4": None, "b.mp4": None})
    second = make_synthetic_store(tmp_path / "2", {"b.mp4": None, "c.mp4": None}, seed=1)
    assert eventsift.merge([first, second], out=tmp_path / "all").reused == 3
    assert eventsift.merge([first, second], out=tmp_path / "all").reused == 0
    merged, expected = read_vlad_vectors(tmp_path / "all"), read_vlad_vectors(second)
    assert len(merged) == 3
    np.testing.assert_array_equal(merged["/collection/c.mp4"], expected["/collection/c.mp4"])


def test_merge_rejects_different_recipes(tmp_path):
    first = make_synthetic_store(tmp_path / "1", {"a.mp4": None})
    second = make_synthetic_store(
        tmp_path / "2", {"b.mp4": None}, recipe=replace(RECIPE, weights_fingerprint="x")
    )
    with pytest.raises(eventsift.FormatError, match=r"different recipes \(weights\)"):
        eventsift.merge([first, second], out=tmp_path / "all")
    assert not (tmp_path / "all").exists()


def test_compress_shrinks_store_eightfold_and_allows_merge(tmp_path):
    uncompressed = make_synthetic_store(tmp_path / "uncompressed", make_event_layout(10, "fishing"))
    compressed = eventsift.compress(uncompressed, out=tmp_path / "compressed").store
    additional = make_synthetic_store(tmp_path / "additional", {"new.mp4": None}, seed=1)
    sizes = [
        sum(file.stat().st_size for file in s.glob("data/*")) for s in (uncompressed, compressed)
    ]
    assert sizes[0] > 8 * sizes[1]
    eventsift.merge(additional, out=compressed)
    decoded = read_vlad_vectors(compressed)
    for name, vector in (read_vlad_vectors(uncompressed) | read_vlad_vectors(additional)).items():
        assert vector @ decoded[name] / np.linalg.norm(decoded[name]) > 0.9
