import os
import select
import socket
import struct

import av
import numpy as np
import pytest
from PIL import Image

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video import container
from tests.extraction.frame_comparison import assert_frames_equal
from tests.extraction.video.video_variants import patch_bytes
from tests.support.clips import draw_frame, write_clip


def get_error_message(decoder, path):
    with pytest.raises(UnreadableVideoError) as caught:
        list(decoder.read(path, Sampling()))
    return str(caught.value)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "is empty"),
        (bytes(5000), "starts with zeros"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><title>404</title>", "an HTML page"),
        (b'{"error": "quota exceeded"}\n', "is text"),
        (b"\xff\xd8\xff\xe0\x00\x10JFIF\x00" + bytes(99), "a still image"),
        (np.random.default_rng(0).bytes(5000), "not a supported video format"),
    ],
    ids=["empty", "zeros", "html", "json", "jpeg", "noise"],
)
def test_read_diagnoses_non_video_content(decoder, tmp_path, content, expected):
    (tmp_path / "video.mp4").write_bytes(content)
    assert expected in get_error_message(decoder, tmp_path / "video.mp4")


def test_read_diagnoses_missing_moov_box(decoder, tmp_path):
    path = write_clip(tmp_path / "unfinished.mp4")
    path.write_bytes(path.read_bytes().partition(b"moov")[0][:-4])
    assert "index (moov box) is missing" in get_error_message(decoder, path)


@pytest.mark.parametrize(
    ("format_name", "codec"), [("mp4", "aac"), ("wav", "pcm_s16le"), ("adts", "aac")]
)
def test_read_diagnoses_audio_file(decoder, tmp_path, format_name, codec):
    with av.open(tmp_path / "song.mp4", "w", format=format_name) as output:
        stream = output.add_stream(codec, 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        output.mux([*stream.encode(frame), *stream.encode()])
    assert get_error_message(decoder, tmp_path / "song.mp4") == "the file has only audio"


def test_read_diagnoses_unknown_codec(decoder, tmp_path):
    path = write_clip(tmp_path / "unknown.mkv")
    assert "codec is unknown" in get_error_message(
        decoder, patch_bytes(path, b"V_MPEG4/ISO/AVC", 2, b"OTHER")
    )


def test_read_diagnoses_unreadable_path(decoder, tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    (tmp_path / "loop.mp4").symlink_to("loop.mp4")
    assert (
        get_error_message(decoder, tmp_path / "pipe.mp4")
        == get_error_message(decoder, tmp_path)
        == "not a regular file"
    )
    assert "cannot be read: No such file" in get_error_message(decoder, tmp_path / "missing.mp4")
    assert "cannot be read: Too many levels" in get_error_message(decoder, tmp_path / "loop.mp4")


def test_read_rejects_oversized_frames(decoder, tmp_path):
    path = tmp_path / "huge.mp4"
    path.write_bytes(b"YUV4MPEG2 W12000 H12000 F25:1 C420\nFRAME\n" + bytes(999))
    assert "12000×12000; the limit is 67,108,864 pixels" in get_error_message(decoder, path)


def test_read_accepts_8k(decoder, tmp_path):
    frame = av.VideoFrame.from_ndarray(np.full((4320 * 3 // 2, 7680), 128, np.uint8), "yuv420p")
    path = write_clip(tmp_path / "8k.mp4", [frame], options={"preset": "ultrafast"})
    assert [frame.pixels.shape for frame in decoder.read(path, Sampling())] == [(160, 288, 3)]


@pytest.mark.parametrize(
    "name",
    [
        "two words.MP4",
        "видео 動画.mp4",
        os.fsdecode(b"caf\xe9.mp4"),
        "12:30.mp4",
        "concat:other.mp4",
        "file:other.mp4",
        "-i.mp4",
        "-",
        "frame%03d.png",
        "a?b#c*\n.m3u8",
    ],
    ids=ascii,
)
def test_read_ignores_file_name(decoder, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "other.mp4", seed=1, seconds=1)
    path = write_clip(tmp_path / "clip.mp4", seconds=1)
    expected = list(decoder.read(path, Sampling()))
    path.rename(name)
    assert_frames_equal(list(decoder.read(name, Sampling())), expected)


def format_playlist(target):
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{target}\n#EXT-X-ENDLIST\n"


def format_concat_list(target):
    return f"ffconcat version 1.0\nfile '{target}'\n"


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize("format_list", [format_playlist, format_concat_list])
def test_read_does_not_follow_playlist(decoder, tmp_path, name, format_list):
    private = write_clip(tmp_path / "private.ts", seconds=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/private.ts"
        for target in (private.name, private, address):
            (tmp_path / name).write_text(format_list(target))
            assert "is a playlist" in get_error_message(decoder, tmp_path / name)
        assert not select.select([listener], [], [], 0)[0]


def test_open_video_rejects_concat_list_with_either_whitelist(tmp_path, monkeypatch):
    write_clip(tmp_path / "private.ts", seconds=1)
    path = tmp_path / "list.mp4"
    path.write_text(format_concat_list("private.ts"))
    monkeypatch.chdir(tmp_path)
    guards = dict(container.CONTAINER_OPTIONS)
    for guard, value in guards.items():
        monkeypatch.setattr(
            container, "CONTAINER_OPTIONS", {"protocol_whitelist": "file", guard: value}
        )
        with pytest.raises(UnreadableVideoError), container.open_video(path):
            pass
    monkeypatch.setattr(container, "CONTAINER_OPTIONS", {"protocol_whitelist": "file"})
    with container.open_video(path) as (unguarded, _):
        assert unguarded.format.name == "concat"


def test_read_does_not_follow_mov_data_reference(decoder, tmp_path):
    private = write_clip(tmp_path / "private.mov", [draw_frame()])
    data = bytearray(private.read_bytes())
    # A Macintosh alias record: fixed fields, one level up and down, then the path.
    target = b"/" + private.name.encode() + b"\0" * (1 - len(private.name) % 2)
    record = bytes(130) + struct.pack(">HH", 1, 1) + bytes(16)
    record += struct.pack(">HH", 2, len(target)) + target + struct.pack(">hH", -1, 0)
    alias = struct.pack(">I4sI", 12 + len(record), b"alis", 0) + record
    start = data.rindex(b"dref") + 12
    data[start : start + 12] = alias
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        offset = data.rindex(box) - 4
        struct.pack_into(
            ">I", data, offset, struct.unpack_from(">I", data, offset)[0] + len(record)
        )
    start, end = data.index(b"mdat") + 4, data.rindex(b"moov") - 4
    data[start:end] = bytes(end - start)
    path = tmp_path / "reference.mov"
    path.write_bytes(data)

    with av.open(path, container_options={"enable_drefs": "1"}) as unguarded:
        assert len(list(unguarded.decode(video=0))) == 1
    assert "no complete frame" in get_error_message(decoder, path)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff"])
def test_read_diagnoses_still_image(decoder, tmp_path, suffix):
    path = tmp_path / f"photo{suffix}"
    Image.fromarray(draw_frame()).save(path)
    assert "a still image" in get_error_message(decoder, path)
