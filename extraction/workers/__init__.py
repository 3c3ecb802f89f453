"""Crash-isolated decoder processes."""
