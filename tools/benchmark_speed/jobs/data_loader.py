"""An optimized GPU script: a DataLoader with a decoding worker for each core, and large batches."""

from collections.abc import Callable, Sequence
from pathlib import Path

import av
import numpy as np
import torch
from av.video.reformatter import VideoReformatter
from torch.utils.data import DataLoader

from tools.benchmark_speed.jobs import baseline

BATCH_SIZE = 128


class SampledFrames:
    """A data set with one frame a second of each of `paths`, resized to a square."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        scaler, size = VideoReformatter(), baseline.IMAGE_SIZE
        frames: list[np.ndarray] = []
        with av.open(self._paths[index]) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for frame in container.decode(video=0):
                if (frame.time or 0) >= len(frames):
                    frames.append(
                        scaler.reformat(frame, size, size, "rgb24", threads=1).to_ndarray()
                    )
        return torch.from_numpy(np.stack(frames))


def create_network(weights_path: Path, device: torch.device) -> Callable[[torch.Tensor], object]:
    """Return torchvision's VGG-16 up to pool5 on `device`, in float16 and channels-last."""
    network = baseline.load_vgg_features(str(weights_path))
    network.to(device, torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
    mean, std = baseline.MEAN.to(device), baseline.STD.to(device)
    return lambda frames: network(((frames.permute(0, 3, 1, 2) - mean) / std).half())


def create_task(
    network: Callable[[torch.Tensor], object],
    device: torch.device,
    paths: Sequence[Path],
    worker_count: int,
) -> Callable[[], int]:
    """Return a function that runs `network` on `paths`, and returns the frame count."""
    loader = DataLoader(
        SampledFrames(paths),
        batch_size=None,
        num_workers=worker_count,
        pin_memory=device.type == "cuda",
        persistent_workers=worker_count > 0,
        prefetch_factor=8 if worker_count else None,
        in_order=False,
    )

    @torch.inference_mode()
    def process_videos() -> int:
        frame_count, pending = 0, []
        for frames in loader:
            frame_count += len(frames)
            pending.append(frames.to(device, non_blocking=True))
            while sum(map(len, pending)) >= BATCH_SIZE:
                joined = torch.cat(pending)
                network(joined[:BATCH_SIZE])
                pending = [joined[BATCH_SIZE:]]
        if sum(map(len, pending)):
            network(torch.cat(pending))
        torch.get_device_module(device).synchronize()
        return frame_count

    return process_videos
