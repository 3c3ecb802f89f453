from dataclasses import replace

import numpy as np
import pytest

import eventsift
from eventsift.encoding import background
from eventsift.encoding.background import load_background, load_blank_vectors
from eventsift.encoding.recipe import ExternalRecipe, list_bundled_backbones, load_bundled_recipe
from tests.support.stores import RECIPE, make_random_views, make_synthetic_store
from tools.build_background.__main__ import CLIP_LIST, main


@pytest.mark.parametrize("backbone", list_bundled_backbones())
def test_bundled_codebook_has_a_unit_row_for_each_clip(backbone):
    recipe, clip_count = (
        load_bundled_recipe(backbone).add_motion(),
        len(CLIP_LIST.read_text().split()),
    )
    rows = load_background(recipe)
    assert {k: x.shape for k, x in rows.items()} == {
        name: (clip_count, size) for name, size in recipe.view_sizes.items()
    }
    blank_vectors = load_blank_vectors(recipe)
    for matrix in rows.values():
        np.testing.assert_allclose(np.linalg.norm(matrix, axis=1), 1, rtol=1e-4)
    assert blank_vectors.keys() == recipe.remove_motion().view_sizes.keys()
    assert all((rows[name] @ vector).max() < 0.99 for name, vector in blank_vectors.items())


def test_other_motion_version_gets_zero_rows():
    rows = load_background(replace(RECIPE, motion_version=99))
    assert rows["vlad"].any()
    assert not rows["motion"].any()


def test_other_recipes_have_no_background():
    codebook = replace(RECIPE.codebook, centroids=RECIPE.codebook.centroids[::-1].copy())
    assert load_background(replace(RECIPE, codebook=codebook)) is None
    assert load_background(replace(RECIPE, weights_fingerprint="other")) is None
    assert load_background(ExternalRecipe(RECIPE.view_sizes)) is None


def test_tool_writes_the_listed_clips_in_order(tmp_path, monkeypatch):
    store = make_synthetic_store(tmp_path / "store", dict.fromkeys(["a.mp4", "b.mp4", "c.mp4"]))
    (tmp_path / "clips.txt").write_text("c\na\n")
    blank = make_random_views(np.random.default_rng(1))
    monkeypatch.setattr("tools.build_background.__main__.extract_blank_vectors", lambda _: blank)
    main([str(store), "--clips", str(tmp_path / "clips.txt"), "--out", str(tmp_path)])
    monkeypatch.setattr(background, "BACKGROUND_DIRECTORY", tmp_path)
    expected = eventsift.open_store(store).read_views()
    for name, rows in load_background(replace(RECIPE)).items():
        assert (np.vecdot(rows, expected[name][[2, 0]]) > 0.98).all()
        assert load_blank_vectors(replace(RECIPE))[name] @ blank[name] > 0.98
