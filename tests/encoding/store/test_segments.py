import shutil
from pathlib import Path

import numpy as np
import pytest

from eventsift.encoding.errors import CorruptRowsError
from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.store import chunks
from eventsift.encoding.store import writer as store_writer
from eventsift.encoding.store.local_backend import LocalBackend
from eventsift.encoding.store.pruning import prune_store
from eventsift.encoding.store.quantization import Quantizer
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import (
    Segments,
    concatenate_segments,
    get_segment_key,
    get_segment_view_sizes,
)
from eventsift.encoding.store.writer import create_store, open_writer
from tests.support.stores import RECIPE, make_random_views

VERSION_1_DIRECTORY = Path(__file__).parents[2] / "compatibility" / "version_1"
VIEW_SIZES = get_segment_view_sizes(RECIPE)
MEANS = {
    name: np.random.default_rng(0).random(size, np.float32) for name, size in VIEW_SIZES.items()
}
LONG, SHORT = (
    VideoRecord("/videos/", f"{name}.mp4", FileIdentity(FileStat(1, 1), name), frame_count=8)
    for name in ("long", "short")
)
LONG_KEY = get_segment_key(LONG)


def make_segments(seed, count=3):
    rng, starts = np.random.default_rng(seed), 2.0 * (3 * seed + np.arange(count))
    views = {name: mean + rng.normal(0, 0.3, (count, len(mean))) for name, mean in MEANS.items()}
    return Segments.from_vectors(starts, starts + 2, views)


def put_video(writer, record, seeds):
    for chunk_index, seed in reversed(list(enumerate(seeds))):
        writer.put_segments(get_segment_key(record), chunk_index, len(seeds), make_segments(seed))
    return writer.put(record, make_random_views(np.random.default_rng(0)))


def read_segments(path, record):
    return concatenate_segments(segments for _, segments in Store(path).iter_segments([record]))


def assert_segments_equal(actual, seeds):
    expected = concatenate_segments(map(make_segments, seeds))
    np.testing.assert_equal(vars(actual), vars(expected))


def zero_chunk(store, seed):
    block = make_segments(seed).views["covariance"].tobytes()[:4096]
    for path in store.glob("segments/data/*"):
        if block in (content := path.read_bytes()):
            path.write_bytes(content.replace(block, bytes(len(block))))


@pytest.fixture
def store(tmp_path):
    create_store(tmp_path / "store", RECIPE)
    with open_writer(tmp_path / "store") as writer:
        put_video(writer, LONG, [0, 1, 2])
        put_video(writer, SHORT, [3])
    return tmp_path / "store"


@pytest.fixture
def unfinished_store(tmp_path):
    create_store(tmp_path / "store", RECIPE)
    with open_writer(tmp_path / "store") as writer:
        for chunk_index in (2, 0):
            checkpoint = b"checkpoint %d" % chunk_index
            writer.put_segments(LONG_KEY, chunk_index, 3, make_segments(chunk_index), checkpoint)
    return tmp_path / "store"


def test_from_vectors_scales_each_row():
    segments = Segments.from_vectors([0, 2], [2, 3], {"peaks": np.array([[0.1, -0.4], [0, 0]])})
    assert segments.views["peaks"].tolist() == [[32, -127], [0, 0]]


def test_segment_key_depends_on_content_and_sampling():
    assert get_segment_key(LONG._replace(root="/moved/", fps=1)) == LONG_KEY
    changes = [{"fps": 2.0}, {"max_frames": 9}, {"exact": True}, {"start_seconds": 0.0}]
    records = [LONG, SHORT, *(LONG._replace(**change) for change in changes)]
    records += [record._replace(identity=None) for record in (LONG, SHORT)]
    assert len(set(map(get_segment_key, records))) == len(records)


def test_iter_segments_yields_chunks_in_order(store, monkeypatch):
    monkeypatch.setattr(chunks, "SEGMENTS_PER_READ", 5)
    reader = Store(store)
    indices, parts = zip(*reader.iter_segments([SHORT, LONG, SHORT]), strict=True)
    assert indices == (0, 1, 1, 1, 2)
    assert_segments_equal(concatenate_segments(parts), [3, 0, 1, 2, 3])
    assert reader.count_segments() == 12
    assert list(reader.iter_segments([])) == []
    with pytest.raises(ValueError, match="no segments of /videos/long"):
        list(reader.iter_segments([LONG._replace(fps=2.0)]))


def test_put_segments_rejects_wrong_shape(store):
    segments = Segments.from_vectors([0], [2], {name: np.ones((1, 3)) for name in VIEW_SIZES})
    with open_writer(store) as writer, pytest.raises(ValueError, match=r"shape \(1, 3\)"):
        writer.put_segments(LONG_KEY, 0, 1, segments)


def test_put_segments_bounds_pending_bytes(store, monkeypatch):
    monkeypatch.setattr(store_writer, "MAX_PENDING_CHUNK_BYTES", 1000)
    with open_writer(store) as writer:
        writer.put_segments("other", 0, 1, make_segments(4))
        assert Store(store).count_segments() == 15


def test_reader_snapshot_ignores_later_segments(store):
    reader = Store(store)
    for seeds in ([5, 6], [7]):
        with open_writer(store) as writer:
            put_video(writer, writer.records[0], seeds)
    assert_segments_equal(read_segments(store, LONG), [7])
    assert_segments_equal(
        concatenate_segments(s for _, s in reader.iter_segments([LONG])), [0, 1, 2]
    )


def test_writer_deletes_only_unreferenced_segments(store):
    with open_writer(store) as writer:
        writer.put_copy(LONG._replace(relative_path="copy.mp4"), 0)
        writer.delete([0, 1])
    assert [Store(store).has_segments(record) for record in (LONG, SHORT)] == [True, False]


def test_checkpoints_survive_until_video_is_put(unfinished_store):
    assert not Store(unfinished_store).has_segments(LONG)
    with open_writer(unfinished_store) as writer:
        assert not writer.has_segments(LONG_KEY)
        writer.put_segments(LONG_KEY, 1, 3, make_segments(1), b"checkpoint 1")
        expected = [(index, 3, b"checkpoint %d" % index) for index in range(3)]
        assert list(writer.read_checkpoints(LONG_KEY)) == expected
        writer.put(LONG, make_random_views(np.random.default_rng(0)))
        assert list(writer.read_checkpoints(LONG_KEY)) == []
    assert_segments_equal(read_segments(unfinished_store, LONG), [0, 1, 2])
    assert not list(unfinished_store.glob("checkpoints/data/*"))


def test_read_checkpoints_skips_chunk_with_corrupt_segments(unfinished_store):
    zero_chunk(unfinished_store, 0)
    with open_writer(unfinished_store) as writer:
        assert list(writer.read_checkpoints(LONG_KEY)) == [(2, 3, b"checkpoint 2")]


def test_prune_removes_unfinished_video(unfinished_store):
    prune_store(unfinished_store)
    with open_writer(unfinished_store) as writer:
        assert list(writer.read_checkpoints(LONG_KEY)) == []
    assert not list(unfinished_store.glob("*/data/*"))


def test_discard_segments_removes_committed_and_pending_chunks(unfinished_store):
    with open_writer(unfinished_store) as writer:
        writer.put_segments(LONG_KEY, 1, 3, make_segments(1), b"checkpoint 1")
        writer.discard_segments(LONG_KEY)
        writer.put_segments(LONG_KEY, 1, 3, make_segments(1), b"new")
    with open_writer(unfinished_store) as writer:
        assert list(writer.read_checkpoints(LONG_KEY)) == [(1, 3, b"new")]
        assert not writer.has_segments(LONG_KEY)


def test_corrupt_chunk_costs_one_video(tmp_path, monkeypatch):
    monkeypatch.setattr(LocalBackend, "get_signature", lambda *_: "constant")
    create_store(store := tmp_path / "store", RECIPE)
    with open_writer(store) as writer:
        put_video(writer, LONG, [0, 1, 2])
        put_video(writer, SHORT, [3])
    zero_chunk(store, 1)
    reader = Store(store)
    with pytest.raises(CorruptRowsError):
        list(reader.iter_segments([LONG]))
    for snapshot in (reader, Store(store)):
        assert [snapshot.has_segments(record) for record in (LONG, SHORT)] == [False, True]
    with open_writer(store) as writer:
        assert not writer.has_segments(LONG_KEY)
        put_video(writer, writer.records[0], [0, 1, 2])
    assert_segments_equal(read_segments(store, LONG), [0, 1, 2])


def test_writer_rebuilds_segment_manifest(store):
    for path in store.glob("segments/_versions/*"):
        path.write_bytes(b"")
    assert not Store(store).has_segments(LONG)
    with open_writer(store) as writer:
        assert writer.has_segments(LONG_KEY)
    assert_segments_equal(read_segments(store, LONG), [0, 1, 2])


def test_put_segments_migrates_version_1_store(tmp_path):
    store = shutil.copytree(VERSION_1_DIRECTORY / "videos.store", tmp_path / "store")
    paths, reader = sorted(store.rglob("*")), Store(store)
    records = reader.read_records()
    record = next(record for record in records if record.frame_count)
    assert not reader.has_segments(record)
    assert sorted(store.rglob("*")) == paths
    prune_store(store)
    assert Store(store).schema.format_version == 1
    views = {name: np.ones((1, n)) for name, n in get_segment_view_sizes(reader.recipe).items()}
    with open_writer(store) as writer:
        writer.put_segments(get_segment_key(record), 0, 1, Segments.from_vectors([0], [2], views))
    migrated = Store(store)
    assert (migrated.schema.format_version, migrated.read_records()) == (2, records)
    assert migrated.has_segments(record)


def test_copy_segments_into_compressed_store(store, tmp_path):
    quantizers = {
        name: Quantizer(MEANS.get(name, np.zeros(size, np.float32)), np.ones((256, 64), np.float32))
        for name, size in RECIPE.view_sizes.items()
    }
    create_store(compressed := tmp_path / "compressed", RECIPE, quantizers)
    empty = VideoRecord("/videos/", "empty.mp4", frame_count=1)
    with open_writer(compressed) as writer:
        writer.copy_segments(Store(store), [LONG, SHORT, empty])
        writer.put_segments(get_segment_key(empty), 0, 1, make_segments(0, count=0))
        for record in (LONG, SHORT, empty):
            writer.put(record, make_random_views(np.random.default_rng(0)))
    assert len(read_segments(compressed, empty)) == 0
    sizes = [sum(p.stat().st_size for p in s.glob("segments/data/*")) for s in (store, compressed)]
    assert sizes[0] > 3 * sizes[1]
    original, decoded = read_segments(store, LONG), read_segments(compressed, LONG)
    np.testing.assert_equal(decoded.end_seconds, original.end_seconds)
    for name, mean in MEANS.items():
        codes = np.array([original.views[name], decoded.views[name]], float)
        expected, actual = codes - (codes @ mean / (mean @ mean))[..., None] * mean
        assert np.corrcoef(expected.ravel(), actual.ravel())[0, 1] > 0.92
