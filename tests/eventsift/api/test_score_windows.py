import csv
import math
import shutil
from dataclasses import replace

import pytest

import eventsift
from eventsift import InputError, NoVideosError
from tests.eventsift.formats.table_files import read_scores
from tests.support.scenes import get_trained_model, write_scenes


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A model without segment detectors, as in format version 1, whose windows are decoded."""
    path = get_trained_model(tmp_path_factory.getbasetemp())
    with replace(eventsift.load_model(path), segment_detectors=None) as model:
        yield model


@pytest.fixture(scope="module")
def long_video(tmp_path_factory):
    scenes = [("none", 4), ("stripes", 5), ("none", 6), ("checks", 6), ("none", 3), ("stripes", 5)]
    return write_scenes(tmp_path_factory.mktemp("windows") / "=a, b.mp4", *scenes, seed=50)


@pytest.fixture(scope="module")
def scoring(model, long_video):
    return eventsift.score(
        model, long_video, out=long_video.with_name("out.csv"), window=2, workers=1
    )


def test_score_window_detects_each_occurrence_once(scoring):
    detections = sorted((s.event, *s[4:6]) for s in scoring.stretches if s.detected)
    assert [event for event, *_ in detections] == ["checks", "stripes", "stripes"]
    times = [seconds for _, *interval in detections for seconds in interval]
    assert times == pytest.approx([15, 21, 4, 9, 24, 29], abs=1)


def test_score_window_caches_segments_of_raw_video(tmp_path_factory, tmp_path):
    model = get_trained_model(tmp_path_factory.getbasetemp())
    video = write_scenes(tmp_path / "a.mp4", ("none", 2), ("stripes", 4), ("none", 2), seed=50)
    first = eventsift.score(model, video, out=tmp_path / "out.csv", window=2)
    assert [(s.event, *s[4:6]) for s in first.stretches if s.detected] == [("stripes", 2, 6)]
    video.unlink()
    assert eventsift.score(model, tmp_path / "out.csv.store", window=2).stretches == first.stretches


def test_score_window_writes_intervals_that_evaluate_reads(scoring, long_video, tmp_path):
    out = long_video.with_name("out.csv")
    header, *rows = csv.reader(out.read_text().splitlines())
    assert header == ["video", "event", "score", "detected", "start_seconds", "end_seconds"]
    assert [(v, e, float(s), d == "true", float(a), float(b)) for v, e, s, d, a, b in rows] == [
        row[:6] for row in scoring.stretches
    ]
    assert sorted(path.name for path in long_video.parent.iterdir()) == [long_video.name, "out.csv"]
    assert read_scores(out).values.tolist() == scoring.values.tolist()
    labels = tmp_path / "labels.csv"
    labels.write_text(f'video,event\n"{long_video}",stripes\n')
    evaluation = eventsift.evaluate(out, labels=labels)
    assert [e.recall for e in evaluation.events if e.event == "stripes"] == [1]
    assert math.isnan(evaluation.mean_average_precision)  # There is no negative.


def test_score_window_reads_paths_of_store_and_reports_failures(model, tmp_path):
    videos = tmp_path / "videos"
    kept = write_scenes(videos / "kept.mp4", ("stripes", 3), seed=70)
    shutil.copy(kept, videos / "missing.mp4")
    (videos / "text.mp4").write_text("no video")
    whole_video_scoring = eventsift.score(model, videos, out=tmp_path / "out.csv")
    (videos / "missing.mp4").unlink()
    scoring = eventsift.score(
        model, tmp_path / "out.csv.store", out=tmp_path / "out.csv", window=10
    )
    assert [failure.video for failure in scoring.failed] == [
        str(videos / name) for name in ("missing.mp4", "text.mp4")
    ]
    assert "No such file" in scoring.failed[0].cause
    assert [(row.event, row.detected, *row[4:6]) for row in scoring.stretches] == [
        ("checks", False, 0, 3),
        ("stripes", True, 0, 3),
    ]
    assert scoring.values[0] == pytest.approx(whole_video_scoring.values[1], abs=1e-3)


def test_score_window_writes_nothing_without_readable_video(model, tmp_path):
    (tmp_path / "text.mp4").write_text("no video")
    with pytest.raises(NoVideosError):
        eventsift.score(model, tmp_path, out=tmp_path / "out.csv", window=2)
    assert [path.name for path in tmp_path.iterdir()] == ["text.mp4"]


@pytest.mark.parametrize("option", [{"max_frames": 10}, {"store": "vectors"}])
def test_score_window_rejects_inapplicable_options(model, long_video, option):
    with pytest.raises(InputError, match="--window"):
        eventsift.score(model, long_video, window=2, **option)
