"""Fit a codebook on a bounded sample of a collection's local descriptors."""

import math
import threading

import numpy as np
import xxhash
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from .codebook import Codebook
from .errors import CodebookError
from .kmeans import compute_centroids

WHITENED_SIZE = 256
# A backbone with few channels keeps this fraction of them: its weakest components are noise.
MAX_WHITENED_FRACTION = 0.75
CENTROID_COUNT = 256
ROOT_AXIS_COUNT = 80
SEED = 0

# With fewer videos, each determines its own centroids, so that its residuals cancel.
MIN_VIDEOS = 100
MAX_VIDEOS = 1000
FRAMES_PER_VIDEO = 4
MIN_DESCRIPTORS = 39 * CENTROID_COUNT  # the minimum of faiss
MAX_DESCRIPTORS = 400 * CENTROID_COUNT

# Whitening amplifies noise in a component with less than this fraction of the largest variance.
MIN_VARIANCE_RATIO = 1e-5
# Videos show one scene if the squared distance of their mean whitened descriptors is below this.
# It is about 2 to 4 for copies of a video, and 20 to 60 for unrelated videos.
SAME_SCENE_DISTANCE = 8.0

type FloatArray = NDArray[np.float32]


class DescriptorSample:
    """A thread-safe uniform sample of distinct descriptors.

    It keeps those with the smallest hashes, so call order and duplicates have no effect.
    """

    def __init__(self) -> None:
        self._entries_by_hash: dict[int, tuple[int, bytes]] = {}
        self._lock = threading.Lock()

    def add(self, feature_maps: FloatArray, *, video_index: int) -> None:
        """Sample from `feature_maps`, of shape (..., descriptor_size), of video `video_index`."""
        descriptors = feature_maps.reshape(-1, feature_maps.shape[-1]).astype(np.float16)
        is_valid = np.isfinite(descriptors).all(axis=1) & descriptors.any(axis=1)
        with self._lock:
            for descriptor in descriptors[is_valid]:
                entry = (video_index, descriptor.tobytes())
                key = xxhash.xxh3_64_intdigest(entry[1])
                self._entries_by_hash[key] = min(entry, self._entries_by_hash.get(key, entry))
            if len(self._entries_by_hash) > 1.25 * MAX_DESCRIPTORS:
                self._entries_by_hash = self._select_smallest_hashes()

    def to_arrays(self) -> tuple[FloatArray, NDArray[np.int64]]:
        """Return the descriptors as rows, and the video index of each."""
        with self._lock:
            entries = self._select_smallest_hashes().values()
        rows = np.array([np.frombuffer(row, np.float16) for _, row in entries], np.float32)
        return rows, np.array([video_index for video_index, _ in entries], np.int64)

    def _select_smallest_hashes(self) -> dict[int, tuple[int, bytes]]:
        return dict(sorted(self._entries_by_hash.items())[:MAX_DESCRIPTORS])


def fit_codebook(sample: DescriptorSample, *, embedding_size: int = 0) -> Codebook:
    """Fit PCA whitening and k-means on `sample`, deterministically, and return the codebook.

    `embedding_size` is the length of the backbone's whole-frame embedding, or 0 if it has none.
    Raise CodebookError if `sample` is too small or too uniform.
    """
    descriptors, video_indices = sample.to_arrays()
    video_count = len(np.unique(video_indices))
    if video_count < MIN_VIDEOS or len(descriptors) < MIN_DESCRIPTORS:
        raise CodebookError(
            f"A codebook needs at least {MIN_VIDEOS} different videos and {MIN_DESCRIPTORS:,} "
            f"different descriptors (a frame has about 49), and this collection has "
            f"{video_count} and {len(descriptors):,}."
        )
    size = min(WHITENED_SIZE, math.ceil(MAX_WHITENED_FRACTION * descriptors.shape[1]))
    root_mean, _, root_axes = _fit_pca(
        np.copysign(np.sqrt(np.abs(descriptors)), descriptors), min(ROOT_AXIS_COUNT, size)
    )
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    mean, variances, axes = _fit_pca(descriptors, size)
    if variances[-1] <= MIN_VARIANCE_RATIO * variances[0]:
        raise CodebookError(
            f"These videos are too similar for a codebook: their descriptors span fewer than "
            f"{size} dimensions. It needs at least {MIN_VIDEOS} different scenes."
        )
    projection = (axes / np.sqrt(variances)).astype(np.float32)
    whitened = (descriptors - mean) @ projection
    if (scene_count := _count_scenes(whitened, video_indices)) < MIN_VIDEOS:
        raise CodebookError(
            f"These {video_count} videos are too similar for a codebook: they show about "
            f"{scene_count} different scene(s), and it needs at least {MIN_VIDEOS}."
        )
    centroids = compute_centroids(whitened, cluster_count=CENTROID_COUNT, seed=SEED)
    return Codebook(mean, projection, centroids, root_mean, root_axes, embedding_size)


def _fit_pca(rows: FloatArray, axis_count: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the mean, and the variances and axes (as columns) of the principal components."""
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = rows - mean
    variances, axes = np.linalg.eigh(centered.T @ centered / len(rows))
    return mean, variances[::-1][:axis_count], np.ascontiguousarray(axes[:, ::-1][:, :axis_count])


def _count_scenes(whitened: FloatArray, video_indices: NDArray[np.int64]) -> int:
    """Return the number of videos, with each group of near-duplicates counted once."""
    means = np.array([whitened[video_indices == i].mean(axis=0) for i in np.unique(video_indices)])
    threshold = SAME_SCENE_DISTANCE * means.shape[1] / WHITENED_SIZE
    group_sizes = (cdist(means, means, "sqeuclidean") < threshold).sum(axis=1)
    return round(float((1 / group_sizes).sum()))
