"""The recipe: everything that must be equal for two vectors to be comparable."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from .codebook import Codebook, EncoderConfig
from .errors import CodebookError, FormatError
from .motion import MOTION_SIZE, MOTION_VERSION, MOTION_VIEW
from .serialization import Arrays, FileKind, TensorFile, load_tensor_file, serialize

BUNDLED_DIRECTORY = Path(__file__).with_name("codebooks")
EXTERNAL_BACKBONE = "external"
# The file format: stored key -> (attribute, type).
_RECIPE_KEYS = {
    "backbone": ("backbone", str),
    "weights": ("weights_fingerprint", str),
    "preprocessing": ("preprocessing_version", int),
}
_MOTION_VERSION_KEY = "motion"  # absent without the view, as in format version 1


@dataclass(frozen=True, eq=False)
class Recipe:
    backbone: str
    weights_fingerprint: str
    preprocessing_version: int
    codebook: Codebook
    motion_version: int = 0  # 0 without the motion view

    @property
    def view_sizes(self) -> dict[str, int]:
        """The length of each of a video's vectors, by view name, in stored order."""
        motion = {MOTION_VIEW: MOTION_SIZE} if self.motion_version else {}
        return self.codebook.view_sizes | motion

    @property
    def has_motion(self) -> bool:
        return MOTION_VIEW in self.view_sizes

    def add_motion(self) -> Recipe:
        """Return this recipe with the motion view."""
        return self if self.has_motion else replace(self, motion_version=MOTION_VERSION)

    def remove_motion(self) -> Recipe:
        """Return this recipe without the motion view."""
        return replace(self, motion_version=0) if self.has_motion else self

    def to_dict(self) -> dict[str, object]:
        """Return the components by stored key, with the codebook as its fingerprint."""
        values = {key: getattr(self, attribute) for key, (attribute, _) in _RECIPE_KEYS.items()}
        if self.motion_version:
            values[_MOTION_VERSION_KEY] = self.motion_version
        return values | {"views": self.view_sizes, "codebook": self.codebook.fingerprint}

    def find_differences(self, other: Recipe) -> list[str]:
        """Return the stored keys of the components in which `other` differs.

        A motion view that only one of the two has is no difference: the other views are comparable.
        """
        if self.has_motion != other.has_motion:
            return self.remove_motion().find_differences(other.remove_motion())
        values, other_values = self.to_dict(), other.to_dict()
        differences = [key for key, value in values.items() if value != other_values.get(key)]
        return differences or (["views"] if [*self.view_sizes] != [*other.view_sizes] else [])

    def serialize(
        self, kind: FileKind, metadata: Mapping[str, object] | None = None, **sections: Arrays
    ) -> bytes:
        """Return the content of a file of `kind` with this recipe, `metadata` and `sections`."""
        stored = {"recipe": self.to_dict(), "encoder": self.codebook.config.to_dict()}
        arrays = self.codebook.to_arrays()
        return serialize(kind, {**stored, **(metadata or {})}, codebook=arrays, **sections)

    @staticmethod
    def from_tensor_file(file: TensorFile) -> Recipe:
        """Return the recipe in `file`, or raise FormatError."""
        try:
            stored = file.metadata["recipe"]
            if stored["backbone"] == EXTERNAL_BACKBONE and file.kind == "model":
                sizes = {str(view): int(size) for view, size in dict(stored["views"]).items()}
                if min(sizes.values(), default=0) < 1:
                    raise ValueError(f"view sizes must be positive, got {sizes}")
                return ExternalRecipe(sizes)
            config = EncoderConfig.from_dict(dict(file.metadata.get("encoder", {})))
            codebook = Codebook.from_arrays(file.get_section("codebook"), config)
            values: dict[str, Any] = {
                attribute: convert(stored[key])
                for key, (attribute, convert) in _RECIPE_KEYS.items()
            }
            motion_version = int(stored.get(_MOTION_VERSION_KEY, 0))
            recipe = Recipe(**values, codebook=codebook, motion_version=motion_version)
            if recipe.to_dict() != stored:
                raise ValueError("its codebook does not match its recipe")
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise FormatError(f"{file.name} is corrupt: {error}") from error
        return recipe


class ExternalRecipe(Recipe):
    """The recipe of features from another program, of which only the view sizes are known."""

    backbone, weights_fingerprint, preprocessing_version = EXTERNAL_BACKBONE, "", 0

    def __init__(self, view_sizes: dict[str, int]) -> None:
        self._view_sizes = view_sizes

    def __repr__(self) -> str:
        return f"ExternalRecipe({self._view_sizes})"

    @property
    def codebook(self) -> Codebook:
        self.raise_raw_video_error()

    @property
    def view_sizes(self) -> dict[str, int]:
        return self._view_sizes

    def format_view_sizes(self) -> str:
        """Return the view sizes for a message, such as "1,024 rgb + 128 audio"."""
        return " + ".join(f"{size:,} {view}" for view, size in self._view_sizes.items())

    def to_dict(self) -> dict[str, object]:
        return {"backbone": self.backbone, "views": self.view_sizes}

    def add_motion(self) -> Recipe:
        if not self.has_motion:
            self.raise_raw_video_error("The motion view needs raw video")
        return self

    def remove_motion(self) -> Recipe:
        return ExternalRecipe({k: size for k, size in self._view_sizes.items() if k != MOTION_VIEW})

    def serialize(
        self, kind: FileKind, metadata: Mapping[str, object] | None = None, **sections: Arrays
    ) -> bytes:
        if kind != "model":
            self.raise_raw_video_error()
        return serialize(kind, {"recipe": self.to_dict(), **(metadata or {})}, **sections)

    def raise_raw_video_error(self, cause: str = "This needs the vectors of raw video") -> NoReturn:
        """Raise a FormatError that begins with `cause`, the reason why raw video is involved."""
        raise FormatError(
            f"{cause}, but eventsift cannot compute those of a feature matrix. Give every video as "
            f"a row of {self.format_view_sizes()}, made in the same way, or train on raw video."
        )


def intersect_recipes(recipes: Iterable[Recipe]) -> Recipe:
    """Return the recipe of the views that all `recipes` have. They must have no differences."""
    return min(recipes, key=lambda recipe: recipe.has_motion)


def list_bundled_backbones() -> list[str]:
    """Return the names of the backbones for which the package includes a codebook."""
    return sorted(path.stem for path in BUNDLED_DIRECTORY.glob("*.safetensors"))


def load_bundled_recipe(backbone: str) -> Recipe:
    """Return the recipe of the bundled codebook of `backbone`, which has no motion view."""
    if backbone not in (backbones := list_bundled_backbones()):
        raise CodebookError(
            f"Codebooks are bundled for {', '.join(backbones)}, but not for {backbone}. "
            "Add --codebook fit."
        )
    return Recipe.from_tensor_file(load_tensor_file(BUNDLED_DIRECTORY / f"{backbone}.safetensors"))
