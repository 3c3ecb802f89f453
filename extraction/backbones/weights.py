"""Download, validation and fingerprinting of pretrained weights."""

import pickle
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
import xxhash
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..errors import NetworkError

WEIGHTS_FILENAME = "model.safetensors"
MAX_HUB_TIMEOUT_SECONDS = 3600
LOAD_ERRORS = (OSError, EOFError, RuntimeError, pickle.UnpicklingError, SafetensorError)

type Weights = Mapping[str, torch.Tensor]

_hub_lock = threading.RLock()


class HubModel(NamedTuple):
    """A Hugging Face repository at a fixed commit."""

    repository: str
    revision: str


class Checkpoint:
    """The tensors of the file `weights_path`, or else of `hub_model`, which are read on demand.

    Attributes:
        weights: The tensors that have been read, by name.
    """

    def __init__(self, hub_model: HubModel, weights_path: Path | None) -> None:
        self.weights: dict[str, torch.Tensor] = {}
        self._repository = hub_model.repository
        self._path = path = weights_path or download_file(hub_model)
        try:
            if path.suffix.lower() in (".pth", ".pt", ".bin"):
                tensors = torch.load(path, map_location="cpu", weights_only=True)
            else:
                tensors = load_file(path)  # Memory-mapped.
        except LOAD_ERRORS as error:
            raise NetworkError(f"Cannot read weights from {path}: {error}") from error
        self._tensors: Weights = tensors if isinstance(tensors, Mapping) else {}

    def read_tensor(self, name: str, *shape: int) -> torch.Tensor:
        """Return the tensor `name` in float32. Raise `NetworkError` unless it has `shape`."""
        if getattr(self._tensors.get(name), "shape", None) != shape:
            raise NetworkError(
                f"{self._path} does not match the architecture of {self._repository}: "
                f"it has no tensor {name} of shape {shape}."
            )
        self.weights[name] = self._tensors[name].detach().float().contiguous()
        return self.weights[name]


def read_weights(
    hub_model: HubModel, weights_path: Path | None, shapes: Mapping[str, tuple[int, ...]]
) -> Weights:
    """Return the tensors named in `shapes` in float32, from `weights_path` or else `hub_model`."""
    checkpoint = Checkpoint(hub_model, weights_path)
    return {name: checkpoint.read_tensor(name, *shape) for name, shape in shapes.items()}


def compute_fingerprint(weights: Weights) -> str:
    """Return a hash of the values of `weights`, which is independent of the file format."""
    digest = xxhash.xxh3_64()
    for name in sorted(weights):
        digest.update(weights[name].contiguous().numpy().data)
    return digest.hexdigest()


def download_file(hub_model: HubModel, filename: str = WEIGHTS_FILENAME) -> Path:
    """Return the local path of `filename` in `hub_model`. A cached file needs no request."""
    repository, revision = hub_model
    try:
        with guard_hub_access(repository):
            return Path(hf_hub_download(repository, filename, revision=revision))
    except NetworkError as error:
        raise NetworkError(
            f"{error} Alternatively, download the repository on another machine and pass its "
            f"{WEIGHTS_FILENAME} with --weights."
        ) from error


@contextmanager
def guard_hub_access(repository: str) -> Iterator[None]:
    """Convert a failed download of `repository` to `NetworkError`, and cap the hub's timeout."""
    with _hub_lock:
        timeout = constants.HF_HUB_ETAG_TIMEOUT
        # A huge value, set to mean "no timeout", overflows in the hub client.
        constants.HF_HUB_ETAG_TIMEOUT = min(timeout, MAX_HUB_TIMEOUT_SECONDS)
        try:
            yield
        # The Xet transfer client raises RuntimeError.
        except (OSError, RuntimeError, httpx.HTTPError, httpx.InvalidURL) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise NetworkError(
                f"Cannot download {repository} from the Hugging Face hub "
                f"({type(error).__name__}: {cause}). Check the connection and try again."
            ) from error
        finally:
            constants.HF_HUB_ETAG_TIMEOUT = timeout
