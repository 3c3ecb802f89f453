import av
import numpy as np
import pytest

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from tests.extraction.frame_comparison import assert_frames_equal
from tests.extraction.video.video_variants import patch_bytes
from tests.support.clips import write_clip

WRITE_OPTIONS = {
    "index_first.mp4": {"container_options": {"movflags": "faststart"}},
    "fragmented.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "h264.mkv": {},
    "vp9.webm": {"codec": "libvpx-vp9"},
    "h264.ts": {},
    "h264.flv": {},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg2.mpg": {"codec": "mpeg2video", "fps": 25},
    "wmv2.wmv": {"codec": "wmv2"},
    "palette.gif": {"codec": "gif", "pixel_format": "rgb8"},
    "rgb.apng": {"codec": "apng", "pixel_format": "rgb24", "size": (64, 48)},
}


@pytest.fixture(scope="module", params=WRITE_OPTIONS)
def intact_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("intact") / request.param
    return write_clip(path, seconds=8, options={"g": 20}, **WRITE_OPTIONS[request.param])


def list_packet_ranges(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.pos]


@pytest.mark.parametrize("truncation_point", ["inside a packet", "between packets"])
def test_read_returns_frames_before_truncation(decoder, tmp_path, intact_path, truncation_point):
    if truncation_point == "between packets" and intact_path.suffix in (".ts", ".mpg", ".flv"):
        pytest.skip("the remainder is a valid, shorter stream")
    ranges = list_packet_ranges(intact_path)
    offset, size = ranges[len(ranges) * 5 // 8 + 3]
    path = tmp_path / intact_path.name
    path.write_bytes(
        intact_path.read_bytes()[: offset + (size // 2 if "inside" in truncation_point else 0)]
    )
    stream = decoder.read(path, Sampling())
    frames = list(stream)
    assert 4 <= len(frames) <= 6 and stream.corruption and stream.duration_seconds < 7
    assert_frames_equal(frames[:4], list(decoder.read(intact_path, Sampling()))[:4])


def test_read_detects_truncation_at_any_offset(decoder, tmp_path, intact_path):
    data, path = intact_path.read_bytes(), tmp_path / intact_path.name
    for fraction in (0.15, 0.2, 0.4, 0.9):
        path.write_bytes(data[: int(fraction * len(data)) | 1])
        stream = decoder.read(path, Sampling(max_frames=2))
        assert list(stream) and stream.corruption, fraction


@pytest.mark.parametrize("muxer", ["mpeg", "vcd", "dvd"])
def test_read_detects_truncation_in_mpeg_pack_header(decoder, tmp_path, muxer):
    path = write_clip(tmp_path / "a.mpg", codec="mpeg2video", fps=25, container_format=muxer)
    data = path.read_bytes()
    start = data.index(b"\0\0\1\xba", len(data) // 2)
    for byte_count in (len(data), start + 1, start + 4, start + 10, start + 16):
        path.write_bytes(data[:byte_count])
        stream = decoder.read(path, Sampling(max_frames=2))
        assert list(stream)
        assert bool(stream.corruption) == (byte_count < len(data)), byte_count - start


@pytest.mark.parametrize("codec", ["libx264", "libx265", "libvpx-vp9", "libsvtav1"])
def test_read_returns_frames_around_zeroed_range(decoder, tmp_path, codec):
    path = write_clip(tmp_path / "zeroed.mp4", seconds=8, codec=codec, options={"g": 20})
    expected = list(decoder.read(path, Sampling()))
    ranges, data = list_packet_ranges(path), bytearray(path.read_bytes())
    start, end = ranges[25][0], ranges[55][0]
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    stream = decoder.read(path, Sampling())
    frames = list(stream)
    assert stream.corruption and len(frames) < 8
    assert_frames_equal(frames[:3] + frames[-2:], expected[:3] + expected[-2:])


def test_read_rejects_video_with_only_corrupt_frames(decoder, tmp_path):
    path = write_clip(tmp_path / "blank.mp4")
    patch_bytes(path, b"mdat", 4, bytes(sum(size for _, size in list_packet_ranges(path))))
    with pytest.raises(UnreadableVideoError, match="no frame can be decoded"):
        list(decoder.read(path, Sampling()))


def test_read_survives_random_corruption(decoder, tmp_path, intact_path):
    rng, path, server_pid = np.random.default_rng(0), tmp_path / intact_path.name, decoder.pid
    readable_count = 0
    for _ in range(12):
        data = np.frombuffer(intact_path.read_bytes(), np.uint8).copy()
        data[rng.integers(len(data), size=20)] = rng.integers(256, size=20)
        path.write_bytes(data[: rng.integers(len(data) // 2, 2 * len(data))].tobytes())
        try:
            seconds = [frame.seconds for frame in decoder.read(path, Sampling())]
        except UnreadableVideoError as error:
            assert not str(error).startswith("the decoder")
        else:
            assert seconds and seconds == sorted(seconds)
            readable_count += 1
    assert readable_count >= 4 and decoder.pid == server_pid
