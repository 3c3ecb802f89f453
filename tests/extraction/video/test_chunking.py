import os
from functools import partial

import av
import numpy as np
import pytest

from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video import reader
from eventsift.extraction.video.cache import MAX_OPEN_VIDEOS, VideoCache
from eventsift.extraction.video.chunking import split_into_chunks
from eventsift.extraction.video.decode_plan import plan_decoding
from eventsift.extraction.video.reader import read_frames
from tests.extraction.frame_comparison import assert_frames_equal
from tests.extraction.video.test_decode_plan import SMALL, list_seconds, make_timeline
from tests.support.clips import write_clip

UNCAPPED = Sampling(max_frames=None)
read_small_frames = partial(read_frames, cell_pixels=4)


@pytest.fixture(scope="module")
def long_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("chunks") / "long.mp4"
    return write_clip(path, seconds=390, fps=1, size=(32, 32), options={"g": 50})


@pytest.mark.parametrize(("seconds", "chunk_count"), [(1, 1), (160, 1), (161, 2), (1280, 10)])
def test_split_into_chunks_splits_above_160_frames(seconds, chunk_count):
    gops = plan_decoding(make_timeline(seconds), UNCAPPED, frame_pixels=SMALL)
    assert len(split_into_chunks(gops, 2.0)) == chunk_count


@pytest.mark.parametrize("fps", [0.3, 0.7, 1, 30])
def test_split_into_chunks_partitions_frames_between_cells(fps):
    gops = plan_decoding(make_timeline(900), Sampling(fps, None), frame_pixels=SMALL)
    chunks = split_into_chunks(gops, 2.0)
    times = [list_seconds(chunk.gops) for chunk in chunks]
    assert np.array_equal(np.concatenate(times), list_seconds(gops))
    assert all(60 <= len(seconds) <= 200 for seconds in times)
    for chunk, seconds, next_seconds in zip(chunks, times, times[1:], strict=False):
        assert seconds[-1] <= chunk.max_seconds
        assert (chunk.max_seconds + 1e-5) // 2 < (next_seconds[0] + 1e-5) // 2


def test_read_chunks_in_any_order_equal_whole_video(decoder, long_path):
    chunks = {}
    for index in (2, 0, 1):
        stream = decoder.read(long_path, UNCAPPED, chunk_index=index)
        first_frame = next(stream)
        assert stream.chunk_count == 3
        chunks[index] = [first_frame, *stream]
        assert (stream.duration_seconds, stream.corruption) == (390, None)
    assert_frames_equal(chunks[0] + chunks[1] + chunks[2], list(decoder.read(long_path, UNCAPPED)))


def test_read_sets_chunk_count_before_error(decoder, long_path):
    stream = decoder.read(long_path, UNCAPPED, chunk_index=3)
    with pytest.raises(UnreadableVideoError, match="chunk_index is 3, but the video has 3 chunks"):
        list(stream)
    assert stream.chunk_count == 3


def test_read_frames_reports_chunk_without_frames_as_corrupt(long_path, tmp_path):
    with av.open(long_path) as container:
        offsets = [packet.pos for packet in container.demux() if packet.size]
    data = bytearray(long_path.read_bytes())
    data[offsets[100] : offsets[300]] = bytes(offsets[300] - offsets[100])
    (path := tmp_path / "zeroed.mp4").write_bytes(data)
    stream = read_small_frames(path, UNCAPPED, chunk_index=1)
    assert not list(stream) and stream.corruption


def test_cache_scans_once_until_file_changes_or_is_evicted(long_path, monkeypatch):
    scans, open_tracks, cache = [], reader.TrackSequence, VideoCache()
    monkeypatch.setattr(reader, "TrackSequence", lambda *a: scans.append(a) or open_tracks(*a))

    def count_scans(chunk_index=0, grid_seconds=2):
        options = {"chunk_index": chunk_index, "grid_seconds": grid_seconds, "cache": cache}
        list(read_small_frames(long_path, UNCAPPED, **options))
        return len(scans)

    assert [count_scans(index) for index in range(3)] == [1, 1, 1]
    os.utime(long_path, (0, 0))
    assert count_scans() == 2
    for index in range(MAX_OPEN_VIDEOS):
        count_scans(grid_seconds=3 + index)
    assert count_scans() == 3 + MAX_OPEN_VIDEOS
    cache.clear()
