import shutil

import pytest

import eventsift
from tests.support.stores import make_synthetic_store

NAMES = ["a.mp4", "disk/b.mp4", "disk/deep/c.mp4", "trip/d.mp4", "trip/e.mp4"]


@pytest.fixture
def root(tmp_path):
    for path in (tmp_path / "videos" / name for name in NAMES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return tmp_path / "videos"


@pytest.fixture
def store(root, tmp_path):
    return make_synthetic_store(tmp_path / "store", dict.fromkeys(NAMES), root=f"{root}/")


def test_prune_keeps_unmounted_subdirectory(root, store):
    shutil.rmtree(root / "disk")
    (root / "disk").mkdir()
    (root / "a.mp4").unlink()
    assert eventsift.prune(store) == [str(root / "a.mp4")]
    assert len(eventsift.prune(store, missing_folders=True)) == 2


def test_prune_keeps_renamed_subdirectory(root, store):
    (root / "trip").rename(root / "holiday")
    assert eventsift.prune(store) == []


def test_prune_keeps_root_with_only_other_files(root, store):
    shutil.rmtree(root)
    root.mkdir()
    (root / ".DS_Store").touch()
    assert eventsift.prune(store) == []


def test_prune_dry_run_lists_without_removing(root, store):
    (root / "trip/d.mp4").unlink()
    assert eventsift.prune(store, dry_run=True) == [str(root / "trip/d.mp4")]
    assert eventsift.info(store).videos == len(NAMES)
