"""The feature store: a Lance table with a row for each video, and a header with its recipe."""
