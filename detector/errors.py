"""The detector's exception type."""

from eventsift.base_error import EventsiftError


class TrainingError(EventsiftError, ValueError):
    """The labels, features or settings are invalid for training; the message names the cause."""
