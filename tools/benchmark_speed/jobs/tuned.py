"""An optimized script: torchcodec seeks and scales in threads, alongside a bfloat16 network."""

import queue
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize

from tools.benchmark_speed.jobs.baseline import (
    IMAGE_SIZE,
    get_sample_times,
    load_vgg_features,
    normalize_pixels,
)

BATCH_SIZES = (1, 2, 4, 8, 16)
FRAMES_PER_DECODE = 8
QUEUE_CAPACITY = 64


@torch.inference_mode()
def tune_batch_size(weights: str, core_count: int, frame_count: int) -> dict[str, float]:
    """Return the fastest batch size and dtype, and their rate."""
    torch.set_num_threads(core_count)
    # Emulated bfloat16 would make the baseline unfairly slow.
    capabilities = torch.cpu.get_capabilities()
    bfloat16 = bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
    network = _Backbone(weights, bfloat16=bfloat16)
    rates = {}
    for size in BATCH_SIZES:
        batch = list(torch.randint(0, 256, (size, 3, IMAGE_SIZE, IMAGE_SIZE), dtype=torch.uint8))
        network(batch)
        start_time = time.perf_counter()
        count = sum(network(batch) for _ in range(max(1, frame_count // size)))
        rates[size] = count / (time.perf_counter() - start_time)
    best = max(rates, key=rates.__getitem__)
    return {"batch_size": best, "bfloat16": bfloat16, "rate": rates[best]}


@torch.inference_mode()
def extract(
    videos: list[str],
    weights: str,
    core_count: int,
    fps: float,
    fraction: float,
    batch_size: int,
    bfloat16: bool,
) -> dict[str, float]:
    torch.set_num_threads(core_count)
    network = _Backbone(weights, bfloat16=bfloat16)
    # None ends a video.
    frame_queue: queue.Queue[torch.Tensor | None] = queue.Queue(QUEUE_CAPACITY)

    def decode_video(video: str) -> None:
        try:
            decoder = _open_decoder(video, thread_count=max(1, core_count // len(videos)))
            duration = decoder.metadata.duration_seconds
            times = get_sample_times(duration, fps=fps, fraction=fraction)
            for start in range(0, len(times), FRAMES_PER_DECODE):
                chunk = times[start : start + FRAMES_PER_DECODE]
                for frame in decoder.get_frames_played_at(chunk).data:
                    frame_queue.put(frame)
        finally:
            frame_queue.put(None)

    # The first decoder loads libraries: that is start-up, and must not be extrapolated.
    _open_decoder(videos[0], thread_count=1)
    start_time, count = time.perf_counter(), 0
    with ThreadPoolExecutor(core_count) as executor:
        decoding = executor.map(decode_video, videos)
        batch = []
        for _ in videos:
            while (frame := frame_queue.get()) is not None:
                batch.append(frame)
                if len(batch) == batch_size:
                    count, batch = count + network(batch), []
        count += network(batch) if batch else 0
        list(decoding)
    return {"work_seconds": time.perf_counter() - start_time, "frame_count": count}


def _open_decoder(video: str, *, thread_count: int) -> VideoDecoder:
    resize = Resize((IMAGE_SIZE, IMAGE_SIZE))
    return VideoDecoder(
        video, seek_mode="approximate", num_ffmpeg_threads=thread_count, transforms=[resize]
    )


class _Backbone:
    def __init__(self, weights: str, *, bfloat16: bool) -> None:
        self.dtype = torch.bfloat16 if bfloat16 else torch.float32
        self.features = load_vgg_features(weights)
        for parameter in self.features.parameters():
            parameter.data = parameter.data.to(self.dtype)
            if parameter.ndim == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)

    def __call__(self, frames: list[torch.Tensor]) -> int:
        pixels = normalize_pixels(torch.stack(frames))
        return len(self.features(pixels.to(self.dtype, memory_format=torch.channels_last)))
