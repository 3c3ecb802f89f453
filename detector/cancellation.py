"""Cooperative cancellation: long loops poll a hook, which raises to abort the computation."""

from collections.abc import Callable
from contextvars import ContextVar

cancellation_hook: ContextVar[Callable[[], object]] = ContextVar("cancellation_hook")


def poll_cancellation() -> None:
    """Call the current thread's `cancellation_hook`, if one is set."""
    if hook := cancellation_hook.get(None):
        hook()
