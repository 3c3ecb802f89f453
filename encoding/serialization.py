"""The file format of codebooks, models and store headers: safetensors with JSON metadata."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import safetensors.numpy
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError

from .errors import FormatError

FORMAT_VERSION = 2
CODEBOOK_FORMAT_VERSION = 1  # Codebooks did not change, so earlier releases can read them.
MAX_HEADER_BYTES = 100_000_000  # the limit of safetensors

FileKind = Literal["background", "codebook", "model", "store"]
type Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class TensorFile:
    name: str  # for error messages
    kind: str
    metadata: dict[str, Any]
    arrays: Arrays
    format_version: int

    def get_section(self, name: str) -> dict[str, NDArray[Any]]:
        """Return the arrays that were passed to `serialize` as the section `name`."""
        return {
            key.removeprefix(f"{name}."): array
            for key, array in self.arrays.items()
            if key.startswith(f"{name}.")
        }


def serialize(kind: FileKind, metadata: Mapping[str, object], **sections: Arrays) -> bytes:
    """Return the content of a file of `kind`, with JSON `metadata` and `sections` of arrays."""
    arrays = {
        f"{section}.{name}": np.asarray(array, order="C")
        for section, members in sections.items()
        for name, array in members.items()
    }
    text = json.dumps(metadata)
    version = CODEBOOK_FORMAT_VERSION if kind == "codebook" else FORMAT_VERSION
    header = {"eventsift": kind, "format_version": str(version), "metadata": text}
    return safetensors.numpy.save(arrays, header | {"checksum": _compute_checksum(text, arrays)})


def deserialize(content: bytes, name: str) -> TensorFile:
    """Parse and verify `content`, or raise a FormatError that refers to it as `name`."""
    header = _read_header(io.BytesIO(content))
    if "eventsift" not in header:
        raise FormatError(f"{name} is not an eventsift file, or it is corrupt.")
    try:
        version = int(header["format_version"])
        if version <= FORMAT_VERSION:
            arrays = safetensors.numpy.load(content)
            if _compute_checksum(header["metadata"], arrays) != header["checksum"]:
                raise ValueError("its checksum does not match")
            metadata = dict(json.loads(header["metadata"]))
            return TensorFile(name, header["eventsift"], metadata, arrays, version)
    except (SafetensorError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{name} is corrupt: {error}") from error
    raise FormatError(
        f"{name} has format version {version}, and this eventsift reads up to {FORMAT_VERSION}. "
        "Upgrade eventsift."
    )


def load_tensor_file(path: Path) -> TensorFile:
    """Read, parse and verify the file at `path`, or raise FormatError."""
    if not path.is_file():
        raise FormatError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    # A file of another format, such as a long video, is rejected without reading all of it.
    return deserialize(path.read_bytes() if read_file_kind(path) else b"", str(path))


def read_file_kind(path: Path) -> str | None:
    """Return the kind in the header of the file at `path`, or None for another format."""
    with path.open("rb") as file:
        return _read_header(file).get("eventsift")


def get_version_entry(format_version: int) -> bytes:
    """Return the bytes that state `format_version` in a file. The checksum does not cover them."""
    return b'"format_version":"%d"' % format_version


def _read_header(file: IO[bytes]) -> dict[str, str]:
    length = int.from_bytes(file.read(8), "little")
    try:
        header = json.loads(file.read(length if length <= MAX_HEADER_BYTES else 0))
        return {key: str(value) for key, value in header["__metadata__"].items()}
    except AttributeError, KeyError, RecursionError, TypeError, ValueError:
        return {}


def _compute_checksum(text: str, arrays: Arrays) -> str:
    digest = xxhash.xxh3_64(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
