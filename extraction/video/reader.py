"""Read the sampled frames of a video file in this process, without crash isolation."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import UnreadableVideoError
from ..frames import FrameGenerator, FrameStream
from ..sampling import Sampling
from .cache import VideoCache
from .chunking import Chunk, split_into_chunks
from .decode_plan import PIXELS_PER_INTERVAL, FrameRequest, GopRequest, plan_decoding
from .frame_decoder import DecodedFrame
from .frame_sampler import FrameSampler
from .preprocessing import FramePreprocessor, may_have_letterbox, select_probe_indices
from .tracks import CORRUPT_FRAMES_CAUSE, NO_FRAME_CAUSE, TrackSequence

MIN_LETTERBOX_PROBES = 3


class _PlannedVideo(NamedTuple):
    tracks: TrackSequence
    sampler: FrameSampler
    gops: list[GopRequest]
    chunks: list[Chunk]


def read_frames(
    path: Path,
    sampling: Sampling,
    *,
    chunk_index: int | None = None,
    grid_seconds: float = 2.0,
    cell_pixels: int = 32,
    max_cells: int = 49,
    pixels_per_interval: int = PIXELS_PER_INTERVAL,
    on_progress: Callable[[], None] = lambda: None,
    on_plan: Callable[[int], None] = lambda _: None,
    cache: VideoCache | None = None,
) -> FrameStream:
    """Return the frames that `sampling` selects from `path`. Iteration opens the file.

    The frames are split into chunks at multiples of `grid_seconds`, and `chunk_index` selects one
    chunk, or all if it is None. Each frame has at most `max_cells` squares of side `cell_pixels`.
    `pixels_per_interval` is the decoding budget of `plan_decoding`, and `on_progress` is called
    for each packet, and `on_plan` with the chunk count. `cache` keeps the video open for its other
    chunks. Iteration raises `UnreadableVideoError` if the file has no usable frame.
    """

    def plan_video(resources: ExitStack) -> _PlannedVideo:
        tracks = TrackSequence(path, sampling, resources, on_progress)
        gops = plan_decoding(
            tracks.timeline,
            sampling,
            frame_pixels=tracks.frame_pixels,
            pixels_per_interval=pixels_per_interval,
        )
        preprocessor = FramePreprocessor(cell_pixels=cell_pixels, max_cells=max_cells)
        preprocessor.fit_letterbox(decode_letterbox_probes(tracks))
        chunks = split_into_chunks(gops, grid_seconds)
        limits = [chunk.max_seconds for chunk in chunks]
        sampler = FrameSampler(tracks, preprocessor, sampling, limits)
        return _PlannedVideo(tracks, sampler, gops, chunks)

    def is_reusable(video: _PlannedVideo) -> bool:
        return cache is not None and chunk_index is not None and len(video.chunks) > 1

    def generate_frames() -> FrameGenerator:
        options = (sampling, grid_seconds, cell_pixels, max_cells, pixels_per_interval)
        with (cache or VideoCache()).open_video(path, options, plan_video, is_reusable) as video:
            tracks, sampler, gops, chunks = video
            on_plan(len(chunks))
            yield len(chunks)
            if chunk_index is not None and chunk_index >= len(chunks):
                raise UnreadableVideoError(
                    f"chunk_index is {chunk_index}, but the video has {len(chunks)} chunks"
                )
            chunk = Chunk(gops, math.inf) if chunk_index is None else chunks[chunk_index]
            frame = None
            for frame in sampler.iter_frames(chunk.gops):
                yield frame._replace(seconds=min(frame.seconds, chunk.max_seconds))
            corruption = tracks.describe_corruption()
            if frame is None:
                if chunk_index is None or len(chunks) == 1:
                    raise UnreadableVideoError(NO_FRAME_CAUSE)
                corruption = corruption or CORRUPT_FRAMES_CAUSE
            return tracks.timeline.duration_seconds, corruption

    return FrameStream(generate_frames())


def decode_letterbox_probes(tracks: TrackSequence) -> Iterator[DecodedFrame]:
    """Yield frames from the whole video, or none if the middle one rules out a letterbox."""

    def decode_gops(gops: list[GopRequest]) -> Iterator[DecodedFrame]:
        for gop in gops:
            for _, frame in tracks.decode_gop(gop, needs_orientation=False):
                yield frame

    timeline = tracks.timeline
    seconds = timeline.seconds
    keyframe_indices = timeline.keyframe_indices[np.isfinite(seconds[timeline.keyframe_indices])]
    probes = [
        GopRequest(index, [FrameRequest(index, seconds[index], seconds[index] + 1)])
        for index in keyframe_indices[select_probe_indices(len(keyframe_indices))].tolist()
    ]
    middle_frame = next(decode_gops(probes[len(probes) // 2 :]), None)
    if middle_frame is not None and not may_have_letterbox(middle_frame):
        return
    if len(probes) < MIN_LETTERBOX_PROBES:
        sampling = Sampling(MIN_LETTERBOX_PROBES / timeline.duration_seconds, MIN_LETTERBOX_PROBES)
        # A budget of zero selects the cheapest frame of each interval.
        probes = plan_decoding(timeline, sampling, frame_pixels=1, pixels_per_interval=0)
    yield from decode_gops(probes)
