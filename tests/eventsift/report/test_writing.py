import json
import re
import subprocess
import sys

import numpy as np
import pytest

import eventsift
from eventsift import InputError
from eventsift.detection.scoring import Scoring, ScoringRun
from eventsift.detection.segment_scoring import Timeline
from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.store.schema import VideoRecord
from eventsift.extraction.workers.client import DecoderClient
from eventsift.formats.intervals import Detection
from eventsift.progress import Monitor
from eventsift.report import content
from eventsift.report.results import WHOLE_VIDEO
from eventsift.report.writing import read_report_labels, write_report
from tests.support.scenes import EVENTS, get_trained_model, write_scenes


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return get_trained_model(tmp_path_factory.getbasetemp())


def read_page_data(report_path):
    return json.loads(re.search(r'id="data">([^<]*)</script>', report_path.read_text())[1])


def make_run(video_count, *, detections=(), timelines=None):
    """Return a run with random scores, of videos whose files do not exist."""
    records = [
        VideoRecord("/missing/", f"{i}.mp4", duration_seconds=9.0) for i in range(video_count)
    ]
    values = np.random.default_rng(0).random((video_count, 2))
    names = [record.name for record in records]
    scoring = Scoring(
        names, EVENTS, values, values > 0.5, [], list(detections), [None] * video_count
    )
    return ScoringRun(scoring, records, lambda _: timelines or {})


def test_report_thumbnails_show_event(model_path, tmp_path):
    video = write_scenes(tmp_path / "a.mp4", ("none", 4), ("stripes", 3), ("checks", 3), seed=30)
    eventsift.score(model_path, video, report=tmp_path / "r.html")
    events = read_page_data(tmp_path / "r.html")["events"]
    for event, (start, end) in zip(events, [(7, 10), (4, 7)], strict=True):
        (item,) = event["items"].values()
        assert start < item["thumbnails"][0]["seconds"] < end
        assert start < max(item["timeline"], key=lambda point: point[1])[0] < end


def test_report_decodes_only_listed_videos(model_path, tmp_path, monkeypatch):
    read, paths = DecoderClient.read, set()

    def record_read(decoder, path, *args, **kwargs):
        paths.add(path)
        return read(decoder, path, *args, **kwargs)

    monkeypatch.setattr(DecoderClient, "read", record_read)
    monkeypatch.setattr(content, "MAX_EVENT_RESULTS", 1)
    store = model_path.with_name("model.store")
    eventsift.score(model_path, store, report=tmp_path / "r.html")
    events = read_page_data(tmp_path / "r.html")["events"]
    items = [item for event in events for item in event["items"].values()]
    assert paths == {item["path"] for item in items}
    assert [bool(item["thumbnails"]) for item in items] == [True, True]


def test_write_report_keeps_intervals_and_timeline_of_missing_file(model_path, tmp_path):
    detection = Detection("/missing/0.mp4", "stripes", 0.9, True, 3.0, 9.0, 6.0)
    timeline = Timeline(np.array([0.0, 3]), np.array([3.0, 9]), np.array([[0, 0.1], [0, 0.9]]))
    run = make_run(1, detections=[detection], timelines={0: timeline})
    write_report(tmp_path / "r.html", eventsift.load_model(model_path), run, [], None, Monitor())
    checks, stripes = read_page_data(tmp_path / "r.html")["events"]
    (item,) = stripes["items"].values()
    assert (item["interval"], item["thumbnails"]) == ([3, 9], [])
    assert item["timeline"] == [[1.5, 0.1], [6, 0.9]]
    assert checks["result_count"] == 0


def test_write_report_bounds_page_size_and_evaluates_all_labels(model_path, tmp_path):
    run = make_run(100_000)
    worst_videos = [row.video for row in run.scoring.ranked("checks")][:-5:-1]
    rows = [(video, index % 2) for index, video in enumerate(worst_videos)] + [("unscored.mp4", 1)]
    table = ({"video": video, "event": "checks", "label": label} for video, label in rows)
    labels, model = read_report_labels(table, run.scoring.videos), eventsift.load_model(model_path)
    write_report(tmp_path / "r.html", model, run, labels, None, Monitor())
    assert (tmp_path / "r.html").stat().st_size < 200_000
    checks, stripes = read_page_data(tmp_path / "r.html")["events"]
    assert checks["metrics"]["curve"] == [[0.3333, 1], [0.6667, 0.6667]]
    assert stripes["metrics"] is None


@pytest.mark.parametrize(
    ("interval", "expected"), [(WHOLE_VIDEO, "0ee931cfe1be3aa6"), ((4.0, 7.5), "a009c2c70fcd2f49")]
)
def test_compute_annotation_id_matches_release_0_1(interval, expected):
    record = VideoRecord("/", "a.mp4", FileIdentity(FileStat(1, 1), "0123abcd"))
    assert content.compute_annotation_id(record, "A  Café’s Show.", interval) == expected


def test_report_does_not_overwrite_other_files(model_path, tmp_path):
    store, report = model_path.with_name("model.store"), tmp_path / "r.html"
    report.write_text("<!doctype html>\n<p>Another page")
    with pytest.raises(InputError, match="not a report"):
        eventsift.score(model_path, store, out=tmp_path / "out.csv", report=report)
    assert list(tmp_path.iterdir()) == [report]
    assert "Another page" in report.read_text()
    with pytest.raises(InputError, match="name of its own"):
        eventsift.score(model_path, store, out=tmp_path / "both", report=tmp_path / "both")


def test_report_rejects_unusable_labels_before_scoring(model_path, tmp_path):
    video, labels = write_scenes(tmp_path / "a.mp4", ("none", 1)), tmp_path / "labels.csv"
    labels.write_text("video,event\nother.mp4,checks\n")
    with pytest.raises(InputError, match="No label matches"):
        eventsift.score(model_path, video, out=tmp_path / "o", report=tmp_path / "r", labels=labels)
    with pytest.raises(InputError, match="is for --report"):
        eventsift.score(model_path, video, out=tmp_path / "o", labels=labels)
    assert sorted(tmp_path.iterdir()) == [video, labels]


def test_scoring_store_and_importing_report_load_no_torch(model_path):
    program = (
        "import eventsift, sys; eventsift.score(*sys.argv[1:]); print(*sys.modules);"
        "import eventsift.report.writing; print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, model_path, model_path.with_name("model.store")]
    lines = subprocess.check_output(command, text=True).splitlines()
    after_scoring, after_import = (set(line.split()) for line in lines)
    assert "eventsift.report.writing" in after_import - after_scoring
    assert not {"torch", "av"} & after_import
