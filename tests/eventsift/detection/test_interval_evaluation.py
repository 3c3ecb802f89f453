import math
from fractions import Fraction

import av
import numpy as np
import pytest
from typer.testing import CliRunner

from eventsift import evaluate
from eventsift.cli import app
from eventsift.detection.interval_evaluation import compute_interval_ap
from eventsift.formats.intervals import INTERVAL_COLUMNS, Detection
from eventsift.sources.durations import read_duration


def make_detection(video, score, start, end, event="dog"):
    return Detection(video, event, score, score > 0.5, start, end, start)


def evaluate_intervals(detections, *labels):
    scores = [dict(zip(INTERVAL_COLUMNS, row, strict=False)) for row in detections]
    columns = "video", "event", "start", "end"
    return evaluate(scores, labels=[dict(zip(columns, x, strict=False)) for x in labels])


def write_video(path, seconds):
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg2video", rate=25, width=16, height=16)
        for index in range(25 * seconds):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts, frame.time_base = index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)


@pytest.mark.parametrize(("threshold", "expected"), [(0.3, 2.5 / 4), (0.5, 1.5 / 4), (0.7, 1 / 4)])
def test_compute_interval_ap_matches_hand_computed_value(threshold, expected):
    truth = {"a": [(0, 10), (20, 30)], "b": [(0.1, 1.1), (50, 60)]}
    detections = [
        make_detection("a", 0.9, 0, 10),  # IoU 1
        make_detection("a", 0.8, 1, 10),  # a duplicate
        make_detection("b", 0.7, 0.1, 0.4),  # IoU 0.3: precision 2/3, interpolated to 3/4
        make_detection("a", 0.6, 20, 25),  # IoU 0.5
        make_detection("unlabeled", 1.0, 0, 10),
    ]
    assert compute_interval_ap(detections, truth, threshold) == pytest.approx(expected)


def test_compute_interval_ap_handles_ties_and_no_detections():
    truth = {"a": [(0, 10)]}
    detections = [make_detection("a", 0.9, 0, 10), make_detection("a", 0.9, 30, 40)]
    assert compute_interval_ap(detections, truth, 0.5) == 0.5
    assert compute_interval_ap([], truth, 0.5) == 0


def test_evaluate_selects_videos_with_known_times():
    detections = [make_detection(video, 0.9, 0, 10) for video in "abcde"]
    detections += [make_detection("a", 0.2, 20, 30, event="DOG")]
    labels = [("a", "dog", 0, 10), ("a", "dog", 20, 30), ("missing", "dog", 0, 5)]
    labels += [("b", "background"), ("c", "cat", 0, 5), ("d", "dog")]
    (dog,) = evaluate_intervals(detections, *labels).intervals.events
    assert (dog.occurrences, dog.false_alarms, dog.recall) == (3, 2, 1 / 3)
    assert dog.average_precision["0.5"] == pytest.approx((1 / 2 + 1 / 2) / 3)
    assert math.isnan(dog.false_alarms_per_hour)


def test_evaluate_has_no_interval_metrics_without_label_times():
    assert evaluate_intervals([make_detection("a", 0.9, 0, 1)], ("a", "dog")).intervals is None


def test_evaluate_reads_durations_from_containers(tmp_path):
    first, second = write_video(tmp_path / "a.mp4", 4), write_video(tmp_path / "b.mkv", 2)
    labels = (first, "dog", 0, 1), (second, "background")

    def get_rate(end):
        detections = [make_detection(first, 0.9, 0, 1), make_detection(second, 0.8, 0, end)]
        return evaluate_intervals(detections, *labels).intervals.false_alarms_per_hour

    assert get_rate(end=1) == pytest.approx(3600 / 6, rel=0.02)
    assert math.isnan(get_rate(end=30))  # The file is not the one that was scored.
    assert read_duration(write_video(tmp_path / "c.ts", 1)) is None


def test_evaluate_command_reports_wrong_intervals(tmp_path):
    scores, labels = tmp_path / "scores.csv", tmp_path / "labels.csv"
    scores.write_text(",".join(INTERVAL_COLUMNS) + "\na,dog,0.9,true,50,60\nb,dog,0.1,false,0,9\n")
    labels.write_text("video,event,start,end\na,dog,0,10\nb,background\n")
    output = CliRunner().invoke(app, ["evaluate", str(scores), "--labels", str(labels)]).output
    assert "Temporal mAP 0.0 at IoU 0.3" in output
    assert "duration is unknown" in output
    assert "mAP 100" not in output
