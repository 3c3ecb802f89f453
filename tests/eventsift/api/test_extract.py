import filecmp
import os
import shutil
import time

import numpy as np
import pytest

import eventsift
from eventsift import FeatureExtractor
from tests.support.clips import write_clip
from tests.support.stores import assert_same_vectors, read_vlad_vectors, zero_vector_block


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory = tmp_path_factory.mktemp("originals")
    for seed, name in enumerate(["a.mp4", "b.mp4", "sub/a.mp4"]):
        write_clip(directory / name, seed=seed, seconds=2)
    return directory


@pytest.fixture(scope="module")
def original_store(originals, tmp_path_factory):
    result = eventsift.extract(originals, out=tmp_path_factory.mktemp("stores") / "s")
    assert result.computed == 3
    return result.store


@pytest.fixture
def videos(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "videos")


@pytest.fixture
def store(originals, original_store, videos, tmp_path):
    """A store of `videos`, made without decoding: they are extracted as moved `originals`."""
    store = shutil.copytree(original_store, tmp_path / "s")
    moved = originals.rename(tmp_path / "originals")
    try:
        assert eventsift.extract(videos, out=store).reused == 3
    finally:
        moved.rename(originals)
    return store


def test_extract_stores_distinct_unit_vectors(store):
    matrix = np.array(list(read_vlad_vectors(store).values()))
    assert matrix.shape == (3, 65536)
    similarities = matrix @ matrix.T
    np.testing.assert_allclose(similarities.diagonal(), 1, atol=1e-3)
    assert similarities[~np.eye(3, dtype=bool)].max() < 0.9


def test_extract_computes_only_new_and_changed_videos(videos, store, tmp_path):
    assert eventsift.extract(videos, out=store).computed == 0
    write_clip(videos / "new.mp4", seed=7, seconds=2)
    write_clip(videos / "b.mp4", seed=8, seconds=2)
    os.utime(videos / "a.mp4", (0, 0))
    result = eventsift.extract(videos, out=store)
    assert (result.computed, result.reused) == (2, 1)
    eventsift.extract(videos, out=tmp_path / "fresh", workers=1)
    assert_same_vectors(store, tmp_path / "fresh")


def test_extract_renames_moved_videos_without_decoding(videos, store, tmp_path):
    before = read_vlad_vectors(store)
    moved = videos.rename(tmp_path / "moved")
    assert eventsift.extract(moved, out=store).computed == 0
    after = read_vlad_vectors(store)
    assert sorted(after) == [str(moved / name) for name in ("a.mp4", "b.mp4", "sub/a.mp4")]
    np.testing.assert_array_equal(after[str(moved / "b.mp4")], before[str(videos / "b.mp4")])


def test_extract_follows_swapped_file_names(videos, store):
    before = read_vlad_vectors(store)
    a, b = videos / "a.mp4", videos / "b.mp4"
    temporary = a.rename(videos / "temporary")
    b.rename(a)
    temporary.rename(b)
    eventsift.extract(videos, out=store)
    after = read_vlad_vectors(store)
    assert after[str(a)] @ before[str(b)] > 0.998
    assert after[str(b)] @ before[str(a)] > 0.998


def test_extract_computes_duplicates_with_special_names_once(videos, tmp_path):
    names = ["-x y.MP4", "http:z.mp4", "魚 %d.mp4", os.fsdecode(b"caf\xe9.mp4"), "new\nline.mp4"]
    for name in names:
        shutil.copy(videos / "a.mp4", videos / name)
    result = eventsift.extract(videos, out=tmp_path / "s")
    assert (result.computed, result.reused, result.failed) == (3, 5, [])
    assert {str(videos / name) for name in names} <= set(read_vlad_vectors(tmp_path / "s"))


def test_extract_records_cause_of_unreadable_files(videos, tmp_path):
    (videos / "empty.mp4").touch()
    (videos / "page.mp4").write_text("<!DOCTYPE html><html>Not found</html>")
    (videos / "dangling.mp4").symlink_to("nowhere")
    os.mkfifo(videos / "pipe.mp4")
    result = eventsift.extract(videos, out=tmp_path / "s")
    assert len({failure.cause for failure in result.failed}) == 4
    assert len(read_vlad_vectors(tmp_path / "s")) == 3
    assert eventsift.info(tmp_path / "s").failed == result.failed


def test_extract_retries_failure_only_with_retry(videos, tmp_path):
    path, content = videos / "b.mp4", (videos / "b.mp4").read_bytes()

    def write_with_same_stat(content):
        path.write_bytes(content)
        os.utime(path, (0, 0))

    write_with_same_stat(bytes(len(content)))
    assert len(eventsift.extract(videos, out=tmp_path / "s").failed) == 1
    write_with_same_stat(content)
    assert len(eventsift.extract(videos, out=tmp_path / "s").failed) == 1
    retried = eventsift.extract(tmp_path / "s", out=tmp_path / "s", retry=True)
    assert (retried.computed, retried.failed) == (1, [])


def test_extract_keeps_vector_of_missing_listed_file(videos, store, tmp_path):
    (tmp_path / "list.txt").write_text("videos/a.mp4\nvideos/b.mp4\n")
    (videos / "b.mp4").unlink()
    assert len(eventsift.extract(tmp_path / "list.txt", out=store).failed) == 1
    assert str(videos / "b.mp4") in read_vlad_vectors(store)


def test_extract_defaults_to_sampling_of_store(videos, store):
    assert eventsift.extract(videos, out=store, fps=2).frames == 12
    write_clip(videos / "new.mp4", seed=7, seconds=2)
    assert eventsift.extract(videos, out=store).frames == 4


def test_prune_keeps_missing_directory_by_default(videos, store):
    (videos / "b.mp4").unlink()
    assert eventsift.prune(store) == [str(videos / "b.mp4")]
    shutil.rmtree(videos)
    assert eventsift.prune(store) == []
    assert len(eventsift.prune(store, missing_folders=True)) == 2
    assert read_vlad_vectors(store) == {}


def test_extract_copies_store_without_video_files(videos, store, tmp_path):
    shutil.rmtree(videos)
    assert eventsift.extract(store, out=tmp_path / "copy").reused == 3
    assert_same_vectors(store, tmp_path / "copy")


def test_extract_rejects_codebook_fit_on_few_videos(videos, tmp_path):
    with pytest.raises(eventsift.CodebookError, match="at least 100 videos"):
        eventsift.extract(videos, out=tmp_path / "s", codebook="fit")
    assert not (tmp_path / "s").exists()


def test_extract_rejects_codebook_fit_on_existing_store(videos, store):
    with pytest.raises(eventsift.FormatError, match="new store"):
        eventsift.extract(videos, out=store, codebook="fit")


def test_export_writes_names_and_vectors(store, tmp_path):
    for _ in range(2):
        eventsift.export(store, out=tmp_path / "f.npz")
    with np.load(tmp_path / "f.npz") as arrays:
        expected = read_vlad_vectors(store)
        assert arrays["video"].tolist() == sorted(expected)
        np.testing.assert_array_equal(arrays["features"], [expected[v] for v in sorted(expected)])
    np.savez(tmp_path / "foreign.npz", video=[1])
    with pytest.raises(eventsift.InputError, match="exists"):
        eventsift.export(store, out=tmp_path / "foreign.npz")


def run_during_first_decode(monkeypatch, before, after=lambda: None):
    """Call `before(path)` between hashing and decoding the first video, and `after()` then."""
    extract_chunk, callbacks = FeatureExtractor.extract_chunk, [before]

    def extract_with_callbacks(extractor, path, *arguments):
        try:
            callback = callbacks.pop()
        except IndexError:
            return extract_chunk(extractor, path, *arguments)
        time.sleep(0.2)  # Lets the other files be hashed.
        callback(path)
        result = extract_chunk(extractor, path, *arguments)
        after()
        return result

    monkeypatch.setattr(FeatureExtractor, "extract_chunk", extract_with_callbacks)


def test_extract_isolates_duplicate_overwritten_after_hashing(videos, store, tmp_path, monkeypatch):
    expected = read_vlad_vectors(store)
    copies = [str(shutil.copy(videos / "a.mp4", tmp_path / f"{index}.mp4")) for index in range(2)]
    run_during_first_decode(monkeypatch, lambda path: shutil.copyfile(videos / "b.mp4", path))
    eventsift.extract(copies, out=tmp_path / "copies")
    for path, vector in read_vlad_vectors(tmp_path / "copies").items():
        original = "a.mp4" if filecmp.cmp(path, videos / "a.mp4", shallow=False) else "b.mp4"
        assert vector @ expected[str(videos / original)] > 0.998


def test_extract_recovers_file_rewritten_during_decoding(originals, videos, tmp_path, monkeypatch):
    run_during_first_decode(
        monkeypatch,
        lambda path: os.truncate(path, 100),
        lambda: shutil.copy2(originals / "a.mp4", videos / "a.mp4"),
    )
    result = eventsift.extract(videos / "a.mp4", out=tmp_path / "s")
    assert (result.computed, result.failed, result.partial) == (1, [], [])


def test_extract_recomputes_corrupt_row(videos, store):
    expected = read_vlad_vectors(store)[str(videos / "b.mp4")]
    zero_vector_block(store, str(videos / "b.mp4"))
    assert [failure.video for failure in eventsift.info(store).failed] == [str(videos / "b.mp4")]
    assert eventsift.extract(videos, out=store).computed == 1
    assert read_vlad_vectors(store)[str(videos / "b.mp4")] @ expected > 0.998
