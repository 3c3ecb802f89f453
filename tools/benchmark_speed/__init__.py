"""Times eventsift and baselines in turn, on the same cores."""
