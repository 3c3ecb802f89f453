"""Extraction with parts of it disabled, to measure the rest."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

import eventsift
from eventsift.encoding.codebook import Codebook
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.encoding.store.quantization import VLAD_VIEW
from eventsift.extraction.backbones.base import BackboneOutput
from eventsift.extraction.backbones.loading import GPU_BATCH_SIZE, GPU_REQUEST_SIZE, LoadedBackbone
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE
from eventsift.extraction.sampling import Sampling
from eventsift.pipeline.video_input import open_batches


class NullEncoder:
    """Returns constant vectors with the sizes of `codebook`, without arithmetic."""

    def __init__(self, codebook: Codebook) -> None:
        self._views = {
            name: torch.randn(GPU_BATCH_SIZE, size).div(size**0.5).half()
            for name, size in codebook.view_sizes.items()
        }

    def accumulate_frames(self, feature_maps: torch.Tensor, _embeddings: None) -> torch.Tensor:
        return feature_maps

    def finalize_rows(self, sums: torch.Tensor, vlad_count: int) -> dict[str, torch.Tensor]:
        return {
            name: rows[: vlad_count if name == VLAD_VIEW else len(sums)]
            for name, rows in self._views.items()
        }


def measure_cpu(videos: list[str], directory: str) -> dict[str, float]:
    """Return this process's CPU seconds for each of `videos`, with a null backbone.

    The batches have the sizes of a GPU's. The stores are written to `directory`.
    """
    recipe = load_bundled_recipe(DEFAULT_BACKBONE)
    backbone = LoadedBackbone(
        lambda frames, _group_ids=None: BackboneOutput(torch.ones(len(frames), 1)),
        recipe.weights_fingerprint,
        device=torch.device("cpu"),
        precision="float16",
        batch_size=GPU_REQUEST_SIZE,
        merged_batch_size=GPU_BATCH_SIZE,
    )
    with (
        patch("eventsift.extraction.workers.pool.load_backbone", return_value=backbone),
        patch(
            "eventsift.pipeline.batch_encoder.Encoder", return_value=NullEncoder(recipe.codebook)
        ),
        # A GPU would copy the frames to pad them, not the host.
        patch("eventsift.extraction.backbones.inference.BATCH_SIZE_MULTIPLE", 1),
    ):
        # The first run imports modules.
        for index, paths in enumerate([videos[:1], videos]):
            start_seconds = time.process_time()
            store = Path(directory, str(index))
            result = eventsift.extract(paths, out=store, device="cpu", progress=False)
    seconds = time.process_time() - start_seconds
    return {"seconds": seconds / len(videos), "frame_count": result.frames}


def extract(video: str, store: str, reuse: bool) -> dict[str, float]:
    """Extract `video` to `store`, with or without the `reuse` of unchanged frames."""

    def open_with_option(video: str, sampling: Sampling, *arguments: Any) -> object:
        return open_batches(video, replace(sampling, reuse=reuse), *arguments)

    with patch("eventsift.pipeline.extractor.open_batches", open_with_option):
        eventsift.extract(video, out=store, device="cpu", progress=False)
    return {"cpu_seconds": sum(os.times()[:4])}  # of this process and its decoders
