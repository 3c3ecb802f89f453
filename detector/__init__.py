"""Vectors and labels → dictionary → scores and metrics.

In every function, `config` holds that step's constants from the `config` module, and `samples` is
the `TrainingSet` of one event.
"""
