"""The layer that the tools share: corpora, features, caching, timing and tables."""
