import os

import pytest
import torch
from safetensors.torch import save_file

from eventsift.extraction.backbones.weights import HubModel, compute_fingerprint, read_weights
from eventsift.extraction.errors import NetworkError

TENSORS = {"a": torch.arange(6.0).view(2, 3), "b": torch.ones(2), "unused": torch.ones(1)}
SHAPES = {"a": (2, 3), "b": (2,)}


def read_test_weights(path):
    return read_weights(HubModel("some/repository", "0" * 40), path, SHAPES)


def test_compute_fingerprint_depends_on_values_only(tmp_path):
    save_file(TENSORS, tmp_path / "w.safetensors")
    torch.save({name: TENSORS[name].half() for name in SHAPES}, tmp_path / "w.pth")
    save_file(TENSORS | {"b": torch.zeros(2)}, tmp_path / "other.safetensors")
    first, second, other = (
        compute_fingerprint(read_test_weights(tmp_path / name))
        for name in ("w.safetensors", "w.pth", "other.safetensors")
    )
    assert first == second != other


@pytest.mark.parametrize("content", [{"a": torch.ones(3, 2), "b": torch.ones(2)}, [1, 2], {}])
def test_read_weights_rejects_other_architecture(tmp_path, content):
    torch.save(content, tmp_path / "w.pth")
    with pytest.raises(NetworkError, match=r"no tensor a of shape \(2, 3\)"):
        read_test_weights(tmp_path / "w.pth")


@pytest.mark.parametrize("name", ["w.safetensors", "w.pth"])
@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_read_weights_rejects_invalid_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NetworkError, match=f"Cannot read weights from .*{name}"):
        read_test_weights(tmp_path / name)


def test_read_weights_does_not_execute_pickled_code(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    torch.save({"a": DirectoryCreator()}, tmp_path / "w.pth")
    with pytest.raises(NetworkError, match="Cannot read weights"):
        read_test_weights(tmp_path / "w.pth")
    assert not (tmp_path / "created").exists()
