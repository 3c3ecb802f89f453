import numpy as np
import pytest
from PIL import Image

from eventsift.extraction.sampling import Sampling
from eventsift.extraction.video.letterbox import Letterbox, detect_letterbox
from eventsift.extraction.video.reader import read_frames
from tests.extraction.frame_comparison import assert_frames_equal, compute_mean_error
from tests.extraction.video.video_variants import write_letterboxed
from tests.support.clips import draw_frame, write_clip


def make_luma(rows=(0, 0), columns=(0, 0)):
    """Return a 100 × 200 image with noisy black bars."""
    image = np.pad(draw_frame(size=(200 - sum(columns), 100 - sum(rows)))[..., 0], (rows, columns))
    return image + np.random.default_rng(0).integers(6, size=image.shape, dtype=np.uint8)


def test_detect_letterbox_measures_all_sides():
    assert detect_letterbox(make_luma((10, 12), (30, 30))) == Letterbox(0.1, 0.12, 0.15, 0.15)


def test_detect_letterbox_keeps_dark_area_next_to_bar():
    assert detect_letterbox(make_luma((45, 10))) == Letterbox(0.1, 0.1)


def make_spotlight():
    y, x = np.mgrid[-1:1:100j, -2:2:200j]
    return (220 * np.exp(-8 * (x**2 + y**2))).astype(np.uint8)


@pytest.mark.parametrize(
    "image",
    [
        pytest.param(make_luma() * 0, id="all black"),
        pytest.param(make_luma() // 12, id="dim"),
        pytest.param(make_luma((40, 0)), id="night sky"),
        pytest.param(make_spotlight(), id="spotlight"),
        pytest.param(make_luma((42, 42), (85, 85)), id="small lit window"),
    ],
)
def test_detect_letterbox_ignores_dark_scenes(image):
    assert detect_letterbox(image) == Letterbox()


@pytest.mark.parametrize("gop_size", [5, 250])
def test_read_frames_does_not_crop_to_title_card(tmp_path, gop_size):
    card = np.pad(draw_frame(size=(160, 60)), ((30, 30), (0, 0), (0, 0)))
    images = [card] * 18 + [draw_frame()] * 12
    options = {"g": gop_size, "x264-params": "scenecut=0"}
    path = write_clip(tmp_path / "title_card.mp4", images, options=options)
    frames = list(read_frames(path, Sampling()))
    assert {frame.pixels.shape for frame in frames} == {(192, 256, 3)}
    assert_frames_equal(list(read_frames(path, Sampling(end_seconds=1))), frames[:1])


@pytest.mark.parametrize("gop_size", [5, 250])
def test_read_frames_crops_letterbox_after_fade_in(tmp_path, gop_size):
    letterboxed = np.pad(draw_frame(size=(160, 90)), ((14, 16), (0, 0), (0, 0)))
    options = {"g": gop_size, "x264-params": "scenecut=0"}
    path = write_clip(
        tmp_path / "fade_in.mp4", [letterboxed * 0] * 8 + [letterboxed] * 22, options=options
    )
    assert {frame.pixels.shape for frame in list(read_frames(path, Sampling()))} == {(160, 288, 3)}


def test_read_frames_does_not_crop_frames_of_another_size(tmp_path):
    first = write_letterboxed(
        tmp_path / "write_letterboxed.ts", columns=(20, 20), rows=(15, 15), options={"g": 5}
    )
    second = write_clip(tmp_path / "full.ts", size=(320, 240), options={"g": 5})
    path = tmp_path / "both.ts"
    path.write_bytes(first.read_bytes() + second.read_bytes())
    assert_frames_equal(
        [
            frame._replace(seconds=round(frame.seconds - 3))
            for frame in list(read_frames(path, Sampling()))[3:]
        ],
        list(read_frames(second, Sampling())),
    )


@pytest.mark.parametrize(
    ("bright_area", "figure_area", "figure_luma"),
    [
        pytest.param(np.s_[30:150, 110:210], np.s_[80:170, 20:60], 255, id="doorway"),
        pytest.param(np.s_[:, 80:240], np.s_[90:93, 290:293], 255, id="small figure"),
        pytest.param(np.s_[:, 80:240], np.s_[60:170, 20:60], 24, id="dim figure"),
        pytest.param(np.s_[40:140], np.s_[5:30, 100:140], 255, id="figure above"),
    ],
)
def test_read_keeps_content_between_letterbox_probes(
    decoder, tmp_path, bright_area, figure_area, figure_luma
):
    images = np.full((12, 180, 320, 3), 6, np.uint8)
    for image in images:
        image[bright_area] = 160
    images[5][figure_area] = figure_luma
    options = {"g": 4, "x264-params": "scenecut=0"}
    path = write_clip(tmp_path / "night.mp4", images, fps=1, options=options)
    frame = list(decoder.read(path, Sampling()))[5]
    assert frame.pixels.shape == (160, 288, 3)
    expected = np.asarray(Image.fromarray(images[5]).resize((288, 160), Image.Resampling.BILINEAR))
    assert compute_mean_error(frame.pixels, expected) < 2


def test_detect_letterbox_distinguishes_doorway_from_padded_portrait_video():
    padded = np.pad(np.full((70, 60), 160, np.uint8), ((15, 15), (70, 70)))
    assert detect_letterbox(padded) == Letterbox(0.15, 0.15, 0.35, 0.35)
    assert detect_letterbox(padded.clip(min=6)) == Letterbox()
