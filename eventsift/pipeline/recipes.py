"""Resolving the recipe of a run from its options and from the stores and models that it uses."""

import logging
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from eventsift.encoding.errors import FormatError
from eventsift.encoding.filesystem import S3Uri
from eventsift.encoding.motion import MOTION_VIEW
from eventsift.encoding.recipe import (
    ExternalRecipe,
    Recipe,
    intersect_recipes,
    list_bundled_backbones,
    load_bundled_recipe,
)
from eventsift.encoding.store.reader import is_store, read_recipe
from eventsift.errors import join_lines
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE, get_backbone_spec
from eventsift.paths import StrPath, resolve_location
from eventsift.pipeline.codebook_fitting import fit_recipe
from eventsift.pipeline.options import RuntimeOptions
from eventsift.progress import Monitor
from eventsift.sources.video_ref import VideoRef

FIT_CODEBOOK = "fit"
DEFAULT_VIEW_WEIGHTS = {"vlad": 1.0, "covariance": 1.0, "peaks": 0.5, "embedding": 0.5}
DEFAULT_MOTION_WEIGHT = 1.25

logger = logging.getLogger("eventsift")

# The keys name the stores and models in messages.
type RecipesBySource = Mapping[Any, Recipe]


def get_source_recipes(videos: Iterable[VideoRef]) -> dict[object, Recipe]:
    """Return the recipe of each store that holds one of `videos`."""
    stores = dict.fromkeys(video.row.store for video in videos if video.row)
    return {store.path: store.recipe for store in stores}


def resolve_recipe(
    existing_recipes: RecipesBySource,
    videos: Sequence[VideoRef],
    *,
    backbone: str | None,
    codebook: StrPath | None,
    motion: bool | None = None,
    runtime: RuntimeOptions,
    monitor: Monitor,
) -> Recipe:
    """Return the recipe for `backbone` and `codebook`, comparable with all `existing_recipes`.

    With `codebook="fit"` and no existing recipe, a codebook is fitted to `videos`. It has the
    motion view if `motion` is true or, for None, if every existing recipe has it.
    """
    recipe = _resolve_codebook(existing_recipes, videos, backbone, codebook, runtime, monitor)
    if motion is None and existing_recipes:
        return find_shared_recipe(existing_recipes)
    return recipe.remove_motion() if motion is False else recipe.add_motion()


def _resolve_codebook(
    existing_recipes: RecipesBySource,
    videos: Sequence[VideoRef],
    backbone: str | None,
    codebook: StrPath | None,
    runtime: RuntimeOptions,
    monitor: Monitor,
) -> Recipe:
    recipes = dict(existing_recipes)
    if codebook is not None and codebook != FIT_CODEBOOK:
        location = resolve_location(codebook)
        recipes = {location: read_recipe(location)} | recipes
    if not recipes:
        options = runtime.get_backbone_options(backbone or DEFAULT_BACKBONE)
        if codebook == FIT_CODEBOOK:
            return fit_recipe(videos, options, runtime.worker_count, monitor)
        return load_bundled_recipe(options.backbone)

    source, recipe = next(iter(recipes.items()))
    _check_comparable(recipes)
    if isinstance(recipe, ExternalRecipe) and (backbone or codebook == FIT_CODEBOOK):
        recipe.raise_raw_video_error("--backbone and --codebook are for raw video")
    if backbone not in (None, recipe.backbone):
        raise FormatError(
            f"{source} has the backbone {recipe.backbone}, not {backbone}. Vectors of two "
            "backbones cannot be mixed: omit --backbone, or extract the videos to a new store."
        )
    # A resumed run keeps the codebook that it fitted.
    if (
        codebook == FIT_CODEBOOK
        and recipe.backbone in list_bundled_backbones()
        and recipe.codebook.descriptor_size
        and not recipe.find_differences(load_bundled_recipe(recipe.backbone))
    ):
        raise FormatError(
            f"{source} has the bundled codebook, and its vectors cannot be mixed with those of a "
            "fitted one. Omit --codebook, or extract the videos to a new store."
        )
    return recipe


def find_shared_recipe(recipes: RecipesBySource) -> Recipe:
    """Return the recipe of the views that all `recipes` have, or raise `FormatError`."""
    _check_comparable(recipes)
    sources = [source for source, recipe in recipes.items() if not recipe.has_motion]
    if 0 < len(sources) < len(recipes):
        logger.warning(
            "%s has no motion view, so only the other views are used. To add it: %s",
            *(sources[0], _format_motion_command(sources[0])),
        )
    return intersect_recipes(recipes.values())


def check_same_recipe(recipes: RecipesBySource) -> None:
    """Raise `FormatError` unless the other `recipes` give every view of the first, comparably."""
    _check_comparable(recipes)
    (first, recipe), *others = recipes.items()
    for other, other_recipe in others:
        if recipe.has_motion and not other_recipe.has_motion:
            lines = [
                f"{first} uses the motion view, and {other} has none. Train with --no-motion, or "
                "make a store that has the view, and use that one:",
                f"  {_format_motion_command(other)}",
            ]
            raise FormatError(join_lines(lines))


def _format_motion_command(source: object) -> str:
    is_store_source = isinstance(source, Path | S3Uri) and is_store(source)
    videos = shlex.quote(str(source)) if is_store_source else "VIDEOS"
    return f"eventsift extract {videos} --motion --out NEW.store"


def _check_comparable(recipes: RecipesBySource) -> None:
    (first, recipe), *others = recipes.items()
    for other, other_recipe in others:
        if not (differences := recipe.find_differences(other_recipe)):
            continue
        if isinstance(recipe, ExternalRecipe) or isinstance(other_recipe, ExternalRecipe):
            raise FormatError(
                f"{other} has {_format_kind(other_recipe)}, and {first} has "
                f"{_format_kind(recipe)}. They cannot be compared: train and score on features "
                "that were made in one way."
            )
        lines = [
            f"{other} and {first} have different recipes ({', '.join(differences)}), so their "
            "vectors cannot be compared. Make a store that matches, and use that one:",
            f"  eventsift extract VIDEOS --codebook {shlex.quote(str(first))} --out NEW.store",
        ]
        raise FormatError(join_lines(lines))


def get_view_weights(recipe: Recipe) -> dict[str, float]:
    """Return the weight of each view of `recipe` in the detector's inner product."""
    if isinstance(recipe, ExternalRecipe):
        # A matrix names its views freely, and lists them in order of importance.
        names = recipe.remove_motion().view_sizes
        others = {name: 1.0 if index < 2 else 0.5 for index, name in enumerate(names)}
        # As in the stores from which such a matrix is exported.
        return others | ({MOTION_VIEW: sum(others.values()) / 2} if recipe.has_motion else {})
    weights = get_backbone_spec(recipe.backbone).view_weights or DEFAULT_VIEW_WEIGHTS
    return {MOTION_VIEW: DEFAULT_MOTION_WEIGHT, **weights}


def _format_kind(recipe: Recipe) -> str:
    if isinstance(recipe, ExternalRecipe):
        return f"rows of {recipe.format_view_sizes()}"
    return f"eventsift's own {recipe.backbone} vectors"
