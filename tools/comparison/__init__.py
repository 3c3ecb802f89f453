"""The six methods that the paper compares itself with. docs/measurements.md describes them."""
