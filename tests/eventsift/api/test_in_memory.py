"""The long-lived objects, and the public functions without output files."""

import io
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import av
import numpy as np
import psutil
import pytest

import eventsift
from eventsift import ArgumentTypeError, InputError
from tests.support.commands import wait_until
from tests.support.scenes import EVENTS, get_trained_model, write_scenes
from tests.support.stores import RECIPE, make_event_layout, make_synthetic_store

LABELS = [
    {"video": f"{event}/{index}.mp4", "event": event}
    for event in ("cake", "background")
    for index in range(3)
]


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return get_trained_model(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="module")
def model(model_path):
    with eventsift.load_model(model_path, workers=2) as model:
        yield model


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    directory = tmp_path_factory.mktemp("videos")
    return [write_scenes(directory / f"{event}.mp4", (event, 1), seed=40) for event in EVENTS]


@pytest.fixture(scope="module")
def expected(model_path, videos):
    return eventsift.score(model_path, videos, store=videos[0].with_name("store"))


@pytest.fixture(scope="module")
def features(videos):
    with eventsift.FeatureExtractor(backbone="vgg16", workers=1) as extractor:
        return extractor.extract(videos[0])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_synthetic_store(tmp_path_factory.mktemp("s") / "s", make_event_layout(3, "cake"))


def decode_frames(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()])


def assert_same_scores(scores, expected, rows=slice(1), *, tolerance=2e-3):
    assert scores.events == expected.events
    np.testing.assert_allclose(scores.values, expected.values[rows], atol=tolerance)
    np.testing.assert_array_equal(scores.detected, expected.detected[rows])


@pytest.mark.parametrize(
    "convert",
    [lambda path: path, lambda path: path.read_bytes(), lambda path: io.BytesIO(path.read_bytes())],
    ids=["path", "bytes", "file"],
)
def test_model_score_of_file_matches_score(model, videos, expected, convert):
    assert expected.detected.tolist() == [[True, False], [False, True]]
    assert_same_scores(model.score(convert(videos[0])), expected)


def test_model_score_samples_frames_by_frame_rate(model, videos, expected):
    frames = np.zeros((3, 120, 160, 3), np.uint8)
    frames[:1] = decode_frames(videos[0])
    assert_same_scores(model.score(frames, frame_rate=3), expected, tolerance=0.02)


def test_model_score_of_features_matches_score(model, videos, features, expected):
    assert {
        name: len(vector) for name, vector in features.items()
    } == RECIPE.add_motion().view_sizes
    assert features.record.frame_count == 1
    assert model.score(features).videos == [str(videos[0])]
    assert model.score({"name": features}).videos == ["name"]
    for video in (features, {"name": features}, dict(features)):
        assert_same_scores(model.score(video), expected)


def test_model_score_of_store_and_matrices_matches_score(model, videos, expected):
    store = eventsift.open_store(videos[0].with_name("store"))
    assert model.score(store).videos == expected.videos
    for video in (store, store.read_views()):
        assert_same_scores(model.score(video), expected, slice(None))


def test_model_score_is_thread_safe(model, videos, expected):
    with ThreadPoolExecutor(4) as executor:
        results = list(executor.map(model.score, videos * 2))
    for index, scores in enumerate(results):
        assert_same_scores(scores, expected, [index % 2])


@pytest.mark.parametrize(
    ("video", "frame_rate", "error", "message"),
    [
        (b"<html>", None, eventsift.NoVideosError, "HTML"),
        ("missing.mp4", None, InputError, "missing.mp4: No such file"),
        (".", None, InputError, "is a directory.*open_store"),
        (io.StringIO("text"), None, InputError, "text mode"),
        (b"content", 25, InputError, "frame_rate is only for an array"),
        ({"vlad": np.ones(3)}, 25, InputError, "frame_rate is only for an array"),
        ({"vlad": np.ones(3)}, None, InputError, r"65536.*but has \{'vlad': \(3,\)"),
        (np.ones((8, 8, 3), np.uint8), None, InputError, r"uint8 of shape \(8, 8, 3\)"),
        (np.ones((1, 8, 8, 3)), None, InputError, "video is float64"),
        (np.ones((1, 8, 8, 3), np.uint8), 0, InputError, "frame_rate must be"),
    ],
)
def test_model_score_rejects_invalid_video(model, video, frame_rate, error, message):
    with pytest.raises(error, match=message):
        model.score(video, frame_rate=frame_rate)


def test_model_score_rejects_features_of_other_recipe(model, features):
    with pytest.raises(eventsift.FormatError, match="different recipes"):
        model.score(replace(features, recipe=replace(RECIPE, weights_fingerprint="other")))


def test_model_close_terminates_decoders(model_path, videos):
    initial_children = set(psutil.Process().children())
    with eventsift.load_model(model_path, workers=1) as model:
        with pytest.raises(eventsift.NoVideosError):
            model.score(b"")
        decoders = set(psutil.Process().children()) - initial_children
    assert decoders
    wait_until(lambda: not any(decoder.is_running() for decoder in decoders))
    with pytest.raises(InputError, match="closed"):
        model.score(videos[0])


def test_model_save_round_trips_and_keeps_other_files(model, model_path, features, tmp_path):
    model.save(tmp_path / "copy")
    assert eventsift.info(tmp_path / "copy") == eventsift.info(model_path)
    scores = eventsift.load_model(tmp_path / "copy").score(features)
    assert_same_scores(scores, model.score(features), tolerance=0)
    (tmp_path / "notes").write_text("text")
    with pytest.raises(InputError, match="is not a model"):
        model.save(tmp_path / "notes")


def test_open_store_maps_names_to_features(store):
    features = eventsift.open_store(store)
    names = sorted(f"/collection/{name}" for name in make_event_layout(3, "cake"))
    assert list(features) == names
    assert names[0] in features and "cake/0.mp4" not in features
    np.testing.assert_array_equal(features[names[4]]["vlad"], features.read_views()["vlad"][4])
    assert features[names[0]] == features[names[0]] != features[names[1]]


@pytest.mark.parametrize("table_kind", ["records", "DataFrame"])
def test_train_and_evaluate_accept_tables_in_memory(store, tmp_path, monkeypatch, table_kind):
    make_table = list if table_kind == "records" else pytest.importorskip("pandas").DataFrame
    monkeypatch.chdir(tmp_path)
    features = eventsift.open_store(store)
    training = eventsift.train(features, labels=make_table(LABELS))
    assert [(e.positives, e.negatives, e.unlabeled) for e in training.events] == [(3, 3, 3)]
    scores = eventsift.score(training.model, features)
    for table in (scores, make_table([row._asdict() for row in scores])):
        evaluation = eventsift.evaluate(table, labels=make_table(LABELS))
        assert (evaluation.mean_average_precision, evaluation.labelled_videos) == (1, 6)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("labels", [None, LABELS], ids=["directories", "records"])
def test_train_on_mapping_matches_store(store, labels):
    features = eventsift.open_store(store)
    mapping = {name.removeprefix("/collection/"): value for name, value in features.items()}
    actual, expected = (eventsift.train(s, labels=labels).model for s in (mapping, store))
    assert_same_scores(actual.score(features), expected.score(features), slice(None))


def test_progress_callback_receives_each_stage(store, tmp_path, capsys):
    updates = []
    model = eventsift.train(store, progress=updates.append).model
    eventsift.score(model, store, progress=updates.append)
    eventsift.merge(store, out=tmp_path / "copy", progress=updates.append)
    final_counts = {each.stage: (each.completed, each.total, each.unit) for each in updates}
    assert final_counts == {
        "Training": (1, 1, "events"),
        "Training on segments": (1, 1, "events"),
        "Scoring": (9, 9, "videos"),
        "Copying": (9, 9, "videos"),
    }
    assert capsys.readouterr().err == ""


def test_cancel_keeps_extracted_videos(videos, tmp_path):
    cancel = Event()

    def cancel_after_first_video(progress):
        if progress.completed:
            cancel.set()

    options = {"out": tmp_path / "store", "workers": 1, "max_frames": 1}
    with pytest.raises(eventsift.CancelledError):
        eventsift.extract(videos, progress=cancel_after_first_video, cancel=cancel, **options)
    assert eventsift.info(tmp_path / "store").videos == 1


@pytest.mark.parametrize("function", [eventsift.train, eventsift.export])
def test_cancel_writes_no_output(store, tmp_path, function):
    cancel = Event()
    with pytest.raises(eventsift.CancelledError):
        function(store, out=tmp_path / "out", progress=lambda _: cancel.set(), cancel=cancel)
    assert os.listdir(tmp_path) == []


def test_model_score_names_accepted_types(model):
    with pytest.raises(ArgumentTypeError, match=r"video must be str, .*bytes.*ndarray.* got int"):
        model.score(3)
