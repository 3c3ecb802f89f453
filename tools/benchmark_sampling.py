"""Measure the accuracy cost of inexact sampling: python -m tools.benchmark_sampling DATA WORK

Small clips are cheap to decode, so they always get exact frames. This benchmark samples them as if
they were HD, and concatenates them into videos that are long enough to be subsampled.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
import xxhash
from numpy.typing import NDArray
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from eventsift.detector.metrics import compute_average_precision
from eventsift.encoding.encoder import Encoder
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.extraction.backbones.loading import load_backbone
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video.decode_plan import PIXELS_PER_INTERVAL, plan_decoding
from eventsift.extraction.video.reader import read_frames
from eventsift.extraction.video.timeline import Timeline
from tools.common.corpus import Corpus
from tools.common.methods import SVM_C

HD_PIXELS, HD_FPS = 1280 * 720, 30
CLIPS_PER_VIDEO = 12
CONCATENATION_COUNT = 3

type FeatureMaps = NDArray[np.float16]  # frames × height × width × channels
type Video = list[FeatureMaps]  # one array for each clip


class FeatureMapCache:
    """Feature maps of the clips in `data_directory`, cached per frame in `cache_directory`."""

    def __init__(self, data_directory: Path, cache_directory: Path) -> None:
        self._data_directory, self._cache_directory = data_directory, cache_directory
        self._network = load_backbone(BackboneOptions(device="cpu"))
        cache_directory.mkdir(parents=True, exist_ok=True)

    def get_maps(
        self, path: str, sampling: Sampling, pixels_per_interval: int = PIXELS_PER_INTERVAL
    ) -> FeatureMaps:
        """Return the maps of the frames of `path` that `sampling` selects within the budget."""
        frames = read_frames(
            self._data_directory / path, sampling, pixels_per_interval=pixels_per_interval
        )
        return np.stack([self._compute_feature_map(frame.pixels) for frame in frames])

    def _compute_feature_map(self, pixels: NDArray[np.uint8]) -> FeatureMaps:
        cache_path = self._cache_directory / f"{xxhash.xxh3_128_hexdigest(pixels.data)}.npy"
        if not cache_path.exists():
            temporary_path = cache_path.with_name("temporary.npy")
            np.save(
                temporary_path,
                self._network.compute_features(torch.tensor(pixels)[None])
                .feature_maps[0]
                .half()
                .numpy(),
            )
            temporary_path.replace(cache_path)
        return np.asarray(np.load(cache_path), np.float16)


def subsample_video(video: Video, gop_seconds: int) -> Video:
    """Return the frames of `video` that are sampled in HD with a GOP of `gop_seconds`."""
    interval_count = sum(len(maps) for maps in video)
    times = np.arange(interval_count * HD_FPS) / HD_FPS
    timeline = Timeline(times, np.arange(0, len(times), gop_seconds * HD_FPS), interval_count)
    gops = plan_decoding(timeline, Sampling(), frame_pixels=HD_PIXELS)
    is_selected = np.isin(
        np.arange(interval_count), [int(frame.seconds) for gop in gops for frame in gop.frames]
    )
    masks = np.split(is_selected, np.cumsum([len(maps) for maps in video])[:-1])
    return [maps[mask] for maps, mask in zip(video, masks, strict=True) if mask.any()]


def compute_kernel(videos: Iterable[Video]) -> NDArray[np.float32]:
    """Return the Gram matrix of `videos`, averaged over centered and normalized views."""
    encoder = Encoder(load_bundled_recipe(BackboneOptions().backbone).codebook)
    rows = [encoder.encode((torch.from_numpy(m), None) for m in video).values() for video in videos]
    views = (np.array(view, np.float32) for view in zip(*rows, strict=True))
    centered = (normalize(view - view.mean(axis=0)) for view in views)
    return np.asarray(np.mean([view @ view.T for view in centered], axis=0), np.float32)


def compute_mean_ap(videos: dict[str, Video], corpus: Corpus) -> float:
    """Return the SVM's mAP, in percent, on the tasks of `corpus`."""
    gram = compute_kernel(videos.values())
    row_indices = {path: row for row, path in enumerate(videos)}
    test = corpus.get_split("test")
    test_rows = [row_indices[corpus.paths[clip]] for clip in test]
    precisions = []
    for task in corpus.tasks:
        rows = [row_indices[corpus.paths[clip]] for clip in task.positives + task.negatives]
        svm = SVC(C=SVM_C, kernel="precomputed")
        svm.fit(gram[np.ix_(rows, rows)], np.arange(len(rows)) < task.shot_count)
        scores = svm.decision_function(gram[np.ix_(test_rows, rows)])
        precisions.append(compute_average_precision(corpus.labels[test] == task.event, scores))
    return 100 * float(np.mean(precisions))


def concatenate_clips(
    exact: dict[str, FeatureMaps], filler_paths: dict[str, list[str]], seed: int
) -> dict[str, Video]:
    """Shuffle each key of `filler_paths` with a random sample of its fillers."""
    rng = np.random.default_rng(seed)
    videos = {}
    for path, candidates in filler_paths.items():
        paths = rng.permutation([path, *rng.choice(candidates, CLIPS_PER_VIDEO - 1, replace=False)])
        videos[path] = [exact[member] for member in paths]
    return videos


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with videos.csv and tasks.csv")
    parser.add_argument("work", type=Path, help="a cache directory for feature maps")
    arguments = parser.parse_args()
    corpus = Corpus.read(arguments.data)
    test_labels = {corpus.paths[clip]: corpus.labels[clip] for clip in corpus.get_split("test")}
    web_paths = [corpus.paths[clip] for clip in corpus.get_split("web")]
    labeled_paths = sorted(
        {corpus.paths[c] for t in corpus.tasks for c in t.positives + t.negatives}
    )
    task_paths = [*labeled_paths, *test_labels]

    def print_row(name: str, *trials: dict[str, Video]) -> None:
        frame_count = sum(
            len(maps) for videos in trials for path in test_labels for maps in videos[path]
        )
        mean_ap = np.mean([compute_mean_ap(videos, corpus) for videos in trials])
        print(f"| {name} | {frame_count // len(trials):,} | {mean_ap:.1f} |", flush=True)

    cache = FeatureMapCache(arguments.data, arguments.work)
    exact = {path: cache.get_maps(path, Sampling(exact=True)) for path in [*task_paths, *web_paths]}
    cheapest = {
        path: [cache.get_maps(path, Sampling(), pixels_per_interval=0)] for path in task_paths
    }
    print("| videos and sampling | test frames | mAP |\n|---|---|---|")
    print_row("clips, exact", {path: [exact[path]] for path in task_paths})
    print_row("clips, default", {path: [cache.get_maps(path, Sampling())] for path in task_paths})
    print_row("clips, cheapest frame of each interval", cheapest)

    same_event = {
        path: [other for other, label in test_labels.items() if label == event and other != path]
        for path, event in test_labels.items()
    }
    training = {path: [exact[path]] for path in labeled_paths}
    for name, filler_paths in (
        ("all", same_event),
        ("a twelfth", dict.fromkeys(test_labels, web_paths)),
    ):
        trials = [
            concatenate_clips(exact, filler_paths, seed) for seed in range(CONCATENATION_COUNT)
        ]
        print_row(
            f"concatenated, {name} of it the event, exact",
            *(training | videos for videos in trials),
        )
        for gop_seconds in (2, 8):
            subsampled = [
                training
                | {path: subsample_video(video, gop_seconds) for path, video in videos.items()}
                for videos in trials
            ]
            print_row(f"the same, subsampled, keyframes every {gop_seconds} s", *subsampled)


if __name__ == "__main__":
    main()
