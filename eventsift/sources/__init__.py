"""Discovering videos, and reading their stored features."""
