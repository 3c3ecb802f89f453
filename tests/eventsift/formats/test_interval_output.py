import json

import av
import pytest

from eventsift import InputError, evaluate
from eventsift.formats.activitynet import read_activitynet_results
from eventsift.formats.interval_output import check_interval_output, write_interval_output
from eventsift.formats.intervals import Detection, read_intervals
from eventsift.formats.webvtt import get_track_paths
from eventsift.labels.reading import read_labels

VIDEO = "/v/v_-abcdefghij.mp4"
EVENT = '=<b>"a;b" --> &\n\n足'
DETECTIONS = [
    Detection(VIDEO, EVENT, 0.9, True, 3661.5, 3670.5, 3666.0),
    Detection(VIDEO, "dog", 0.8, True, 1.0, 3.0, 2.0),
    Detection(VIDEO, "dog", 0.1, False, 5.0, 7.0, 6.0),
]
DURATIONS = {VIDEO: 7200.0}


def write_output(path, format, durations=DURATIONS):
    path = check_interval_output(path, format, list(durations))
    write_interval_output(path, format, DETECTIONS, durations)
    return path


def test_csv_round_trips(tmp_path):
    assert read_intervals(write_output(tmp_path / "a.csv", "csv")) == DETECTIONS


def test_activitynet_round_trips(tmp_path):
    durations = DURATIONS | {"/v/x/1.mp4": float("nan"), "/v/y/1.mp4": 2.0}
    path = write_output(tmp_path / "a.json", "activitynet", durations)
    document = json.loads(path.read_text())
    assert {"version", "external_data"} <= document.keys()
    assert list(document["results"]) == ["-abcdefghij", "/v/x/1.mp4", "/v/y/1.mp4"]
    assert document["results"]["-abcdefghij"][1]["segment"] == [1, 3]
    scores = read_activitynet_results(path)
    assert (scores.stretches, scores.durations_seconds) == (DETECTIONS, [7200, None, 2])
    assert [label.interval for label in read_labels(path)] == [(3661.5, 3670.5), (1, 3)]


def test_evaluate_uses_activitynet_durations(tmp_path):
    labels = [{"video": VIDEO, "event": "dog", "start": 5, "end": 7}]
    result = evaluate(write_output(tmp_path / "a.json", "activitynet"), labels=labels).intervals
    assert (result.mean_average_precision["0.7"], result.false_alarms_per_hour) == (0.5, 0.5)


def test_webvtt_has_escaped_cues_in_time_order(tmp_path):
    path = write_output(tmp_path / "a.vtt", "vtt")
    with av.open(path) as container:
        cues = [(x.pts, x.duration, bytes(x).decode()) for x in container.demux() if x.size]
    assert cues == [
        (1000, 2000, "dog (0.80)"),
        (3661500, 9000, '=&lt;b&gt;"a;b" --&gt; &amp;\\n\\n足 (0.90)'),
    ]


def test_webvtt_writes_track_for_each_video(tmp_path):
    durations = DURATIONS | {"/v/x/1.mp4": None}
    write_output(tmp_path / "tracks", "vtt", durations)
    assert "dog" in (tmp_path / "tracks/v_-abcdefghij.vtt").read_text()
    assert "-->" not in (tmp_path / "tracks/x/1.vtt").read_text()
    with pytest.raises(InputError, match="Pass a directory"):
        write_output(tmp_path / "a.vtt", "vtt", durations)


def test_get_track_paths_gives_unique_contained_names(tmp_path):
    keys = ["../../a.mp4", "a.mp4", "A.mov", "x//a.mp4", "x/a.mp4", "足" * 200, "足" * 201]
    paths = get_track_paths(tmp_path, [f"s3://bucket/{key}" for key in keys]).values()
    assert len({str(path).lower() for path in paths}) == len(keys)
    assert all(path.resolve().is_relative_to(tmp_path) for path in paths)
    assert max(len(path.name.encode()) for path in paths) < 230


@pytest.mark.parametrize(("name", "format"), [("a.json", "activitynet"), ("a.vtt", "vtt")])
def test_check_interval_output_protects_edited_file(tmp_path, name, format):
    write_output(tmp_path / name, format)
    path = write_output(tmp_path / name, format)
    path.write_bytes(path.read_bytes().replace(b"dog", b"cat"))
    with pytest.raises(InputError, match="exists and is not"):
        write_output(path, format)


def test_read_intervals_rejects_ambiguous_thousands(tmp_path):
    header = "video;event;score;detected;start_seconds;end_seconds\n"
    (tmp_path / "a.csv").write_text(header + "a;dog;0,5;true;1,000;2,400\n")
    assert read_intervals(tmp_path / "a.csv")[0].end_seconds == 2.4
    (tmp_path / "a.csv").write_text(header + "a;dog;0.5;true;1,000;2,400\n")
    with pytest.raises(InputError, match="ambiguous"):
        read_intervals(tmp_path / "a.csv")
