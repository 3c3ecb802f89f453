"""Files of format version 1 open whole, and give the scores that release 0.1.0 gave."""

from dataclasses import asdict

import numpy as np
import pytest

import eventsift

MODELS = ("centred.model", "paper.model")
STORES = ("videos.store", "compressed.store")


def assert_contains(actual, expected):
    """Later releases may add keys, and must keep those that were released."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


def assert_scores_match(scores, expected, tolerance=1e-5):
    assert list(scores.videos) == expected["videos"]
    assert list(scores.events) == expected["events"]
    np.testing.assert_allclose(scores.values, expected["values"], atol=tolerance)
    assert scores.detected.tolist() == expected["detected"]


@pytest.mark.parametrize("name", [*MODELS, *STORES, "scenes.codebook"])
def test_info_matches_release(release, expected, name):
    assert_contains(asdict(eventsift.info(release / name)), expected["info"][name])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("store", STORES)
def test_score_store_matches_release(release, expected, model, store):
    scores = eventsift.score(release / model, release / store, progress=False)
    assert_scores_match(scores, expected["scores"][f"{model} {store}"])


def test_score_raw_video_matches_release(release, expected):
    scores = eventsift.score(
        release / "centred.model", release / "videos", precision="float32", progress=False
    )
    np.testing.assert_allclose(
        scores.values, expected["scores"]["centred.model videos.store"]["values"], atol=0.02
    )


@pytest.mark.parametrize("store", STORES)
def test_merge_keeps_scores(release, expected, store):
    eventsift.merge(release / store, out=release / "merged.store", progress=False)
    scores = eventsift.score(release / "centred.model", release / "merged.store", progress=False)
    assert_scores_match(scores, expected["scores"][f"centred.model {store}"])


def test_extract_appends_to_released_store(release):
    store = release / "videos.store"
    video = release / "new.mp4"
    video.write_bytes((release / "videos/checks/0.mp4").read_bytes() + b"\0\0\0\x08free")
    assert eventsift.extract(video, out=store, progress=False).computed == 1
    scores = eventsift.score(release / "centred.model", store, progress=False)
    assert len(scores.videos) == 8
    assert scores.detected[list(scores.videos).index(str(video))].tolist() == [True, False]


def test_extract_uses_released_codebook(release, expected):
    store = release / "new.store"
    video, codebook = release / "videos/checks/0.mp4", release / "scenes.codebook"
    eventsift.extract(video, out=store, codebook=codebook, progress=False)
    expected_recipe = expected["info"]["scenes.codebook"]["recipe"]
    assert_contains(eventsift.info(store).recipe, expected_recipe)


@pytest.mark.parametrize("rule", ["centred", "paper"])
def test_train_on_released_store(release, rule):
    store, model = release / "videos.store", release / "new.model"
    eventsift.train(store, out=model, rule=rule, progress=False)
    scores = eventsift.score(model, store, progress=False)
    for event in ("checks", "stripes"):
        assert all(f"/{event}/" in row.video for row in scores.ranked(event, top=2))
