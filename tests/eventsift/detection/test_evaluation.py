import math
from dataclasses import astuple

import numpy as np
import pytest
from typer.testing import CliRunner

from eventsift import evaluate
from eventsift.cli import app
from eventsift.errors import InputError
from eventsift.formats.scores import Scores, write_scores
from tests.eventsift.formats.table_files import write_text

NAMES = ["Dog/a.mp4", "background/b.mp4", "Dog/c.mp4", "cat/d.mp4", "unlabeled/e.mp4"]
VALUES = np.array([[0.9, 0.1], [0.8, 0.2], [0.4, 0.3], [0.1, 0.7], [0.99, 0.99]])


@pytest.fixture
def scores(tmp_path):
    videos = [str(tmp_path / "test" / name) for name in NAMES]
    return Scores(videos, ["dog", "cat"], VALUES, VALUES > 0.5)


@pytest.fixture
def evaluate_rows(tmp_path, scores):
    header = "video,event,label,start_seconds,end_seconds\n"
    return lambda rows: evaluate(scores, labels=write_text(tmp_path / "labels.csv", header + rows))


@pytest.mark.parametrize("directory", ["test", "moved"])
def test_evaluate_reads_scores_file_and_directory(tmp_path, scores, directory):
    for name in NAMES:
        (tmp_path / directory / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / directory / name).touch()
    with (tmp_path / "scores.csv").open("wb") as file:
        write_scores(file, scores)
    result = evaluate(tmp_path / "scores.csv", labels=tmp_path / directory)
    assert [astuple(event)[:8] for event in result.events] == [
        ("dog", pytest.approx(5 / 6), 0.5, 0.5, 2, 2, 2, 0),
        ("cat", 1.0, 1.0, 1.0, 1, 3, 1, 0),
    ]
    assert result.mean_average_precision == pytest.approx(11 / 12)
    assert (result.labelled_videos, result.unlabeled_videos) == (4, 1)


def test_evaluate_counts_unscored_positive_once(evaluate_rows):
    result = evaluate_rows("a,dog,1\nb,,0\ngone.mp4,dog,1,0,5\ngone.mp4,dog,1,7,9\n")
    dog = result.events[0]
    assert (dog.average_precision, dog.recall, dog.unscored_positives) == (0.5, 0.5, 1)
    assert result.unmatched_labels[0].endswith('labels.csv, row 4: "gone.mp4"')


def test_evaluate_counts_missing_row_as_miss(tmp_path):
    rows = "video,event,score,detected\na,dog,0.9,true\nb,cat,0.9,true\nc,dog,0.1,no\n"
    labels = write_text(tmp_path / "labels.csv", "video,event\na,dog\nb,dog\nc,cat\n")
    dog, _ = evaluate(write_text(tmp_path / "s.csv", rows), labels=[labels]).events
    assert (dog.average_precision, dog.unscored_positives) == (0.5, 1)


def test_evaluate_limits_negative_to_its_event_and_interval(evaluate_rows):
    dog, cat = evaluate_rows("c,dog,1\nb,cat,0\na,dog,0,0,5\n").events
    assert dog.negatives == 0
    assert cat.negatives == 2


def test_evaluate_allows_overlapping_events(evaluate_rows):
    dog, cat = evaluate_rows("a,dog,1\na,cat,1\nd,cat,1\n").events
    assert (dog.positives, dog.negatives, cat.positives, cat.negatives) == (1, 1, 2, 0)


def test_evaluate_excludes_unmeasured_events_from_mean(evaluate_rows):
    result = evaluate_rows("c,dog,1\nb,bird,1\n")
    assert math.isnan(result.events[1].average_precision)
    assert result.mean_average_precision == 0.5
    assert result.unscored_events == ["bird"]


def test_evaluate_ranks_negatives_first_in_ties(tmp_path):
    tied = Scores(["/a.mp4", "/b.mp4"], ["dog"], np.ones((2, 1)), np.ones((2, 1), bool))
    labels = write_text(tmp_path / "labels.csv", "video,event\na,dog\nb,background\n")
    assert evaluate(tied, labels=labels).mean_average_precision == 0.5


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("x,dog,1", "No label matches a scored video"),
        ("a,dgo,1", "Scored: dog, cat. Labeled: dgo"),
        ("a,dog,1\ngone,dog,1\ngone,dog,0", "row 3: .* negative in .*row 4"),
    ],
)
def test_evaluate_rejects_unusable_labels(evaluate_rows, rows, message):
    with pytest.raises(InputError, match=message):
        evaluate_rows(rows)


def test_evaluate_limits_positive_interval_to_its_event(evaluate_rows):
    dog, cat = evaluate_rows("a,dog,1,0,5\nd,cat,1\nb,,0\n").events
    assert (dog.positives, dog.negatives, cat.positives, cat.negatives) == (1, 2, 1, 1)


def test_evaluate_gives_no_ap_without_negatives(evaluate_rows, caplog):
    result = evaluate_rows("a,dog,1\nc,dog,1\n")
    assert math.isnan(result.mean_average_precision)
    assert math.isnan(result.events[0].precision)
    assert result.events[0].recall == 0.5
    assert "No AP or precision for dog: no scored video is a negative" in caplog.text
    assert evaluate_rows("a,dog,1\nd,cat,1,0,5\n").mean_average_precision == 1


def test_evaluate_command_omits_trecvid_metrics(tmp_path):
    scores = write_text(tmp_path / "s.csv", "video,event,score,detected\na,dog,1,1\nb,dog,0,0\n")
    labels = write_text(tmp_path / "labels.csv", "video,event\na,dog\nb,background\n")
    output = CliRunner().invoke(app, ["evaluate", str(scores), "--labels", str(labels)]).output
    assert "mAP 100.0" in output
    assert "NDC" not in output
