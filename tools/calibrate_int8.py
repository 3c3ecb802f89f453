"""Calibrate the activation ranges of int8 VGG-16: python -m tools.calibrate_int8 DIRECTORY..."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import torch

from eventsift.extraction.backbones.base import BackboneOutput, add_input_normalization
from eventsift.extraction.backbones.loading import create_int8_vgg
from eventsift.extraction.backbones.vgg16.model import iter_layers, load_weights
from eventsift.extraction.backbones.vgg16.onednn import RANGES_PATH
from eventsift.extraction.backbones.weights import Weights, compute_fingerprint
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers.client import DecoderClient
from eventsift.formats.directories import list_video_files

# Of the per-frame maxima. It is high, since clipping costs more accuracy than a coarser scale.
RANGE_QUANTILE = 0.8


def calibrate_ranges(weights: Weights, frames: Sequence[torch.Tensor]) -> tuple[list[float], float]:
    """Return the range of each hidden layer, and the mean cosine of int8 to float32 descriptors.

    Each of `frames` is a batch of one frame, and is run through VGG-16 with `weights`.
    """
    maxima: list[float] = []

    def forward(maps: torch.Tensor) -> BackboneOutput:
        for layer in iter_layers(weights):
            maps = layer(maps)
            maxima.append(float(maps.max()))
        return BackboneOutput(maps.permute(0, 2, 3, 1))

    float_vgg = add_input_normalization(forward, torch.float32, torch.device("cpu"))
    expected = [float_vgg(frame).feature_maps for frame in frames]
    bounds = torch.tensor(maxima).view(len(frames), -1).quantile(RANGE_QUANTILE, dim=0)
    ranges = [round(float(bound), 2) for bound in bounds[:-1]]
    int8_vgg = create_int8_vgg(weights, ranges)
    cosines = [
        torch.cosine_similarity(int8_vgg(frame).feature_maps, maps, dim=3).mean()
        for frame, maps in zip(frames, expected, strict=True)
    ]
    return ranges, float(torch.stack(cosines).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="varied videos; one frame each")
    parser.add_argument("--out", type=Path, default=RANGES_PATH)
    arguments = parser.parse_args()
    with DecoderClient() as decoder:
        frames = [
            torch.tensor(frame.pixels)[None]
            for directory in arguments.directories
            for path in list_video_files(directory)
            for frame in decoder.read(path, Sampling(max_frames=1))
        ]
    weights = load_weights()
    ranges, cosine = calibrate_ranges(weights, frames)
    calibration = {"weights": compute_fingerprint(weights), "ranges": ranges}
    arguments.out.write_text(json.dumps(calibration) + "\n")
    print(f"{len(frames)} frames, cosine to float32 {cosine:.4f}: wrote {arguments.out}")


if __name__ == "__main__":
    main()
