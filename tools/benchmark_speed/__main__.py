"""Time eventsift and baselines in turn, on the same cores, and print Markdown tables.

    pip install -e ".[benchmark]"
    python -m tools.benchmark_speed DATA --work DIR [SECTION ...]

DIR needs about 50 GB, and keeps 30. The tuned extraction baseline needs FFmpeg's shared libraries.
To use fewer cores, start the benchmark with `taskset`.
"""

import platform
import re
from collections.abc import Sequence
from pathlib import Path

import joblib

from tools.benchmark_speed import camera, commands, extraction, retraining, scaling, solvers
from tools.common.cli import make_parser, parse_sections, print_sections
from tools.common.workspace import Workspace

SECTIONS = {
    "short": extraction.time_short_clips,
    "hd": extraction.time_high_definition,
    "long": extraction.time_long_file,
    "camera": camera.time_still_camera,
    "coordinator": extraction.time_coordinator,
    "dictionary": solvers.time_dictionary,
    "lasso": solvers.time_lasso,
    "train": commands.time_train,
    "retrain": retraining.time_retraining,
    "score": commands.time_score,
    "segments": commands.time_segments,
    "startup": commands.time_startup,
    "pool": scaling.time_large_store,
    "appends": scaling.time_appends,
    "listing": scaling.time_listing,
    "ray": scaling.time_ray,
}
INSTRUCTION_SETS = ["avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8"]
MARKER_NAME = ".benchmark_speed"


def main(argv: Sequence[str] | None = None) -> None:
    parser = make_parser("benchmark_speed", __doc__)
    parser.add_argument("--quick", action="store_true", help="a smoke test on tiny inputs")
    parser.add_argument("--all-formats", action="store_true", help="8 video formats, not 4")
    options = parse_sections(parser, argv, SECTIONS)
    core_count = joblib.cpu_count()
    workspace = Workspace(
        options.data, options.work, core_count, options.quick, options.all_formats
    )
    if not workspace.select_clips(1):
        parser.error(f"{options.data} contains no videos")
    options.work.mkdir(parents=True, exist_ok=True)
    if any(options.work.iterdir()) and not (options.work / MARKER_NAME).exists():
        parser.error(f"--work is {options.work}, but must be a new or empty directory")
    (options.work / MARKER_NAME).touch()
    print(
        f"# Speed on {core_count} cores of {_get_processor_name()}\n\n"
        "A cost is wall time, and the peak resident memory of the process tree. "
        "A ~ marks a time that is extrapolated from a part of the work.\n"
    )
    print_sections(options.sections, workspace)


def _get_processor_name() -> str:
    path = Path("/proc/cpuinfo")
    text = path.read_text() if path.exists() else ""
    if not (match := re.search(r"^model name\s*: (.+)", text, re.MULTILINE)):
        return platform.processor() or platform.machine()
    return f"{match[1]} ({', '.join(flag for flag in INSTRUCTION_SETS if flag in text.split())})"


if __name__ == "__main__":
    main()
