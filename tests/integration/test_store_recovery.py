"""Stores recover from power cuts and corruption, and lose no more than what is corrupt."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import eventsift
from eventsift.encoding.store.local_backend import LocalBackend
from eventsift.encoding.store.writer import create_store
from eventsift.output_files import open_atomic
from tests.support.stores import (
    RECIPE,
    make_event_layout,
    make_synthetic_store,
    read_vlad_vectors,
    zero_vector_block,
)

CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
}
CORRUPT_VIDEO = "/collection/fishing/1.mp4"


def corrupt_file(path, corruption="zeroed"):
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))


def list_by_age(store, pattern):
    return sorted(store.glob(pattern), key=lambda path: path.stat().st_mtime_ns)


def assert_equal_vectors(store, *sources):
    expected = {name: v for source in sources for name, v in read_vlad_vectors(source).items()}
    np.testing.assert_equal(read_vlad_vectors(store), expected)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sources")
    return [
        make_synthetic_store(directory / "first", make_event_layout(3, "fishing")),
        make_synthetic_store(directory / "second", {"a.mp4": None, "b.mp4": None}, seed=1),
    ]


@pytest.fixture(scope="module")
def model(sources, tmp_path_factory):
    return eventsift.train(sources[0], out=tmp_path_factory.mktemp("model") / "model").model


@pytest.fixture
def store(sources, tmp_path):
    """A store with one commit for each of `sources`."""
    for source in sources:
        eventsift.merge(source, out=tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture(params=["modified file", "bit rot", "no verification cache"])
def corrupt_store(request, sources, tmp_path, monkeypatch):
    if request.param == "bit rot":
        monkeypatch.setattr(LocalBackend, "get_signature", lambda *_: "constant", raising=False)
    store = eventsift.merge(sources[0], out=tmp_path / "corrupt").store
    zero_vector_block(store, CORRUPT_VIDEO)
    if request.param == "no verification cache":
        (store / "eventsift.verified.json").unlink(missing_ok=True)
    return store


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("pattern", ["_versions/*.manifest", "data/*"])
def test_store_opens_at_last_intact_version(store, sources, pattern, corruption):
    corrupt_file(list_by_age(store, pattern)[-1], corruption)
    assert_equal_vectors(store, sources[0])
    assert eventsift.extract(sources, out=store).reused == 2
    assert_equal_vectors(store, *sources)


def test_corrupt_older_data_file_loses_only_its_rows(store, sources):
    corrupt_file(list_by_age(store, "data/*")[0])
    assert_equal_vectors(store, sources[1])
    assert eventsift.merge(sources, out=store).reused == 9
    assert_equal_vectors(store, *sources)


def test_writer_rebuilds_manifest_from_data_files(store, sources):
    for path in store.glob("_versions/*"):
        corrupt_file(path, "empty")
    assert eventsift.extract(sources, out=store).reused == 0
    assert_equal_vectors(store, *sources)


@pytest.mark.parametrize("pattern", ["_versions/*", "*.safetensors", "**/*.*"])
def test_extract_completes_interrupted_creation(sources, tmp_path, pattern):
    create_store(tmp_path / "store", RECIPE)
    for path in (tmp_path / "store").glob(pattern):
        corrupt_file(path, "empty")
    eventsift.extract(sources[1], out=tmp_path / "store")
    assert_equal_vectors(tmp_path / "store", sources[1])
    assert os.listdir(tmp_path) == ["store"]


@pytest.mark.parametrize("pattern", ["_versions/*.manifest", "data/*"])
def test_prune_keeps_intact_version(tmp_path, pattern):
    store = make_synthetic_store(
        tmp_path / "store", {"a.mp4": None, "b.mp4": None}, root=f"{tmp_path}/"
    )
    (tmp_path / "a.mp4").touch()
    eventsift.prune(store)
    corrupt_file(list_by_age(store, pattern)[-1])
    assert list(read_vlad_vectors(store)) == [str(tmp_path / "a.mp4")]


def test_next_writer_frees_pruned_rows(store):
    eventsift.prune(store, missing_folders=True)
    eventsift.prune(store)
    assert not list(store.glob("data/*"))


def test_score_reports_corrupt_row_and_extract_replaces_it(corrupt_store, sources, model):
    scores = eventsift.score(model, iter([corrupt_store]))
    assert [failure.video for failure in scores.failed] == [CORRUPT_VIDEO]
    assert len(scores.videos) == 8
    assert eventsift.info(corrupt_store).failed == scores.failed
    assert eventsift.extract(sources[0], out=corrupt_store).reused == 1
    assert_equal_vectors(corrupt_store, sources[0])


def test_export_skips_corrupt_row(corrupt_store, tmp_path, caplog):
    with np.load(eventsift.export(corrupt_store, out=tmp_path / "features.npz")) as arrays:
        assert len(arrays["video"]) == len(arrays["features"]) == 8
    assert CORRUPT_VIDEO in caplog.text


def test_merge_reports_corrupt_row(corrupt_store, tmp_path):
    result = eventsift.merge(corrupt_store, out=tmp_path / "merged")
    assert [failure.video for failure in result.failed] == [CORRUPT_VIDEO]
    assert len(read_vlad_vectors(result.store)) == 8


def test_search_reports_corrupt_row(corrupt_store, caplog):
    assert eventsift.search(corrupt_store, like="/collection/fishing/0.mp4").videos == 8
    assert CORRUPT_VIDEO in caplog.text


def test_train_reports_corrupt_row(corrupt_store, tmp_path):
    training = eventsift.train(corrupt_store, out=tmp_path / "model")
    assert [failure.video for failure in training.failed] == [CORRUPT_VIDEO]


def test_extract_retry_verifies_every_row(corrupt_store, sources):
    assert eventsift.extract(sources[0], out=corrupt_store, retry=True).reused == 1


def test_merge_accepts_generator(sources, tmp_path):
    assert eventsift.merge((source for source in sources), out=tmp_path / "all").reused == 11


def test_output_file_directory_is_synced(tmp_path, monkeypatch):
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced_inodes.append(os.fstat(fd).st_ino))
    with open_atomic(tmp_path / "new" / "output") as file:
        file.write(b"content")
    expected_paths = [tmp_path, tmp_path / "new" / "output", tmp_path / "new"]
    assert synced_inodes == [path.stat().st_ino for path in expected_paths]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs LD_PRELOAD")
def test_store_works_without_hard_links(sources, tmp_path):
    source = "#include <errno.h>\n" + "".join(
        f"int {name}() {{ errno = EPERM; return -1; }}\n" for name in ("link", "linkat")
    )
    library = tmp_path / "no_links.so"
    compile_command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compile_command, input=source, text=True, check=True)
    command = [sys.executable, "-m", "eventsift", "merge", *sources, "--out", tmp_path / "store"]
    subprocess.run(command, env=os.environ | {"LD_PRELOAD": str(library)}, check=True)
    assert_equal_vectors(tmp_path / "store", *sources)
