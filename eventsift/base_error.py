"""The root of the exception hierarchy: the one module that the stages import from outside."""


class EventsiftError(Exception):
    """The base class of every error that eventsift raises on purpose."""
