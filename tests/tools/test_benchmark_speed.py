import av
import numpy as np
import pytest

from tools.benchmark_speed import solvers
from tools.benchmark_speed.__main__ import main
from tools.benchmark_speed.footage import FRAME_RATE, VideoFormat, encode_video, loop_video
from tools.benchmark_speed.jobs import lasso, plain


@pytest.fixture
def clip(tmp_path):
    path = tmp_path / "data" / "clip.mp4"
    path.parent.mkdir()
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=48)
        for index in range(40):
            pixels = np.full((48, 64, 3), 6 * index, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def test_main_runs_without_optional_baselines(clip, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(solvers, "find_spec", lambda module: None)
    main([str(clip.parent), "--work", str(tmp_path / "work"), "--quick", "dictionary", "score"])
    output = capsys.readouterr().out
    assert "| not installed |" in output
    assert "## score" in output
    assert "\n| 100 | " in output


def test_main_rejects_nonempty_work_directory(clip):
    with pytest.raises(SystemExit):
        main([str(clip.parent), "--work", str(clip.parent), "--quick", "lasso"])
    assert list(clip.parent.iterdir()) == [clip]


def test_loop_video_keeps_timestamps_and_keyframes(clip, tmp_path):
    encode_video([clip], VideoFormat("h264", 720, 2), tmp_path / "short.mp4", seconds=1)
    loop_video(tmp_path / "short.mp4", tmp_path / "long.mp4", loop_count=3)
    with av.open(tmp_path / "long.mp4") as container:
        frames = [(frame.time, frame.key_frame) for frame in container.decode(video=0)]
    assert [time for time, _ in frames] == pytest.approx(np.arange(3 * FRAME_RATE) / FRAME_RATE)
    assert [time for time, is_keyframe in frames if is_keyframe] == [0, 1, 2]


def test_plain_sample_frames_takes_middle_of_each_interval(clip):
    frames = plain.sample_frames(str(clip), fps=0.5, fraction=1)
    assert [frame.float().mean().item() for frame in frames] == pytest.approx([60, 180], abs=4)


def test_lasso_solvers_reach_same_objective():
    objectives = [
        lasso.time_solver(solver, video_count=20, size=256, atom_count=10, reduced=reduced)[
            "objective"
        ]
        for solver in ("eventsift", "lasso_cd")
        for reduced in (False, True)
    ]
    assert objectives == pytest.approx([objectives[0]] * 4, abs=1e-6)
