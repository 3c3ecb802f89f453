"""`info`: what a store, model, codebook or feature matrix contains."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from eventsift.arguments import check_arguments
from eventsift.encoding.recipe import ExternalRecipe
from eventsift.encoding.store.reader import Store, read_recipe
from eventsift.extraction.sampling import Sampling
from eventsift.formats.matrices import FeatureMatrix, is_matrix_path
from eventsift.formats.model_file import EventSummary, is_model_file, read_model
from eventsift.paths import StrPath, resolve_location
from eventsift.pipeline.options import find_most_common_sampling
from eventsift.records import VideoFailure, list_failures


@dataclass(frozen=True)
class StoreInfo:
    """`videos` counts the videos with vectors, and `segments` their segments.

    `stretches` counts the rows that format version 1 kept for labeled intervals.
    """

    kind: str = field(default="store", init=False)
    recipe: dict[str, object]
    sampling: dict[str, object]
    videos: int
    segments: int
    stretches: int
    frames: int
    duration_seconds: float
    precisions: dict[str, int]
    compressed: bool
    failed: list[VideoFailure]
    partial: list[VideoFailure]


@dataclass(frozen=True)
class ModelInfo:
    kind: str = field(default="model", init=False)
    recipe: dict[str, object]
    sampling: dict[str, object]
    settings: dict[str, object]
    events: list[EventSummary]


@dataclass(frozen=True)
class CodebookInfo:
    kind: str = field(default="codebook", init=False)
    recipe: dict[str, object]


@dataclass(frozen=True)
class MatrixInfo:
    kind: str = field(default="feature matrix", init=False)
    recipe: dict[str, object]
    videos: int


type Info = StoreInfo | ModelInfo | CodebookInfo | MatrixInfo


@check_arguments
def info(path: StrPath) -> Info:
    """Describe a file or store of eventsift.

    Args:
        path: A store, a model, a codebook or a feature matrix.

    Returns:
        Its `kind`, its `recipe`, and the fields that the kind has.
    """
    location = resolve_location(path)
    if not isinstance(location, Path) or location.is_dir():
        return _describe_store(Store(location))
    if location.is_file() and is_model_file(location):
        model = read_model(location)
        sampling = {} if isinstance(model.recipe, ExternalRecipe) else _to_dict(model.sampling)
        return ModelInfo(model.recipe.to_dict(), sampling, asdict(model.settings), model.events)
    if is_matrix_path(location):
        matrix = FeatureMatrix(location)
        return MatrixInfo(matrix.recipe.to_dict(), len(matrix.names))
    return CodebookInfo(read_recipe(location).to_dict())


def _describe_store(store: Store) -> StoreInfo:
    store.verify()
    records = store.read_records()
    videos = [record for record in records if record.frame_count and record.is_whole_video]
    return StoreInfo(
        recipe=store.recipe.to_dict(),
        sampling=_to_dict(find_most_common_sampling(records) or Sampling()),
        videos=len(videos),
        segments=store.count_segments(),
        stretches=sum(1 for r in records if r.frame_count and not r.is_whole_video),
        frames=sum(record.frame_count for record in videos),
        duration_seconds=sum(record.duration_seconds or 0.0 for record in videos),
        precisions=dict(Counter(record.precision or "unknown" for record in videos)),
        compressed=bool(store.schema.quantizers),
        failed=list_failures(records, "failed"),
        partial=list_failures(records, "partial"),
    )


def _to_dict(sampling: Sampling) -> dict[str, object]:
    return {"fps": sampling.fps, "max_frames": sampling.max_frames, "exact": sampling.exact}
