"""A table of another schema, in a subdirectory of a store."""

import numpy as np
import pyarrow as pa
import pytest
from lance.file import LanceFileSession

from eventsift.encoding.errors import CorruptRowsError, FormatError
from eventsift.encoding.store.local_backend import LocalBackend
from eventsift.encoding.store.table import writer as table_writer
from eventsift.encoding.store.table.files import TableFiles
from eventsift.encoding.store.table.reader import TableReader
from eventsift.encoding.store.table.schema import TableSchema
from eventsift.encoding.store.table.writer import TableWriter
from tests.support.stores import make_synthetic_store

SCHEMA = TableSchema(
    [pa.field("key", pa.int64()), pa.field("label", pa.string())], {"vector": (np.float16, 512)}
)
VECTORS = np.random.default_rng(0).random((6, 512)).astype(np.float16)


def upsert_rows(files, *keys):
    metadata = {"key": keys, "label": [f"label {key}" for key in keys]}
    rows = SCHEMA.build_table(metadata, [{"vector": VECTORS[key]} for key in keys])
    TableWriter(files, lambda: None, "unverified").upsert(rows)


def replace_bytes(directory, old, new):
    for path in directory.glob("store/segments/data/*"):
        if old in (content := path.read_bytes()):
            path.write_bytes(content.replace(old, new))


def list_intact_keys(files):
    reader = TableReader(files)
    keys = reader.metadata["key"].to_pylist()
    return sorted(key for index, key in enumerate(keys) if index not in reader.corrupt_positions)


@pytest.fixture
def files(tmp_path):
    files = TableFiles(
        LocalBackend(make_synthetic_store(tmp_path / "store", {})), SCHEMA, "segments"
    )
    upsert_rows(files, 0, 1)
    upsert_rows(files, 2, 3)
    return files


def test_upsert_replaces_rows_by_key(files):
    upsert_rows(files, 1, 4)
    reader = TableReader(files)
    keys = reader.metadata["key"].to_numpy()
    assert sorted(keys) == [0, 1, 2, 3, 4]
    np.testing.assert_equal(reader.read_vectors(np.arange(5), ["vector"])["vector"], VECTORS[keys])


def test_reader_skips_fragment_with_corrupt_metadata(files, tmp_path):
    replace_bytes(tmp_path, b"label 0", b"label 9")
    assert list_intact_keys(files) == [2, 3]


def test_compaction_does_not_copy_undetected_corruption(files, tmp_path, monkeypatch):
    monkeypatch.setattr(LocalBackend, "get_signature", lambda *_: None)
    monkeypatch.setattr(table_writer, "MAX_SMALL_FRAGMENTS", 2)
    files.verify(TableReader(files).dataset, "all")
    replace_bytes(tmp_path, VECTORS[1].tobytes(), bytes(1024))
    upsert_rows(files, 4)
    assert list_intact_keys(files) == [0, 2, 3, 4]


def test_read_only_table_remembers_corruption(files, tmp_path, monkeypatch):
    def fail_upload(*_):
        raise OSError("Read-only file system")

    monkeypatch.setattr(LocalBackend, "get_signature", lambda *_: None)
    reader = TableReader(files)
    monkeypatch.setattr(LanceFileSession, "upload_file", fail_upload)
    replace_bytes(tmp_path, VECTORS[1].tobytes(), bytes(1024))
    with pytest.raises(CorruptRowsError):
        reader.read_vectors(np.arange(4), ["vector"])
    assert list_intact_keys(files) == [0, 2, 3]


def test_writer_discards_nothing_after_io_error(files, monkeypatch):
    def fail_read(*_, **__):
        raise OSError("Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr("lance.dataset", fail_read)
        patch.setattr(LanceFileSession, "read_range", fail_read)
        with pytest.raises(FormatError, match="Too many open files"):
            upsert_rows(files, 4)
    assert list_intact_keys(files) == [0, 1, 2, 3]
