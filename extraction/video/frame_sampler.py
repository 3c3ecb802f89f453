"""Turn a decode plan into preprocessed frames, each with the motion of the burst that it starts."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..change_detection import ChangeDetector
from ..frames import Frame
from ..motion.constants import LUMA_CELL_PIXELS, LUMA_MAX_CELLS, STILL_STATISTICS
from ..sampling import Sampling
from .bursts import BURST_FRAME_COUNT, BurstPlanner
from .chunking import GRID_TOLERANCE_SECONDS
from .decode_plan import FrameRequest, GopRequest
from .frame_decoder import DecodedFrame
from .letterbox import LumaImage
from .preprocessing import FramePreprocessor
from .timeline import FloatArray, Timeline

BURST_INTERVAL_SECONDS = 1.0
# No later frame may replace a corrupt frame of a burst.
BURST_FRAME_TOLERANCE_SECONDS = 1e-3
MAX_KEPT_IMAGES = 4 * BURST_FRAME_COUNT  # Only neighboring bursts overlap.

type MeasureBurst = Callable[[Sequence[LumaImage], FloatArray], NDArray[np.float32] | None]


def _compute_statistics(
    images: Sequence[LumaImage], seconds: FloatArray
) -> NDArray[np.float32] | None:
    from ..motion.statistics import compute_burst_statistics  # OpenCV is slow to import.

    return compute_burst_statistics(images, seconds)


class FrameSource(Protocol):
    """The frames of a video file or of an array."""

    timeline: Timeline

    def decode_gop(self, gop: GopRequest) -> Iterator[tuple[float, DecodedFrame]]: ...

    def find_track_stop(self, packet_index: int) -> int: ...


class FrameSampler:
    """Reads `source` through `preprocessor`, by the `motion` and `reuse` of `sampling`.

    `chunk_limits` has the `max_seconds` of each chunk. No frame is reused across a limit, so that
    the frames of a chunk do not depend on whether the others are read. `measure_burst` gives a
    frame's `motion` from the images of its burst and their times.
    """

    def __init__(
        self,
        source: FrameSource,
        preprocessor: FramePreprocessor,
        sampling: Sampling,
        chunk_limits: Sequence[float] = (),
        measure_burst: MeasureBurst = _compute_statistics,
    ) -> None:
        self._measure_burst = measure_burst
        self._source, self._preprocessor = source, preprocessor
        self._reuse, self._chunk_limits = sampling.reuse, chunk_limits
        self._planner = BurstPlanner(source.timeline) if sampling.motion else None

    def iter_frames(self, gops: Iterable[GopRequest]) -> Iterator[Frame]:
        """Yield the decodable frames of `gops`."""
        self._detector, self._chunk_index = ChangeDetector(), -1
        self._previous_image: object = None
        self._burst_interval_index = -1
        for gop in gops:
            yield from self._read_gop(gop)

    def _read_gop(self, gop: GopRequest) -> Iterator[Frame]:
        times = self._source.timeline.seconds
        bursts = {sample: self._plan_burst(sample) for sample in gop.frames}
        burst_requests = [
            FrameRequest(index, times[index], times[index] + BURST_FRAME_TOLERANCE_SECONDS)
            for index in {index for burst in bursts.values() for index in burst}
        ]
        # The sort is stable, so luma is taken from an image before preprocessing crops it.
        requests = sorted([*burst_requests, *gop.frames], key=lambda r: times[r.packet_index])
        first_indices = {burst[0] for burst in bursts.values() if burst}
        images: dict[int, LumaImage] = {}
        pending: deque[tuple[Frame, list[int]]] = deque()
        for seconds, frame in self._source.decode_gop(gop._replace(frames=requests)):
            request = requests[frame.request_index]
            index = request.packet_index
            if request in bursts:
                has_changed, burst = self._preprocess(frame, request), bursts[request]
                motion = STILL_STATISTICS if burst and not has_changed else None
                pending.append((Frame(self._pixels, seconds, motion), burst if has_changed else []))
            elif index in first_indices or any(index in burst for _, burst in pending):
                images[index] = self._preprocessor.preprocess_luma(
                    frame, cell_pixels=LUMA_CELL_PIXELS, max_cells=LUMA_MAX_CELLS
                )
            while pending and not (pending[0][1] and times[pending[0][1][-1]] > times[index]):
                yield self._add_motion(*pending.popleft(), images)
            if not pending and request == gop.frames[-1]:
                return  # The burst of an unchanged frame is not decoded.
            if len(images) > MAX_KEPT_IMAGES:
                del images[next(iter(images))]
        for each in pending:
            yield self._add_motion(*each, images)

    def _plan_burst(self, sample: FrameRequest) -> list[int]:
        """Return the burst of `sample`, if that is the first of its second and not a held frame."""
        index = sample.packet_index
        interval_index = math.floor(
            sample.seconds / BURST_INTERVAL_SECONDS + GRID_TOLERANCE_SECONDS
        )
        is_held = sample.seconds > self._source.timeline.seconds[index]
        if not self._planner or is_held or interval_index == self._burst_interval_index:
            return []
        self._burst_interval_index = interval_index
        return self._planner.select_packets(index, self._source.find_track_stop(index))

    def _preprocess(self, frame: DecodedFrame, sample: FrameRequest) -> bool:
        """Set `_pixels` to those of `frame`, unless it has not changed. Return whether it has."""
        chunk_index = bisect_left(self._chunk_limits, sample.seconds)
        if chunk_index != self._chunk_index:
            self._detector, self._chunk_index = ChangeDetector(), chunk_index
        if frame.image is not self._previous_image:
            self._previous_image = frame.image
            self._latest_pixels = self._preprocessor.preprocess_frame(frame)
        if self._reuse and not self._detector.has_changed(self._latest_pixels):
            return False
        self._pixels = self._latest_pixels
        return True

    def _add_motion(self, frame: Frame, burst: list[int], images: dict[int, LumaImage]) -> Frame:
        if not (indices := [index for index in burst if index in images]):
            return frame
        times = self._source.timeline.seconds[indices]
        return frame._replace(motion=self._measure_burst([images[i] for i in indices], times))
