import pytest
import torch

from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.extraction.backbones.int8_calibration import get_statistics_path, load_statistics
from eventsift.extraction.backbones.int8_linear import Int8Linear
from eventsift.extraction.backbones.transformer import Linear

requires_avx2 = pytest.mark.skipif(
    not torch.cpu.get_capabilities().get("avx2"), reason="requires an x86 CPU with AVX2"
)


def quantize(layer, inputs):
    return Int8Linear(layer, inputs.mean(0), inputs.abs().amax(0))


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return Linear(torch.randn(48, 64), torch.randn(48))


@requires_avx2
def test_int8_linear_is_accurate_despite_outlier_channel_and_token(layer):
    inputs = torch.randn(40, 64) + 1
    inputs[:, 3] *= 50
    layer.weight[:, 3] /= 50
    quantized = quantize(layer, inputs)
    inputs[0] *= 1000
    errors = (quantized(inputs) - layer(inputs)).norm(dim=1) / layer(inputs).norm(dim=1)
    assert errors.max() < 0.03


@requires_avx2
def test_int8_linear_does_not_overflow_at_extreme_values():
    layer = Linear(torch.tensor([[1.0], [-1.0]]).repeat(8, 64), torch.zeros(16))
    inputs = torch.ones(20, 64)
    inputs[:, 0] = 0
    outputs = Int8Linear(layer, torch.zeros(64), torch.ones(64))(inputs)
    torch.testing.assert_close(outputs, layer(inputs), rtol=0.01, atol=0)


@requires_avx2
def test_int8_linear_output_does_not_depend_on_batch(layer):
    inputs = torch.randn(40, 64) * torch.logspace(-2, 2, 40)[:, None]
    quantized = quantize(layer, inputs)
    torch.testing.assert_close(quantized(inputs[:1]), quantized(inputs)[:1])


@requires_avx2
def test_int8_linear_accepts_constant_token(layer):
    quantized, zeros = quantize(layer, torch.randn(1000, 64)), torch.zeros(1, 64)
    torch.testing.assert_close(quantized(zeros), layer(zeros), atol=0.05, rtol=0)


@pytest.mark.parametrize("backbone", ["dinov2", "siglip", "xclip"])
def test_bundled_statistics_apply_to_default_weights_only(backbone):
    path = get_statistics_path(backbone)
    statistics = load_statistics(path, load_bundled_recipe(backbone).weights_fingerprint)
    assert all(tensor.isfinite().all() for tensor in statistics.values())
    assert load_statistics(path, "0" * 16) is None
