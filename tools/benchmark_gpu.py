"""Measure frames per second on a GPU, from decoded frames and from files, beside plain scripts."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import batched, chain
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count

from eventsift.encoding.recipe import Recipe, load_bundled_recipe
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE
from eventsift.extraction.backbones.vgg16.model import HUB_MODEL
from eventsift.extraction.backbones.weights import download_file
from eventsift.extraction.frames import Frame
from eventsift.extraction.workers.frame_batches import FrameBatch, iter_batches
from eventsift.extraction.workers.pool import WorkerPool
from eventsift.formats.directories import list_video_files
from eventsift.pipeline.batch_encoder import BatchEncoder
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import RuntimeOptions
from eventsift.pipeline.threads import TASKS_PER_WORKER
from tools.benchmark_speed.jobs import baseline, data_loader
from tools.common.tables import format_table
from tools.common.timing import time_call

VIDEO_LENGTHS = (8, 40)
DISTINCT_FRAME_COUNT = 1000  # At the default size, these exceed every cache.

type Task = Callable[[], int]  # It returns its frame count.


def measure_rate(task: Task, round_count: int) -> float:
    """Return the median frames/s of `round_count` calls of `task`, after a warm-up."""
    _, *runs = (time_call(task) for _ in range(1 + round_count))
    return float(np.median([frame_count / seconds for seconds, frame_count in runs]))


def map_videos[Video](
    function: Callable[[Video], int], videos: Sequence[Video], workers: int
) -> int:
    """Return the sum of `function` over `videos`, with as many threads as an extraction has."""
    with ThreadPoolExecutor(TASKS_PER_WORKER * workers) as executor:
        return sum(executor.map(function, videos))


def make_random_video(pool: WorkerPool, length: int, size: int, seed: int) -> list[FrameBatch]:
    """Return `length` frames of side `size`, in the form in which the decoders deliver them."""
    pixels = np.random.default_rng(seed).integers(0, 256, (length, size, size, 3), np.uint8)
    batches = list(iter_batches(map(Frame, pixels, range(length), strict=True), pool.batch_options))
    if pool.backbone.device.type != "cuda":
        return batches
    return [b._replace(pixels=torch.from_numpy(b.pixels).pin_memory().numpy()) for b in batches]


def encode_video(encoder: BatchEncoder, batches: list[FrameBatch]) -> int:
    """Compute the vectors of `batches` and of their segments, and return the frame count."""
    parts = [part for _, part in encoder.iter_parts(batches)]
    encoder.finalize([parts], list(batched(parts, 2, strict=False)))
    return len(parts)


@torch.inference_mode()
def run_network(network: Callable[[torch.Tensor], object], batch: torch.Tensor, count: int) -> int:
    """Run `network` on `batch` until it has seen about `count` frames, and return how many."""
    for _ in range(batch_count := max(1, count // len(batch))):
        network(batch)
    torch.get_device_module(batch.device).synchronize()
    return batch_count * len(batch)


def iter_tasks(arguments: argparse.Namespace) -> Iterator[tuple[str, Task]]:
    """Yield each task of `arguments` with its name. It is valid until the next one is yielded."""
    workers, size, frame_count = arguments.workers, arguments.size, arguments.frames
    runtime = RuntimeOptions(arguments.weights, workers=workers)
    with WorkerPool(runtime.get_backbone_options(arguments.backbone), workers) as pool:
        backbone, device = pool.backbone, pool.backbone.device
        print(torch.cuda.get_device_name(device) if device.type == "cuda" else device.type)
        recipe: Recipe = replace(
            load_bundled_recipe(arguments.backbone),
            weights_fingerprint=backbone.weights_fingerprint,
        )
        shape = (min(data_loader.BATCH_SIZE, frame_count), size, size, 3)
        batch = torch.randint(0, 256, shape, dtype=torch.uint8, device=device)
        network: Callable[[torch.Tensor], object] = backbone.compute_features
        yield "backbone alone", partial(run_network, network, batch, frame_count)
        if arguments.backbone == DEFAULT_BACKBONE:
            network = data_loader.create_network(
                arguments.weights or download_file(HUB_MODEL), device
            )
            yield "torchvision in float16", partial(run_network, network, batch, frame_count)
        encode = partial(encode_video, BatchEncoder(recipe, pool))
        for length in arguments.lengths:
            seeds = range(-(-min(DISTINCT_FRAME_COUNT, frame_count) // length))
            distinct = [make_random_video(pool, length, size, seed) for seed in seeds]
            videos = list(chain(*[distinct] * max(1, frame_count // DISTINCT_FRAME_COUNT)))
            name = f"decoded frames to vectors, {length} frames per video"
            yield name, partial(map_videos, encode, videos, workers)
    if arguments.data:
        paths = sorted(list_video_files(arguments.data)) * arguments.repeats
        yield (
            "DataLoader script, no encoding",
            data_loader.create_task(network, device, paths, workers),
        )
        with FeatureExtractor.from_recipe(recipe, runtime) as extractor:

            def extract_file(path: Path) -> int:
                return extractor.extract_chunk(path, extractor.sampling).record.frame_count

            yield (
                f"{len(paths):,} files to vectors",
                partial(map_videos, extract_file, paths, workers),
            )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a directory of videos")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--weights", type=Path, help="the backbone's weights, as safetensors")
    parser.add_argument("--workers", type=int, default=cpu_count())
    parser.add_argument("--frames", type=int, default=20_000, help="decoded frames per round")
    parser.add_argument("--repeats", type=int, default=1, help="passes over the files per round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--lengths", type=int, nargs="+", default=VIDEO_LENGTHS, help="in frames")
    parser.add_argument("--size", type=int, default=baseline.IMAGE_SIZE, help="in pixels")
    arguments = parser.parse_args(argv)
    rows = [
        [name, f"{measure_rate(task, arguments.rounds):,.1f}"]
        for name, task in iter_tasks(arguments)
    ]
    print(format_table([f"{arguments.backbone}, {arguments.workers} workers", "frames/s"], rows))


if __name__ == "__main__":
    main()
