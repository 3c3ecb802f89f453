import numpy as np
import pytest

from eventsift.extraction.frames import Frame
from eventsift.extraction.workers.frame_batches import MAX_BATCH_FRAMES, BatchOptions, iter_batches


def make_frames(values, side=2, fps=1):
    pixels = (np.full((side, side, 3), value, np.uint8) for value in values)
    return [Frame(each, index / fps) for index, each in enumerate(pixels)]


def list_groups(frames, options):
    """Return the pixel values of each group, and check that the batches restore `frames`."""
    batches = list(iter_batches(frames, options))
    np.testing.assert_equal([frame for batch in batches for frame in batch.iter_frames()], frames)
    return [
        [group.tolist() for group in np.split(b.pixels[:, 0, 0, 0], np.cumsum(b.group_sizes)[:-1])]
        for b in batches
    ]


def test_iter_batches_shares_repeated_frames_and_separates_shapes():
    frames = make_frames([1, 1, 2, 2, 3]) + make_frames([4], side=3)
    assert list_groups(frames, BatchOptions(2)) == [[[1], [2]], [[3]], [[4]]]


def test_iter_batches_limits_repeated_frames():
    batches = iter_batches(make_frames([7] * (MAX_BATCH_FRAMES + 1)), BatchOptions(2))
    assert [len(batch.times) for batch in batches] == [MAX_BATCH_FRAMES, 1]


@pytest.mark.parametrize("batch_size", [1, 4, 32])
def test_groups_follow_the_grid_at_any_batch_size(batch_size):
    batches = list_groups(make_frames(range(10), fps=2), BatchOptions(batch_size, 3, 2.0))
    groups = [group for batch in batches for group in batch]
    assert groups == [[0, 1, 2], [3], [4, 5, 6], [7], [8, 9]]


def test_group_repeats_only_a_whole_group():
    frames = make_frames([1, 2, 2, 2, 2, 2, 2, 3])
    assert list_groups(frames, BatchOptions(32, 2, 2.0)) == [[[1, 2], [2], [2, 3]]]


def test_iter_batches_gives_zero_motion_to_frames_without_any():
    first, second = make_frames([1, 1])
    (batch,) = iter_batches([first, second._replace(motion=np.ones(2, np.float32))], BatchOptions())
    assert batch.motion.tolist() == [[0, 0], [1, 1]]
