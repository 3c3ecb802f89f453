import os

import pytest
from PIL import Image

from eventsift import InputError, NoVideosError
from eventsift.encoding.filesystem import FileStat, s3
from eventsift.formats.directories import scan_directory
from eventsift.labels.directory_format import get_directory_label
from eventsift.sources.discovery import find_videos
from tests.support.stores import make_synthetic_store


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def find_relative_paths(sources):
    return [video.relative_path for video in find_videos(sources)]


def test_find_videos_filters_directory(tmp_path):
    videos = ["-a.mp4", "...b.webm", "C.MP4", "x/same.mov", "y.mp4/same.mov"]
    create_files(tmp_path, *videos, "._C.MP4", "notes.txt", ".Trash/old.mp4")
    assert find_relative_paths(tmp_path) == videos


def test_find_videos_follows_links_without_cycles(tmp_path):
    create_files(tmp_path, "videos/a/1.mp4", "elsewhere/2.mp4", "private/3.mp4")
    links = {"a/loop": "..", "up": "..", "more": "../elsewhere", "self": "self"}
    for name, target in links.items():
        (tmp_path / "videos" / name).symlink_to(target)
    assert find_relative_paths(tmp_path / "videos") == ["a/1.mp4", "more/2.mp4"]


def test_find_videos_expands_path_list(tmp_path):
    create_files(tmp_path, "v/a/1.mp4", "v/ab/2.mp4")
    (tmp_path / "list.txt").write_text("v/a/1.mp4\nv/ab\nv/a/gone.mp4\n")
    assert find_relative_paths(tmp_path / "list.txt") == ["a/1.mp4", "a/gone.mp4", "ab/2.mp4"]


def test_find_videos_deduplicates(tmp_path):
    create_files(tmp_path, "a.mp4")
    assert find_relative_paths([tmp_path, tmp_path / "a.mp4", os.path.relpath(tmp_path)]) == [
        "a.mp4"
    ]


def test_find_videos_keeps_subdirectory_of_separately_added_file(tmp_path):
    make_synthetic_store(tmp_path / "s", {"fishing/1.mp4": None}, root="/videos/")
    make_synthetic_store(tmp_path / "s", {"2.mp4": None}, root="/videos/fishing/")
    assert find_relative_paths(tmp_path / "s") == ["fishing/1.mp4", "fishing/2.mp4"]


def test_find_videos_rejects_missing_or_empty_source(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        find_videos(tmp_path / "typo")
    with pytest.raises(NoVideosError, match="no video in"):
        find_videos(tmp_path)


@pytest.mark.parametrize(
    ("names", "other_names"),
    [
        (["cat/1.mp4", "dog/2.mp4"], ["x.mp4"]),
        (["background/1.mp4", "dog/2.mp4"], ["other/y.mp4", "x.mp4"]),
    ],
)
def test_find_videos_keeps_events_after_adding_from_parent(tmp_path, names, other_names):
    make_synthetic_store(tmp_path / "s", dict.fromkeys(names), root="/home/examples/")
    make_synthetic_store(tmp_path / "s", dict.fromkeys(other_names), root="/home/")
    assert find_relative_paths(tmp_path / "s") == names + other_names


def test_find_videos_accepts_camera_extensions_and_counts_others(tmp_path, caplog):
    videos = ["a.H265", "b.apng", "c.dav", "d.h264", "e.insv", "f.mj2", "g.mjpeg", "h.ps"]
    create_files(tmp_path, *videos, "1.jpg", "2.JPG", "3.lrv", "README", ".DS_Store")
    (tmp_path / "paper.ps").write_bytes(b"%!PS-Adobe-3.0")
    frames = [Image.new("RGBA", (8, 8), (value, 0, 0, 128)) for value in (0, 255)]
    frames[0].save(tmp_path / "still.webp")
    frames[0].save(tmp_path / "moving.webp", save_all=True, append_images=frames[1:])
    assert find_relative_paths(tmp_path) == [*videos, "moving.webp"]
    assert ": .jpg (2), .lrv (1), no extension (1), .ps (1), .webp (1)" in caplog.text


SYSTEM_FILES = ["#recycle/1.mp4", "$RECYCLE.BIN/2.mp4", "dog/@eaDir/a.mp4/film.mp4", ".x/3.mp4"]


def test_find_videos_skips_system_directories(tmp_path):
    create_files(tmp_path, "dog/a.mp4", "#1 hits/b.mp4", *SYSTEM_FILES)
    assert find_relative_paths(tmp_path) == ["#1 hits/b.mp4", "dog/a.mp4"]
    assert get_directory_label(SYSTEM_FILES[2]) is None


def test_scan_directory_filters_s3_listing(monkeypatch, caplog):
    keys = ["dog/a.h264", "dog/b.jpg", *SYSTEM_FILES]
    objects = [s3.ObjectMetadata(f"s3://bucket/{key}", 5, 7, "") for key in keys]
    monkeypatch.setattr(s3, "list_objects", lambda _: objects)
    assert scan_directory("s3://bucket") == {"s3://bucket/dog/a.h264": FileStat(5, 7)}
    assert ".jpg (1)" in caplog.text
