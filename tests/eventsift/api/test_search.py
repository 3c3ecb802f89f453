import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import eventsift
from eventsift.cli import app
from eventsift.detection.retrieval import create_example_query, find_matches
from eventsift.labels.reading import read_labels
from eventsift.progress import Monitor
from eventsift.sources.discovery import load_feature_set
from tests.support.clips import write_clip
from tests.support.segments import make_features

SPECIAL_NAME = '=a,"b";.mp4'


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    for seed, name in enumerate([SPECIAL_NAME, "b.mp4", "c.mp4", "d.mp4"]):
        write_clip(directory / name, seed=seed, seconds=1)
    (directory / "broken.mp4").write_bytes(b"no video")
    return directory


@pytest.fixture(scope="module")
def store(directory, tmp_path_factory):
    return eventsift.extract(
        directory, out=tmp_path_factory.mktemp("stores") / "s", workers=1
    ).store


def test_search_by_new_clip_ranks_same_scene_first(directory, store, tmp_path):
    clip = write_clip(tmp_path / "like.mp4", seed=2, seconds=1, size=(200, 150))
    result = eventsift.search(store, like=clip, top=3, workers=1)
    assert (result.videos, len(result.matches)) == (4, 3)
    assert result.matches[0].video == str(directory / "c.mp4")
    assert result.matches[0].similarity > result.matches[1].similarity + 0.3


def test_search_command_ranks_stored_examples_first(directory, store):
    clips = [str(directory / name) for name in ("b.mp4", "d.mp4")]
    arguments = ["search", str(store), "--like", clips[0], "--like", clips[1], "--json"]
    matches = json.loads(CliRunner().invoke(app, arguments).stdout)["matches"]
    assert sorted(match["video"] for match in matches[:2]) == clips


def test_search_decodes_stored_clip_only_if_changed(directory, tmp_path):
    videos = shutil.copytree(directory, tmp_path / "videos")
    store = eventsift.extract(videos, out=tmp_path / "s", workers=1).store
    (videos / "b.mp4").unlink()
    shutil.copy(videos / "d.mp4", videos / "c.mp4")
    for like, best in (("b.mp4", "b.mp4"), ("c.mp4", "d.mp4")):
        result = eventsift.search(store, like=videos / like, workers=1)
        assert result.matches[0].video == str(videos / best)


def test_search_writes_escaped_labels_without_overwriting(directory, store, tmp_path):
    out = tmp_path / "labels.csv"
    eventsift.search(store, like=directory / SPECIAL_NAME, top=2, out=out, event="=1+1")
    written = out.read_bytes()
    assert b",'=1+1," in written
    first, _ = read_labels(out)
    assert (first.video, first.event, first.positive) == (
        str(directory / SPECIAL_NAME),
        "=1+1",
        True,
    )
    with pytest.raises(eventsift.InputError, match="may hold your labels"):
        eventsift.search(store, like=directory / "b.mp4", out=out)
    assert out.read_bytes() == written


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either by words or"),
        ({"text": "a dog", "like": "b.mp4"}, "either by words or"),
        ({"text": "?!"}, "needs words"),
        ({"text": "a dog"}, "--backbone siglip"),
        ({"like": "b.mp4", "top": 0}, "at least 1"),
        ({"like": "missing.mp4"}, "does not exist"),
        ({"like": "broken.mp4"}, "Cannot search by .*broken.mp4"),
    ],
)
def test_search_rejects_invalid_arguments(directory, store, monkeypatch, arguments, cause):
    monkeypatch.chdir(directory)
    with pytest.raises(eventsift.InputError, match=cause):
        eventsift.search(store, **arguments, workers=1)


def test_search_and_train_by_text_require_no_labels(tmp_path):
    pytest.importorskip("transformers")
    rng = np.random.default_rng(0)
    colors = {"red": (220, 20, 20), "blue": (20, 20, 220), "green": (20, 170, 20)}
    colors |= {f"gray{level}": (level,) * 3 for level in (40, 200)}
    for name, color in colors.items():
        pixels = (color + rng.normal(0, 4, (64, 64, 3))).clip(0, 255).astype(np.uint8)
        write_clip(tmp_path / "videos" / f"{name}.mp4", [pixels] * 2)
    store = eventsift.extract(tmp_path / "videos", out=tmp_path / "s", backbone="siglip").store
    assert eventsift.search(store, "The colour BLUE").matches[0].video.endswith("blue.mp4")

    (tmp_path / "events.csv").write_text("event,description\nE1,the colour red\nGreenColour,\n")
    model = eventsift.train(store, events=tmp_path / "events.csv", out=tmp_path / "m").model
    scores = eventsift.score(model, store)
    assert scores.ranked("E1")[0].video.endswith("red.mp4")
    assert scores.ranked("GreenColour")[0].video.endswith("green.mp4")


def test_example_query_of_an_interval_finds_similar_moments():
    rng = np.random.default_rng(0)
    intervals = {"a": [(20, 28)], "b": [(50, 58)], "c": []}
    features = load_feature_set({k: make_features(rng, 80, v) for k, v in intervals.items()})
    example = features.videos[0]._replace(start_seconds=20.0, end_seconds=28.0)
    query = create_example_query(features, eventsift.FeatureSet([example]))
    matches = find_matches(features, query, 2, Monitor())
    assert [(m.video, round(m.start_seconds, -1)) for m in matches] == [("a", 20), ("b", 50)]
