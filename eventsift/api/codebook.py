"""`codebook`: fitting a codebook to a collection."""

from pathlib import Path
from threading import Event

from eventsift.arguments import check_arguments
from eventsift.encoding.serialization import read_file_kind
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE, Precision
from eventsift.output_files import check_output_path, open_atomic
from eventsift.paths import Paths, StrPath
from eventsift.pipeline.codebook_fitting import fit_recipe
from eventsift.pipeline.options import RuntimeOptions
from eventsift.progress import Monitor, ProgressOption
from eventsift.sources.discovery import find_videos


@check_arguments
def codebook(
    sources: Paths,
    *,
    out: StrPath,
    backbone: str = DEFAULT_BACKBONE,
    weights: StrPath | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    workers: int | None = None,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Path:
    """Fit PCA and k-means to a bounded sample of frames, and write them to a codebook file.

    Args:
        sources: At least 100 varied videos, as in `extract`.
        out: The file to write.
        backbone, weights, device, precision, workers, progress, cancel: As in `extract`.

    Returns:
        The absolute path of `out`.
    """
    path = check_output_path(
        out, kind="a codebook", can_replace=lambda file: read_file_kind(file) == "codebook"
    )
    runtime = RuntimeOptions(weights, device, precision, workers)
    options, monitor = runtime.get_backbone_options(backbone), Monitor(progress, cancel)
    recipe = fit_recipe(find_videos(sources), options, runtime.worker_count, monitor)
    with open_atomic(path) as file:
        file.write(recipe.serialize("codebook"))
    return path
