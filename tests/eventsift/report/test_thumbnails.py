import base64
import io
import os

import numpy as np
import pytest
from PIL import Image

from eventsift.detection.segment_scoring import Timeline
from eventsift.encoding.filesystem import fetch_with_identity
from eventsift.encoding.store.schema import VideoRecord
from eventsift.extraction.workers.client import DecoderClient
from eventsift.progress import Monitor
from eventsift.report.thumbnails import (
    create_thumbnail_pool,
    decode_thumbnails,
    iter_data_urls,
    select_thumbnail_times,
)
from tests.support.clips import write_clip


def write_ramp_video(path, *, seconds=1, width=64, height=48):
    """Return the record of a video whose gray level is 50 + 10 * time in seconds."""
    frames = [np.full((height, width, 3), 50 + i, np.uint8) for i in range(10 * seconds)]
    write_clip(path, frames, fps=10, size=(width, height))
    with fetch_with_identity(str(path)) as (identity, _):
        return VideoRecord(f"{path.parent}/", path.name, identity)


def open_image(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


@pytest.mark.parametrize(
    ("interval", "expected"),
    [((0, 43), [22, 18, 26]), ((30, 43), [31, 35, 39]), ((20, 24), [22, 21, 23])],
)
def test_select_thumbnail_times_separates_best_windows_in_interval(interval, expected):
    starts = np.arange(40.0)
    timeline = Timeline(starts, starts + 4, 1 / (1 + np.abs(starts[:, None] - 20)))
    assert list(select_thumbnail_times(timeline, 0, interval)) == expected


def test_select_thumbnail_times_spaces_evenly_without_timeline():
    assert select_thumbnail_times(None, 0, (6, 12)) == {7: None, 9: None, 11: None}


def test_decode_thumbnails_reads_nearby_times_in_one_pass(tmp_path, monkeypatch):
    record = write_ramp_video(tmp_path / "a.mp4", seconds=20, width=94, height=40)
    read, calls = DecoderClient.read, []
    monkeypatch.setattr(DecoderClient, "read", lambda *args: calls.append(args) or read(*args))
    times = [0.5, 2.1, 5.9, 19.95]
    urls = decode_thumbnails({record: times}, 1, Monitor())[record]
    images = [open_image(urls[seconds]) for seconds in times]
    assert [(np.mean(image) - 50) / 10 for image in images] == pytest.approx(times, abs=0.5)
    assert images[0].width / images[0].height == pytest.approx(94 / 40, rel=0.02)
    assert len(calls) == 2


def test_decode_thumbnails_omits_missing_and_changed_files(tmp_path, caplog):
    paths = missing, changed, touched = [tmp_path / f"{index}.mp4" for index in range(3)]
    records = list(map(write_ramp_video, paths))
    missing.unlink()
    stat = changed.stat()
    changed.write_bytes(changed.read_bytes().replace(b"Lavf", b"lavf"))
    os.utime(changed, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    touched.touch()
    urls = decode_thumbnails({record: [0.5] for record in records}, 1, Monitor())
    assert [list(urls[record]) for record in records] == [[], [], [0.5]]
    assert "no thumbnails for 2 of its videos" in caplog.text


def test_decode_thumbnails_reports_record_without_fingerprint(tmp_path, caplog):
    record = write_ramp_video(tmp_path / "a.mp4")._replace(identity=None)
    assert decode_thumbnails({record: [0.5]}, 1, Monitor()) == {record: {}}
    assert "not linked to a video file" in caplog.text


@pytest.mark.parametrize("fps", [1, 3])
def test_iter_data_urls_finds_every_time_at_low_frame_rate(tmp_path, fps):
    write_clip(path := tmp_path / "video.mp4", seed=1, seconds=10, fps=fps, size=(64, 48))
    times = [1.45, 4.35, 7.25]
    with create_thumbnail_pool(1) as pool, pool.acquire_decoder() as decoder:
        urls = dict(iter_data_urls(decoder, str(path), times))
    assert list(urls) == times
    assert len(set(urls.values())) == len(times)
