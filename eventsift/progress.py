"""Progress reporting and cancellation for long-running calls."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tqdm import tqdm

from eventsift.errors import CancelledError

TERMINAL_DELAY_SECONDS = 1.0
LOG_INTERVAL_SECONDS = 15.0
_BAR_COUNTS = "{n}/{total} [{elapsed} elapsed, {remaining} left, {rate_noinv_fmt}{postfix}]"


@dataclass(frozen=True)
class Progress:
    """One update of a `stage`: `completed` of `total` items of `unit`, and an optional `detail`."""

    stage: str
    completed: int
    total: int
    unit: str
    detail: str = ""


type ProgressOption = bool | Callable[[Progress], object]
# Takes `completed`, `total` and, optionally, `detail`.
type UpdateProgress = Callable[..., None]


@dataclass(frozen=True)
class Monitor:
    """The `progress` and `cancel` arguments of a public function."""

    progress: ProgressOption = False
    cancel: threading.Event | None = None

    def raise_if_cancelled(self) -> None:
        if self.cancel is not None and self.cancel.is_set():
            raise CancelledError("The call was cancelled, since `cancel` is set.")

    @contextmanager
    def track(self, stage: str, unit: str) -> Iterator[UpdateProgress]:
        """Yield a function that reports `stage` in items of `unit`, and raises once cancelled."""
        self.raise_if_cancelled()
        with _create_bar(stage, unit, enabled=self.progress is True) as bar:

            def update(completed: int, total: int, detail: str = "") -> None:
                if callable(self.progress):
                    self.progress(Progress(stage, completed, total, unit, detail))
                self.raise_if_cancelled()
                bar.total = total
                bar.set_postfix_str(detail, refresh=False)
                bar.update(completed - bar.n)

            yield update


class _LineWriter:
    """Writes each redraw of a progress bar as one log line."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        sys.stderr.flush()


class _Bar(tqdm):  # type: ignore[misc]
    """A bar for threads only. The default lock would start multiprocessing's tracker process."""


_Bar.set_lock(threading.RLock())


def _create_bar(stage: str, unit: str, *, enabled: bool) -> tqdm:
    is_terminal = sys.stderr.isatty()
    return _Bar(
        desc=stage,
        unit=f" {unit}",
        disable=not enabled,
        file=sys.stderr if is_terminal else _LineWriter(),
        bar_format=("{l_bar}{bar}| " if is_terminal else "{desc}: ") + _BAR_COUNTS,
        dynamic_ncols=is_terminal,
        delay=TERMINAL_DELAY_SECONDS if is_terminal else LOG_INTERVAL_SECONDS,
        mininterval=0.2 if is_terminal else LOG_INTERVAL_SECONDS,
        miniters=0,
        smoothing=0,
    )
