"""Sample an array of frames in the same way as a video file."""

from collections.abc import Iterator

import av
import numpy as np
from numpy.typing import NDArray

from ..frames import Frame
from ..sampling import Sampling
from .container import MAX_FRAME_PIXELS
from .decode_plan import FrameRequest, GopRequest, compute_interval_edges
from .frame_decoder import DecodedFrame
from .frame_sampler import FrameSampler
from .preprocessing import FramePreprocessor, may_have_letterbox, select_probe_indices
from .timeline import Timeline


class _ArraySource:
    def __init__(self, frames: NDArray[np.uint8], frame_rate: float) -> None:
        self._frames, indices = frames, np.arange(len(frames))
        self.timeline = Timeline(indices / frame_rate, indices, len(frames) / frame_rate)

    def wrap_frame(self, index: int) -> DecodedFrame:
        pixels = np.ascontiguousarray(self._frames[index])
        return DecodedFrame(av.VideoFrame.from_ndarray(pixels, "rgb24"))

    def decode_gop(self, gop: GopRequest) -> Iterator[tuple[float, DecodedFrame]]:
        for request_index, (index, seconds, _) in enumerate(gop.frames):
            yield seconds, self.wrap_frame(index)._replace(request_index=request_index)

    def find_track_stop(self, packet_index: int) -> int:
        return len(self._frames)


def read_array_frames(
    frames: NDArray[np.uint8],
    frame_rate: float,
    sampling: Sampling,
    *,
    cell_pixels: int,
    max_cells: int,
) -> Iterator[Frame]:
    """Return what `read_frames` does, for RGB `frames` of shape (n, height, width, 3).

    They are `frame_rate` a second. `sampling`, `cell_pixels` and `max_cells` are as there.
    """
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise ValueError(
            "An array of frames must be uint8 of shape (frame_count, height, width, 3), "
            f"but video is {frames.dtype} of shape {frames.shape}."
        )
    if frames.shape[1] * frames.shape[2] > MAX_FRAME_PIXELS:
        raise ValueError(f"Frames of shape {frames.shape} exceed {MAX_FRAME_PIXELS:,} pixels each.")
    source = _ArraySource(frames, frame_rate)
    starts = compute_interval_edges(source.timeline.duration_seconds, sampling)[:-1]
    first_indices = np.ceil(np.round(starts * frame_rate, 6)).clip(max=len(frames) - 1)
    indices = np.unique(first_indices.astype(int)).tolist()

    preprocessor = FramePreprocessor(cell_pixels=cell_pixels, max_cells=max_cells)
    probe_indices = [indices[offset] for offset in select_probe_indices(len(indices))]
    if may_have_letterbox(source.wrap_frame(probe_indices[len(probe_indices) // 2])):
        preprocessor.fit_letterbox(map(source.wrap_frame, probe_indices))
    gops = (GopRequest(i, [FrameRequest(i, i / frame_rate, np.inf)]) for i in indices)
    return FrameSampler(source, preprocessor, sampling).iter_frames(gops)
