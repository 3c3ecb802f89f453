"""`Trainer` against `train` and `score`, and the stability of its training rows."""

import threading
from dataclasses import replace

import numpy as np
import pytest

import eventsift
from eventsift.detection.dataset import Dataset, build_samples
from eventsift.detection.preloading import preload_videos
from eventsift.detection.segment_dataset import build_segment_dataset
from eventsift.encoding.motion import MOTION_SIZE, MOTION_VIEW
from eventsift.labels.label import Label
from eventsift.pipeline.recipes import get_view_weights
from eventsift.progress import Monitor
from eventsift.sources.discovery import find_videos
from eventsift.sources.memory_store import MemoryStore
from tests.support.segments import make_features, write_store
from tests.support.stores import RECIPE, make_event_layout, make_synthetic_store

CLIP_LABELS = [
    {"video": "cake/0.mp4", "event": "cake", "label": "positive"},
    {"video": "fish/0.mp4", "event": "fish", "label": "positive"},
    {"video": "fish/1.mp4", "event": "fish", "label": "positive"},
    {"video": "background/0.mp4", "event": "cake", "label": "negative"},
]
INTERVAL_LABELS = [
    {"video": f"{index}.mp4", "event": "dive", "start": 20, "end": 28} for index in range(3)
]


@pytest.fixture(scope="module")
def clip_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("trainer") / "clips"
    return make_synthetic_store(path, make_event_layout(4, "cake", "fish"))


@pytest.fixture(scope="module")
def clip_trainer(clip_store):
    return eventsift.load_trainer(clip_store)


@pytest.fixture(scope="module")
def long_store(tmp_path_factory):
    rng = np.random.default_rng(0)
    features = {f"{i}.mp4": make_features(rng, 80, [(20, 28)] * (i < 4)) for i in range(6)}
    features["old.mp4"] = replace(make_features(rng, 30), segments=None)
    return write_store(tmp_path_factory.mktemp("trainer") / "long", features)


def test_retraining_one_event_matches_fresh_train(clip_store, clip_trainer):
    clip_trainer.train(CLIP_LABELS[:2])
    model, (summary,) = clip_trainer.train(CLIP_LABELS, events="Fish")
    fresh = eventsift.train(clip_store, labels=CLIP_LABELS)
    assert model.event_names == ["fish"]
    assert (summary.positives, summary.implied_negatives) == (2, 1)
    assert summary.suspects == fresh.events[1].suspects
    expected = eventsift.score(fresh.model, clip_store)
    actual = clip_trainer.score(model)
    assert actual.videos == expected.videos
    np.testing.assert_allclose(actual.values[:, 0], expected.values[:, 1], rtol=1e-3)


def test_retraining_from_intervals_matches_fresh_train(long_store):
    trainer = eventsift.load_trainer(long_store)
    trainer.train(INTERVAL_LABELS[:2])
    actual = trainer.score(trainer.train(INTERVAL_LABELS)[0], intervals=True)
    fresh = eventsift.train(long_store, labels=INTERVAL_LABELS).model
    segmented = {name: x for name, x in eventsift.open_store(long_store).items() if x.segments}
    expected = eventsift.score(fresh, segmented, intervals=True)
    np.testing.assert_allclose(actual.values[:-1], expected.values, rtol=1e-3)
    assert actual.detected[:, 0].tolist() == [True] * 4 + [False] * 3
    (whole,) = [each for each in actual.stretches if each.video.endswith("old.mp4")]
    assert (whole.start_seconds, whole.end_seconds) == (0, 30)


def test_trainer_uses_the_views_that_its_sources_share(clip_store, caplog):
    features = next(iter(eventsift.open_store(clip_store).values()))
    views = {**features.views, MOTION_VIEW: np.zeros(MOTION_SIZE, np.float16)}
    record = features.record._replace(identity=None)
    added = {"/a.mp4": replace(features, views=views, recipe=RECIPE.add_motion(), record=record)}
    trainer = eventsift.load_trainer([added, clip_store])
    model, _ = trainer.train(CLIP_LABELS, events="cake")
    assert "has no motion view" in caplog.text
    assert not model.recipe.has_motion
    assert len(trainer.score(model).videos) == 17


def test_event_without_positive_fails_only_when_selected(clip_trainer):
    labels = [Label("cake/0.mp4", "cake", True), Label("fish/0.mp4", "new", False)]
    assert clip_trainer.train(labels, events=["cake"])[0].event_names == ["cake"]
    with pytest.raises(eventsift.InputError, match=r"new.* has no positive"):
        clip_trainer.train(labels)
    with pytest.raises(eventsift.InputError, match=r"no label or usable description for .other"):
        clip_trainer.train(labels, events="other")


def test_interval_without_segments_is_an_input_error(clip_trainer):
    with pytest.raises(eventsift.InputError, match="lacks dense segments of /collection/cake/0"):
        clip_trainer.train([Label("cake/0.mp4", "cake", True, 1.0, 2.0)])


def test_train_raises_once_cancelled(clip_trainer):
    cancel = threading.Event()
    cancel.set()
    with pytest.raises(eventsift.CancelledError):
        clip_trainer.train(CLIP_LABELS, cancel=cancel)


def test_load_trainer_rejects_raw_video(tmp_path):
    (tmp_path / "clip.mp4").touch()
    with pytest.raises(eventsift.InputError, match=r"clip\.mp4 has no stored vectors"):
        eventsift.load_trainer(tmp_path)


def test_preload_videos_leaves_rows_over_the_limit_in_the_store(clip_store):
    videos = find_videos(clip_store)
    loaded = preload_videos(videos, 3 * 2 * sum(RECIPE.view_sizes.values()), Monitor())
    assert [isinstance(v.row.store, MemoryStore) for v in loaded] == [True] * 3 + [False] * 13
    for name, matrix in eventsift.FeatureSet(videos).read_views().items():
        np.testing.assert_array_equal(eventsift.FeatureSet(loaded).read_views()[name], matrix)


def test_new_label_keeps_most_training_segments(long_store, monkeypatch):
    monkeypatch.setattr("eventsift.detection.segment_dataset.MAX_SEGMENTS", 42)

    def get_keys(labels):
        events, samples = build_samples(find_videos(long_store), [], [], labels, has_descriptions=0)
        dataset = Dataset.from_samples(samples, events)
        return set(build_segment_dataset(dataset, get_view_weights(RECIPE), Monitor()).keys)

    labels = [Label("0.mp4", "dive", True, 20.0, 28.0)]
    before = get_keys(labels)
    after = get_keys(
        [*labels, Label("1.mp4", "dive", True, 20.0, 28.0), Label("5.mp4", None, False)]
    )
    assert len(before) > 35
    assert len(before - after) <= 2
