import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from eventsift.encoding.motion import MOTION_SIZE, finalize_motion
from eventsift.extraction.motion.constants import STILL_STATISTICS
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video.array_reader import read_array_frames
from eventsift.extraction.video.reader import read_frames
from tests.support.clips import write_clip

MOTION = Sampling(motion=True)
STILL_VECTOR = finalize_motion(STILL_STATISTICS).astype(np.float32)
NOISE = gaussian_filter(
    np.random.default_rng(0).standard_normal((2, 96, 96)), (0, 1.5, 1.5), mode="wrap"
)
TEXTURES = (128 + 50 * NOISE / NOISE.std()).clip(30, 255)


def draw_scene(fps=15, *, seconds=2, size=(128, 96), velocity=(0.1, 0.15), pan=0.0):
    """Return frames of a textured square that moves by `velocity` frame sizes a second."""
    y, x = (np.mgrid[: size[1], : size[0]] + 0.5) / np.array(size[::-1])[:, None, None]
    frames = []
    for time in np.arange(round(seconds * fps)) / fps:
        u, v = x - velocity[0] * time, y - velocity[1] * time
        background, square = (
            map_coordinates(texture, [48 * rows, 64 * columns], order=1, mode="grid-wrap")
            for texture, rows, columns in ((TEXTURES[0], y, x + pan * time), (TEXTURES[1], v, u))
        )
        is_square = any(velocity) & (abs(u - 0.35) < 0.15) & (abs(v - 0.35) < 0.2)
        frames.append(np.where(is_square, square, background))
    return np.repeat(np.array(frames, np.uint8)[..., None], 3, axis=3)


def encode_frames(frames):
    sums = sum((f.motion for f in frames if f.motion is not None), np.zeros(MOTION_SIZE, "f"))
    return finalize_motion(sums).astype(np.float32)


def read_array(images, fps=15, sampling=MOTION):
    return list(read_array_frames(images, fps, sampling, cell_pixels=32, max_cells=4))


@pytest.fixture(scope="module")
def scene():
    return draw_scene()


@pytest.fixture(scope="module")
def reference(scene):
    return encode_frames(read_array(scene))


def test_motion_distinguishes_directions_but_not_mirror_images(scene, reference):
    assert reference @ encode_frames(read_array(scene[:, :, ::-1])) > 0.9
    assert reference @ encode_frames(read_array(scene[::-1])) < 0.5


@pytest.mark.parametrize(
    ("fps", "size", "codec"),
    [(30, (192, 144), "libx264"), (25, (128, 96), "mpeg4"), (10, (128, 96), "libvpx-vp9")],
)
def test_motion_is_independent_of_encoding(tmp_path, reference, fps, size, codec):
    path = write_clip(tmp_path / "clip.mkv", draw_scene(fps, size=size), fps=fps, codec=codec)
    assert reference @ encode_frames(read_frames(path, MOTION)) > 0.8


@pytest.mark.parametrize(
    "transform",
    [lambda images: images // 4, lambda images: np.pad(images, [(0, 0), (16, 16), (0, 0), (0, 0)])],
    ids=["dark", "letterbox"],
)
def test_motion_ignores_exposure_and_letterbox(scene, reference, transform):
    assert reference @ encode_frames(read_array(transform(scene))) > 0.8


@pytest.mark.parametrize(("scale", "noise_std"), [(1, 0), (1, 2), (0.05, 2)])
def test_still_scene_gives_fixed_vector(scale, noise_std):
    images = draw_scene(seconds=0.1, size=(256, 192), velocity=(0, 0))[:1] * scale
    images = images + np.random.default_rng(0).normal(0, noise_std, (7, 192, 256, 1))
    assert STILL_VECTOR @ encode_frames(read_array(images.clip(0, 255).astype(np.uint8))) > 0.99


def test_camera_pan_has_little_weight(scene):
    magnitudes = [
        np.abs(read_array(images)[0].motion).sum()
        for images in (draw_scene(seconds=0.5, velocity=(0, 0), pan=0.3), scene)
    ]
    assert magnitudes[0] < 0.3 * magnitudes[1]


def test_cut_is_not_motion(scene):
    images = np.array([scene[0]] * 3 + [scene[0, ::-1, ::-1]] * 4)
    assert STILL_VECTOR @ encode_frames(read_array(images)) > 0.99


@pytest.mark.parametrize(("fps", "frame_count"), [(3, 6), (30, 1)])
def test_motion_is_missing_without_close_frames(scene, fps, frame_count):
    assert not encode_frames(read_array(scene[:frame_count], fps)).any()


@pytest.mark.parametrize("fps", [1, 4])
def test_bursts_do_not_change_sampled_frames(tmp_path, scene, fps):
    path = write_clip(tmp_path / "clip.mp4", scene, fps=15, options={"g": "4", "bf": "2"})
    expected, actual = (list(read_frames(path, Sampling(fps, motion=m))) for m in (False, True))
    assert [frame.seconds for frame in actual] == [frame.seconds for frame in expected]
    assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(actual, expected, strict=True))
    assert [frame.seconds for frame in actual if frame.motion is not None] == [0, 1]


def test_reuse_repeats_pixels_of_unchanged_frame(tmp_path, scene):
    path = write_clip(tmp_path / "clip.mp4", [scene[0]] * 30 + list(scene[15:]), fps=15)
    first, unchanged, changed = read_frames(path, Sampling(motion=True, reuse=True))
    assert unchanged.pixels is first.pixels
    assert unchanged.motion is STILL_STATISTICS
    assert changed.pixels is not first.pixels
    assert STILL_VECTOR @ encode_frames([changed]) < 0.5
