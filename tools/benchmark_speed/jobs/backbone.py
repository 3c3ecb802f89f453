"""The backbone alone, whose rate is an upper bound on that of extraction."""

import time
from concurrent.futures import ThreadPoolExecutor

import torch

from eventsift.extraction.backbones.loading import load_backbone
from eventsift.extraction.backbones.registry import BackboneOptions

# The preprocessed shape of a 4:3 video.
FRAME_SHAPE = (192, 256, 3)


def measure_rate(core_count: int, frame_count: int) -> dict[str, float]:
    backbone = load_backbone(BackboneOptions(device="cpu"))
    batch = torch.randint(0, 256, (backbone.batch_size, *FRAME_SHAPE), dtype=torch.uint8)
    with ThreadPoolExecutor(
        core_count, initializer=torch.set_num_threads, initargs=(1,)
    ) as executor:
        list(executor.map(backbone.compute_features, [batch] * 2 * core_count))
        start_time = time.perf_counter()
        count = sum(
            len(o.feature_maps)
            for o in executor.map(backbone.compute_features, [batch] * (frame_count // len(batch)))
        )
        return {"rate": count / (time.perf_counter() - start_time)}
