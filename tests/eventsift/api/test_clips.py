import os
import signal

import av
import numpy as np
import pytest
from typer import Typer
from typer.testing import CliRunner

from eventsift.api.clips import clips
from eventsift.cli import clips as command
from eventsift.detection.scoring import Scoring
from eventsift.errors import InputError, NoVideosError
from eventsift.extraction.workers.client import DecoderClient
from eventsift.formats.clip_names import assign_clip_paths
from eventsift.formats.intervals import INTERVAL_COLUMNS, Detection, write_intervals
from tests.support.clips import write_clip


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return str(write_clip(tmp_path_factory.mktemp("clips") / "walk.mkv", size=(64, 48)))


def make_rows(*rows):
    return [dict(zip(INTERVAL_COLUMNS, row, strict=True)) for row in rows]


def list_files(directory):
    return sorted(str(p.relative_to(directory)) for p in directory.rglob("*") if p.is_file())


def test_clips_cuts_detected_rows_of_file_with_padding(video, tmp_path):
    detections = [
        Detection(video, "dog", 0.7, True, 0.2, 1, 0),
        Detection(video, "dog", 0.9, True, 1, 2, 0),
        Detection(video, "cat", 0.1, False, 1, 2, 0),
    ]
    with (tmp_path / "intervals.csv").open("wb") as file:
        write_intervals(file, detections)
    result = clips(tmp_path / "intervals.csv", out=tmp_path / "out", padding=0.5)
    names = ["dog/001_walk_0.5-2.5s.mp4", "dog/002_walk_0-1.5s.mp4"]
    assert list_files(tmp_path / "out") == names
    assert result.paths == [tmp_path / "out" / name for name in names] and not result.failed
    for path, frame_count in zip(result.paths, (20, 15), strict=True):
        with av.open(path) as container:
            assert len(list(container.decode(video=0))) == frame_count


def test_clips_top_selects_best_of_each_event_from_scoring(video, tmp_path):
    scoring = object.__new__(Scoring)
    vars(scoring)["stretches"] = [
        Detection(video, "dog", 0.7, True, 0, 1, 0),
        Detection(video, "dog", 0.9, True, 1, 2, 0),
        Detection(video, "cat", 0.1, False, 2, 3, 0),
    ]
    clips(scoring, out=tmp_path, top=1, workers=1)
    assert list_files(tmp_path) == ["cat/001_walk_2-3s.mp4", "dog/001_walk_1-2s.mp4"]


def test_clips_isolates_unreadable_video_and_decoder_crash(video, tmp_path, monkeypatch):
    send_request = DecoderClient._send_request

    def crash_at_start_of_video(decoder, kind, path, fields, *options):
        responses = send_request(decoder, kind, path, fields, *options)
        if fields["start_seconds"] == 0.5:
            os.kill(decoder.pid, signal.SIGKILL)
        return responses

    monkeypatch.setattr(DecoderClient, "_send_request", crash_at_start_of_video)
    rows = make_rows(
        (str(tmp_path / "missing.mp4"), "dog", 0.9, True, 0, 1),
        (video, "dog", 0.8, True, 0, 1),
        (video, "dog", 0.7, True, 0.5, 3),
        (video, "dog", 0.6, True, 2, 3),
    )
    result = clips(rows, out=tmp_path, workers=1)
    assert list_files(tmp_path) == ["dog/002_walk_0-1s.mp4", "dog/004_walk_2-3s.mp4"]
    missing, crashed = result.failed
    assert "No such file" in missing.cause and "crashed" in crashed.cause
    with pytest.raises(NoVideosError):
        clips(rows[:1], out=tmp_path)


def test_clips_replaces_only_its_own_files(video, tmp_path):
    rows = make_rows((video, "dog", 0.9, True, 0, 1))
    (path,) = clips(rows, out=tmp_path).paths
    assert clips(rows, out=tmp_path).paths == [path]
    content = write_clip(path, container_options={"movflags": "faststart"}).read_bytes()
    with pytest.raises(InputError, match="not a clip"):
        clips(rows, out=tmp_path)
    assert path.read_bytes() == content


def test_clips_without_detections_writes_nothing(video, tmp_path):
    result = clips(make_rows((video, "dog", 0.1, False, 0, 1)), out=tmp_path)
    assert not result.paths and not result.failed and not list_files(tmp_path)


@pytest.mark.parametrize(("name", "value"), [("top", 0), ("padding", -1), ("padding", np.nan)])
def test_clips_rejects_invalid_option(video, tmp_path, name, value):
    with pytest.raises(InputError, match=f"{name} is {value}"):
        clips(make_rows((video, "dog", 1, True, 0, 1)), out=tmp_path, **{name: value})


def test_clips_command_reports_failure_with_strict(video, tmp_path):
    table = tmp_path / "intervals.csv"
    rows = [",".join(INTERVAL_COLUMNS), f"{video},dog,0.9,true,0,1", f"{video},dog,0.8,true,7,8"]
    table.write_text("\n".join(rows))
    app = Typer()
    app.command()(command.clips)
    result = CliRunner().invoke(app, [str(table), "--out", str(tmp_path), "--strict"])
    assert (result.exit_code, result.stdout) == (1, f"Wrote 1 clip to {tmp_path}.\n")


def test_assign_clip_paths_gives_safe_distinct_names():
    events = ["../..", "..", "a/b", "a\\b", "Dog", "dog", "dog~2", "CON", "-rf", "é" * 300, "猫\n"]
    paths = assign_clip_paths([Detection("/x/.a:b.mp4", e, 1, True, 0, 1, 0) for e in events])
    assert [str(path.parent) for path in paths] == [
        *("_", "_~2", "a_b", "a_b~2", "Dog", "dog~2", "dog~2~2", "_CON", "rf", "é" * 50, "猫_")
    ]
    assert {path.name for path in paths} == {"001_a_b_0-1s.mp4"}
