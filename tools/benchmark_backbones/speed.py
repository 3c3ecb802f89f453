"""The whole `extract` command with each transformer, against a tuned float32 script."""

import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tools.common.benchmark import Benchmark
from tools.common.tables import format_table
from tools.common.timing import EVENTSIFT, run_command

# Each takes the script about half a minute on 2 cores.
CLIP_COUNTS = {"xclip": 40, "siglip": 14, "dinov2": 50}


def measure_speed(benchmark: Benchmark) -> str:
    """Time both sides on many clips, and subtract a run on one clip per core for the start-up."""
    corpus, core_count, rows = benchmark.corpus, benchmark.job_count, []
    indices = np.random.default_rng(0).permutation(corpus.get_split("test"))
    clips = [corpus.directory / corpus.paths[index] for index in indices]
    for backbone, clip_count in CLIP_COUNTS.items():
        short, long = (
            np.array(
                [run(backbone, clips[:count], core_count) for run in (_time_script, _time_cli)]
            )
            for count in (core_count, core_count + clip_count)
        )
        cells = [backbone, str(core_count + clip_count)]
        for script, product in (long, long - short):
            cells += [f"{script:.1f}", f"{product:.1f}", f"{script / product:.2f}×"]
        rows.append(cells)
    columns = ["script", "eventsift", "ratio"]
    header = ["seconds", "clips", *columns, *(f"{name}, less start-up" for name in columns)]
    return format_table(header, rows)


def _time_script(backbone: str, clips: Sequence[Path], core_count: int) -> float:
    module = "tools.benchmark_backbones.script"
    return run_command(sys.executable, "-m", module, backbone, core_count, *clips).seconds


def _time_cli(backbone: str, clips: Sequence[Path], core_count: int) -> float:
    with TemporaryDirectory() as directory:
        options = ["--backbone", backbone, "--device", "cpu", "--workers", core_count]
        output = ["--out", Path(directory, "store")]
        return run_command(EVENTSIFT, "extract", *clips, *output, *options).seconds
