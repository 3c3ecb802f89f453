"""Stores and models with and without the motion view, used together."""

import numpy as np
import pytest

import eventsift
from tests.support.stores import RECIPE, make_event_layout, make_synthetic_store

MOTION_RECIPE = RECIPE.add_motion()
LAYOUT = make_event_layout(3, "fishing")


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """A store with the motion view, and one of other videos without it."""
    directory = tmp_path_factory.mktemp("stores")
    with_motion = make_synthetic_store(directory / "motion", LAYOUT, recipe=MOTION_RECIPE)
    other = make_synthetic_store(directory / "other", LAYOUT, root="/other/", seed=1)
    return with_motion, other


def list_views(path):
    return list(eventsift.info(path).recipe["views"])


def test_train_uses_shared_views_of_mixed_stores(stores, caplog):
    model = eventsift.train(list(stores)).model
    assert list(model.detectors.view_sizes) == ["vlad", "covariance", "peaks"]
    assert f"eventsift extract {stores[1]} --motion" in caplog.text
    assert len(eventsift.score(model, list(stores)).videos) == 2 * len(LAYOUT)
    with pytest.raises(eventsift.FormatError, match="uses the motion view"):
        eventsift.train(list(stores), motion=True)


def test_model_without_motion_ignores_view(stores, tmp_path):
    eventsift.train(stores[0], motion=False, out=tmp_path / "model")
    assert "motion" not in list_views(tmp_path / "model")
    eventsift.merge(list(stores), out=tmp_path / "merged")
    assert "motion" not in list_views(tmp_path / "merged")
    expected = eventsift.score(tmp_path / "model", stores[0]).values
    actual = eventsift.score(tmp_path / "model", tmp_path / "merged").values
    np.testing.assert_allclose(actual[: len(LAYOUT)], expected, rtol=1e-5)


def test_model_with_motion_rejects_store_without_it(stores):
    model = eventsift.train(stores[0]).model
    assert "motion" in model.detectors.view_sizes
    with pytest.raises(eventsift.FormatError, match=r"--no-motion(.|\n)*--motion --out NEW"):
        eventsift.score(model, stores[1])


def test_merge_keeps_motion_of_existing_output(stores, tmp_path):
    eventsift.merge(stores[0], out=tmp_path / "merged")
    with pytest.raises(eventsift.FormatError, match="would lose its own"):
        eventsift.merge(stores[1], out=tmp_path / "merged")
    assert eventsift.info(tmp_path / "merged").videos == len(LAYOUT)


@pytest.mark.parametrize(("index", "motion"), [(0, False), (1, True)])
def test_extract_rejects_changing_views_of_store(stores, index, motion):
    with pytest.raises(eventsift.InputError, match="a store keeps its views"):
        eventsift.extract(stores[index], out=stores[index], motion=motion)


def test_matrix_model_without_motion_scores_export_with_it(stores, tmp_path):
    paths = [eventsift.export(store, out=tmp_path / f"{store.name}.npz") for store in stores]
    assert np.load(paths[0])["motion"].shape == (len(LAYOUT), 4096)
    scores = eventsift.score(eventsift.train(paths[1]).model, paths[0])
    assert all("/fishing/" in row.video for row in scores.ranked("fishing", top=3))
