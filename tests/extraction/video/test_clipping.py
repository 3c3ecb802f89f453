import av
import numpy as np
import pytest

from eventsift.extraction.clip_marker import is_clip_file
from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video.reader import read_frames
from tests.extraction.frame_comparison import compute_mean_error
from tests.extraction.video.video_variants import VIDEO_VARIANTS
from tests.support.clips import write_clip

EVERY_FRAME = Sampling(fps=100, max_frames=None, exact=True)


def write_with_beep(path, beep_seconds, *, seconds=8, audio_codec="aac", rate=44100, **options):
    """Write a video that is silent except for 0.2 s from `beep_seconds`."""
    times = np.arange(seconds * rate) / rate
    samples = 0.5 * np.sin(6000 * times) * (abs(times - beep_seconds - 0.1) < 0.1)
    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = rate, 0
    source = write_clip(
        path.with_name("silent.mp4"), seconds=seconds, size=(64, 48), options={"g": 10}
    )
    with av.open(source) as silent, av.open(path, "w", **options) as output:
        video = output.add_stream_from_template(silent.streams.video[0])
        audio = output.add_stream(audio_codec, rate, layout="mono")
        packets = [*audio.encode(frame), *audio.encode()]
        for packet in silent.demux():
            if packet.size:
                packet.stream = video
                packets.append(packet)
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def measure_beep(path):
    """Return the start of the beep and the duration of the audio, in seconds."""
    with av.open(path) as container:
        assert container.streams.audio[0].codec_context.name == "aac"
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    return np.argmax(abs(samples) > 0.1) / 48000, len(samples) / 48000


@pytest.mark.parametrize(
    "name",
    [
        "h264.mov",
        "rotated_with_wide_pixels.mp4",
        "rotated_270_mirrored.mp4",
        "sei_rotation.mp4",
        "bt601_full_range.mp4",
        "rgb.mkv",
        "hlg.mov",
        "odd_size.webm",
        "size_change.ts",
        "pid_and_codec_change.ts",
        "no_presentation_times.avi",
        "no_timestamps.h264",
        "open_gop.mp4",
        "edit_list.mp4",
        "animation.webp",
    ],
)
def test_write_clip_matches_displayed_frames(decoder, tmp_path, name):
    path, output_path = VIDEO_VARIANTS[name](tmp_path / name), tmp_path / "output.mp4"
    decoder.write_clip(path, output_path, start_seconds=1.15, end_seconds=2.2)
    expected = list(read_frames(path, EVERY_FRAME))[11:22]
    actual = list(stream := read_frames(output_path, EVERY_FRAME))
    assert [f.seconds for f in actual] == pytest.approx([0, *np.arange(0.05, 1, 0.1)], abs=1e-3)
    assert stream.duration_seconds == pytest.approx(1.05, abs=1e-3)
    for a, b in zip(actual, expected, strict=True):
        assert compute_mean_error(a.pixels, b.pixels) < 2.5
    with av.open(output_path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, len(container.streams)) == ("h264", "yuv420p", 1)
    assert is_clip_file(output_path) and not is_clip_file(path)


def test_write_clip_of_held_frame_keeps_duration(decoder, tmp_path):
    path = write_clip(tmp_path / "slides.mp4", times=[0, 20, 21])
    decoder.write_clip(path, tmp_path / "output.mp4", start_seconds=5, end_seconds=9)
    with av.open(tmp_path / "output.mp4") as container:
        assert (container.duration, container.streams.video[0].frames) == (4_000_000, 1)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mkv", {"audio_codec": "flac", "rate": 8000}), ("a.ts", {}), ("a.flv", {})],
)
def test_write_clip_keeps_audio_in_sync(decoder, tmp_path, name, options):
    path = write_with_beep(tmp_path / name, 5, **options)
    decoder.write_clip(path, tmp_path / "output.mp4", start_seconds=4.3, end_seconds=6)
    assert measure_beep(tmp_path / "output.mp4") == pytest.approx((0.7, 1.7), abs=0.03)


@pytest.mark.parametrize("second_pid", ["256", "300"])
def test_write_clip_follows_audio_across_clock_reset(decoder, tmp_path, second_pid):
    options = {"container_options": {"mpegts_start_pid": second_pid}}
    first = write_with_beep(tmp_path / "first.ts", 0.5, seconds=3)
    second = write_with_beep(tmp_path / "second.ts", 1, seconds=3, **options)
    (path := tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    decoder.write_clip(path, tmp_path / "output.mp4", start_seconds=2, end_seconds=99)
    assert measure_beep(tmp_path / "output.mp4") == pytest.approx((2, 4), abs=0.04)


def test_write_clip_rejects_start_after_end_of_video(decoder, tmp_path):
    with pytest.raises(UnreadableVideoError, match="ends at 3 s, before the clip at 4 s"):
        decoder.write_clip(
            write_clip(tmp_path / "a.mp4"), tmp_path / "b.mp4", start_seconds=4, end_seconds=5
        )
