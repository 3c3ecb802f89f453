"""Measure the input statistics with which a transformer backbone runs in int8.

python -m tools.calibrate_transformer BACKBONE DIRECTORY
"""

import argparse
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from eventsift.extraction import backbones
from eventsift.extraction.backbones.int8_calibration import (
    get_statistics_path,
    measure_statistics,
    save_statistics,
)
from eventsift.extraction.backbones.registry import get_backbone_spec
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers.client import DecoderClient
from eventsift.formats.directories import list_video_files

VIDEO_COUNT = 36


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backbone")
    parser.add_argument("directory", type=Path, help="varied videos")
    arguments = parser.parse_args()
    spec = get_backbone_spec(arguments.backbone)
    frame_count = min(2, spec.group_size)
    sampling = Sampling(max_frames=frame_count, min_frames=frame_count)
    with DecoderClient(cell_pixels=spec.cell_pixels, max_cells=spec.max_cells) as decoder:
        groups = [
            torch.from_numpy(np.stack([frame.pixels for frame in decoder.read(path, sampling)]))
            for path in sorted(list_video_files(arguments.directory))[:VIDEO_COUNT]
        ]
    network = import_module(spec.module, backbones.__name__).Network(None)
    path = get_statistics_path(arguments.backbone)
    save_statistics(path, measure_statistics(network, groups), network.weights_fingerprint)
    print(f"{len(groups)} videos: wrote {path}")


if __name__ == "__main__":
    main()
