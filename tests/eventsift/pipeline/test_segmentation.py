import numpy as np
import pytest

from eventsift import InputError
from eventsift.extraction.sampling import Sampling
from eventsift.pipeline.segmentation import Segmentation, SegmentStatistics


def combine_steps(steps, step_count):
    """Return the steps in each segment. Step indices stand for statistics."""
    parts = (SegmentStatistics(step, (step,), 1) for step in steps)
    segments = list(Segmentation(Sampling(), 1.0, step_count).combine_steps(parts))
    assert all(segment.frame_count == len(segment.parts) for segment in segments)
    return [(segment.segment_index, list(segment.parts)) for segment in segments]


@pytest.mark.parametrize("step_count", [1, 2, 4])
@pytest.mark.parametrize("seed", range(10))
def test_combine_steps_matches_definition(step_count, seed):
    rng = np.random.default_rng(seed)
    steps = [step for step in range(40) if step == 39 or rng.random() < 0.15 + seed / 10]
    steps = np.repeat(steps, rng.integers(1, 3, len(steps))).tolist()  # A step can span batches.
    windows = [(k, [s for s in steps if k <= s < k + step_count]) for k in range(41 - step_count)]
    assert combine_steps(steps, step_count) == [window for window in windows if window[1]]


def test_combine_steps_yields_one_segment_for_short_video():
    assert combine_steps([0, 1], 4) == [(0, [0, 1])]


def test_combine_steps_yields_segment_once_complete():
    parts = iter([SegmentStatistics(step, (step,), 1) for step in range(30)])
    assert next(Segmentation(Sampling(), 1.0, 4).combine_steps(parts)).parts == (0, 1, 2, 3)
    assert next(parts).segment_index == 5


def test_from_window_removes_frame_cap():
    assert Segmentation.from_window(5, Sampling()).sampling.max_frames is None


@pytest.mark.parametrize("window", [0, -1, float("nan"), float("inf"), 0.5])
def test_from_window_rejects_invalid_length(window):
    with pytest.raises(InputError, match="window"):
        Segmentation.from_window(window, Sampling())
