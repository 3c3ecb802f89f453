import os
import random

import openpyxl
import pytest

from eventsift.errors import InputError
from eventsift.formats.tables import read_table
from tests.eventsift.formats.table_files import (
    ENCODINGS,
    write_irregular_table,
    write_text,
    write_workbook,
)

COLUMNS = ("video", "event")


def read_rows(path):
    table = read_table(path, COLUMNS, parameter="table")
    indices = list(map(table.find_column, COLUMNS))
    return [(row, [cells[index] for index in indices]) for row, cells in table.rows]


@pytest.mark.parametrize("seed", range(150))
def test_read_table_normalizes_irregular_formatting(tmp_path, seed):
    rng = random.Random(seed)
    rows = [
        ["0" + "".join(rng.choices("ab07 ,;|'\"\\éß’", k=rng.randrange(8))) + "z" for _ in COLUMNS]
        for _ in range(rng.randrange(1, 6))
    ]
    row_numbers = write_irregular_table(tmp_path / "t.csv", COLUMNS, rows, rng)
    assert read_rows(tmp_path / "t.csv") == list(zip(row_numbers, rows, strict=True))


@pytest.mark.parametrize("seed", range(60))
def test_read_table_reports_corrupt_file(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "t.csv"
    write_irregular_table(path, COLUMNS, [["a.mp4", "Fête"], ["b.mp4", "dog"]], rng)
    data = bytearray(path.read_bytes())
    for _ in range(3):
        data[rng.randrange(len(data))] = rng.randrange(256)
    path.write_bytes(data[: rng.choice([len(data), rng.randrange(len(data))])])
    try:
        assert all(len(cells) == 2 for _, cells in read_rows(path))
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("encoding", [*ENCODINGS, "utf-16-le"])
@pytest.mark.parametrize("word", ["é", "Tom’s party", "Überholen", "ação", "Ærø"])
def test_read_table_decodes_short_western_file(tmp_path, encoding, word):
    path = write_text(tmp_path / "t.csv", f"video,event\r\na.mp4,{word}\r\n", encoding)
    assert read_rows(path) == [(2, ["a.mp4", word])]


def test_read_table_detects_encoding_from_last_row(tmp_path):
    text = "video,event\n" + "clip.mp4,dog\n" * 30_000 + "a.mp4,Fête\n"
    assert read_rows(write_text(tmp_path / "t.csv", text, "cp1252"))[-1][1] == ["a.mp4", "Fête"]


def test_read_table_handles_concatenation_and_padded_quotes(tmp_path):
    text = '\ufeffvideo,event\n"a, b.mp4" , "足球" \n\ufeffvideo,event\nc.mp4,бег\n```\n'
    path = write_text(tmp_path / "t.csv", text)
    assert read_rows(path) == [(2, ["a, b.mp4", "足球"]), (4, ["c.mp4", "бег"])]


def test_read_table_reads_workbook_numbers_and_merged_cells(tmp_path):
    path = write_workbook(
        tmp_path / "t.xlsx", Notes=[["Hello"]], Labels=[COLUMNS, [7, "dog"], ["008"]], Old=[COLUMNS]
    )
    with pytest.raises(InputError, match='sheets "Labels", "Old"'):
        read_rows(path)
    workbook = openpyxl.load_workbook(path)
    workbook["Old"].sheet_state = "hidden"
    workbook["Labels"].merge_cells("B2:B3")
    workbook.save(path)
    assert read_rows(path) == [(2, ["7", "dog"]), (3, ["008", "dog"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"Title\nvideo;evnet\n", "row 2: no column named event"),
        (b"a.mp4,dog\n", "row 1: no column named video or event"),
        (b"video,event,Event\n", "row 1: 2 columns are named event"),
        (b"video,event\na.mp4,dog\nb,c.mp4,dog\n", "row 3: there are more cells"),
        (b'video,event\na.mp4,"dog\nb.mp4,cat\n', "row 2: a quotation mark"),
        (b'video,event\na.mp4,"dog\nb.mp4,"cat\n', "row 2: a quotation mark"),
        (b"PK\x03\x04 cut short", "as a workbook"),
        (b"\0\0\0\x20ftypisom" + bytes(range(256)), "not a text file"),
    ],
)
def test_read_table_names_error_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=rf"t\.csv.*{message}"):
        read_rows(tmp_path / "t.csv")


def test_read_table_rejects_missing_and_oversized_file(tmp_path):
    path = tmp_path / "t.csv"
    with pytest.raises(InputError, match="No such file"):
        read_rows(path)
    path.touch()
    os.truncate(path, 3 * 2**30)
    with pytest.raises(InputError, match="limit"):
        read_rows(path)


def test_read_table_streams_file_larger_than_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("eventsift.formats.grids.ENCODING_SAMPLE_BYTES", 64)
    path = write_text(tmp_path / "t.csv", "video,event\n" + "a.mp4,dog\n" * 50 + "b.mp4,足球\n")
    assert read_rows(path)[-1] == (52, ["b.mp4", "足球"])


def test_read_table_rejects_overlong_line(tmp_path):
    with pytest.raises(InputError, match="has a line of"):
        read_rows(write_text(tmp_path / "t.csv", "video,event\n" + "a," * 2**17))
