"""Running the command in a subprocess, and waiting for a condition."""

import subprocess
import sys
import time

COMMAND = (sys.executable, "-m", "eventsift")


def run_command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def wait_until(condition, *, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"Timed out after {timeout_seconds} s."
        time.sleep(0.02)
