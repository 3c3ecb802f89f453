"""`merge` and `compress`: copying the rows of stores into one store."""

import random
from collections.abc import Mapping, Sequence
from threading import Event

from eventsift.arguments import check_arguments
from eventsift.encoding.errors import FormatError
from eventsift.encoding.filesystem import Location
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.quantization import Quantizer, fit_quantizers
from eventsift.encoding.store.reader import is_store, read_schema, retry_after_corruption
from eventsift.encoding.store.writer import check_store_location, create_store, open_writer
from eventsift.errors import InputError
from eventsift.extraction.sampling import Sampling
from eventsift.paths import Paths, StrPath, resolve_location, to_list
from eventsift.pipeline.recipes import check_same_recipe, find_shared_recipe
from eventsift.pipeline.store_copy import copy_rows
from eventsift.pipeline.store_index import StoreIndex
from eventsift.progress import Monitor, ProgressOption
from eventsift.records import Extraction, summarize_extraction
from eventsift.sources.discovery import find_videos
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.video_ref import VideoRef, restrict_views

MIN_QUANTIZER_VIDEOS = 20
MAX_QUANTIZER_VIDEOS = 256


@check_arguments
def merge(
    stores: Paths, *, out: StrPath, progress: ProgressOption = True, cancel: Event | None = None
) -> Extraction:
    """Copy the videos of stores into one store. No video file is needed.

    Args:
        stores: Stores of comparable recipes. A new store gets the views that they share.
        out: The store to create or add to.
        progress, cancel: As in `extract`.

    Returns:
        The counts of videos by outcome, and the videos that have no vectors.
    """
    return _copy_stores(stores, out, Monitor(progress, cancel), compressed=False)


@check_arguments
def compress(
    stores: Paths, *, out: StrPath, progress: ProgressOption = True, cancel: Event | None = None
) -> Extraction:
    """Copy the videos of stores into one store with product-quantized vectors.

    Args:
        stores: As in `merge`, with at least 20 videos if `out` is new.
        out: The compressed store to create or add to.
        progress, cancel: As in `extract`.

    Returns:
        The counts of videos by outcome, and the videos that have no vectors.
    """
    return _copy_stores(stores, out, Monitor(progress, cancel), compressed=True)


@retry_after_corruption
def _copy_stores(stores: Paths, out: StrPath, monitor: Monitor, *, compressed: bool) -> Extraction:
    target, sources = resolve_location(out), list(map(resolve_location, to_list(stores)))
    check_store_location(target)
    locations = [*sources, target] if is_store(target) else sources
    schemas = {location: read_schema(location) for location in locations}
    videos = find_videos(sources)
    recipes = {location: schema.recipe for location, schema in schemas.items()}
    if target in recipes and recipes[target].has_motion:
        _check_sources_have_motion(recipes, target)
    recipe = find_shared_recipe(recipes)
    if target not in schemas:
        create_store(target, recipe, _fit_quantizers(videos, recipe) if compressed else None)
    elif compressed and not schemas[target].quantizers:
        raise InputError(f"{target} is a store that is not compressed. Choose another name.")
    with open_writer(target) as writer:
        check_same_recipe({target: writer.recipe} | {s: recipes[s] for s in sources})
        index = StoreIndex(writer, Sampling(), resample=False, retry=False)
        copied_count, records = copy_rows(videos, index, monitor)
    return summarize_extraction(target, records, reused_count=copied_count)


def _check_sources_have_motion(recipes: Mapping[Location, Recipe], target: Location) -> None:
    for source, recipe in recipes.items():
        if not recipe.has_motion:
            raise FormatError(
                f"{source} has no motion view, so {target} would lose its own. Merge both into a "
                "new store, which gets the views that they share."
            )


def _fit_quantizers(videos: Sequence[VideoRef], recipe: Recipe) -> dict[str, Quantizer]:
    readable = [video for video in videos if video.stored.record.frame_count]
    if len(readable) < MIN_QUANTIZER_VIDEOS:
        raise InputError(
            f"Compression is fitted on at least {MIN_QUANTIZER_VIDEOS} videos, "
            f"and there are {len(readable)}."
        )
    sample = random.Random(0).sample(readable, min(len(readable), MAX_QUANTIZER_VIDEOS))
    return fit_quantizers(FeatureSet(restrict_views(sample, recipe)).read_views())
