"""The input and output directories of timed runs."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from eventsift.formats.directories import list_video_files
from tools.common.cache import ensure_cached


@dataclass(frozen=True)
class Workspace:
    """`quick` shrinks every input, for a smoke test whose timings are not meaningful."""

    data_directory: Path
    work_directory: Path
    core_count: int
    quick: bool = False
    all_formats: bool = False

    def get_size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def select_clips(self, count: int) -> list[Path]:
        """Return up to `count` clips, evenly spaced over the data directory."""
        clips = sorted(list_video_files(self.data_directory))
        count = min(count, len(clips))
        return [clips[index * len(clips) // count] for index in range(count)]

    def get_cached_input(self, name: str, create: Callable[[Path], object]) -> Path:
        """Return the input `name`, which `create` writes on first use."""
        directory = self.work_directory / ("quick_inputs" if self.quick else "inputs")
        path = ensure_cached(directory / name, create)
        os.sync()  # Writeback must not overlap with a timed run.
        return path

    def make_output_path(self, name: str) -> Path:
        """Return a path for the output `name` in an empty directory, so that nothing resumes."""
        directory = self.work_directory / "outputs" / name
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        return directory / name
