"""Benchmarks of `eventsift serve`."""
