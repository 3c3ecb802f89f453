"""The options of the public functions that control extraction."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

from eventsift.errors import InputError, require_extra
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE, BackboneOptions, Precision
from eventsift.extraction.sampling import Sampling
from eventsift.paths import StrPath, resolve_path

if TYPE_CHECKING:
    from eventsift.encoding.store.schema import VideoRecord
    from eventsift.sources.video_ref import VideoRef

Engine = Literal["local", "ray"]
# A second worker on a core hides I/O latency. Further ones only use memory.
MAX_WORKERS_PER_CORE = 2
VERSION_1_MAX_FRAMES = 120  # the default with which those stores were written

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class RuntimeOptions:
    """Where and how extraction runs. Vectors do not depend on these, beyond rounding."""

    weights: StrPath | None = None
    device: str = "auto"
    precision: Precision = "auto"
    workers: int | None = None
    engine: Engine = "local"
    address: str | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers is {self.workers}, but must be at least 1.")
        if self.engine not in get_args(Engine):
            raise InputError(f"engine is {self.engine!r}, but must be local or ray.")
        if self.engine == "ray":
            require_extra("ray", module="ray", purpose="--engine ray")
        elif self.address:
            raise InputError("--address names a Ray cluster, so it requires --engine ray.")
        self.get_backbone_options(DEFAULT_BACKBONE)  # Validates them before any long work.
        if self.workers and self.workers > (limit := MAX_WORKERS_PER_CORE * _count_cores()):
            logger.warning("workers is %d; using this machine's limit of %d.", self.workers, limit)
            object.__setattr__(self, "workers", limit)

    @property
    def worker_count(self) -> int:
        return int(self.workers or _count_cores())

    def get_backbone_options(self, backbone: str) -> BackboneOptions:
        """Return the options that load the backbone named `backbone`."""
        weights = None if self.weights is None else resolve_path(self.weights)
        return BackboneOptions(
            backbone=backbone, weights=weights, device=self.device, precision=self.precision
        )


@dataclass(frozen=True)
class SamplingOptions:
    """The requested sampling. None keeps a default, and `max_frames=0` removes the cap."""

    fps: float | None = None
    max_frames: int | None = None
    exact: bool | None = None

    def __post_init__(self) -> None:
        self.apply(Sampling())

    @property
    def is_specified(self) -> bool:
        return self != SamplingOptions()

    def apply(self, default: Sampling) -> Sampling:
        """Return `default` with the specified options replaced."""
        max_frames = default.max_frames if self.max_frames is None else int(self.max_frames)
        try:
            return replace(
                default,
                fps=default.fps if self.fps is None else float(self.fps),
                max_frames=max_frames or None,
                exact=default.exact if self.exact is None else bool(self.exact),
            )
        except ValueError as error:
            raise InputError(str(error)) from error


def find_most_common_sampling(
    records: Iterable[VideoRecord], has_segments: Callable[[VideoRecord], bool] = lambda _: True
) -> Sampling | None:
    """Return the sampling of most of `records`, or None if there are none.

    For a record without segments, by `has_segments`, the cap of format version 1 is ignored.
    """

    def get_cap(record: VideoRecord) -> int | None:
        is_default = record.max_frames == VERSION_1_MAX_FRAMES and not has_segments(record)
        return None if is_default else record.max_frames

    counts = Counter((record.fps, get_cap(record), record.exact) for record in records)
    if not counts:
        return None
    fps, max_frames, exact = max(counts, key=counts.__getitem__)
    return Sampling(fps=fps, max_frames=max_frames, exact=exact)


def find_source_sampling(videos: Iterable[VideoRef]) -> Sampling | None:
    """Return the sampling of most of the `videos` that have a row, or None if none has."""
    rows = {video.row.record: video.row for video in videos if video.row}
    return find_most_common_sampling(rows, lambda record: rows[record].has_segments)


def _count_cores() -> int:
    # Unlike os.cpu_count, it respects affinity and container limits. It is slow to import.
    from joblib import cpu_count

    return int(cpu_count())
