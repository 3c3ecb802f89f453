"""The input statistics with which the linear layers of a transformer run in int8."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from .int8_linear import Int8Linear
from .transformer import Linear, VisionNetwork

STATISTICS_DIRECTORY = Path(__file__).with_name("int8_statistics")
# They take little time, and their rounding errors would reach every output.
FLOAT_MODULES = ("patch_embedding", "pooling")
_FINGERPRINT_KEY = "weights"

# By layer name: the mean and the largest magnitude of each input channel, in two rows.
type Statistics = Mapping[str, Tensor]


def get_statistics_path(backbone: str) -> Path:
    """Return the path of the bundled statistics of `backbone`, which may not exist."""
    return STATISTICS_DIRECTORY / f"{backbone}.safetensors"


@torch.inference_mode()
def measure_statistics(network: VisionNetwork, groups: Iterable[Tensor]) -> Statistics:
    """Return the statistics of the float32 `network` on `groups` of frames."""
    samples: dict[nn.Module, list[Tensor]] = {}

    def record_inputs(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].flatten(0, -2)
        samples.setdefault(layer, []).append(torch.stack([rows.mean(0), rows.abs().amax(0)]))

    layers = {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, Linear) and not name.startswith(FLOAT_MODULES)
    }
    hooks = [layer.register_forward_pre_hook(record_inputs) for layer in layers.values()]
    for frames in groups:
        network(frames, None)
    for hook in hooks:
        hook.remove()
    statistics = {}
    for name, layer in layers.items():
        means, maxima = torch.stack(samples[layer], dim=1)
        statistics[name] = torch.stack([means.mean(0), maxima.amax(0)]).half()
    return statistics


def save_statistics(path: Path, statistics: Statistics, weights_fingerprint: str) -> None:
    """Write `statistics`, which hold for the weights with `weights_fingerprint`, to `path`."""
    save_file(dict(statistics), path, {_FINGERPRINT_KEY: weights_fingerprint})


def load_statistics(path: Path, weights_fingerprint: str) -> Statistics | None:
    """Return the statistics in `path`, or None if they are not for `weights_fingerprint`."""
    with safe_open(path, "pt") as file:
        if file.metadata()[_FINGERPRINT_KEY] != weights_fingerprint:
            return None
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)


def quantize_network(network: VisionNetwork, statistics: Statistics) -> None:
    """Replace each layer of the float32 `network` that has `statistics` by one in int8."""
    for name in statistics:
        if isinstance(layer := network.get_submodule(name), Linear):
            network.set_submodule(name, Int8Linear(layer, *statistics[name].float()))
