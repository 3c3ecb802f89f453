import re
from datetime import time, timedelta

import openpyxl
import pytest

from eventsift.errors import InputError
from eventsift.formats.cells import get_event_key
from eventsift.labels.directory_format import get_directory_label
from eventsift.labels.label import Label
from eventsift.labels.reading import read_labels
from eventsift.labels.table_format import write_positive_labels
from tests.eventsift.formats.table_files import write_text, write_workbook


@pytest.fixture
def read_text(tmp_path):
    return lambda text: read_labels(write_text(tmp_path / "labels.csv", text))


def test_read_labels_records_source_and_row(read_text, tmp_path):
    labels = read_text(
        "video,event,label,start_seconds,end_seconds\n\n007,Dog  show,positive,1.5,9\n"
    )
    assert labels == [Label("007", "Dog show", True, 1.5, 9.0, tmp_path / "labels.csv", 3)]


@pytest.mark.parametrize(
    "words",
    [
        "Positive NEGATIVE",
        "yes no",
        "1 0",
        "1.0 0.0",
        "TRUE false",
        "WAHR FALSCH",
        "y n",
        "ｙｅｓ No.",
    ],
)
def test_read_labels_parses_booleans(read_text, words):
    labels = read_text("video,event,label\na,dog,{}\nb,dog,{}\n".format(*words.split()))
    assert [label.positive for label in labels] == [True, False]


def test_read_labels_reads_typed_workbook_cells(tmp_path):
    rows = [
        ["Video", "Event", "Label", "Start (s)", "End"],
        ["a", "dog", 0, 2.5, 3],
        ["b", "dog", True],
    ]
    labels = read_labels(write_workbook(tmp_path / "labels.xlsx", Sheet1=rows))
    assert [(x.positive, x.start_seconds) for x in labels] == [(False, 2.5), (True, None)]


def test_read_labels_handles_reserved_names(read_text):
    labels = read_text("video,event,notes\na,dog,good\nb,Background\nc,unlabeled\n")
    assert [(x.video, x.event, x.positive) for x in labels] == [
        ("a", "dog", True),
        ("b", None, False),
    ]


@pytest.mark.parametrize("event", ["", "NULL", "n/a", "-", "background"])
def test_read_labels_treats_negative_without_event_as_background(read_text, event):
    assert read_text(f"video,event,label\na,{event},negative\n")[0].event is None


def test_read_labels_infers_decimal_separator(read_text):
    assert read_text("video;event;start;end\na;dog;0,5;12,125\n")[0].interval == (0.5, 12.125)
    assert read_text("video;event;start;end\na;dog;0.5;12.125\n")[0].interval == (0.5, 12.125)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,event,label\na,dog,maybe", 'row 2: label is "maybe"'),
        ("video,event,label\na,dog,-1", 'row 2: label is "-1"'),
        ("video,event,label\na,dog,1\nb,dog,", "row 3: label is empty"),
        ("video,event,label\na,,positive", "row 2: event is empty"),
        ("video,event\n,dog", "row 2: video is empty"),
        ("video,event\n", "no rows"),
        ("video,event,lable\na,dog,yes\nb,dog,no", 'row 1: the column "lable" looks like label'),
        ("video,event,start_hour\na,dog,1500", "looks like times"),
        ("video,event,start,end\na,dog,5,5", "row 2: end_seconds .* not after"),
        ("video,event,start,end\na,dog,,5", "row 2: only one of"),
        ("video,event,start,end\na,dog,-1,5", "row 2: start_seconds is -1"),
        ("video,event,start,end\na,dog,1:75,", 'row 2: start_seconds is "1:75"'),
        ("video,event,start,end\na,dog,0,1e999", "row 2: end_seconds"),
        ("video;event;start;end\na;dog;0;1,200", "row 2: .* Write 1200 or 1.200"),
        ("video;event;start;end\na;dog;0,5;1.200", "row 2: .* Write 1200 or 1,200"),
    ],
)
def test_read_labels_rejects_invalid_row(read_text, text, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        read_text(text)


def test_read_labels_lists_several_errors(read_text):
    with pytest.raises(InputError, match=r"(?s)row 2:.*row 11:.*and 15 more"):
        read_text("video,event,label\n" + "a,dog,?\n" * 25)


def test_get_directory_label_uses_first_directory():
    assert get_directory_label("Dog/2020/a.mp4") == Label("Dog/2020/a.mp4", "Dog", True)
    assert get_directory_label("BACKGROUND/a.mp4") == Label("BACKGROUND/a.mp4", None, False)
    assert get_directory_label("Unlabeled/dog/a.mp4") is None
    assert get_directory_label("a.mp4") is None


def test_get_event_key_ignores_case_spacing_and_composition():
    assert get_event_key(" FE\u0302TE\xa0 de Tom’s.") == get_event_key("fête de tom's")
    assert get_event_key("fête") != get_event_key("fete")


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ("time_start,time_end", "12.5,75"),
        ("onset,offset", "12.5,75"),
        ("Begin Time,Stop Time", "12.5 s,75s"),
        ("from,to", "0:12.5,1:15"),
        ("t_start,t_end", "00:00:12.50,00:01:15"),
        ("start,end", '"00:00:12,500","00:01:15,000"'),
        ("start_ms,end_ms", "12500,75000"),
        ("onset,duration", "12.5,62.5"),
        ("start_frame,start_timestamp,stop_timestamp,duration", "300,12.5,75,900"),
    ],
)
def test_read_labels_reads_time_columns(read_text, header, times):
    assert read_text(f"video,event,{header}\na,dog,{times}\n")[0].interval == (12.5, 75)


@pytest.mark.parametrize("number", ["1,200.5", "1.200,5", "1 200,5", "1'200.5", "１２００．５"])
def test_read_labels_reads_grouped_digits(read_text, number):
    assert read_text(f"video;event;start;end\na;dog;0;{number}\n")[0].end_seconds == 1200.5


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("von,bis", "12.5,15", '"von" and "bis" looks like intervals'),
        ("t0,note,t1", "0:12,x,0:15", '"t0" and "t1" looks like intervals'),
        ("in,out", "00:00:01:05,00:00:02:10", "looks like intervals"),
        ("segment", "12-15", '"segment" looks like times'),
        ("span", '"[1.5, 3]"', '"span" looks like times'),
        ("timestamp", "902", '"timestamp" looks like times'),
        ("start_frame,stop_frame", "10,20", "Convert them to seconds"),
        ("start,end", "00:00:01:05,00:00:02:10", "convert dates and frame timecodes"),
        ("start,end,unit", "10,20,frames", "another unit"),
        ("event2", "cat", "a second label"),
        ("start,end,start_2,end_2", "1,2,5,6", "a second label"),
        ("label,exclude", "yes,x", "excludes or negates"),
        ("status", "rejected", "looks like label"),
    ],
)
def test_read_labels_rejects_column_that_changes_meaning(read_text, header, cells, message):
    with pytest.raises(InputError, match=message):
        read_text(f"video,event,{header}\na,dog,{cells}\n")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("id,width,height,fps,duration", "1,720,1280,25,90"),
        ("date,time,notes", "2024-05,2024-05-01T10:00,from 3 to 5"),
        ("a,b,start_seconds,end_seconds", "1,2,,"),
    ],
)
def test_read_labels_ignores_metadata_columns(read_text, header, cells):
    assert read_text(f"video,event,{header}\na,dog,{cells}\n")[0].is_whole_video


def test_read_labels_reads_workbook_times_unless_ambiguous(tmp_path):
    def read_interval(*times):
        rows = [["video", "event", "start", "end"], ["a", "dog", *times]]
        return read_labels(write_workbook(tmp_path / "labels.xlsx", Sheet1=rows))[0].interval

    assert read_interval(time(0, 1, 0), timedelta(hours=25, seconds=1.5)) == (60, 90001.5)
    with pytest.raises(InputError, match="hours and minutes"):
        read_interval(time(1, 30), time(1, 45))


@pytest.mark.parametrize(
    "cell", ["dog;cat", "dog | cat", "['dog', 'cat']", '["dog","cat"]', "['dog' 'cat']"]
)
def test_read_labels_splits_several_events(read_text, cell):
    labels = read_text(f"video\tevent\na\t{cell}\n")
    assert [(x.event, x.positive) for x in labels] == [("dog", True), ("cat", True)]


@pytest.mark.parametrize("cell", ["dog, fox", "dog/cat", "dog and cat", "[dog, fox]", "dog;none"])
def test_read_labels_rejects_ambiguous_event_list(read_text, cell):
    with pytest.raises(InputError, match=f'row 4: event is "{re.escape(cell)}"'):
        read_text(f"video\tevent\na\tdog\nb\tcat\nc\t{cell}\n")


@pytest.mark.parametrize("event", ["dog show", "food/drink", "a man, running", "[x] marks"])
def test_read_labels_keeps_single_name_with_punctuation(read_text, event):
    assert read_text(f"video\tevent\na\tdog\nb\t{event}\n")[1].event == event


@pytest.mark.parametrize("event", ["dog", 'a "dog"; a cat', "a,b", "['x']", "=1+1", "足;球"])
def test_write_positive_labels_round_trips(tmp_path, event):
    with (tmp_path / "labels.csv").open("wb") as file:
        write_positive_labels(file, ["/a, b.mp4"], event)
    (label,) = read_labels(tmp_path / "labels.csv")
    assert (label.video, label.event, label.positive) == ("/a, b.mp4", event, True)


@pytest.mark.parametrize("name", ["none", "No event", "negative"])
def test_read_labels_treats_none_as_background(read_text, name):
    assert read_text(f"video,event\na,dog\nb,{name}\n")[1].event is None
    assert get_directory_label(f"{name}/b.mp4").event is None


@pytest.mark.parametrize("name", ["NA", "n/a", "NaN", "null", "-", "?"])
def test_read_labels_rejects_placeholder_event(read_text, name):
    with pytest.raises(InputError, match=r"row 3: event is .* background .* unlabeled"):
        read_text(f"video,event\na,dog\nb,{name}\n")


@pytest.mark.parametrize("header", ["filepath,label", "clip,class", "File Name,Category"])
def test_read_labels_accepts_classification_headers(read_text, header):
    (label,) = read_text(f"{header}\na.mp4,dog\n")
    assert (label.video, label.event, label.positive) == ("a.mp4", "dog", True)


@pytest.mark.parametrize("header", ["video,label", "video,event"])
def test_read_labels_rejects_booleans_as_events(read_text, header):
    with pytest.raises(InputError, match="do not name an event"):
        read_text(f"{header}\na,1\nb,0\n")


def test_read_labels_reads_boris_export(read_text):
    header = "Observation id,Media file,Subject,Behavior,Behavior type,Start (s),Stop (s)"
    (label,) = read_text(f"{header}\no1,a.mp4,s1,dog,STATE,1.000,2.000\n")
    assert (label.video, label.event, label.interval) == ("a.mp4", "dog", (1, 2))


@pytest.mark.parametrize(
    ("encoding", "event"), [("cp1251", "собака"), ("shift_jis", "運動会"), ("cp1250", "żółw")]
)
def test_read_labels_decodes_legacy_encoding(tmp_path, encoding, event):
    path = write_text(tmp_path / "labels.csv", f"video,event\na.mp4,{event}\n", encoding)
    assert read_labels(path)[0].event == event


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_read_labels_rejects_invalid_byte_in_utf8(tmp_path, encoding):
    (tmp_path / "labels.csv").write_bytes("video,event\na,Fête\nb,d".encode(encoding) + b"\xe9g\n")
    with pytest.raises(InputError, match=r"(?i)not valid UTF-8"):
        read_labels(tmp_path / "labels.csv")


def test_read_labels_rejects_distant_workbook_cell(tmp_path):
    path = write_workbook(tmp_path / "labels.xlsx", Sheet1=[["video", "event"], ["a", "dog"]])
    workbook = openpyxl.load_workbook(path)
    workbook.active["XFD9000"].font = openpyxl.styles.Font(bold=True)
    workbook.save(path)
    assert len(read_labels(path)) == 1
    workbook.active["XFD700"] = "x"
    workbook.save(path)
    with pytest.raises(InputError, match=r"XFD700.*the limit is"):
        read_labels(path)


def test_write_positive_labels_writes_intervals(tmp_path):
    with (tmp_path / "labels.csv").open("wb") as file:
        write_positive_labels(file, ["/a.mp4", "/b.mp4"], "dog", [(0, 2.125), None])
    labels = read_labels(tmp_path / "labels.csv")
    assert [(x.start_seconds, x.end_seconds) for x in labels] == [(0, 2.125), (None, None)]
