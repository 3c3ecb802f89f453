import numpy as np
import pytest

from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video.array_reader import read_array_frames
from eventsift.extraction.video.reader import read_frames
from tests.support.clips import draw_frame, write_clip

CELL_OPTIONS = {"cell_pixels": 14, "max_cells": 192}


def read_pixels(images):
    return [frame.pixels for frame in read_array_frames(images, 1, Sampling(), **CELL_OPTIONS)]


@pytest.mark.parametrize(("bar_pixels", "shape_count"), [(0, 1), (30, 2)])
def test_read_array_frames_matches_lossless_video(tmp_path, bar_pixels, shape_count):
    images = np.stack([draw_frame(0, seconds, size=(161, 91)) for seconds in range(20)])
    images = np.pad(images, ((0, 0), (bar_pixels, bar_pixels), (0, 0), (0, 0)))
    images[1, :10, :40] = 255
    path = write_clip(
        tmp_path / "lossless.nut", images, fps=1, codec="rawvideo", pixel_format="rgb24"
    )
    expected = read_frames(path, Sampling(), **CELL_OPTIONS)
    original = images.copy()
    actual = read_pixels(images)
    assert all(np.array_equal(a, b.pixels) for a, b in zip(actual, expected, strict=True))
    assert len({pixels.shape for pixels in actual}) == shape_count
    assert np.array_equal(images, original)


def test_read_array_frames_accepts_read_only_strided_view():
    bgr = np.broadcast_to(draw_frame(), (2, 120, 160, 3))
    actual = read_pixels(bgr[..., ::-1])
    assert np.array_equal(actual, read_pixels(bgr[..., ::-1].copy()))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2, 8, 8, 3), "float32"),
        ((8, 8, 3), "uint8"),
        ((2, 3, 8, 8), "uint8"),
        ((0, 8, 8, 3), "uint8"),
    ],
)
def test_read_array_frames_rejects_wrong_dtype_or_shape(shape, dtype):
    with pytest.raises(ValueError, match=rf"height, width, 3\), but video is {dtype} of shape"):
        read_pixels(np.zeros(shape, dtype))
