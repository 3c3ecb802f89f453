"""Long videos, joined from the backbone's cached output for each frame of a corpus's clips."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from eventsift import Features
from eventsift.detector.arrays import FloatArray
from eventsift.encoding.encoder import Encoder, EncoderStatistics
from eventsift.encoding.motion import MOTION_SIZE, MOTION_VIEW, finalize_motion
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import SEGMENT_SECONDS, Segments
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers.pool import WorkerPool
from eventsift.pipeline.options import RuntimeOptions
from tools.common.cache import ensure_cached
from tools.common.corpus import Corpus

type FrameKey = tuple[int, int]  # a clip's row in the corpus, and a frame's index in the clip


class JoinedVideo(NamedTuple):
    """`clips` in sequence. Clip k lasts from `cut_seconds[k]` to `cut_seconds[k + 1]`."""

    clips: list[int]
    cut_seconds: list[float]
    frames: list[FrameKey]  # one for each second
    features: Features


@dataclass(frozen=True)
class _Clip:
    times: FloatArray
    duration_seconds: float
    statistics: list[EncoderStatistics]  # of each frame
    motion: NDArray[np.float32]  # for each frame, the statistics of the nearest burst


class VideoJoiner:
    """Joins the clips of `corpus` by `recipe`, with the backbone's output in `cache_directory`."""

    def __init__(self, corpus: Corpus, recipe: Recipe, cache_directory: Path) -> None:
        self.corpus, self.recipe, self._cache_directory = corpus, recipe, cache_directory
        self._encoder = Encoder(self.recipe.codebook)
        self._load_clip = cache(self._load_clip_uncached)
        self._encode_segment = cache(lambda frames: self.encode(frames, include_vlad=False))

    def join(self, clips: Sequence[int], rng: np.random.Generator | None = None) -> JoinedVideo:
        """Return the video of `clips`. With `rng`, each loses a random fraction of a second."""
        durations = np.array([self._load_clip(clip).duration_seconds for clip in clips])
        if rng:
            durations -= rng.uniform(0, np.minimum(1, durations / 2))
        cuts = np.append(0, durations.cumsum())
        frames = []
        for seconds in range(int(np.ceil(cuts[-1] - 1e-6))):
            position = int(cuts.searchsorted(seconds, "right")) - 1
            distances = np.abs(self._load_clip(clips[position]).times + cuts[position] - seconds)
            frames.append((int(clips[position]), int(distances.argmin())))
        cells = groupby(enumerate(frames), lambda pair: pair[0] // SEGMENT_SECONDS)
        vectors = [self._encode_segment(tuple(frame for _, frame in cell)) for _, cell in cells]
        starts = np.arange(len(vectors)) * SEGMENT_SECONDS
        segments = Segments.from_vectors(
            starts,
            np.minimum(starts + SEGMENT_SECONDS, cuts[-1]),
            {name: np.stack([each[name] for each in vectors]) for name in vectors[0]},
        )
        record = VideoRecord("", "", duration_seconds=float(cuts[-1]), frame_count=len(frames))
        features = Features(self.encode(frames), self.recipe, record, segments)
        return JoinedVideo(list(map(int, clips)), cuts.tolist(), frames, features)

    def encode(
        self, frames: Sequence[FrameKey], *, include_vlad: bool = True
    ) -> dict[str, NDArray[np.float16]]:
        """Return the vectors of `frames` by view name."""
        first, *others = (self._load_clip(clip).statistics[index] for clip, index in frames)
        views = self._encoder.finalize(sum(others, start=first), include_vlad=include_vlad)
        if MOTION_VIEW in self.recipe.view_sizes:
            sums = np.sum([self._load_clip(clip).motion[index] for clip, index in frames], axis=0)
            views[MOTION_VIEW] = finalize_motion(sums)
        return views

    @cached_property
    def _pool(self) -> WorkerPool:
        return WorkerPool(
            BackboneOptions(backbone=self.recipe.backbone), RuntimeOptions().worker_count
        )

    def _load_clip_uncached(self, row: int) -> _Clip:
        path = (self._cache_directory / self.corpus.paths[row]).with_suffix(".npz")
        with np.load(ensure_cached(path, partial(self._extract_clip, row))) as arrays:
            inputs = [
                torch.from_numpy(arrays[k])[:, None] for k in ("maps", "embeddings") if k in arrays
            ]
            statistics = list(map(self._encoder.accumulate, *inputs, strict=True))
            times, duration_seconds = arrays["times"], float(arrays["duration"])
            nearest_bursts = np.abs(times[:, None] - arrays["burst_times"]).argmin(axis=1)
            return _Clip(times, duration_seconds, statistics, arrays["motion"][nearest_bursts])

    def _extract_clip(self, row: int, path: Path) -> None:
        has_motion = MOTION_VIEW in self.recipe.view_sizes
        sampling = Sampling(min_frames=self._pool.spec.group_size, motion=has_motion)
        with self._pool.open_video(self.corpus.clip_paths[row], sampling) as stream:
            frames = [frame._replace(pixels=frame.pixels.copy()) for frame in stream]
        outputs = list(self._pool.map_features(frames, lambda _, output: output))
        bursts = {frame.seconds: frame.motion for frame in frames if frame.motion is not None}
        bursts = bursts or {0.0: np.zeros(MOTION_SIZE, np.float32)}
        arrays: dict[str, Any] = {
            "times": [frame.seconds for frame in frames],
            "duration": stream.duration_seconds,
            "maps": torch.cat([output.feature_maps for output in outputs]).half().cpu().numpy(),
            "burst_times": list(bursts),
            "motion": list(bursts.values()),
        }
        if embeddings := [output.embeddings for output in outputs if output.embeddings is not None]:
            arrays["embeddings"] = torch.cat(embeddings).cpu().numpy()
        np.savez(path, **arrays)
