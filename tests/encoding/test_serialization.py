import pickle

import numpy as np
import pytest

from eventsift.encoding import serialization
from eventsift.encoding.errors import FormatError

CONTENT = serialization.serialize("model", {"note": "é"}, part={"numbers": np.arange(300.0)})


def test_deserialize_round_trip():
    file = serialization.deserialize(CONTENT, "m")
    assert (file.kind, file.metadata) == ("model", {"note": "é"})
    assert file.get_section("part")["numbers"].tolist() == list(range(300))


@pytest.mark.parametrize("length", [0, 5, 40, len(CONTENT) // 2, len(CONTENT) - 1])
def test_deserialize_rejects_truncated_file(length):
    with pytest.raises(FormatError, match="corrupt"):
        serialization.deserialize(CONTENT[:length], "m")


def test_deserialize_verifies_checksum():
    with pytest.raises(FormatError, match="checksum"):
        serialization.deserialize(CONTENT[:-3] + b"\x01" + CONTENT[-2:], "m")


def test_deserialize_rejects_newer_version(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", serialization.FORMAT_VERSION + 1)
        newer = serialization.serialize("model", {})
    with pytest.raises(FormatError, match="Upgrade eventsift"):
        serialization.deserialize(newer, "m")


def test_load_tensor_file_does_not_unpickle(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / "model").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(FormatError, match="not an eventsift file"):
        serialization.load_tensor_file(tmp_path / "model")
    assert not (tmp_path / "ran").exists()
