import codecs
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from eventsift import InputError
from eventsift.labels.label import Label
from eventsift.labels.label_file import LabelFile
from eventsift.labels.matching import match_labels
from eventsift.labels.reading import read_labels

VIDEOS = [f"/videos/{name}.mp4" for name in "abcd"]
HEADER = "video,event,label,start_seconds,end_seconds\n"


def make_file(tmp_path, content=None, videos=VIDEOS):
    path = tmp_path / "labels.csv"
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return LabelFile(path, videos)


def make_label(index, event="dog", positive=True, *interval):
    return index, Label("", event, positive, *interval)


def edit_labels(file, removed=(), added=()):
    return file.edit(lambda _: (removed, added))


def read_as_train(file, videos=VIDEOS):
    matches = match_labels(read_labels(file.path), videos)
    return {(index, x.event, x.positive, x.end_seconds) for index, x in matches.labels}


def test_edit_creates_file_with_paths_relative_to_its_directory(tmp_path):
    file = make_file(tmp_path, videos=[f"{tmp_path}/clips/a.mp4", "/videos/b.mp4"])
    assert file.read().labels == [] and not file.path.exists()
    edit_labels(file, added=[make_label(0), make_label(1, "dog", False, 1.5, 4.0)])
    rows = "clips/a.mp4,dog,positive,,\n/videos/b.mp4,dog,negative,1.5,4\n"
    assert file.path.read_text() == HEADER + rows


@pytest.mark.parametrize(
    ("encoding", "prefix"),
    [
        ("utf-8", b""),
        ("utf-8", codecs.BOM_UTF8),
        ("utf-16-le", codecs.BOM_UTF16_LE),
        ("utf-16-be", codecs.BOM_UTF16_BE),
        ("cp1251", b""),
    ],
)
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_edit_keeps_existing_bytes(tmp_path, encoding, prefix, delimiter):
    text = (
        "Разметка видео за прошлую неделю\r\n\r\nFile|Event|Label|Заметка\r\n"
        '"a.mp4"| собака|yes|"первая строка\r\nвторая строка"\r\nb.mp4|собака|no|очень темно'
    ).replace("|", delimiter)
    file = make_file(tmp_path, prefix + text.encode(encoding))
    edit_labels(file, added=[make_label(2, "собака")])
    row = "\r\n/videos/c.mp4|собака|positive|\r\n".replace("|", delimiter)
    assert file.path.read_bytes() == prefix + (text + row).encode(encoding)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "video,event\na,dog\nvideo,event\nb,background\nd,unlabeled\n",
            f"{HEADER}a,dog,positive,,\n{HEADER}b,background,negative,,\nd,unlabeled,,,\n"
            "/videos/c.mp4,dog,negative,1.5,4\n",
        ),
        ("path,label\na,dog\n", "path,event,label,start_seconds,end_seconds\na,dog,positive,,\n"
         "/videos/c.mp4,dog,negative,1.5,4\n"),
        ("video,event,label,start_ms,duration_ms\n", "video,event,label,start_ms,duration_ms\n"
         "/videos/c.mp4,dog,negative,1500,2500\n"),
        ("video;event;label;from;to\na;dog;1;0,5;2\n", "video;event;label;from;to\na;dog;1;0,5;2\n"
         '/videos/c.mp4;dog;negative;"1,5";4\n'),
    ],
)  # fmt: skip
def test_edit_adds_missing_columns_and_follows_units(tmp_path, content, expected):
    file = make_file(tmp_path, content)
    edit_labels(file, added=[make_label(2, "dog", False, 1.5, 4.0)])
    assert file.path.read_text() == expected


def test_edit_keeps_notes_and_other_events_of_changed_rows(tmp_path):
    rows = "a,dog,yes,blurry\nb,dog,yes,ask Sam\nc,dog;cat,yes,\nd,Dog,yes,\nd.mp4,dog,yes,\n"
    file = make_file(tmp_path, "video,event,label,note\n" + rows + "other,dog,no,\n")
    edit_labels(file, list(map(make_label, range(4))), [make_label(0, "dog", False)])
    expected = "a,dog,negative,blurry\nb,unlabeled,,ask Sam\nc,cat,yes,\nother,dog,no,\n"
    assert file.path.read_text() == "video,event,label,note\n" + expected


@pytest.mark.parametrize("event", ["=1+1", "a;=b", 'say "hi" now', "x, y", "[a]", "a|b", "\\x41"])
def test_special_names_read_back_and_start_no_formula(tmp_path, event):
    videos = [f"{tmp_path}/=cmd;=1.mp4", os.fsdecode(b"/caf\xe9\n.mp4")]
    file = make_file(tmp_path, videos=videos)
    edit_labels(file, added=[make_label(0, event), make_label(1, event, False)])
    assert read_as_train(file, videos) == {(0, event, True, None), (1, event, False, None)}
    assert not any(f"{start}=" in file.path.read_text() for start in ',;"\n')


def test_edit_quotes_name_that_new_event_makes_ambiguous(tmp_path):
    file = make_file(tmp_path, "video,event\na,red car\nb,red\n")
    edit_labels(file, added=[make_label(2, "car")])
    assert {event for _, event, *_ in read_as_train(file)} == {"red car", "red", "car"}


def test_edit_keeps_paths_of_another_machine_matched(tmp_path):
    file = make_file(tmp_path, "video,event\nC:\\old\\a.mp4,dog\nC:\\old\\b.mp4,dog\n")
    edit_labels(file, added=[make_label(2)])
    assert {index for index, *_ in read_as_train(file)} == {0, 1, 2}


def test_rename_event_changes_every_spelling_and_unmatched_rows(tmp_path):
    file = make_file(tmp_path, "video,event,x\na,dog,dog\nb,cat;Dog,\nother,dog,\n")
    file.rename_event("dog", "puppy")
    assert file.path.read_text() == 'video,event,x\na,puppy,dog\nb,"cat;puppy",\nother,puppy,\n'


def test_undo_restores_bytes_or_only_its_own_labels(tmp_path):
    file = make_file(tmp_path, content := 'video,event,note\n"a",dog,keep\n')
    file.undo(edit_labels(file, [make_label(0)], [make_label(1, "dog", False)]))
    assert file.path.read_text() == content
    edit = edit_labels(file, [make_label(0)], [make_label(1)])
    file.path.write_text(file.path.read_text() + "c,cat,\n")
    file.undo(edit)
    assert read_as_train(file) == {(0, "dog", True, None), (2, "cat", True, None)}


def test_edit_retries_after_write_by_another_program(tmp_path):
    file, contents = make_file(tmp_path, HEADER), [HEADER + "a,cat,yes,,\n"]

    def plan(_):
        if contents:
            file.path.write_text(contents.pop())
        return [], [make_label(1)]

    file.edit(plan)
    assert read_as_train(file) == {(0, "cat", True, None), (1, "dog", True, None)}


def test_concurrent_editors_keep_all_labels(tmp_path):
    def add_label(index):
        edit_labels(make_file(tmp_path), added=[make_label(index)])

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(add_label, range(4)))
    assert len(read_as_train(make_file(tmp_path))) == 4


def test_edit_keeps_mode_and_symbolic_link(tmp_path):
    (target := tmp_path / "target.csv").write_text(HEADER)
    target.chmod(0o600)
    (tmp_path / "labels.csv").symlink_to(target)
    edit_labels(make_file(tmp_path), added=[make_label(0)])
    assert "dog" in target.read_text() and target.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("content", "label", "message"),
    [
        (b"PK\x03\x04", make_label(0), "is a workbook"),
        (b"name,age\nx,1\n", make_label(0), "no column named"),
        (b"video,event,label\na,dog,maybe\n", make_label(1), 'label is "maybe"'),
        (b"video,event\na,background\n", make_label(0), "but background"),
        (
            "video,event\na,собака бежит по двору\nb,кошка спит на окне\n".encode("cp1251"),
            make_label(2, "犬"),
            "Save the file as UTF-8",
        ),
    ],
)
def test_rejected_edit_leaves_file_unchanged(tmp_path, content, label, message):
    file = make_file(tmp_path, content)
    with pytest.raises(InputError, match=message):
        edit_labels(file, added=[label])
    assert file.path.read_bytes() == content
