"""Detection in memory: training sets, models and evaluation."""
