import av
import pytest

from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video import transport_stream
from eventsift.extraction.video.reader import read_frames
from eventsift.extraction.video.transport_stream import split_at_pid_changes
from tests.extraction.frame_comparison import assert_frames_equal
from tests.support.clips import write_clip


def test_read_frames_follows_pid_that_changes_late_and_returns(tmp_path, monkeypatch):
    """The first part is longer than the 5 s that FFmpeg probes for streams."""
    monkeypatch.setattr(transport_stream, "CHUNK_BYTES", 5000)
    paths = [
        write_clip(
            tmp_path / f"{index}.ts",
            seed=index,
            seconds=seconds,
            size=(64, 48),
            container_options={"mpegts_start_pid": str(pid)},
        )
        for index, (pid, seconds) in enumerate([(256, 9), (300, 2), (256, 3)])
    ]
    path = tmp_path / "concatenated.ts"
    path.write_bytes(b"".join(part.read_bytes() for part in paths))
    parts = [frame for part in paths for frame in read_frames(part, Sampling())]
    stream = read_frames(path, Sampling())
    assert_frames_equal(
        [frame._replace(seconds=round(frame.seconds, 6)) for frame in stream],
        [frame._replace(seconds=index) for index, frame in enumerate(parts)],
    )
    assert stream.duration_seconds == pytest.approx(14) and stream.corruption is None


def test_split_at_pid_changes_keeps_simultaneous_streams_together(tmp_path):
    path = tmp_path / "two_streams.ts"
    with av.open(path, "w") as container:
        streams = [container.add_stream("mpeg2video", 25, width=32, height=32) for _ in range(2)]
        for index in range(60):
            frame = av.VideoFrame.solid(32, 32)
            frame.pts = index
            for stream in streams if index % 25 == 5 else streams[:1]:
                container.mux(stream.encode(frame))
    assert split_at_pid_changes(path, lambda: None) == [range(path.stat().st_size)]
