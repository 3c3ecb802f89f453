"""`train` and `score` on stores."""

import csv
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import eventsift
from tests.support.stores import RECIPE, make_event_layout, make_synthetic_store

EVENTS = ("cake", "fish")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stores")
    make_synthetic_store(directory / "train", make_event_layout(6, *EVENTS))
    make_synthetic_store(directory / "test", make_event_layout(3, *EVENTS), root="/new/", seed=1)
    eventsift.train(directory / "train", out=directory / "model")
    return directory


def write_labels(path, *rows):
    path.write_text("\n".join(["video,event,label", *rows]))
    return path


def test_train_takes_labels_from_subdirectories(directory, tmp_path):
    scoring = eventsift.score(directory / "model", directory / "test", out=tmp_path / "scores.csv")
    expected = [[f"/{event}/" in video for event in EVENTS] for video in scoring.videos]
    assert scoring.detected.tolist() == expected
    with (tmp_path / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["event"] for row in rows] == ["cake"] * 12 + ["fish"] * 12
    scores = [float(row["score"]) for row in rows[:12]]
    assert scores == sorted(set(scores), reverse=True)
    assert 0 < scores[-1] < scores[0] < 1


@pytest.mark.parametrize("rule", ["centred", "paper"])
def test_train_accepts_one_positive_with_unlabeled_set(directory, tmp_path, rule):
    labels = write_labels(tmp_path / "labels.csv", "cake/0.mp4,cake,positive")
    training = eventsift.train(directory / "train", labels=labels, out=tmp_path / "m", rule=rule)
    (event,) = training.events
    assert (event.positives, event.negatives, event.unlabeled) == (1, 0, 23)
    scoring = eventsift.score(tmp_path / "m", directory / "test")
    assert all("/cake/" in scoring.videos[row] for row in np.argsort(-scoring.values[:, 0])[:3])


def test_train_needs_only_positives(directory, tmp_path):
    store = make_synthetic_store(tmp_path / "store", {f"cake/{n}.mp4": 0 for n in range(5)})
    (event,) = (training := eventsift.train(store)).events
    assert (event.positives, event.negatives, event.unlabeled) == (5, 0, 0)
    assert event.helpful == event.outliers == []
    scoring = eventsift.score(training.model, directory / "test")
    assert all("/cake/" in scoring.videos[row] for row in np.argsort(-scoring.values[:, 0])[:3])


def test_train_counts_labels_of_several_files(directory, tmp_path):
    first = write_labels(tmp_path / "a.csv", "cake/0.mp4,cake,yes", "background/0.mp4,,no")
    second = write_labels(tmp_path / "b.csv", "fish/0.mp4,fish,yes", "fish/1.mp4,Fish,yes")
    training = eventsift.train(directory / "train", labels=[first, second], out=tmp_path / "m")
    counts = [(e.event, e.positives, e.negatives, e.implied_negatives) for e in training.events]
    assert counts == [("cake", 1, 1, 2), ("fish", 2, 1, 1)]


def test_train_ranks_most_similar_concept_first(directory, tmp_path, monkeypatch):
    monkeypatch.setattr("eventsift.detection.training.compute_text_similarities", lambda *_: None)
    group_ids = {f"{name}/{n}.mp4": i for i, name in enumerate("xyz") for n in range(4)}
    bank = make_synthetic_store(tmp_path / "bank", group_ids, root="/bank/", seed=2)
    training = eventsift.train(directory / "train", concepts=bank, out=tmp_path / "m")
    assert [event.concepts[0] for event in training.events] == ["x", "y"]


def test_train_rejects_unmatched_label(directory, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", "cake/0.mp4,cake,yes", "lost.mp4,cake,yes")
    with pytest.raises(eventsift.InputError, match=r"labels\.csv.*row 3.*lost\.mp4"):
        eventsift.train(directory / "train", labels=labels, out=tmp_path / "m")
    assert not (tmp_path / "m").exists()


def test_score_rejects_store_of_other_recipe(directory, tmp_path):
    other = replace(RECIPE, weights_fingerprint="other")
    store = make_synthetic_store(tmp_path / "s", make_event_layout(1, *EVENTS), recipe=other)
    with pytest.raises(eventsift.FormatError, match=r"(?s)\(weights\).*--codebook"):
        eventsift.score(directory / "model", store)


def test_train_and_score_do_not_overwrite_foreign_file(directory, tmp_path):
    labels = write_labels(tmp_path / "labels.csv", "cake/0.mp4,cake,yes")
    with pytest.raises(eventsift.InputError, match="is not a model"):
        eventsift.train(directory / "train", out=labels)
    with pytest.raises(eventsift.InputError, match="is not a scores file"):
        eventsift.score(directory / "model", directory / "test", out=labels)
    assert "cake/0.mp4" in labels.read_text()


def test_model_file_contains_no_video_name(directory):
    assert b"/collection/" not in (directory / "model").read_bytes()


def test_store_commands_do_not_import_torch(directory, tmp_path):
    for arguments in (
        ["train", directory / "train", "--out", tmp_path / "m"],
        ["score", tmp_path / "m", directory / "test", "--out", tmp_path / "scores.csv"],
        ["info", directory / "test"],
    ):
        command = [sys.executable, "-X", "importtime", "-m", "eventsift", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert re.search(r"\| +lance$", imports, re.MULTILINE)
        assert not re.search(r"\| +torch$", imports, re.MULTILINE)
