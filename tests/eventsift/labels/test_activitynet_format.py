import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eventsift import InputError, evaluate
from eventsift.labels.matching import match_labels
from eventsift.labels.reading import read_labels

FIRST, SECOND = "aaaaaaaaaaa", "bbbbbbbbbbb"


def make_video(subset, *annotations):
    entries = [{"label": label, "segment": segment} for label, segment in annotations]
    return {"subset": subset, "duration": 900, "annotations": entries}


def write_json(directory, document, name="labels.json"):
    (directory / name).write_text(json.dumps(document))
    return directory / name


@pytest.fixture
def ground_truth(tmp_path):
    database = {
        FIRST: make_video("validation", ("dog; small", [1, 5]), ("cat", [2, 2])),
        f"v_{SECOND}": make_video("Validation", ("cat", ["0.5", "9"])),
        "c": make_video("validation"),
        "d": make_video("training", ("cat", [0, 1])),
        "e": make_video("testing"),
    }
    return write_json(tmp_path, {"version": "VERSION 1.3", "database": database})


def test_read_labels_reads_selected_subset(ground_truth):
    labels = read_labels(f"{ground_truth}#validation")
    videos = [f"/v/v_{FIRST}.mp4", f"/v/{SECOND}.mkv", "/v/c.mp4"]
    assert [(i, x.event, x.start_seconds) for i, x in match_labels(labels, videos).labels] == [
        (0, "dog; small", 1),
        (1, "cat", 0.5),
        (2, None, None),
    ]


@pytest.mark.parametrize("suffix", ["", "#testing"])
def test_read_labels_requires_annotated_subset(ground_truth, suffix):
    with pytest.raises(InputError, match=r'subsets "training", "validation"\. Select one'):
        read_labels(f"{ground_truth}{suffix}")


def test_evaluate_reads_results_of_other_system(tmp_path, ground_truth):
    entry = {"label": "cat", "segment": [0, 9]}
    results = {FIRST: [entry | {"score": 0.9}], SECOND: [entry | {"score": 0.2}]}
    path = write_json(tmp_path, {"results": results}, "results.json")
    result = evaluate(path, labels=f"{ground_truth}#validation")
    assert result.mean_average_precision == result.intervals.mean_average_precision["0.7"] == 0.5
    assert result.intervals.false_alarms_per_hour == 2
    with pytest.raises(InputError, match="a result with a score is not a label"):
        read_labels(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "must be an object"),
        ('{"database": {"a": {}, "a": {}}}', '"a" occurs twice'),
        ('{"a": {"annotations": [{"label": "x", "segment": [5, 1]}]}}', '"a", entry 0: segment'),
        ('{"a": {"annotations": [{"label": "x", "start": 1}]}}', r"Write \[start, end\]"),
        ('{"a": {"annotations": [{"segment": [1, 5]}]}}', "must be an event name"),
    ],
)
def test_read_labels_rejects_invalid_json(tmp_path, text, message):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "labels.json")


SCALARS = st.sampled_from([None, True, 0, 1, 2.5, -1, 10**400, float("nan"), "", "dog", "\ud800"])
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.just([1, 2]) | st.just({})
ENTRIES = VALUES | st.lists(
    st.dictionaries(st.sampled_from(["label", "segment", "score", "detected"]), VALUES).map(
        lambda fields: {"label": "dog", "segment": [1, 2], "score": 1} | fields
    ),
    max_size=2,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(ENTRIES, VALUES, st.booleans())
def test_json_gives_result_or_input_error(tmp_path_factory, entries, value, is_results):
    document = {"database": {"a": {"annotations": entries, "duration": value, "subset": value}}}
    if is_results:
        document = {"results": {"a": entries}, "videos": {"a": {"path": value, "duration": value}}}
    path = write_json(tmp_path_factory.getbasetemp(), document)
    with suppress(InputError):
        assert all(x.video and x.interval[0] < x.interval[1] for x in read_labels(path))
    with suppress(InputError):
        assert evaluate(path, labels=[{"video": "a", "event": "dog", "start": 1, "end": 2}]).events
