import sys

import pytest
import torch
from safetensors.torch import save_file

from eventsift.extraction.backbones import loading
from eventsift.extraction.backbones.loading import (
    load_backbone,
    load_text_tower,
    resolve_devices,
    select_float_precision,
)
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.backbones.vgg16.model import load_weights
from eventsift.extraction.errors import NetworkError


@pytest.mark.parametrize(
    ("device", "capabilities", "expected"),
    [
        ("cuda", {}, "float16"),
        ("mps", {}, "float16"),
        ("cpu", {"avx512_bf16": True}, "bfloat16"),
        ("cpu", {"avx2": True}, "float32"),
    ],
)
def test_select_float_precision_requires_native_support(device, capabilities, expected):
    assert select_float_precision(torch.device(device), capabilities) == expected


@pytest.mark.parametrize(
    ("gpu_count", "has_mps", "name", "expected"),
    [
        (2, False, "auto", ["cuda:0", "cuda:1"]),
        (2, False, "cuda", ["cuda:0", "cuda:1"]),
        (2, False, "cuda:1", ["cuda:1"]),
        (2, False, "cpu", ["cpu"]),
        (0, True, "auto", ["mps"]),
        (0, False, "auto", ["cpu"]),
    ],
)
def test_resolve_devices_selects_visible_gpus(monkeypatch, gpu_count, has_mps, name, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setattr(loading, "_probe_gpu", lambda _: None)
    assert resolve_devices(name) == expected


def test_resolve_devices_rejects_missing_device():
    with pytest.raises(NetworkError, match="'cuda:99', but this machine has"):
        resolve_devices("cuda:99")


def test_int8_requires_calibrated_weights(tmp_path):
    path = tmp_path / "w.safetensors"
    save_file({name: 2 * tensor for name, tensor in load_weights().items()}, path)
    assert load_backbone(BackboneOptions(weights=path, device="cpu")).precision != "int8"
    with pytest.raises(NetworkError, match="int8 requires"):
        load_backbone(BackboneOptions(weights=path, device="cpu", precision="int8"))


def test_int8_rejects_timm_model():
    with pytest.raises(NetworkError, match="int8 requires one of vgg16, dinov2"):
        load_backbone(BackboneOptions(backbone="resnet18", precision="int8"))


def test_load_backbone_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.delitem(sys.modules, "eventsift.extraction.backbones.timm_models", raising=False)
    with pytest.raises(NetworkError, match=r"requires timm.*pip install '\.\[backbones\]'"):
        load_backbone(BackboneOptions(backbone="resnet18"))


def test_load_text_tower_rejects_backbone_without_one():
    with pytest.raises(NetworkError, match="vgg16 has no text tower"):
        load_text_tower("vgg16", None)


@pytest.fixture
def outdated_driver(monkeypatch):
    """Simulate a GPU that NVML counts but CUDA cannot initialize."""

    def fail_initialization():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")

    if not torch.backends.cuda.is_built() or torch.cuda.is_initialized():
        pytest.skip("requires a CUDA build of torch that is not initialized")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", fail_initialization)


def test_auto_device_falls_back_to_cpu_with_outdated_driver(outdated_driver, caplog):
    assert resolve_devices("auto") == ["cpu"]
    assert "too old (found version 11040). Running on cpu." in caplog.text


@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_explicit_gpu_with_outdated_driver_raises(outdated_driver, name):
    with pytest.raises(NetworkError, match=r"too old.*--device cpu"):
        resolve_devices(name)
