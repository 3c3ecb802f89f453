"""The paper's experiment as one command. docs/measurements.md describes it."""
