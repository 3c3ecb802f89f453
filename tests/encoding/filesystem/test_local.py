import os

import pytest

from eventsift.encoding.filesystem import (
    FileStat,
    fetch_with_identity,
    get_filesystem,
    has_changed,
    is_missing,
)


def get_identity(path):
    with fetch_with_identity(str(path)) as (identity, _):
        return identity


def test_fetch_with_identity_hashes_content(tmp_path):
    for name, content in {"a": "same", "b": "same", "c": "diff"}.items():
        (tmp_path / name).write_text(content)
    a, b, c = (get_identity(tmp_path / name) for name in "abc")
    assert a.fingerprint == b.fingerprint != c.fingerprint
    assert a.stat == FileStat(4, (tmp_path / "a").stat().st_mtime_ns)


def test_fetch_with_identity_rejects_fifo(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        get_identity(tmp_path / "pipe")


def test_has_changed_detects_replacement_with_same_size_and_time(tmp_path):
    path, replacement = tmp_path / "a", tmp_path / "b"
    path.write_text("old")
    identity = get_identity(path)
    assert not has_changed(str(path), identity)
    replacement.write_text("new")
    os.utime(replacement, ns=(0, identity.stat.modified_ns))
    replacement.replace(path)
    assert has_changed(str(path), identity)


def test_is_missing_is_false_for_inaccessible_file(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert not is_missing(str(tmp_path / "loop"))
    assert is_missing(str(tmp_path / "absent"))


def test_iter_files_skips_cycles_and_excluded_directories(tmp_path):
    root = tmp_path / "root"
    for name in ("a/1", "b", "excluded/2"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "a" / "up").symlink_to(tmp_path)
    (root / "link").symlink_to("a")
    files = get_filesystem(root).iter_files(str(root), lambda name: name != "excluded")
    assert [name for name, _ in files] == [str(root / name) for name in ("a/1", "b", "link/1")]
