"""Features in memory, read like a store."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsift.encoding.errors import FormatError
from eventsift.encoding.recipe import Recipe, intersect_recipes
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import Segments
from eventsift.errors import ArgumentTypeError, InputError, NoVideosError
from eventsift.formats.matrices import normalize_rows
from eventsift.sources.features import Features


class MemoryStore:
    """The features of one recipe that `features_by_name` holds for each video."""

    def __init__(self, features_by_name: Mapping[str, Features]) -> None:
        if not features_by_name:
            raise NoVideosError("The mapping of features is empty.")
        self.names, self._features = list(features_by_name), list(features_by_name.values())
        for name, features in features_by_name.items():
            if not (isinstance(name, str) and isinstance(features, Features)):
                raise ArgumentTypeError(
                    "A mapping of videos must have str keys and results of "
                    f"FeatureExtractor.extract as values, but {name!r} has "
                    f"{type(features).__name__}."
                )
        recipes = dict.fromkeys(features.recipe for features in self._features)
        self.recipe = intersect_recipes(recipes)
        self.path = f"The mapping at {id(self):#x}"
        for recipe in recipes.keys() - {self.recipe}:
            if differences := self.recipe.find_differences(recipe):
                raise FormatError(f"The features have different recipes: {', '.join(differences)}.")

    def read_records(self, root: str) -> list[VideoRecord]:
        """Return a record for each video, whose names all start with `root`."""
        return [
            features.record._replace(root=root, relative_path=name.removeprefix(root))
            for name, features in zip(self.names, self._features, strict=True)
        ]

    def get_segments(self, position: int) -> Segments | None:
        """Return the segments of the video at `position`, if it has any."""
        return self._features[position].segments

    def read_vectors(
        self, positions: NDArray[np.int64], view_names: Sequence[str] | None = None
    ) -> dict[str, NDArray[np.float16]]:
        """Return a matrix of the rows at `positions` for each of `view_names` (default: all)."""
        return {
            name: np.stack([self._features[position][name] for position in positions])
            for name in view_names or self.recipe.view_sizes
        }


def parse_arrays(arrays: Mapping[str, Any], recipe: Recipe) -> dict[str, Features]:
    """Return the features of each row of `arrays`, a vector or matrix per view of `recipe`.

    A single video is named "video", and the rows of matrices are named by their indices.
    """
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    rows = next(iter(shapes.values()), ())[:-1][:1]
    expected = {name: (*rows, size) for name, size in recipe.view_sizes.items()}
    if not expected.items() <= shapes.items():
        raise InputError(f"video must have arrays of the shapes {expected}, but has {shapes}.")
    matrices = {name: np.atleast_2d(arrays[name]) for name in expected}
    for name, matrix in matrices.items():
        if matrix.dtype.kind not in "fiub" or not np.isfinite(matrix).all():
            raise InputError(f"video[{name!r}] must contain finite numbers.")
    matrices = {name: normalize_rows(matrix) for name, matrix in matrices.items()}
    # The lengths are unknown, and one frame disables the correction for length.
    record = VideoRecord("", "", frame_count=1)
    return {
        name: Features({view: matrix[row] for view, matrix in matrices.items()}, recipe, record)
        for row, name in enumerate(map(str, range(*rows)) if rows else ["video"])
    }
