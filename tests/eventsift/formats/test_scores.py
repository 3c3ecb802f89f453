import csv
import os
import random
import re

import numpy as np
import pytest

from eventsift.errors import InputError
from eventsift.formats.csv_writer import BATCH_ROWS
from eventsift.formats.intervals import Detection, write_intervals
from eventsift.formats.scores import Scores, is_scores_file, write_scores
from tests.eventsift.formats.table_files import read_scores, write_irregular_table, write_text

NAME_FRAGMENTS = [
    *"=+-@';,\"\t\r\n \\/é足\xa0\ufeff\x85",
    "x41",
    "\\xe9",
    "\udce9",
    "\udcff",
    "cmd()",
]
HEADER = "video,event,score,detected\n"


def make_scores(videos, events, values=None):
    shape = (len(videos), len(events))
    values = np.random.default_rng(0).random(shape) ** 9 if values is None else np.array(values)
    return Scores(videos, events, values, values > 0.5)


def write_scores_file(path, scores):
    with path.open("wb") as file:
        write_scores(file, scores)
    return path


def test_write_scores_sorts_each_event(tmp_path):
    scores = make_scores(["/a", "/b"], ["dog", "=cat"], [[0.25, 1 - 1e-15], [0.75, 0.5]])
    assert write_scores_file(tmp_path / "s.csv", scores).read_text() == HEADER + (
        "/b,dog,0.75,true\n/a,dog,0.25,false\n/a,'=cat,0.999999999999999,true\n/b,'=cat,0.5,false\n"
    )
    assert scores.ranked("DOG", top=1) == [("/b", "dog", 0.75, True)]
    assert [row.video for row in scores] == ["/b", "/a", "/a", "/b"]
    with pytest.raises(InputError, match="The events are: dog, =cat"):
        scores.ranked("bird")


@pytest.mark.parametrize("seed", range(40))
def test_write_scores_escapes_names_reversibly(tmp_path, seed):
    rng = random.Random(seed)
    names = ["".join(rng.choices(NAME_FRAGMENTS, k=rng.randint(1, 5))) for _ in range(30)]
    scores = make_scores(sorted({os.fsdecode(os.fsencode(name)) for name in names}), names[:1])
    path = write_scores_file(tmp_path / "s.csv", scores)
    assert list(read_scores(path)) == list(scores)
    assert is_scores_file(path)
    lines = path.read_text(encoding="utf-8").splitlines()
    assert len(lines) == 1 + len(scores.videos)
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if re.match(r"\s*[=+\-@]", cell)]


def test_write_scores_spans_batches(tmp_path):
    scores = make_scores([f"/v/{i}.mp4" for i in range(BATCH_ROWS + 3)], ["dog", "cat"])
    assert list(read_scores(write_scores_file(tmp_path / "s.csv", scores))) == list(scores)


@pytest.mark.parametrize("seed", range(10))
def test_parse_scores_accepts_spreadsheet_copy(tmp_path, seed):
    rows = [["/a.mp4", "'=dog", "1,000", "TRUE"], ["/b.mp4", "'=Dog", "1,5E-07", "FALSCH"]]
    path = tmp_path / "s.csv"
    write_irregular_table(path, HEADER.strip().split(","), rows, random.Random(seed))
    assert list(read_scores(path)) == [
        ("/a.mp4", "=dog", 1.0, True),
        ("/b.mp4", "=dog", 1.5e-7, False),
    ]
    assert not is_scores_file(path)


@pytest.mark.parametrize(
    "text",
    [
        "video,event,label\n/a,dog,positive\n",
        "video,event,score,detected,notes\n/a,dog,0.5,true,good\n",
        HEADER + "/a,dog,0.5,true\nChecked on Monday\n",
        HEADER + "/a,dog,0.5,no!\n",
        HEADER + "/a,dog,,true\n",
    ],
)
def test_is_scores_file_rejects_edited_table(tmp_path, text):
    assert not is_scores_file(write_text(tmp_path / "s.csv", text))


def test_is_scores_file_accepts_empty_scores(tmp_path):
    assert is_scores_file(write_scores_file(tmp_path / "s.csv", make_scores([], ["dog"])))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("/a,dog,nan,true", 'row 2: score is "nan"'),
        ("/a,dog,0.5,", "row 2: detected is empty"),
        ("/a,,0.5,true", "row 2: event is empty"),
        ("/a,dog,0.5,true\n/a,Dog,0.6,true", "row 2: .* another score"),
        ("", "no rows"),
    ],
)
def test_parse_scores_rejects_invalid_row(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_scores(write_text(tmp_path / "s.csv", HEADER + rows))


@pytest.mark.parametrize("top", [-1, 1.5])
def test_ranked_rejects_invalid_top(top):
    with pytest.raises(InputError, match=f"top must be .* got {top}"):
        make_scores(["/a", "/b"], ["dog"]).ranked(top=top)


def test_parse_scores_takes_best_interval(tmp_path):
    detections = [
        Detection("/a,b", "dog", 0.75, True, 2.5, 4.0, 3.0),
        Detection("/a,b", "dog", 0.25, False, 6.0, 8.5, 7.0),
    ]
    with (path := tmp_path / "s.csv").open("wb") as file:
        write_intervals(file, detections)
    assert path.read_text().splitlines()[1] == '"/a,b",dog,0.75,true,2.5,4'
    assert is_scores_file(path)
    assert list(read_scores(path)) == [("/a,b", "dog", 0.75, True)]
