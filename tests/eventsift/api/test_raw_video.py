"""`train` and `score` on video files."""

import shutil

import numpy as np
import pytest

import eventsift
from tests.support.clips import write_clip
from tests.support.commands import run_command


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("raw")
    for seed, name in enumerate(["waves/a", "waves/b", "background/c", "background/d"]):
        write_clip(directory / "videos" / f"{name}.mp4", seed=seed, seconds=2, fps=2)
    (directory / "videos" / "background" / "page.mp4").write_text("<html>")
    eventsift.train(directory / "videos", out=directory / "model")
    return directory


def test_score_of_raw_video_matches_store(directory):
    raw = eventsift.score(directory / "model", directory / "videos")
    stored = eventsift.score(directory / "model", directory / "model.store")
    assert raw.videos == stored.videos
    assert len(raw.videos) == 4
    np.testing.assert_allclose(raw.values, stored.values, atol=1e-3)
    assert raw.failed == stored.failed
    assert "HTML" in raw.failed[0].cause


def test_train_reuses_cache_store(directory, monkeypatch):
    before = eventsift.score(directory / "model", directory / "model.store").values
    monkeypatch.delattr("eventsift.pipeline.extractor._load_recipe")
    eventsift.train(directory / "videos", out=directory / "model")
    assert (eventsift.score(directory / "model", directory / "model.store").values == before).all()


def test_train_uses_intervals_as_samples(tmp_path):
    write_clip(tmp_path / "long.mp4", seconds=6, fps=2)
    labels = tmp_path / "labels.csv"
    labels.write_text(
        "video,event,label,start_seconds,end_seconds\nlong,x,yes,0,2\nlong,x,no,2,4\nlong,x,no,4,6"
    )
    (event,) = eventsift.train(tmp_path / "long.mp4", labels=labels, out=tmp_path / "m").events
    assert (event.positives, event.negatives, event.unlabeled) == (1, 2, 0)
    assert eventsift.info(tmp_path / "m.store").segments == 3


def test_train_rejects_duplicates_with_opposite_labels(directory, tmp_path):
    videos = shutil.copytree(directory / "videos", tmp_path / "videos")
    store = shutil.copytree(directory / "model.store", tmp_path / "s")
    shutil.copy(videos / "waves" / "a.mp4", videos / "background" / "copy.mp4")
    with pytest.raises(eventsift.InputError, match="These are identical files"):
        eventsift.train(videos, out=tmp_path / "m", store=store)


@pytest.mark.parametrize(
    ("source", "options", "status", "message"),
    [
        ("model.store", [], 0, "1 of 5 videos could not be read"),
        ("model.store", ["--strict"], 1, "page.mp4"),
        ("absent", [], 2, "does not exist"),
        ("model.store", ["--fps", "0"], 2, "fps"),
        ("model.store", ["--colour"], 2, "No such option"),
    ],
)
def test_score_command_exit_status(directory, tmp_path, source, options, status, message):
    result = run_command(
        "score", directory / "model", directory / source, "--out", tmp_path / "s.csv", *options
    )
    assert result.returncode == status
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert (tmp_path / "s.csv").exists() == (status < 2)
