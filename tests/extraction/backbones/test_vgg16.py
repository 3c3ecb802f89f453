import os
import subprocess
import sys
from functools import cache

import pytest
import torch

from eventsift.extraction.backbones.base import IMAGENET_MEAN, IMAGENET_STD
from eventsift.extraction.backbones.loading import load_backbone
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.backbones.vgg16 import onednn
from eventsift.extraction.backbones.vgg16.model import create_float_vgg, load_weights
from eventsift.extraction.backbones.weights import compute_fingerprint
from tests.support.clips import draw_frame

requires_x86 = pytest.mark.skipif(
    not torch.cpu.get_capabilities().get("avx2"), reason="requires AVX2"
)

# Kernels that overflow give less than 0.99.
MIN_COSINE = 0.995
SCRIPT_WITHOUT_VNNI = f"""
import sys
from {__name__} import compute_min_cosine, load_vgg, onednn
cosine = compute_min_cosine(load_vgg("int8"))
print(onednn.has_int8_overflow(), cosine, len({{"timm", "transformers"}} & set(sys.modules)))
"""


def make_frames(size=(96, 64)):
    return torch.stack([torch.from_numpy(draw_frame(seed, size=size)) for seed in range(3)])


@cache
def load_vgg(precision):
    return load_backbone(BackboneOptions(device="cpu", precision=precision)).compute_features


def compute_float32_maps(frames):
    return create_float_vgg(load_weights(), torch.float32, torch.device("cpu"))(frames).feature_maps


def compute_min_cosine(compute_features):
    frames = make_frames()
    actual, expected = compute_features(frames).feature_maps.cpu(), compute_float32_maps(frames)
    return float(torch.cosine_similarity(actual.flatten(1), expected.flatten(1)).min())


@torch.inference_mode()
def test_float_vgg_matches_torchvision():
    from torchvision.models import vgg

    with torch.device("meta"):
        model = torch.nn.ModuleDict({"features": vgg.make_layers(vgg.cfgs["D"])})
    model.load_state_dict(load_weights(), assign=True)
    frames = make_frames()
    pixels = (frames - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)
    expected = model.features(pixels.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
    torch.testing.assert_close(compute_float32_maps(frames), expected, atol=1e-3, rtol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")
@pytest.mark.parametrize("precision", ["float16", "bfloat16", "float32"])
def test_cuda_vgg_is_close_to_cpu_float32(precision):
    backbone = load_backbone(BackboneOptions(device="cuda", precision=precision))
    assert compute_min_cosine(backbone.compute_features) > MIN_COSINE


@requires_x86
def test_int8_is_close_to_float32():
    assert compute_min_cosine(load_vgg("int8")) > MIN_COSINE


@requires_x86
def test_int8_is_close_to_float32_without_vnni():
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    output = subprocess.check_output([sys.executable, "-c", SCRIPT_WITHOUT_VNNI], env=environment)
    has_overflow, cosine, optional_import_count = output.split()
    assert has_overflow == b"True"
    assert float(cosine) > MIN_COSINE
    assert optional_import_count == b"0"


@requires_x86
def test_onednn_vgg_is_close_to_float32(monkeypatch):
    if onednn.has_int8_overflow():
        monkeypatch.setattr(onednn, "INT8_MAX", 63)  # Two products of 255 × 63 fit in 16 bits.
    weights = load_weights()
    ranges = onednn.load_activation_ranges(compute_fingerprint(weights))
    assert compute_min_cosine(onednn.OnednnVgg(weights, ranges)) > MIN_COSINE


@requires_x86
@pytest.mark.parametrize("size", [(32, 32), (224, 32), (64, 160)])
def test_ncnn_float32_matches_torch(size):
    frames = make_frames(size)
    actual = load_vgg("float32")(frames).feature_maps
    torch.testing.assert_close(actual, compute_float32_maps(frames), atol=1e-3, rtol=0)


@requires_x86
def test_int8_output_is_independent_of_batch():
    compute_features, frames = load_vgg("int8"), make_frames()
    expected = torch.cat([compute_features(frame[None]).feature_maps for frame in frames])
    assert torch.equal(compute_features(frames).feature_maps, expected)
