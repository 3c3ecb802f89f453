"""Fit the bundled motion codebook. A new one needs a new MOTION_VERSION in encoding/motion.py."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from eventsift.encoding.kmeans import compute_centroids
from eventsift.extraction.motion.constants import CENTROID_COUNT, WHITENED_SIZE
from eventsift.extraction.motion.descriptors import mirror_descriptors
from eventsift.extraction.motion.flow import FloatArray
from eventsift.extraction.motion.statistics import CODEBOOK_PATH, MotionCodebook, describe_burst
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video.decode_plan import plan_decoding
from eventsift.extraction.video.frame_sampler import FrameSampler
from eventsift.extraction.video.preprocessing import FramePreprocessor
from eventsift.extraction.video.reader import decode_letterbox_probes
from eventsift.extraction.video.tracks import TrackSequence
from eventsift.sources.discovery import find_videos

SAMPLING = Sampling(max_frames=10, motion=True)
SAMPLE_SIZE = 30_000
# Half whitening: full whitening amplifies the components that are mostly noise.
VARIANCE_EXPONENT = -0.25


def read_descriptors(path: Path) -> list[tuple[FloatArray, FloatArray]]:
    """Return the descriptors and weights of each burst of the video at `path`."""
    bursts = []

    def record_burst(images: Sequence[NDArray[np.uint8]], seconds: NDArray[np.float64]) -> None:
        if described := describe_burst(images, seconds):
            bursts.append(described)

    with ExitStack() as resources:
        tracks = TrackSequence(path, SAMPLING, resources, lambda: None)
        preprocessor = FramePreprocessor(cell_pixels=32, max_cells=1)
        preprocessor.fit_letterbox(decode_letterbox_probes(tracks))
        sampler = FrameSampler(tracks, preprocessor, SAMPLING, measure_burst=record_burst)
        gops = plan_decoding(tracks.timeline, SAMPLING, frame_pixels=tracks.frame_pixels)
        list(sampler.iter_frames(gops))
    return bursts


def fit_motion_codebook(descriptors: FloatArray, weights: FloatArray) -> MotionCodebook:
    """Return the codebook for `descriptors`, which are sampled in proportion to `weights`."""
    probabilities = weights / weights.sum(dtype=np.float64)
    sample = np.random.default_rng(0).choice(descriptors, SAMPLE_SIZE, p=probabilities)
    # With the mirror images included, a flip keeps or negates each principal component.
    symmetric = np.vstack([sample, mirror_descriptors(sample)])
    mean = symmetric.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(np.cov(symmetric.T))
    leading = slice(None, -WHITENED_SIZE - 1, -1)
    projection = axes[:, leading] * variances[leading] ** VARIANCE_EXPONENT
    whitened, mirrored = np.split((symmetric - mean) @ projection, 2)
    signs = np.sign((whitened * mirrored).sum(axis=0))
    # The centroids cover one side of the first component that a flip negates.
    points = np.where(whitened[:, [signs.argmin()]] > 0, whitened, mirrored).astype(np.float32)
    centroids = compute_centroids(points, cluster_count=CENTROID_COUNT, seed=0)
    arrays = mean, projection, signs, centroids
    return MotionCodebook(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="varied videos")
    parser.add_argument("--out", type=Path, default=CODEBOOK_PATH)
    arguments = parser.parse_args(argv)
    videos = find_videos(arguments.directories)
    bursts = [burst for video in videos for burst in read_descriptors(Path(video.name))]
    codebook = fit_motion_codebook(*map(np.concatenate, zip(*bursts, strict=True)))
    arguments.out.write_bytes(safetensors.numpy.save(codebook._asdict()))
    print(f"{len(bursts)} bursts of {len(videos)} videos: wrote {arguments.out}")


if __name__ == "__main__":
    main()
