"""`train --events` on synthetic stores, with a fake text encoder."""

import numpy as np
import pytest
from typer.testing import CliRunner

import eventsift
from eventsift.cli import app
from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.writer import create_store, open_writer
from tests.support.stores import make_event_layout, make_synthetic_store

RECIPE = load_bundled_recipe("siglip")
TOPICS = ("cake", "fish", *"abcdefghij")


def normalize(vector):
    return vector / np.linalg.norm(vector)


def get_topic_vector(topic, size):
    return np.random.default_rng([TOPICS.index(topic), size]).standard_normal(size, np.float32)


def make_siglip_store(path, pattern):
    rng = np.random.default_rng(0)
    create_store(path, RECIPE)
    with open_writer(path) as writer:
        for topic in TOPICS:
            for index in range(3):
                name = pattern.format(topic=topic, index=index)
                views = [
                    normalize(
                        0.5 * get_topic_vector(topic, size) + rng.standard_normal(size)
                    ).astype(np.float16)
                    for size in RECIPE.view_sizes.values()
                ]
                writer.put(
                    VideoRecord("/c/", name, FileIdentity(FileStat(0, 0), name), frame_count=8),
                    dict(zip(writer.recipe.view_sizes, views, strict=True)),
                )
    return path


@pytest.fixture(scope="module")
def flat_store(tmp_path_factory):
    return make_siglip_store(tmp_path_factory.mktemp("stores") / "s", "{topic}{index}.mp4")


@pytest.fixture(autouse=True)
def fake_text_encoder(monkeypatch, tmp_path):
    def encode(_encoder, texts):
        return np.array(
            [normalize(get_topic_vector(text.split()[-1].lower(), 768)) for text in texts]
        )

    monkeypatch.setattr("eventsift.detection.text_encoder.TextEncoder.encode", encode)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "events.csv").write_text("event,description\nParty,a big cake\nfish,\n")


def get_top_videos(store, event):
    """Return the top three videos of `event`, asserting that three or four are detected."""
    scoring = eventsift.score("m", store)
    assert scoring.detected[:, scoring.events.index(event)].sum() in (3, 4)
    return sorted(result.video for result in scoring.ranked(event)[:3])


def list_videos(topic):
    return [f"/c/{topic}{index}.mp4" for index in range(3)]


def write_labels(path, *rows):
    path.write_text("\n".join(["video,event,label", *rows]))
    return path


def test_train_on_descriptions_requires_no_labels(flat_store):
    training = eventsift.train(flat_store, events="events.csv", out="m")
    counts = [(e.event, e.positives, e.unlabeled, e.description_trust) for e in training.events]
    assert counts == [("Party", 0, 36, 1), ("fish", 0, 36, 1)]
    assert (get_top_videos(flat_store, "Party"), get_top_videos(flat_store, "fish")) == (
        list_videos("cake"),
        list_videos("fish"),
    )


def test_train_combines_labeled_and_described_events(flat_store, tmp_path):
    labels = write_labels(tmp_path / "l.csv", "cake0.mp4,baking,yes", "a0.mp4,FISH,no")
    training = eventsift.train(flat_store, labels=labels, events="events.csv", out="m")
    counts = [(e.event, e.positives, e.negatives, e.implied_negatives) for e in training.events]
    assert counts == [("baking", 1, 0, 0), ("FISH", 0, 1, 0), ("Party", 0, 0, 0)]
    assert [event.description_trust for event in training.events] == [None, 1, 1]
    assert (get_top_videos(flat_store, "Party"), get_top_videos(flat_store, "FISH")) == (
        list_videos("cake"),
        list_videos("fish"),
    )


def test_train_command_warns_about_contradicted_description(flat_store, tmp_path):
    write_labels(tmp_path / "l.csv", "a0.mp4,party,yes", "a1.mp4,party,yes", "fish0.mp4,fish,yes")
    arguments = [
        "train",
        str(flat_store),
        "--labels",
        "l.csv",
        "--events",
        "events.csv",
        "--out",
        "m",
    ]
    output = CliRunner().invoke(app, arguments).stdout
    assert output.count("check the description") == 1
    assert "\nparty\n  check the description" in output
    assert get_top_videos(flat_store, "party") == list_videos("a")


def test_train_with_labels_none_ignores_subdirectories(tmp_path, caplog):
    store = make_siglip_store(tmp_path / "s", "day{index}/{topic}.mp4")
    assert len(eventsift.train(store, events="events.csv", out="m").events) == 5
    assert "--labels none" in caplog.text
    arguments = ["train", str(store), "--labels", "none", "--events", "events.csv", "--out", "m"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert eventsift.score("m", store).events == ["Party", "fish"]


def test_train_without_text_encoder_suggests_backbone(tmp_path, caplog):
    store = make_synthetic_store(tmp_path / "s", make_event_layout(2, "fish"))
    message = '"Party".* has no text encoder. Label a video.*--backbone siglip'
    with pytest.raises(eventsift.InputError, match=message):
        eventsift.train(store, labels="none", events="events.csv", out="m")
    (event,) = eventsift.train(store, events="events.csv", out="m").events
    assert (event.event, event.description_trust) == ("fish", None)
    assert 'no detector, for "Party". The backbone vgg16 has no text encoder' in caplog.text


@pytest.mark.parametrize(
    ("events", "options", "cause"),
    [
        ("Party,a cake", {"rule": "paper"}, "omit --rule"),
        ("Party,?!", {}, '"Party" has no positive'),
        ("Party,a cake", {"labels": "none", "events": None}, "pass --events"),
    ],
)
def test_train_rejects_event_without_evidence(flat_store, tmp_path, events, options, cause):
    (tmp_path / "events.csv").write_text(f"event,description\n{events}\n")
    with pytest.raises(eventsift.InputError, match=cause):
        eventsift.train(flat_store, out="m", **{"events": "events.csv"} | options)


def test_train_accepts_directory_as_labels_of_store(tmp_path):
    (tmp_path / "videos/cake").mkdir(parents=True)
    (tmp_path / "videos/cake/0.mp4").write_bytes(b"its vectors are stored")
    store = make_synthetic_store(
        tmp_path / "s", make_event_layout(2, "cake", "fish"), root=f"{tmp_path}/videos/"
    )
    (event,) = eventsift.train(store, labels="videos", out="m").events
    assert (event.event, event.positives, event.unlabeled) == ("cake", 1, 7)
