"""Decode a video's audio onto the timeline of its frames."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from ..errors import UnreadableVideoError
from .container import open_container
from .packet_scan import ClockRun

SAMPLE_RATE = 48_000
# Audio is muxed near its video, and decoders need earlier packets to start cleanly.
PREROLL_SECONDS = 2.0
# A smaller difference between a timestamp and the sample count is rounding, not a gap.
MAX_DRIFT_SAMPLES = SAMPLE_RATE // 25

type Samples = NDArray[np.float32]  # stereo, of shape (2, sample_count)


def read_audio(
    path: Path,
    runs: list[ClockRun],
    start_seconds: float,
    end_seconds: float,
    on_progress: Callable[[], None],
) -> Iterator[Samples]:
    """Yield contiguous samples of `path` from `start_seconds` to at most `end_seconds`.

    `runs` relate the timeline to the container's timestamps. Gaps become silence, and a range
    without audio yields nothing. `on_progress` is called for each packet.
    """
    position = round(start_seconds * SAMPLE_RATE)
    run_ends = [*(run.start_seconds for run in runs[1:]), math.inf]
    for run, run_end in zip(runs, run_ends, strict=True):
        start, end = max(start_seconds, run.start_seconds), min(end_seconds, run_end)
        if start >= end:
            continue
        stop, tolerance = round(end * SAMPLE_RATE), 0
        with (
            suppress(UnreadableVideoError, av.FFmpegError),
            open_container(path, run.byte_range) as container,
        ):
            for seconds, samples in _decode_audio(
                container, start + run.shift_seconds, on_progress
            ):
                offset = round((seconds - run.shift_seconds) * SAMPLE_RATE)
                if abs(offset - position) <= tolerance:
                    offset = position
                if offset >= stop:
                    break
                for silence_start in range(position, offset, SAMPLE_RATE):
                    yield np.zeros((2, min(SAMPLE_RATE, offset - silence_start)), np.float32)
                position = max(position, offset)
                if (samples := samples[:, position - offset : stop - offset]).size:
                    yield samples
                    position, tolerance = position + samples.shape[1], MAX_DRIFT_SAMPLES


def _decode_audio(
    container: InputContainer, start_seconds: float, on_progress: Callable[[], None]
) -> Iterator[tuple[float, Samples]]:
    """Yield (container time, samples) of the default audio stream, from before `start_seconds`."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    if not streams:
        return
    # A byte range of a transport stream may include the last packets of the previous audio PID.
    min_seconds = max(map(_get_duration_seconds, streams)) / 2
    stream = max(
        streams,
        key=lambda stream: (
            _get_duration_seconds(stream) >= min_seconds,
            stream.disposition & Disposition.default,
        ),
    )
    preroll_seconds = start_seconds - PREROLL_SECONDS
    if preroll_seconds * av.time_base > (container.start_time or 0):
        with suppress(av.FFmpegError):
            container.seek(round(preroll_seconds * av.time_base))

    # A resampler accepts one input format, and broadcasts change theirs.
    @cache
    def get_resampler(*_input_format: object) -> av.AudioResampler:
        return av.AudioResampler("fltp", "stereo", SAMPLE_RATE)

    seconds = 0.0
    for packet in container.demux(stream):
        on_progress()
        if packet.pts is not None and packet.pts * stream.time_base < preroll_seconds:
            continue
        with suppress(av.FFmpegError):
            for frame in packet.decode():
                if frame.pts is not None:
                    seconds = float(frame.pts * stream.time_base)
                resampler = get_resampler(frame.format.name, frame.layout.name, frame.sample_rate)
                for resampled in resampler.resample(frame):
                    yield seconds, cast(Samples, resampled.to_ndarray())
                    seconds += resampled.samples / SAMPLE_RATE


def _get_duration_seconds(stream: av.AudioStream) -> float:
    return float((stream.duration or 0) * stream.time_base)
