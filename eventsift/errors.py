"""Exceptions raised by the public functions, and message formatting."""

from collections.abc import Iterable
from importlib.util import find_spec

from eventsift.base_error import EventsiftError
from eventsift.extraction.errors import format_install_hint


class InputError(EventsiftError, ValueError):
    """A file, option or table that cannot be used. The message names the cause."""


class ArgumentTypeError(InputError, TypeError):
    """An argument of a wrong type. The message names the parameter and the accepted types."""


class CancelledError(EventsiftError):
    """A call was stopped by its `cancel` event."""


class NoVideosError(EventsiftError, RuntimeError):
    """No video could be read, so there was nothing to work on."""


class _EscapedText(str):
    """Text whose only control characters are intentional line breaks."""

    def __str__(self) -> str:
        return self  # Keeps the type through str(error) and LogRecord.getMessage().


def escape_text(text: str) -> str:
    """Return `text` with control characters and undecodable bytes as backslash escapes.

    Newlines are escaped too, unless `text` is a result of `join_lines`.
    """
    if isinstance(text, _EscapedText):
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def join_lines(lines: Iterable[str]) -> str:
    """Return a multi-line log or error message in which each of `lines` is escaped."""
    return _EscapedText("\n".join(map(escape_text, lines)))


def require_extra(extra: str, *, module: str, purpose: str) -> None:
    """Raise `InputError` if `module` of the group `extra`, required by `purpose`, is missing."""
    if find_spec(module) is None:
        raise InputError(f"{purpose} requires {module}: {format_install_hint(extra)}")
