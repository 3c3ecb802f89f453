import os
import shutil

import lance
import numpy as np
import pytest

from eventsift.encoding.errors import FormatError
from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.store import writer as store_writer
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.table import writer as table_writer
from eventsift.encoding.store.writer import create_store, open_writer
from tests.support.stores import RECIPE, make_random_views, make_synthetic_store, read_vlad_vectors


@pytest.fixture
def store(tmp_path):
    return make_synthetic_store(tmp_path / "a b:c.store", {f"{n}.mp4": None for n in range(5)})


def put_random_row(writer, name, seed=0):
    record = VideoRecord("/collection/", name, frame_count=1)
    writer.put(record, make_random_views(np.random.default_rng(seed)))


def test_put_round_trips_records_and_vectors(tmp_path):
    views = make_random_views(np.random.default_rng(0))
    identity = FileIdentity(FileStat(5, 6), "f")
    ok = VideoRecord("/r/", os.fsdecode(b"\xff.mp4"), identity, frame_count=2, end_seconds=1.5)
    failed = VideoRecord("/r/", "b.mp4", status="failed", error="it is empty")
    create_store(tmp_path / "s", RECIPE)
    with open_writer(tmp_path / "s") as writer:
        records = [writer.put(ok, dict(reversed(views.items()))), writer.put(failed, None)]
    store = Store(tmp_path / "s")
    assert store.read_records() == records == [ok._replace(row_id=0), failed._replace(row_id=1)]
    np.testing.assert_equal(store.read_vectors(np.array([0])), {n: [v] for n, v in views.items()})
    assert lance.dataset(tmp_path / "s").to_table(["vlad"])["vlad"].null_count == 1


def test_put_copy_swaps_vectors(store):
    before = read_vlad_vectors(store)
    with open_writer(store) as writer:
        spare = writer.put_copy(VideoRecord("/collection/", "spare.mp4"), 0)
        writer.put_copy(writer.records[0], 1)
        writer.put_copy(writer.records[1], spare.row_id)
    after = read_vlad_vectors(store)
    np.testing.assert_array_equal(after["/collection/0.mp4"], before["/collection/1.mp4"])
    np.testing.assert_array_equal(after["/collection/1.mp4"], before["/collection/0.mp4"])


def test_open_writer_commits_after_interrupt(store):
    with pytest.raises(KeyboardInterrupt), open_writer(store) as writer:
        put_random_row(writer, "late.mp4")
        raise KeyboardInterrupt
    assert "/collection/late.mp4" in read_vlad_vectors(store)


def test_store_snapshot_survives_later_writers(store):
    reader = Store(store)
    for row_ids in ([0, 1], [2]):
        with open_writer(store) as writer:
            writer.delete(row_ids)
    assert reader.read_vectors(np.arange(5))["vlad"].shape == (5, 65536)
    assert len(Store(store).read_records()) == 2


def test_commit_compacts_small_fragments(store, monkeypatch):
    monkeypatch.setattr(store_writer, "COMMIT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(table_writer, "MAX_SMALL_FRAGMENTS", 4)
    with open_writer(store) as writer:
        for index in range(10):
            put_random_row(writer, f"new{index}.mp4", index)
    assert len(read_vlad_vectors(store)) == 15
    assert len(list((store / "data").iterdir())) <= 4


def test_open_writer_removes_orphaned_files(store):
    orphans = [store / "data" / name for name in ("0123.lance", "0124.lance#1", ".tmpAb3dE9")]
    for path in (*orphans, store / "notes#1"):
        path.write_bytes(b"partial")
    with open_writer(store):
        pass
    assert not any(path.exists() for path in orphans)
    assert (store / "notes#1").exists()


def test_open_writer_rejects_symbolic_link(store, tmp_path):
    (store / "data").rename(tmp_path / "external")
    (store / "data").symlink_to(tmp_path / "external")
    (tmp_path / "external" / "other.lance").write_bytes(b"user data")
    with pytest.raises(FormatError, match="symbolic link"), open_writer(store):
        pass
    assert (tmp_path / "external" / "other.lance").exists()


def test_store_opens_after_move(store, tmp_path):
    assert len(read_vlad_vectors(shutil.move(store, tmp_path / "映像"))) == 5


@pytest.mark.parametrize("pattern", ["_versions/*.manifest", "*.safetensors"])
def test_store_rejects_truncated_header_or_all_manifests(store, pattern):
    for path in store.glob(pattern):
        os.truncate(path, path.stat().st_size // 2)
    with pytest.raises(FormatError, match=r"corrupt|damaged"):
        Store(store)


def test_create_store_rejects_nonempty_directory(tmp_path):
    (tmp_path / "thesis.tex").write_text("user data")
    with pytest.raises(FormatError, match="not a feature store"):
        create_store(tmp_path, RECIPE)
    assert os.listdir(tmp_path) == ["thesis.tex"]


def test_create_store_rejects_undecodable_path(tmp_path):
    with pytest.raises(FormatError, match="must be text"):
        create_store(tmp_path / os.fsdecode(b"\xff"), RECIPE)
