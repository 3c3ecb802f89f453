"""Running the timed jobs, and formatting their measurements."""

import json
import sys
from dataclasses import replace

from tools.common.tables import format_number
from tools.common.timing import Measurement, run_command

NOT_INSTALLED = "not installed"


def run_job(name: str, **arguments: object) -> Measurement:
    """Call the function `name` of `jobs`, such as "plain.extract", in a new process."""
    encoded = json.dumps(arguments, default=str)
    run = run_command(sys.executable, "-m", f"{__package__}.jobs", name, encoded)
    return replace(run, metrics=json.loads(run.stdout.splitlines()[-1]))


def format_cost(run: Measurement | None) -> str:
    """Format the time of `run` and, unless it ended before the first sample, its peak memory."""
    if run is None:
        return NOT_INSTALLED
    time = f"{'~' * run.is_extrapolated}{format_number(run.seconds)} s"
    return f"{time}, {run.peak_bytes / 1e9:.2f} GB" if run.peak_bytes else time


def format_speedup(run: Measurement, baseline: Measurement | None) -> str:
    if baseline is None:
        return NOT_INSTALLED
    return f"{'~' * baseline.is_extrapolated}{format_number(baseline.seconds / run.seconds)}×"
