"""`load_model`: a model file as a long-lived object."""

from eventsift.arguments import check_arguments
from eventsift.detection.model import Model
from eventsift.extraction.backbones.registry import Precision
from eventsift.formats.model_file import read_model
from eventsift.paths import StrPath, resolve_path
from eventsift.pipeline.options import RuntimeOptions


@check_arguments
def load_model(
    path: StrPath,
    *,
    weights: StrPath | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    workers: int | None = None,
) -> Model:
    """Load a model, to score videos one at a time.

    Args:
        path: A model file that `train` wrote.
        weights, device, precision, workers: How the backbone runs, as in `extract`.

    Returns:
        A thread-safe model that loads its backbone on first use, and keeps it loaded.
    """
    runtime = RuntimeOptions(weights, device, precision, workers)
    return Model(**vars(read_model(resolve_path(path))), runtime=runtime)
