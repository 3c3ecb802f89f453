import os

import pytest

from eventsift import InputError
from eventsift.output_files import check_output_path, open_atomic


def test_open_atomic_keeps_previous_file_on_error(tmp_path):
    (tmp_path / "out").write_bytes(b"previous")
    with pytest.raises(OSError, match="full"), open_atomic(tmp_path / "out") as file:
        file.write(b"partial")
        raise OSError("full")
    assert (tmp_path / "out").read_bytes() == b"previous"
    assert os.listdir(tmp_path) == ["out"]


def test_open_atomic_reuses_stale_temporary_file(tmp_path):
    (tmp_path / ".out.eventsift-draft").write_bytes(b"stale content")
    with open_atomic(tmp_path / "out") as file:
        file.write(b"new")
    assert (tmp_path / "out").read_bytes() == b"new"
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("name", ["foreign", "directory", "foreign/below"])
def test_check_output_path_rejects_foreign_path(tmp_path, name):
    (tmp_path / "foreign").write_text("content")
    (tmp_path / "directory").mkdir()
    with pytest.raises(InputError, match=r"foreign|directory"):
        check_output_path(tmp_path / name, kind="a model", can_replace=lambda _: False)
