"""The background of each bundled codebook: the vectors of varied clips, and that of blank video.

A file is a Zstandard-compressed tensor file. It has int8 directions for each view, and the recipe
that they are valid for. Row k of every file comes from the same clip.
"""

from collections.abc import Mapping
from compression import zstd
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .motion import MOTION_VIEW
from .recipe import Recipe
from .serialization import deserialize, serialize
from .store.quantization import VLAD_VIEW
from .store.segments import MAX_CODE

BACKGROUND_DIRECTORY = Path(__file__).with_name("backgrounds")
# In root mean squares of a row: about 3 bits a component, for a cosine of 0.99 with the original.
VLAD_STEP = 0.5
COMPRESSION_LEVEL = 19
BACKBONE_KEYS = ["backbone", "weights", "preprocessing", "codebook"]  # of `Recipe.to_dict`


type Vectors = dict[str, NDArray[np.float32]]


def load_background(recipe: Recipe) -> Vectors | None:
    """Return unit rows for each view of `recipe`, or None unless its codebook is a bundled one.

    A row of zeros means that the clip lacks the view. The arrays are cached, and read-only.
    """
    if not (rows := _read_section(recipe, recipe.backbone, "views")):
        return None
    rows = rows | _read_section(recipe, MOTION_VIEW, "views")
    row_count = len(next(iter(rows.values())))
    sizes = recipe.view_sizes
    return {k: rows[k] if k in rows else np.zeros((row_count, n), "f4") for k, n in sizes.items()}


def load_blank_vectors(recipe: Recipe) -> Vectors | None:
    """Return the unit vector of blank video in each view of `recipe` but motion, or None."""
    rows = _read_section(recipe, recipe.backbone, "blank")
    return {name: matrix[0] for name, matrix in rows.items()} or None


def serialize_background(
    recipe: Recipe, views: Mapping[str, NDArray[Any]], blank_vectors: Mapping[str, NDArray[Any]]
) -> dict[str, bytes]:
    """Return each file's content by name, for the matrices `views` and for `blank_vectors`."""
    codes = {name: _quantize(name, matrix) for name, matrix in views.items()}
    blank_codes = {name: _quantize(name, vector[None]) for name, vector in blank_vectors.items()}
    files = {}
    if MOTION_VIEW in codes:
        files[MOTION_VIEW] = {"views": {MOTION_VIEW: codes.pop(MOTION_VIEW)}}
    files[recipe.backbone] = {"views": codes, "blank": blank_codes}
    return {
        _get_path(part).name: zstd.compress(
            serialize("background", _get_requirements(recipe, part), **sections), COMPRESSION_LEVEL
        )
        for part, sections in files.items()
    }


def _quantize(view_name: str, matrix: NDArray[Any]) -> NDArray[np.int8]:
    rows = matrix.astype(np.float32)
    steps = np.abs(rows).max(axis=1) / MAX_CODE
    if view_name == VLAD_VIEW:
        steps = np.maximum(steps, VLAD_STEP * np.sqrt(np.square(rows).mean(axis=1)))
    return np.asarray(np.rint(rows / np.where(steps, steps, 1)[:, None]), np.int8)


def _get_requirements(recipe: Recipe, part: str) -> dict[str, object]:
    """Return what a recipe must share with `recipe` to use `part`: its backbone's, or motion."""
    keys = [MOTION_VIEW] if part == MOTION_VIEW else BACKBONE_KEYS
    return {key: value for key, value in recipe.to_dict().items() if key in keys}


@lru_cache(maxsize=3)
def _read_section(recipe: Recipe, part: str, section: str) -> Vectors:
    # Listing is safe for any text that a file gives as its backbone.
    if (path := _get_path(part)) not in BACKGROUND_DIRECTORY.iterdir():
        return {}
    file = deserialize(zstd.decompress(path.read_bytes()), str(path))
    if file.metadata != _get_requirements(recipe, part):
        return {}
    vectors = {name: codes.astype(np.float32) for name, codes in file.get_section(section).items()}
    for rows in vectors.values():
        rows /= np.sqrt(np.maximum(np.vecdot(rows, rows), 1))[:, None]
        rows.flags.writeable = False
    return vectors


def _get_path(part: str) -> Path:
    return BACKGROUND_DIRECTORY / f"{part}.safetensors.zst"
