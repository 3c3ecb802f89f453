"""The one loop that decodes frames, runs the backbone and encodes the result."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Self

import numpy as np

from eventsift.arguments import check_arguments
from eventsift.encoding.motion import MOTION_VERSION
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import SEGMENT_SECONDS, Segments, get_segment_view_sizes
from eventsift.errors import InputError, NoVideosError
from eventsift.extraction.backbones.registry import PREPROCESSING_VERSION, Precision
from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers.frame_batches import FrameBatch
from eventsift.paths import StrPath
from eventsift.pipeline.chunks import ExtractedChunk, serialize_checkpoint
from eventsift.pipeline.options import RuntimeOptions, SamplingOptions
from eventsift.pipeline.recipes import FIT_CODEBOOK, resolve_recipe
from eventsift.pipeline.segmentation import Segmentation, SegmentStatistics
from eventsift.pipeline.video_input import VideoInput, get_video_name, open_batches
from eventsift.progress import Monitor
from eventsift.sources.features import Features

if TYPE_CHECKING:
    from eventsift.pipeline.batch_encoder import BatchEncoder, Matrices, Part

MAX_UNSUMMED_PARTS = 32  # of about 330 kB each


class FeatureExtractor:
    """Computes the features of videos. It keeps its backbone loaded, and threads may share it.

    Args:
        backbone: The network's name. The default is that of `codebook`, or "vgg16".
        codebook: A codebook, store or model to take the recipe from. The default is bundled.
        motion: Whether to compute the motion view, from optical flow.
        fps: Frames sampled per second of video. The default is 1.
        max_frames: The most frames of one video. By default, and with 0, there is no cap.
        exact: Whether to decode the first frame of each sampling interval, not the cheapest.
        weights: A file with the backbone's weights. By default they are downloaded.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        precision: "auto", "int8", "bfloat16", "float16" or "float32".
        workers: The number of decoder processes and compute threads. The default is one per core.
    """

    @check_arguments
    def __init__(
        self,
        backbone: str | None = None,
        *,
        codebook: StrPath | None = None,
        motion: bool = True,
        fps: float | None = None,
        max_frames: int | None = None,
        exact: bool | None = None,
        weights: StrPath | None = None,
        device: str = "auto",
        precision: Precision = "auto",
        workers: int | None = None,
    ) -> None:
        if codebook == FIT_CODEBOOK:
            raise InputError("codebook must be a file or a store: eventsift.codebook() fits one.")
        runtime = RuntimeOptions(weights, device, precision, workers)
        recipe = resolve_recipe(
            {},
            [],
            backbone=backbone,
            codebook=codebook,
            motion=motion,
            runtime=runtime,
            monitor=Monitor(),
        )
        self._configure(recipe, SamplingOptions(fps, max_frames, exact).apply(Sampling()), runtime)

    @classmethod
    def from_recipe(
        cls, recipe: Recipe, runtime: RuntimeOptions, sampling: Sampling | None = None
    ) -> Self:
        """Return an extractor of `recipe` that samples by `sampling` and runs by `runtime`."""
        extractor = cls.__new__(cls)
        extractor._configure(recipe, sampling or Sampling(), runtime)
        return extractor

    def _configure(self, recipe: Recipe, sampling: Sampling, runtime: RuntimeOptions) -> None:
        self.recipe, self.sampling, self.runtime = recipe, sampling, runtime
        self._loaded: BatchEncoder | None = None
        self._is_closed = False
        self._load_lock = threading.Lock()

    @property
    def frame_count(self) -> int:
        """The number of frames that have been encoded."""
        return loaded.pool.frame_count if (loaded := self._loaded) else 0

    @property
    def precision(self) -> str:
        """The numeric precision in which the backbone runs."""
        return self._load().pool.backbone.precision

    @check_arguments
    def extract(self, video: VideoInput, *, frame_rate: float | None = None) -> Features:
        """Compute the features of one video.

        Args:
            video: A path or `s3://` URI, a file's bytes, a binary file object, or RGB frames as a
                uint8 array of shape (frame_count, height, width, 3).
            frame_rate: The frames per second of an array. By default every frame is used, and
                motion is not measured.

        Returns:
            The video's unit vectors by view name, and its `segments`.

        Raises:
            NoVideosError: If no frame of `video` can be read.
        """
        chunk = self.extract_chunk(video, self.sampling, frame_rate=frame_rate)
        name = get_video_name(video)
        if chunk.views is None:
            raise NoVideosError(f"Cannot read {name}: {chunk.record.error}")
        record = chunk.record._replace(relative_path=name)
        return Features(chunk.views, self.recipe, record, chunk.segments)

    def extract_chunk(
        self,
        video: VideoInput,
        sampling: Sampling,
        chunk_index: int | None = None,
        *,
        frame_rate: float | None = None,
    ) -> ExtractedChunk:
        """Extract the chunk `chunk_index` of `video` by `sampling`, or all of it for None.

        `frame_rate` is as in `extract`.
        """
        encoder = self._load()
        segmentation = Segmentation(sampling, SEGMENT_SECONDS)
        stream = SegmentStream(encoder, video, segmentation, frame_rate, chunk_index)
        indices, frame_count = [], 0
        parts: list[Part] = []
        unfinalized: list[Sequence[Part]] = []
        sizes = get_segment_view_sizes(self.recipe)
        codes = {name: [np.empty((0, size), np.int8)] for name, size in sizes.items()}

        def finalize_segments(whole_video: list[Sequence[Part]]) -> Matrices:
            matrices, new_codes = encoder.finalize(whole_video, unfinalized)
            for name, blocks in codes.items():
                blocks.append(new_codes[name])
            unfinalized.clear()
            return matrices

        for segment in stream:
            if len(parts) > MAX_UNSUMMED_PARTS:
                finalize_segments([])
                parts = [encoder.sum_parts(parts)]
            indices.append(segment.segment_index)
            unfinalized.append(segment.parts)
            frame_count += segment.frame_count
            parts += segment.parts

        record = create_record(sampling, stream.error or (None if parts else "it has no frames"))
        starts, views = np.array(indices) * SEGMENT_SECONDS, None
        is_whole = stream.chunk_count == 1 or chunk_index is None
        if parts:
            record = record._replace(
                status="partial" if stream.error else "ok",
                duration_seconds=stream.duration_seconds or starts[-1].item() + SEGMENT_SECONDS,
                frame_count=frame_count,
                precision=encoder.pool.backbone.precision,
            )
            matrices = finalize_segments([parts] if is_whole else [])
            views = {name: rows[0] for name, rows in matrices.items()} if is_whole else None
        ends = np.minimum(starts + SEGMENT_SECONDS, record.duration_seconds or 0.0)
        segments = Segments(starts, ends, {name: np.concatenate(b) for name, b in codes.items()})
        if is_whole:
            return ExtractedChunk(record, views, segments)
        checkpoint = serialize_checkpoint(record, encoder.serialize(parts) if parts else None)
        return ExtractedChunk(record, None, segments, stream.chunk_count, checkpoint)

    def extract_segments(self, video: VideoInput, segmentation: Segmentation) -> SegmentStream:
        """Return the statistics of each segment that `segmentation` gives `video`."""
        return SegmentStream(self._load(), video, segmentation)

    def finalize(self, segments: Sequence[SegmentStatistics]) -> Matrices:
        """Return a unit vector for each of one video's `segments`, by view name."""
        return self._load().finalize([segment.parts for segment in segments], [])[0]

    def close(self) -> None:
        """Release the backbone and end the decoder processes. Garbage collection does so too."""
        self._is_closed = True
        loaded, self._loaded = self._loaded, None
        if loaded:
            loaded.pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load(self) -> BatchEncoder:
        with self._load_lock:
            if not self._loaded and not self._is_closed:
                self._loaded = _load_recipe(self.recipe, self.runtime)
            loaded = self._loaded
        if self._is_closed or not loaded:
            self.close()
            raise InputError("The extractor or model is closed.")
        return loaded


class SegmentStream:
    """One video's segments in time order. The attributes are set once they are exhausted.

    `error` is the cause if the video could not be read, or only in part.
    """

    def __init__(
        self,
        encoder: BatchEncoder,
        video: VideoInput,
        segmentation: Segmentation,
        frame_rate: float | None = None,
        chunk_index: int | None = None,
    ) -> None:
        self.chunk_count = 1
        self.duration_seconds: float | None = None
        self.error: str | None = None
        self._encoder, self._segmentation = encoder, segmentation
        sampling = replace(
            segmentation.sampling,
            min_frames=encoder.pool.spec.group_size,
            motion=encoder.has_motion,
            reuse=not segmentation.sampling.exact,
        )
        self._open_batches = partial(
            open_batches, video, sampling, encoder.pool, frame_rate, chunk_index
        )

    def __iter__(self) -> Iterator[SegmentStatistics]:
        return self._segmentation.combine_steps(self._iter_steps())

    def _iter_steps(self) -> Iterator[SegmentStatistics]:
        frames = self._encoder.iter_parts(self._iter_batches())
        get_step_index = self._segmentation.get_step_index
        for step_index, members in groupby(frames, lambda frame: get_step_index(frame[0])):
            parts, frame_count = [], 0
            for _, part in members:
                parts.append(part)
                frame_count += 1
                if len(parts) > MAX_UNSUMMED_PARTS:
                    parts = [self._encoder.sum_parts(parts)]
            yield SegmentStatistics(step_index, tuple(parts), frame_count)

    def _iter_batches(self) -> Iterator[FrameBatch]:
        try:
            with self._open_batches() as batches:
                try:
                    yield from batches
                finally:
                    self.chunk_count = batches.chunk_count
                self.duration_seconds, self.error = batches.duration_seconds, batches.corruption
        except UnreadableVideoError as error:
            self.error = str(error)


def create_record(sampling: Sampling, error: str | None) -> VideoRecord:
    """Return the unnamed record of a video that failed with `error` under `sampling`."""
    record = VideoRecord("", "", status="failed", error=error)
    return record._replace(fps=sampling.fps, max_frames=sampling.max_frames, exact=sampling.exact)


def _load_recipe(recipe: Recipe, runtime: RuntimeOptions) -> BatchEncoder:
    _ = recipe.codebook  # Raises for a feature matrix.
    if recipe.preprocessing_version != PREPROCESSING_VERSION:
        raise InputError(
            f"These vectors need preprocessing version {recipe.preprocessing_version}, and this "
            f"eventsift has version {PREPROCESSING_VERSION}. Use the release that made them."
        )
    if recipe.motion_version not in (0, MOTION_VERSION):
        raise InputError(
            f"These vectors need motion version {recipe.motion_version}, and this eventsift has "
            f"version {MOTION_VERSION}. Use the release that made them."
        )
    # torch is slow to import, and a run with nothing to decode does not need it.
    from eventsift.extraction.workers.pool import WorkerPool
    from eventsift.pipeline.batch_encoder import BatchEncoder

    pool = WorkerPool(runtime.get_backbone_options(recipe.backbone), runtime.worker_count)
    if (fingerprint := pool.backbone.weights_fingerprint) != recipe.weights_fingerprint:
        pool.close()
        raise InputError(
            f"The codebook was made with other network weights ({recipe.weights_fingerprint}) "
            f"than {runtime.weights or 'the default ones'} ({fingerprint}). Pass those with "
            "--weights, or extract to a new store with --codebook fit."
        )
    return BatchEncoder(recipe, pool)
