"""`extract`: adding videos to a feature store."""

from threading import Event

from eventsift.arguments import check_arguments
from eventsift.encoding.filesystem import is_missing
from eventsift.encoding.store.reader import is_store, read_recipe, retry_after_corruption
from eventsift.encoding.store.writer import (
    StoreWriter,
    check_store_location,
    create_store,
    open_writer,
)
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import Precision
from eventsift.extraction.sampling import Sampling
from eventsift.paths import Paths, StrPath, resolve_location
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import (
    Engine,
    RuntimeOptions,
    SamplingOptions,
    find_source_sampling,
)
from eventsift.pipeline.recipes import (
    FIT_CODEBOOK,
    check_same_recipe,
    get_source_recipes,
    resolve_recipe,
)
from eventsift.pipeline.store_copy import copy_rows
from eventsift.pipeline.store_index import StoreIndex, find_store_sampling
from eventsift.pipeline.store_update import create_executor, update_store
from eventsift.progress import Monitor, ProgressOption
from eventsift.records import Extraction, summarize_extraction
from eventsift.sources.discovery import find_videos


@check_arguments
@retry_after_corruption
def extract(
    sources: Paths,
    *,
    out: StrPath,
    backbone: str | None = None,
    motion: bool | None = None,
    fps: float | None = None,
    max_frames: int | None = None,
    exact: bool | None = None,
    codebook: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    workers: int | None = None,
    engine: Engine = "local",
    address: str | None = None,
    retry: bool = False,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Extraction:
    """Add new and changed videos to a feature store.

    An option that is None follows the store or, for a new store, has the default given here.

    Args:
        sources: Videos, directories, path lists, stores or `s3://` URIs.
        out: The store to create or add to.
        backbone: The network: "vgg16" (the default), "xclip", "siglip", "dinov2" or a timm model.
        motion: Whether to compute the motion view, from optical flow. The default is True.
        fps: Frames sampled per second of video. The default is 1.
        max_frames: The most frames of one video. By default, and with 0, there is no cap.
        exact: Whether to decode the first frame of each sampling interval, not the cheapest.
        codebook: "fit", or a codebook, store or model to take it from. The default is bundled.
        weights: A file with the backbone's weights. By default they are downloaded.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        precision: "auto", "int8", "bfloat16", "float16" or "float32".
        workers: The number of decoder processes and compute threads. The default is one per core.
        engine: "local", or "ray" for a Ray cluster.
        address: The Ray cluster to join. By default a local one is started.
        retry: Whether to read failed and partial videos again, and verify every stored vector.
        progress: Whether to show progress on standard error, or a function that takes `Progress`.
        cancel: Once this event is set, the call commits its work and raises `CancelledError`.

    Returns:
        The counts of videos by outcome, and the videos that could not be read.
    """
    location = resolve_location(out)
    check_store_location(location)
    options = SamplingOptions(fps, max_frames, exact)
    runtime = RuntimeOptions(weights, device, precision, workers, engine, address)
    monitor = Monitor(progress, cancel)
    videos = find_videos(sources)
    source_recipes = get_source_recipes(videos)
    existing_recipes = source_recipes if backbone is None and codebook is None else {}
    recipe = resolve_recipe(
        {location: read_recipe(location)} if is_store(location) else existing_recipes,
        videos,
        backbone=backbone,
        codebook=codebook,
        motion=motion,
        runtime=runtime,
        monitor=monitor,
    )
    create_store(location, recipe)
    with open_writer(location, verify_all=retry) as writer:
        _check_motion_option(motion, writer)
        if codebook == FIT_CODEBOOK:  # Another run may have fitted one meanwhile.
            recipe = writer.recipe
        check_same_recipe({"This run": recipe, location: writer.recipe})
        recipe = writer.recipe
        sampling = options.apply(
            find_store_sampling(writer) or find_source_sampling(videos) or Sampling()
        )
        index = StoreIndex(writer, sampling, resample=options.is_specified, retry=retry)
        compatible_stores = {
            path
            for path, source_recipe in source_recipes.items()
            if path != location
            and not source_recipe.find_differences(recipe)
            and source_recipe.has_motion >= recipe.has_motion
        }
        copyable = {
            v.name: v
            for v in videos
            if v.row and v.row.store.path in compatible_stores and index.is_final(v.row.record)
        }
        copied_count, records = copy_rows(list(copyable.values()), index, monitor)
        # A copied row without segments is extracted again, if its file is at hand.
        records = [r for r in records if not index.lacks_segments(r) or is_missing(r.name)]
        finished_names = {record.name for record in records}
        remaining = [video for video in videos if video.name not in finished_names]
        with FeatureExtractor.from_recipe(recipe, runtime) as extractor:
            update = update_store(index, remaining, create_executor(extractor), monitor)
    return summarize_extraction(
        location,
        records + update.records,
        reused_count=max(0, copied_count - len(copyable) + len(records)) + update.reused_count,
        computed_count=update.computed_count,
        frame_count=update.frame_count,
    )


def _check_motion_option(motion: bool | None, writer: StoreWriter) -> None:
    if motion not in (None, writer.recipe.has_motion):
        state, option = ("no", "--motion") if motion else ("the", "--no-motion")
        raise InputError(
            f"{writer.path} has {state} motion view, and a store keeps its views. Omit {option}, "
            "or extract to a new store."
        )
