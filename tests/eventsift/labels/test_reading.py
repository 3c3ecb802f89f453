"""In-memory tables go through the same checks as files."""

from pathlib import Path

import numpy as np
import pytest

from eventsift import InputError, evaluate
from eventsift.labels.events import read_events
from eventsift.labels.reading import read_labels

RECORDS = [
    {"video": Path("a.mp4"), "event": ["dog", "cat"], "label": True, "start": 1.5, "end": 3},
    {"video": 7, "event": None, "label": np.False_, "start": float("nan")},
]
EXPECTED = [
    ("a.mp4", "dog", True, 1.5, 3, "labels[0]"),
    ("a.mp4", "cat", True, 1.5, 3, "labels[0]"),
    ("7", None, False, None, None, "labels[1]"),
]


def read_fields(source):
    labels = read_labels(source)
    return [
        (x.video, x.event, x.positive, x.start_seconds, x.end_seconds, x.origin) for x in labels
    ]


@pytest.mark.parametrize("container", [list, iter])
def test_read_labels_accepts_records(container):
    assert read_fields(container(RECORDS)) == EXPECTED


def test_read_labels_accepts_data_frame():
    frame = pytest.importorskip("pandas").DataFrame(RECORDS)
    assert read_fields(frame) == EXPECTED
    assert read_fields(frame.convert_dtypes().set_index("video")) == EXPECTED


def test_read_labels_mixes_files_and_records(tmp_path):
    (tmp_path / "labels.csv").write_text("video,event\nb,bird\n")
    labels = read_labels([tmp_path / "labels.csv", RECORDS])
    assert [label.event for label in labels] == ["bird", "dog", "cat", None]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (3, "labels must be a path, a pandas DataFrame or an iterable of mappings.*got int"),
        ({"a.mp4": "dog"}, "labels must be .* got dict"),
        ([("a.mp4", "dog")], "labels must be .* got list of tuple"),
        ([None], r"labels\[0\] must be .* got NoneType"),
        ([{"video": "a"}], "labels: no column named event"),
        ([{"video": "a", "event": float("nan")}], r"labels\[0\]: event is empty"),
        ([{"video": "a", "event": "dog", "t0": 1, "t1": 2}], "labels: .* looks like intervals"),
    ],
)
def test_read_labels_rejects_invalid_argument(labels, message):
    with pytest.raises(InputError, match=message):
        read_labels(labels)


def test_read_events_rejects_wrong_type():
    with pytest.raises(InputError, match=r"events must be a path.* got dict"):
        read_events({"dog": "barks"})


def test_evaluate_accepts_records_for_every_table():
    scores = [
        {"video": video, "event": "E1", "score": score, "detected": score > 0.5}
        for video, score in [("/v/a.mp4", 0.25), ("/v/b.mp4", np.float32(0.75))]
    ]
    labels = [{"video": "a", "event": "parade"}, {"video": "b", "event": "background"}]
    result = evaluate(scores, labels=labels, events=[{"event": "E1", "description": "Parade"}])
    assert (result.mean_average_precision, result.events[0].detected) == (0.5, 1)
