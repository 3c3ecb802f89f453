"""Selection of the device, the precision and the implementation of a backbone."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

import torch

from ..errors import NetworkError, format_install_hint
from .base import Backbone, FeatureFunction, TextTower
from .batching import get_device_executor, is_out_of_memory
from .int8_calibration import get_statistics_path, load_statistics, quantize_network
from .registry import BACKBONES, DEFAULT_BACKBONE, BackboneOptions, Precision, get_backbone_spec
from .vgg16.model import load_weights
from .vgg16.onednn import OnednnVgg, has_int8_overflow, load_activation_ranges
from .weights import Weights, compute_fingerprint

# A core is fastest while the activations of a batch fit in its cache.
CPU_BATCH_SIZE = 2
# Each thread submits at most GPU_REQUEST_SIZE frames, and concurrent requests are merged.
GPU_REQUEST_SIZE = 32
GPU_BATCH_SIZE = 128

logger = logging.getLogger("eventsift")


@dataclass(frozen=True, kw_only=True)
class LoadedBackbone(Backbone):
    """A backbone on `device` in `precision`, best called with up to `batch_size` frames.

    With `merged_batch_size`, the batches of several videos are merged up to that many frames. A
    CPU gains nothing from that, and without it its rounding is the same in every run.
    """

    device: torch.device
    precision: Precision
    batch_size: int
    merged_batch_size: int | None = None


def load_backbone(options: BackboneOptions) -> LoadedBackbone:
    """Return the backbone of `options`, loaded on the first usable device that they select."""
    device = torch.device(resolve_devices(options.device)[0])
    is_cpu = device.type == "cpu"
    capabilities = torch.cpu.get_capabilities() if is_cpu else {}
    precision = options.precision
    if precision == "auto":
        precision = select_float_precision(device, capabilities)
    create_x86 = (
        _create_x86_vgg if options.backbone == DEFAULT_BACKBONE else _create_x86_transformer
    )
    if capabilities.get("avx2") and (x86_backbone := create_x86(options, precision)):
        backbone, precision = x86_backbone
    elif precision == "int8":
        raise NetworkError(
            f"precision int8 requires one of {', '.join(BACKBONES)} with its default weights, on "
            "an x86 CPU with AVX2. Use --precision auto."
        )
    else:
        backbone = _create_float_backbone(options, getattr(torch, precision), device)
    return LoadedBackbone(
        backbone.compute_features,
        backbone.weights_fingerprint,
        backbone.embedding_size,
        device=device,
        precision=precision,
        batch_size=CPU_BATCH_SIZE if is_cpu else GPU_REQUEST_SIZE,
        merged_batch_size=None if is_cpu else GPU_BATCH_SIZE,
    )


def load_text_tower(backbone: str, weights: Path | None) -> TextTower:
    """Return the text tower of `backbone` on the CPU, from the file `weights` or the hub."""
    if not get_backbone_spec(backbone).has_text_tower:
        raise NetworkError(f"The backbone {backbone} has no text tower.")
    text_tower: TextTower = _import_backbone_module(backbone).create_text_tower(weights)
    return text_tower


def select_float_precision(device: torch.device, capabilities: Mapping[str, object]) -> Precision:
    """Return the fastest floating-point type of `device`, given the CPU's `capabilities`."""
    if device.type != "cpu":
        return "float16"
    # Emulated bfloat16 is slower than float32.
    if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"):
        return "bfloat16"
    return "float32"


def resolve_devices(name: str) -> list[str]:
    """Return the usable devices for `name`. "auto" and "cuda" select every usable GPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    fallback = ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name in fallback:
        return [name]
    available = [*(["cuda"] if gpus else []), *gpus, *fallback]
    if name not in ("auto", *available):
        raise NetworkError(f"device is {name!r}, but this machine has {', '.join(available)}.")
    errors = {gpu: _probe_gpu(gpu) for gpu in gpus if name in ("auto", "cuda", gpu)}
    usable = [gpu for gpu, error in errors.items() if error is None]
    if any(errors.values()):
        causes = " ".join(f"Cannot use {gpu}: {error}." for gpu, error in errors.items() if error)
        if not usable and name != "auto":
            raise NetworkError(f"{causes} Use --device cpu.")
        logger.warning("%s Running on %s.", causes, ", ".join(usable or fallback[:1]))
    return usable or fallback[:1]


def create_int8_vgg(weights: Weights, ranges: Sequence[float]) -> FeatureFunction:
    """Return VGG-16 with `weights` and activation `ranges`, in an int8 library exact here."""
    return _create_ncnn_vgg(weights, ranges) if has_int8_overflow() else OnednnVgg(weights, ranges)


def _probe_gpu(device: str) -> str | None:
    """Run a kernel on `device`, and return the cause if that fails.

    `device_count` also counts GPUs whose driver or architecture is too old for this torch build.
    """
    try:
        torch.ones(1, device=device).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return None


def _import_backbone_module(name: str) -> ModuleType:
    try:
        return import_module(get_backbone_spec(name).module, __package__)
    except ModuleNotFoundError as error:
        raise NetworkError(
            f"The backbone {name} requires {error.name}: {format_install_hint('backbones')}"
        ) from error


def _create_float_backbone(
    options: BackboneOptions, dtype: torch.dtype, device: torch.device
) -> Backbone:
    module = _import_backbone_module(options.backbone)
    create: partial[Backbone] = partial(module.create_backbone, options, dtype, device)
    try:
        return (
            create()
            if device.type == "cpu"
            else get_device_executor(device).submit(create).result()
        )
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise NetworkError(
            f"The weights of {options.backbone} do not fit in the free memory of {device}. Free "
            "GPU memory, or use --device cpu."
        ) from error


def _create_x86_vgg(
    options: BackboneOptions, float_precision: Precision
) -> tuple[Backbone, Precision] | None:
    """Return VGG-16 in int8 if `options` allow it, else in float32, or None for other types."""
    weights = load_weights(options.weights)
    fingerprint = compute_fingerprint(weights)
    if options.precision in ("auto", "int8") and (ranges := load_activation_ranges(fingerprint)):
        return Backbone(create_int8_vgg(weights, ranges), fingerprint), "int8"
    if float_precision == "float32":
        return Backbone(_create_ncnn_vgg(weights, None), fingerprint), "float32"
    return None


def _create_x86_transformer(
    options: BackboneOptions, _float_precision: Precision
) -> tuple[Backbone, Precision] | None:
    """Return the transformer of `options` in int8, or None if they do not allow that."""
    path = get_statistics_path(options.backbone)
    if options.precision not in ("auto", "int8") or not path.is_file():
        return None
    network = _import_backbone_module(options.backbone).Network(options.weights)
    if (statistics := load_statistics(path, network.weights_fingerprint)) is None:
        return None
    quantize_network(network, statistics)
    return network.to_backbone(torch.float32, torch.device("cpu")), "int8"


def _create_ncnn_vgg(weights: Weights, ranges: Sequence[float] | None) -> FeatureFunction:
    from .vgg16.ncnn import create_ncnn_vgg  # ncnn is installed only on x86.

    return create_ncnn_vgg(weights, ranges)
