"""Training, scoring and searching on stored segments, with no video file at hand."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import eventsift
from tests.support.segments import make_features, write_store

OCCURRENCES = {"brief": [(100, 106)], "long": [(40, 100)], "twice": [(10, 18), (150, 160)]}
NEGATIVE_COUNT = 8


def make_label(video, is_positive, start_seconds=None, end_seconds=None):
    times = {"start_seconds": start_seconds, "end_seconds": end_seconds}
    return {"video": video, "event": "event", "label": is_positive} | times


def make_training_data(kind):
    """Return features and labels, with positives and negatives of the `kind` that it names."""
    rng, features, labels = np.random.default_rng(0), {}, []
    for index in range(8):
        start = 8 * index + 8
        is_trimmed = kind.startswith("trimmed")
        features[f"p{index}"] = (
            make_features(rng, 8, [(0, 8)])
            if is_trimmed
            else make_features(rng, 96, [(start, start + 8)])
        )
        times = (start, start + 8) if kind == "intervals" else ()
        labels.append(make_label(f"p{index}", True, *times))
    for index in range(60 if kind == "trimmed" else 10):
        features[f"n{index}"] = make_features(rng, 8 if kind == "trimmed" else 96)
        labels.append(make_label(f"n{index}", False))
    return features, labels


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    rng = np.random.default_rng(1)
    intervals = OCCURRENCES | {f"none{index}": [] for index in range(NEGATIVE_COUNT)}
    features = {name: make_features(rng, 200, times) for name, times in intervals.items()}
    return write_store(tmp_path_factory.mktemp("untrimmed") / "store", features)


@pytest.fixture(scope="module")
def model():
    features, labels = make_training_data("trimmed")
    return eventsift.train(features, labels=labels).model


def get_detected_times(scoring):
    """Return the detected intervals by video, rounded to the edges of segments."""
    times = {}
    for row in sorted(scoring.stretches, key=lambda row: row.start_seconds):
        if row.detected:
            name = row.video.removeprefix("/collection/")
            times.setdefault(name, []).append(
                (2 * round(row.start_seconds / 2), 2 * round(row.end_seconds / 2))
            )
    return times


@pytest.mark.parametrize(
    "kind", ["trimmed", "trimmed with long negatives", "intervals", "whole videos"]
)
def test_train_detects_events_in_long_videos(kind, store, tmp_path):
    features, labels = make_training_data(kind)
    source = write_store(tmp_path / "store", features, root="/training/")
    (event,) = eventsift.train(source, labels=labels, out=tmp_path / "model").events
    assert event.positives == 8
    scores = eventsift.score(tmp_path / "model", store)
    has_event = np.array(["none" not in name for name in scores.videos])
    assert scores.values[has_event].min() > scores.values[~has_event].max()
    assert scores.detected[has_event].all()
    assert scores.detected[~has_event].sum() <= 1


@pytest.mark.parametrize("interval", [(0, 60), (10, 40)])
def test_train_detects_event_that_fills_much_of_long_positives(interval):
    rng = np.random.default_rng(2)
    features = {f"p{index}": make_features(rng, 60, [interval]) for index in range(6)}
    features |= {f"n{index}": make_features(rng, 60) for index in range(12)}
    labels = [make_label(name, name.startswith("p")) for name in features]
    model = eventsift.train(features, labels=labels).model
    assert model.score(make_features(rng, 60, [interval])).detected.all()
    assert not model.score(make_features(rng, 60)).detected.any()


def test_train_uses_remainder_of_video_as_background(store):
    features = {"only": make_features(np.random.default_rng(2), 400, [(20, 28), (300, 308)])}
    labels = [make_label("only", True, 20, 28), make_label("only", True, 300, 308)]
    ranked = eventsift.score(eventsift.train(features, labels=labels).model, store).ranked(top=3)
    assert {row.video for row in ranked} == {f"/collection/{name}" for name in OCCURRENCES}


def test_train_skips_interval_after_end_of_video(caplog):
    features, labels = make_training_data("intervals")
    labels.append(make_label("p0", True, 500, 510))
    assert eventsift.train(features, labels=labels).events[0].positives == 8
    assert "ends at 96 s" in caplog.text


def test_score_of_clip_uses_whole_video_vector(model):
    clip = make_features(np.random.default_rng(3), 8, [(0, 8)])
    assert model.score(clip).values == model.score(replace(clip, segments=None)).values


def test_score_ignores_frame_count(model):
    video = make_features(np.random.default_rng(3), 24, [(0, 8)])
    dense = replace(video, record=video.record._replace(frame_count=240))
    assert model.score(video).values == model.score(dense).values


def test_score_of_hour_keeps_event_and_raises_no_false_alarm(model):
    rng = np.random.default_rng(4)
    assert model.score(make_features(rng, 3600, [(1800, 1808)])).detected.all()
    assert not model.score(make_features(rng, 3600)).detected.any()


def test_score_warns_of_long_videos_without_segments(model, caplog):
    video = replace(make_features(np.random.default_rng(3), 200), segments=None)
    eventsift.score(model, {"old": video})
    assert "no segments" in caplog.text


def test_intervals_have_any_length(model, store):
    scoring = eventsift.score(model, store, intervals=True)
    assert get_detected_times(scoring) == OCCURRENCES
    assert {row.video for row in scoring.stretches} == set(scoring.videos)
    np.testing.assert_allclose(scoring.values, eventsift.score(model, store).values)


def test_window_uses_stored_segments(model, store):
    times = get_detected_times(eventsift.score(model, store, window=4, threshold=0.6))
    for name, expected in OCCURRENCES.items():
        for interval in expected:
            assert any(np.allclose(actual, interval, atol=2) for actual in times[name])


def test_window_finer_than_segments_needs_video_files(model, store):
    with pytest.raises(eventsift.NoVideosError):
        eventsift.score(model, store, window=1)


def test_intervals_reject_model_without_segment_detectors(model, store):
    with pytest.raises(eventsift.InputError, match="Train it again"):
        eventsift.score(replace(model, segment_detectors=None), store, intervals=True)


@pytest.mark.parametrize("format", ["csv", "activitynet"])
def test_evaluate_reads_written_intervals(model, store, tmp_path, format):
    output = tmp_path / {"csv": "intervals.csv", "activitynet": "intervals.json"}[format]
    eventsift.score(model, store, intervals=True, format=format, out=output)
    labels = [make_label(name, True, *x) for name, times in OCCURRENCES.items() for x in times]
    shifted = [make_label(x["video"], True, 170, 180) for x in labels]
    assert eventsift.evaluate(output, labels=labels).intervals.mean_average_precision["0.7"] == 1
    assert eventsift.evaluate(output, labels=shifted).intervals.mean_average_precision["0.3"] < 0.1


def test_score_writes_track_for_each_video(model, store, tmp_path):
    eventsift.score(model, store, format="vtt", out=tmp_path / "tracks")
    (track,) = (tmp_path / "tracks").glob("brief*")
    assert re.search(r"01:(39|40).\d+ --> 00:01:(45|46)", track.read_text())


def test_report_takes_timelines_from_store(model, store, tmp_path):
    eventsift.score(model, store, report=tmp_path / "report.html")
    assert json.dumps("timeline") + ":[[" in (tmp_path / "report.html").read_text()


def test_search_returns_moments(tmp_path):
    rng = np.random.default_rng(5)
    features = {name: make_features(rng, 200, times) for name, times in OCCURRENCES.items()}
    features |= {f"other{index}": make_features(rng, 8) for index in range(30)}
    store = write_store(tmp_path / "store", features | {"query": make_features(rng, 8, [(0, 8)])})
    output = tmp_path / "labels.csv"
    first, *moments = eventsift.search(store, like="/collection/query", top=5, out=output).matches
    assert (first.video, first.start_seconds) == ("/collection/query", None)
    for match in moments:
        expected = OCCURRENCES[match.video.removeprefix("/collection/")]
        assert any(max(match.start_seconds, a) < min(match.end_seconds, b) for a, b in expected)
    assert eventsift.train(store, labels=output).events[0].positives == 5


@pytest.mark.parametrize("copy_store", [eventsift.merge, eventsift.compress, eventsift.extract])
def test_copied_store_keeps_segments(model, store, tmp_path, copy_store):
    rng = np.random.default_rng(6)
    clips = write_store(tmp_path / "clips", {f"c{n}": make_features(rng, 8) for n in range(12)})
    copy_store([store, clips], out=tmp_path / "copy")
    assert eventsift.info(tmp_path / "copy").segments == eventsift.info(store).segments + 48
    times = get_detected_times(eventsift.score(model, tmp_path / "copy", intervals=True))
    assert {name: times[name] for name in OCCURRENCES} == OCCURRENCES


@pytest.mark.parametrize("order", [1, -1])
def test_merge_prefers_row_with_segments(tmp_path, order):
    video = make_features(np.random.default_rng(7), 60)
    old = replace(video, segments=None, record=video.record._replace(max_frames=120))
    stores = [write_store(tmp_path / name, {"a": x}) for name, x in (("old", old), ("new", video))]
    first, second = stores[::order]
    eventsift.merge([first, second], out=tmp_path / "merged")
    eventsift.merge(first, out=second)
    assert [eventsift.info(path).segments for path in (tmp_path / "merged", second)] == [30, 30]


def test_window_has_same_length_with_unsampled_segments(model):
    video = make_features(np.random.default_rng(8), 200, [(100, 140)])
    starts, ends, views = vars(video.segments).values()
    sparse = type(video.segments)(starts[::2], ends[::2], {k: v[::2] for k, v in views.items()})
    scoring = eventsift.score(
        model, {"a": replace(video, segments=sparse)}, window=8, threshold=0.6
    )
    np.testing.assert_allclose(get_detected_times(scoring)["a"], [(100, 140)], atol=4)


def test_export_writes_segments(store, tmp_path):
    with np.load(eventsift.export(store, out=tmp_path / "features.npz")) as arrays:
        rows = arrays["segment_video"] == arrays["video"].tolist().index("/collection/brief")
        expected = eventsift.open_store(store)["/collection/brief"].segments
        np.testing.assert_array_equal(arrays["segment_start_seconds"][rows], expected.start_seconds)
        peaks = expected.views["peaks"] / np.linalg.norm(expected.views["peaks"], axis=1)[:, None]
        np.testing.assert_allclose(arrays["segment_peaks"][rows], peaks, atol=1e-6)
