"""Each variant of a video gives the frames of the plain reference encoding."""

from dataclasses import replace
from functools import partial

import av
import numpy as np
import pytest

from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video import chunking, decode_plan, keyframe_index, packet_scan
from eventsift.extraction.video.cache import VideoCache
from eventsift.extraction.video.preprocessing import compute_grid_shape
from eventsift.extraction.video.reader import read_frames
from tests.extraction.frame_comparison import assert_frames_equal, compute_mean_error
from tests.extraction.video.video_variants import (
    BT2020,
    HLG,
    PQ,
    VIDEO_VARIANTS,
    make_images,
    make_tag_setter,
    make_yuv_frame,
    remux,
    write_animation,
    write_concatenated,
)
from tests.support.clips import draw_frame, write_clip

# Compression causes an error of about 1.5. A 0.2 s offset or a wrong color matrix exceeds this.
MAX_MEAN_ERROR = 2.2


@pytest.fixture(scope="module")
def reference_frames(tmp_path_factory):
    path = write_clip(tmp_path_factory.mktemp("reference") / "clean.mp4", options={"crf": 1})
    return list(read_frames(path, Sampling()))


@pytest.fixture(scope="module", params=VIDEO_VARIANTS)
def variant_path(request, tmp_path_factory):
    return VIDEO_VARIANTS[request.param](tmp_path_factory.mktemp("variant") / request.param)


def disable_packet_cache(monkeypatch):
    """Make small files use seeking and the keyframe index, as large files do."""
    monkeypatch.setattr(packet_scan, "MAX_CACHED_BYTES", 0)
    monkeypatch.setattr(keyframe_index, "MAX_CACHED_BYTES", 0)
    monkeypatch.setattr(packet_scan, "MAX_SKIPPED_PACKETS", 0)


def read_in_chunks(monkeypatch, path, sampling, **options):
    """Return the frames of an intact video, read as several chunks from last to first."""
    monkeypatch.setattr(chunking, "MAX_UNSPLIT_FRAME_COUNT", 0)
    monkeypatch.setattr(chunking, "CHUNK_FRAME_COUNT", 3)
    cache = VideoCache()
    read_chunk = partial(read_frames, path, sampling, grid_seconds=1, cache=cache, **options)
    frames = list(first := read_chunk(chunk_index=0))
    assert first.chunk_count > 1 and first.corruption is None
    for index in reversed(range(1, first.chunk_count)):
        frames += (stream := read_chunk(chunk_index=index))
        assert stream.corruption is None
    cache.clear()
    return sorted(frames, key=lambda frame: frame.seconds)


def test_reference_frames_match_source_images(reference_frames):
    assert [frame.seconds for frame in reference_frames] == [0, 1, 2]
    for frame in reference_frames:
        assert frame.pixels.dtype == np.uint8
        assert compute_mean_error(frame.pixels, draw_frame(0, frame.seconds, size=(256, 192))) < 1
        assert (
            compute_mean_error(frame.pixels, draw_frame(0, frame.seconds + 0.2, size=(256, 192)))
            > 3
        )


def test_variant_matches_reference(decoder, variant_path, reference_frames):
    stream = decoder.read(variant_path, Sampling())
    frames = list(stream)
    assert [frame.seconds for frame in frames] == pytest.approx([0, 1, 2], abs=0.01)
    assert (
        max(
            compute_mean_error(a.pixels, b.pixels)
            for a, b in zip(frames, reference_frames, strict=True)
        )
        < MAX_MEAN_ERROR
    )
    assert stream.duration_seconds == pytest.approx(3, abs=0.1)
    assert stream.corruption is None


def test_skipping_seeking_and_chunking_preserve_pixels(variant_path, monkeypatch):
    sampling = Sampling(fps=2.7)
    exact = list(read_frames(variant_path, replace(sampling, exact=True)))
    disable_packet_cache(monkeypatch)
    assert_frames_equal(read_in_chunks(monkeypatch, variant_path, sampling), exact)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("closed.mp4", "libx264", {"g": 70}),
        ("open.mkv", "libx264", {"x264-params": "open-gop=1:keyint=70:b-adapt=0"}),
        ("open.ts", "libx265", {"g": 70}),
        ("untimed.avi", "libx264", {"g": 70}),
        ("b_frames.mpg", "mpeg2video", {"g": 70, "bf": 2}),
    ],
)
def test_subsampled_frames_match_exact_frames(tmp_path, monkeypatch, name, codec, options):
    path = write_clip(
        tmp_path / name, seconds=12, fps=25, size=(96, 72), codec=codec, options=options
    )
    all_frames = list(read_frames(path, Sampling(fps=25, max_frames=None, exact=True)))
    assert len(all_frames) == 300
    disable_packet_cache(monkeypatch)
    monkeypatch.setattr(decode_plan, "MIN_INTERVALS_TO_SUBSAMPLE", 0)
    frames = list(stream := read_frames(path, Sampling(fps=3), pixels_per_interval=0))
    assert 14 <= len(frames) <= 24 and stream.corruption is None
    assert_frames_equal(frames, [all_frames[round(frame.seconds * 25)] for frame in frames])
    chunked = read_in_chunks(monkeypatch, path, Sampling(fps=3), pixels_per_interval=0)
    assert_frames_equal(chunked, frames)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_long_video_is_sampled_from_keyframe_index(tmp_path, monkeypatch, suffix):
    path = write_clip(tmp_path / f"long{suffix}", seconds=20, size=(64, 48), options={"g": 15})
    all_frames = list(read_frames(path, Sampling(fps=10, max_frames=None)))
    disable_packet_cache(monkeypatch)
    monkeypatch.delattr(packet_scan.ScannedPackets, "_scan_packets")
    frames = list(stream := read_frames(path, Sampling(max_frames=5)))
    assert [frame.seconds // 4 for frame in frames] == [0, 1, 2, 3, 4]
    assert_frames_equal(frames, [all_frames[round(frame.seconds * 10)] for frame in frames])
    assert stream.duration_seconds == pytest.approx(20) and stream.corruption is None


def test_max_frames_returns_exact_frames_with_or_without_index(variant_path, monkeypatch):
    all_frames = list(read_frames(variant_path, Sampling(fps=25, exact=True)))
    disable_packet_cache(monkeypatch)
    frames = list(read_frames(variant_path, Sampling(max_frames=2)))
    assert [frame.seconds // 1.5 for frame in frames] == [0, 1]
    for frame in frames:
        expected = [other for other in all_frames if other.seconds <= frame.seconds + 1e-6][-1]
        assert np.array_equal(frame.pixels, expected.pixels)


@pytest.mark.parametrize(
    ("name", "options"), [("indexed.mp4", None), ("no_duration.mkv", {"live": "1"})]
)
def test_max_frames_spans_ten_hours(decoder, tmp_path, name, options):
    # Converting each frame's pixel format would take longer than the rest of the test.
    images = [
        av.VideoFrame.from_ndarray(draw_frame(size=(32, 32))).reformat(format="yuv420p")
    ] * 3600
    path = write_clip(
        tmp_path / name, images, times=range(0, 36_000, 10), container_options=options
    )
    stream = decoder.read(path, Sampling(max_frames=120))
    assert [frame.seconds // 300 for frame in stream] == list(range(120))
    assert stream.duration_seconds == pytest.approx(36_000, abs=10)


@pytest.mark.parametrize("name", ["one.mp4", "one.mkv", "one.ts", "one.avi", "one.flv"])
def test_single_frame_video_is_read(decoder, tmp_path, reference_frames, name):
    (frame,) = decoder.read(write_clip(tmp_path / name, [draw_frame()]), Sampling())
    assert (
        frame.seconds == 0
        and compute_mean_error(frame.pixels, reference_frames[0].pixels) < MAX_MEAN_ERROR
    )


def test_start_and_end_seconds_select_range(decoder, tmp_path, reference_frames):
    path = write_clip(tmp_path / "clip.mp4")
    (frame,) = decoder.read(path, Sampling(start_seconds=1, end_seconds=2))
    assert (
        frame.seconds == 1
        and compute_mean_error(frame.pixels, reference_frames[1].pixels) < MAX_MEAN_ERROR
    )


@pytest.mark.parametrize(("name", "codec"), [("gray.mkv", "ffv1"), ("gray.mp4", "libx264")])
def test_grayscale_matches_rgb(tmp_path, name, codec):
    images = make_images(transform=lambda image: image[..., [0, 0, 0]])
    grayscale = write_clip(
        tmp_path / name,
        images,
        codec=codec,
        pixel_format="gray",
        prepare=make_tag_setter(color_range=2),
    )
    clean = write_clip(tmp_path / "clean.mp4", images)
    for a, b in zip(
        list(read_frames(grayscale, Sampling())), list(read_frames(clean, Sampling())), strict=True
    ):
        assert compute_mean_error(a.pixels, b.pixels) < MAX_MEAN_ERROR


def test_gif_matches_lossless_copy(tmp_path):
    path = write_clip(tmp_path / "palette.gif", codec="gif", pixel_format="rgb8")
    with av.open(path) as container:
        images = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    clean = write_clip(tmp_path / "clean.mkv", images, codec="ffv1", pixel_format="bgr0")
    frames = list(stream := read_frames(path, Sampling()))
    assert stream.duration_seconds == pytest.approx(3) and stream.corruption is None
    for a, b in zip(frames, list(read_frames(clean, Sampling())), strict=True):
        assert compute_mean_error(a.pixels, b.pixels) < 1


def test_frame_shape_follows_resolution_change(tmp_path):
    frames = list(
        read_frames(
            write_concatenated(tmp_path / "portrait.ts", second_size=(120, 160)), Sampling()
        )
    )
    assert [frame.pixels.shape[:2] for frame in frames] == [(192, 256), (192, 256), (256, 192)]


def test_downscaling_does_not_alias(tmp_path):
    stripes = np.full((720, 1280, 3), 60, np.uint8)
    stripes[:, ::3] = 240
    (frame,) = read_frames(write_clip(tmp_path / "stripes.mp4", [stripes]), Sampling())
    assert np.abs(frame.pixels[:, 2:-2].astype(int) - 120).max() < 8


@pytest.mark.parametrize(
    ("aspect", "cells"),
    [
        (4 / 3, (8, 6)),
        (16 / 9, (9, 5)),
        (1, (7, 7)),
        (9 / 16, (5, 9)),
        (2.39, (10, 4)),
        (500, (49, 1)),
    ],
)
def test_compute_grid_shape_preserves_aspect(aspect, cells):
    assert compute_grid_shape(aspect, 49) == cells


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".apng", ".mp4", ".mkv"])
def test_duration_includes_held_last_frame(decoder, tmp_path, suffix):
    def hold_last_frame(packet):
        if packet.pts * packet.time_base > 2.85:
            packet.duration = round(8 / packet.time_base)

    path = tmp_path / f"held{suffix}"
    if suffix in (".mp4", ".mkv"):
        remux(
            write_clip(tmp_path / "plain.mp4", options={"bf": 0}), path, transform=hold_last_frame
        )
    else:
        write_animation(path, last_frame_seconds=8)
    frames = list(stream := decoder.read(path, Sampling()))
    assert stream.duration_seconds == pytest.approx(10.9) and stream.corruption is None
    assert [frame.seconds for frame in frames] == pytest.approx(range(11))
    assert compute_mean_error(frames[-1].pixels, draw_frame(0, 2.9, size=(256, 192))) < 5


@pytest.mark.parametrize(
    ("transfer", "white_signal", "peak_signal"), [(HLG, 0.75, 1), (PQ, 0.58, 0.75)]
)
def test_tone_mapping_preserves_highlight_detail(
    decoder, tmp_path, transfer, white_signal, peak_signal
):
    """The ramp runs from reference white to 1,000 nits."""
    ramp = np.broadcast_to(np.linspace(white_signal, peak_signal, 160)[:, None], (120, 160, 3))
    path = write_clip(
        tmp_path / "ramp.mkv",
        [make_yuv_frame(ramp, BT2020, bits=10)],
        codec="ffv1",
        pixel_format="yuv444p10le",
        prepare=make_tag_setter(colorspace=BT2020, color_primaries=BT2020, color_trc=transfer),
    )
    (frame,) = decoder.read(path, Sampling())
    levels = frame.pixels[0, ::51, 1].astype(int)
    assert levels[0] > 200 and np.diff(levels).min() >= 4
