"""Codes of the label matrix, which has one row per video and one column per event."""

POSITIVE = 1
NEGATIVE = 0
UNLABELED = -1
# An implied negative is a positive of another event. It is uncertain, because events can overlap.
IMPLIED = 2
# A row that is not used for the event.
EXCLUDED = -2
# A row of an unrelated video, which training appends for events that have few other videos.
REFERENCE = 3
# The concept or group ID of a sample that has none.
NO_GROUP = -1
