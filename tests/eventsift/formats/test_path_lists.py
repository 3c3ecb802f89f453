import os
import sys

import pytest

from eventsift.errors import InputError
from eventsift.formats.path_lists import read_path_list
from tests.eventsift.formats.table_files import ENCODINGS, write_text, write_workbook


@pytest.fixture
def clips(tmp_path):
    (tmp_path / "videos").mkdir()
    paths = [tmp_path / "videos/Fête, 1.mp4", tmp_path / "#2.mp4"]
    for path in paths:
        path.touch()
    return paths


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "text",
    [
        "videos/Fête, 1.mp4\n#2.mp4",
        '# My clips\r\n\r\n "videos\\Fête, 1.mp4" \r\n./#2.mp4;;\r\n#2.mp4\r\n',
        "videos/Fête, 1.mp4\n# Videos\n#2.mp4",
        "My clips\nPath\nvideos/Fête, 1.mp4\n#2.mp4\n",
        'event,Video\ndog,"videos/Fête, 1.mp4"\ncat,#2.mp4\n',
    ],
)
def test_read_path_list_accepts_common_layouts(tmp_path, clips, text, encoding):
    assert read_path_list(write_text(tmp_path / "list.txt", text, encoding)) == clips


@pytest.mark.parametrize("header", [[], [["video"]]])
def test_read_path_list_reads_workbook(tmp_path, clips, header):
    rows = header + [[str(clip)] for clip in clips]
    assert read_path_list(write_workbook(tmp_path / "list.xlsx", Sheet1=rows)) == clips


def test_read_path_list_keeps_heading_like_directory_and_missing_file(tmp_path, clips):
    path = write_text(tmp_path / "list.txt", "gone.mp4\nvideos\nvideos/Fe\u0302te, 1.mp4")
    assert read_path_list(path)[:2] == [tmp_path / "gone.mp4", tmp_path / "videos"]
    assert read_path_list(path)[2].samefile(clips[0])


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names of any bytes")
def test_read_path_list_resolves_mixed_encodings(tmp_path):
    paths = [tmp_path / os.fsdecode(b"caf\xe9.mp4"), tmp_path / "夏のテスト.mp4"]
    for path in paths:
        path.touch()
    (tmp_path / "list.txt").write_bytes(b"\n".join(map(bytes, paths)))
    assert read_path_list(tmp_path / "list.txt") == paths


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.mp4\nsome words\n", 'row 2: there is no file or directory "some words"'),
        ("https://example.invalid/a.mp4", "row 1: .* is a URL"),
        ("\n# nothing\n", "lists no videos"),
    ],
)
def test_read_path_list_rejects_invalid_entry(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_path_list(write_text(tmp_path / "list.txt", text))


def test_read_path_list_preserves_s3_uris(tmp_path):
    listed = write_text(tmp_path / "list.txt", 's3://clips/a//b.mp4\n"s3://clips/more/"\n')
    assert read_path_list(listed) == ["s3://clips/a//b.mp4", "s3://clips/more"]
