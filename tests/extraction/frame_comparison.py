"""Comparisons of decoded frames."""

import numpy as np


def compute_mean_error(actual, expected):
    """Return the mean absolute difference between two images, from 0 to 255."""
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


def assert_frames_equal(actual, expected):
    assert [frame.seconds for frame in actual] == [frame.seconds for frame in expected]
    assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(actual, expected, strict=True))
