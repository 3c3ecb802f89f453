"""Exceptions raised by extraction."""

from eventsift.base_error import EventsiftError


class NetworkError(EventsiftError, ValueError):
    """A backbone, weights file, device or precision cannot be used."""


class UnreadableVideoError(EventsiftError, ValueError):
    """A file has no decodable frame. The message is the cause, without the file name."""


def format_install_hint(extra: str) -> str:
    """Return the instruction that installs the optional dependency group `extra`."""
    # The name "eventsift" on PyPI does not belong to this project.
    return f"in a clone of the eventsift repository, run: pip install '.[{extra}]'"
