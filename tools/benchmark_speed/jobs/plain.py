"""A typical script: PyAV decodes everything, torchvision runs in float32."""

import time
from collections.abc import Iterator

import av
import torch

from tools.benchmark_speed.jobs.baseline import (
    IMAGE_SIZE,
    get_sample_times,
    load_vgg_features,
    normalize_pixels,
)

BATCH_SIZE = 16


@torch.inference_mode()
def extract(
    videos: list[str], weights: str, core_count: int, fps: float, fraction: float
) -> dict[str, float]:
    torch.set_num_threads(core_count)
    network = load_vgg_features(weights)
    start_time, count = time.perf_counter(), 0
    for video in videos:
        frames = torch.stack(list(sample_frames(video, fps=fps, fraction=fraction)))
        for batch in torch.split(frames, BATCH_SIZE):
            count += len(network(normalize_pixels(batch)))
    return {"work_seconds": time.perf_counter() - start_time, "frame_count": count}


def sample_frames(video: str, *, fps: float, fraction: float) -> Iterator[torch.Tensor]:
    with av.open(video) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        duration = (container.duration or 0) / av.time_base
        times = get_sample_times(duration, fps=fps, fraction=fraction)
        for frame in container.decode(video=0):
            if (frame.time or 0) >= times[0]:
                pixels = frame.to_ndarray(width=IMAGE_SIZE, height=IMAGE_SIZE, format="rgb24")
                yield torch.from_numpy(pixels).permute(2, 0, 1)
                if not (times := times[1:]):
                    return
