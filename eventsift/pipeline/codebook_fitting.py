"""Fitting a codebook to descriptors sampled from a collection's videos."""

import logging
import random
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from eventsift.encoding.codebook import Codebook
from eventsift.encoding.errors import CodebookError
from eventsift.encoding.filesystem import get_filesystem
from eventsift.encoding.recipe import Recipe
from eventsift.extraction.backbones.registry import (
    PREPROCESSING_VERSION,
    BackboneOptions,
    get_backbone_spec,
)
from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.pipeline.threads import map_in_threads
from eventsift.progress import Monitor
from eventsift.sources.video_ref import VideoRef

if TYPE_CHECKING:
    from eventsift.extraction.backbones.base import BackboneOutput

logger = logging.getLogger("eventsift")


def fit_recipe(
    videos: Sequence[VideoRef], options: BackboneOptions, worker_count: int, monitor: Monitor
) -> Recipe:
    """Return a recipe for the backbone of `options`, with a codebook fitted to `videos`."""
    if not get_backbone_spec(options.backbone).has_feature_maps:
        return _create_embedding_recipe(options)
    from eventsift.encoding import codebook_training as training  # SciPy is slow to import.

    names = sorted({video.name for video in videos})
    if len(names) < training.MIN_VIDEOS:
        raise CodebookError(
            f"A codebook requires at least {training.MIN_VIDEOS} videos, and there are "
            f"{len(names)}. Use the bundled codebook, or add videos of any kind."
        )
    names = random.Random(0).sample(names, min(len(names), training.MAX_VIDEOS))
    sample, sampling = training.DescriptorSample(), Sampling(max_frames=training.FRAMES_PER_VIDEO)

    def add_batch(index: int, _times: list[float], output: BackboneOutput) -> None:
        sample.add(output.feature_maps.cpu().numpy(), video_index=index)

    def add_video(index: int) -> None:
        name = names[index]
        try:
            with (
                get_filesystem(name).fetch(name) as path,
                pool.open_video(path, sampling) as frames,
            ):
                list(pool.map_features(frames, partial(add_batch, index)))
        except (OSError, UnreadableVideoError) as error:
            logger.warning("Left %s out of the codebook: %s", name, error)

    from eventsift.extraction.workers.pool import WorkerPool  # torch is slow to import.

    with (
        WorkerPool(options, worker_count) as pool,
        monitor.track("Sampling for the codebook", "videos") as update_progress,
        closing(map_in_threads(add_video, range(len(names)), worker_count)) as batches,
    ):
        completed = 0
        for results in batches:
            completed += len(results)
            update_progress(completed, len(names))
    backbone = pool.backbone
    codebook = training.fit_codebook(sample, embedding_size=backbone.embedding_size)
    return Recipe(options.backbone, backbone.weights_fingerprint, PREPROCESSING_VERSION, codebook)


def _create_embedding_recipe(options: BackboneOptions) -> Recipe:
    """Return the recipe of a backbone without descriptors, which needs nothing from videos."""
    from eventsift.extraction.backbones.loading import load_backbone  # torch is slow to import.

    backbone = load_backbone(options)
    codebook = Codebook.from_embedding_size(backbone.embedding_size)
    return Recipe(options.backbone, backbone.weights_fingerprint, PREPROCESSING_VERSION, codebook)
