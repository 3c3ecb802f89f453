"""Atomic on-disk caching."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import DTypeLike

from eventsift.detector.arrays import FloatArray


def compute_digest(*inputs: object) -> str:
    """Hash the repr of `inputs`, which must be complete; that of a long array is not."""
    return xxhash.xxh3_64_hexdigest(ascii(inputs).encode())


def ensure_cached(path: Path, create: Callable[[Path], object]) -> Path:
    """Return `path`. If it is missing, `create` writes it under a temporary name first."""
    if not path.exists():
        temporary_directory = path.with_name(f".{path.name}.tmp")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        temporary_directory.mkdir(parents=True)
        create(temporary_directory / path.name)
        (temporary_directory / path.name).replace(path)
        shutil.rmtree(temporary_directory)
    return path


def load_cached_array(
    path: Path, shape: tuple[int, ...], dtype: DTypeLike, fill: Callable[[FloatArray], None]
) -> FloatArray:
    """Memory-map `path`. If it is missing, `fill` initializes zeros of this `shape` and `dtype`."""

    def create(temporary_path: Path) -> None:
        array = np.lib.format.open_memmap(temporary_path, "w+", dtype, shape)
        fill(array)
        array.flush()

    array: FloatArray = np.load(ensure_cached(path, create), mmap_mode="r")
    return array


def load_cached_values(path: Path, compute: Callable[[], list[float]]) -> list[float]:
    """Return the JSON list at `path`, which `compute` produces if it is missing."""
    ensure_cached(path, lambda temporary_path: temporary_path.write_text(json.dumps(compute())))
    return list(json.loads(path.read_text()))
