"""The exceptions of the encoding stage."""

from eventsift.base_error import EventsiftError


class FormatError(EventsiftError, ValueError):
    """A store, model or codebook that is corrupt, of another format or recipe, or too new."""


class CorruptRowsError(FormatError):
    """A read found corrupt rows. From now on the store lists them as failed."""


class CodebookError(EventsiftError, ValueError):
    """A codebook that cannot be fitted, or is not bundled."""
