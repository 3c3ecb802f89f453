"""Crop, resize, color-convert and rotate frames for a backbone."""

import math
import struct
import threading
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from typing import cast

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter
from numpy.typing import NDArray

from .frame_decoder import DecodedFrame
from .letterbox import (
    Letterbox,
    LumaImage,
    detect_letterbox,
    has_black_borders,
    has_content_in_bars,
)
from .tone_mapping import convert_to_sdr, needs_tone_mapping

# swscale widens its filter in proportion to the reduction, which prevents aliasing.
INTERPOLATION = Interpolation.BILINEAR | Interpolation.FULL_CHR_H_INT
# The longest sides of the images for letterbox detection, and for checking each frame's bars.
DETECTION_SIDE_PIXELS = 640
THUMBNAIL_SIDE_PIXELS = 160
MAX_LETTERBOX_PROBES = 8
# The cost of unused cells, relative to that of aspect-ratio distortion.
UNUSED_CELL_WEIGHT = 0.5
# The color matrices that swscale supports, as code points of ITU-T H.273.
SUPPORTED_COLORSPACES = frozenset({1, 4, 5, 6, 7, 9})


class _Scalers(threading.local):
    """One thread's swscale contexts, reused across videos because they are slow to initialize."""

    def __init__(self) -> None:
        self.rgb, self.motion = VideoReformatter(), VideoReformatter()
        self.luma = {
            side: VideoReformatter() for side in (DETECTION_SIDE_PIXELS, THUMBNAIL_SIDE_PIXELS)
        }


_scalers = _Scalers()


def select_probe_indices(count: int) -> list[int]:
    """Return evenly spaced indices below `count`, for letterbox detection."""
    return [round(index) for index in np.linspace(0, count - 1, min(count, MAX_LETTERBOX_PROBES))]


def may_have_letterbox(frame: DecodedFrame) -> bool:
    """Return False if `frame` alone shows that its video has no letterbox."""
    return has_black_borders(_extract_luma(frame.image, DETECTION_SIDE_PIXELS))


@lru_cache(maxsize=256)
def compute_grid_shape(aspect: float, max_cells: int) -> tuple[int, int]:
    """Return the (columns, rows) of at most `max_cells` that best fit a width/height `aspect`."""

    def compute_cost(shape: tuple[int, int]) -> float:
        columns, rows = shape
        distortion = abs(math.log(columns / rows / aspect))
        return distortion + UNUSED_CELL_WEIGHT * math.log(max_cells / (columns * rows))

    shapes = (
        (columns, rows)
        for rows in range(1, max_cells + 1)
        for columns in range(1, max_cells // rows + 1)
    )
    return min(shapes, key=compute_cost)


class FramePreprocessor:
    """Convert one video's frames to at most `max_cells` squares of side `cell_pixels`."""

    def __init__(self, *, cell_pixels: int, max_cells: int) -> None:
        self._cell_pixels, self._max_cells = cell_pixels, max_cells
        self._letterbox, self._letterbox_aspect = Letterbox(), 0.0

    def fit_letterbox(self, frames: Iterable[DecodedFrame]) -> None:
        """Detect the bars that all `frames` share, to crop them in `preprocess_frame`."""
        max_luma = None
        for image, *_ in frames:
            if max_luma is None:
                max_luma = _extract_luma(image, DETECTION_SIDE_PIXELS)
                self._letterbox_aspect = image.width / image.height
            elif self._has_letterbox_aspect(image):
                luma = _extract_luma(image, DETECTION_SIDE_PIXELS, max_luma.shape)
                max_luma = np.maximum(max_luma, luma)
        if max_luma is not None:
            self._letterbox = detect_letterbox(max_luma)

    def preprocess_frame(self, frame: DecodedFrame) -> NDArray[np.uint8]:
        """Return RGB of shape (height, width, 3). This crops `frame` in place, so call it once."""
        image = frame.image
        transfer, primaries = image.color_trc, image.color_primaries
        set_default_colorspace(image)
        self._crop_letterbox(image)
        aspect = image.width * frame.pixel_aspect / image.height
        columns, rows = compute_grid_shape(aspect, self._max_cells)
        is_tone_mapped = needs_tone_mapping(transfer, primaries)
        pixels = _scalers.rgb.reformat(
            deinterlace_image(image),
            columns * self._cell_pixels,
            rows * self._cell_pixels,
            "rgb48le" if is_tone_mapped else "rgb24",
            interpolation=INTERPOLATION,
            threads=1,
        ).to_ndarray()
        if is_tone_mapped:
            pixels = convert_to_sdr(np.asarray(pixels, np.uint16), transfer, primaries)
        upright = apply_display_matrix(np.asarray(pixels, np.uint8), frame.display_matrix)
        return np.ascontiguousarray(upright)

    def preprocess_luma(
        self, frame: DecodedFrame, *, cell_pixels: int, max_cells: int
    ) -> LumaImage:
        """Return the luma of `frame` in at most `max_cells` squares of side `cell_pixels`.

        It leaves `frame` uncropped, so call it before `preprocess_frame`.
        """
        image = frame.image
        set_default_colorspace(image)
        # Unlike in `preprocess_frame`, the crop ignores the content: a change would be motion.
        bars = self._letterbox if self._has_letterbox_aspect(image) else Letterbox()
        width_fraction, height_fraction = 1 - bars.left - bars.right, 1 - bars.top - bars.bottom
        aspect = image.width * width_fraction * frame.pixel_aspect / image.height / height_fraction
        width, height = (count * cell_pixels for count in compute_grid_shape(aspect, max_cells))
        luma = _scalers.motion.reformat(
            image,
            round(width / width_fraction),
            round(height / height_fraction),
            "gray",
            interpolation=Interpolation.AREA,
            dst_color_range=ColorRange.JPEG,
            threads=1,
        ).to_ndarray()
        top = min(round(bars.top * luma.shape[0]), luma.shape[0] - height)
        left = min(round(bars.left * luma.shape[1]), luma.shape[1] - width)
        cropped = np.asarray(luma[top : top + height, left : left + width], np.uint8)
        return np.array(apply_display_matrix(cropped, frame.display_matrix), order="C")

    def _has_letterbox_aspect(self, image: av.VideoFrame) -> bool:
        return math.isclose(image.width / image.height, self._letterbox_aspect, rel_tol=0.01)

    def _crop_letterbox(self, image: av.VideoFrame) -> None:
        letterbox = self._letterbox
        if not any(letterbox) or not self._has_letterbox_aspect(image):
            return
        # Detection saw only a few frames, and something may appear in the bars between them.
        if has_content_in_bars(_extract_luma(image, THUMBNAIL_SIDE_PIXELS), letterbox):
            return
        # Even offsets keep the chroma planes and the fields aligned with the luma plane.
        image.crop_top = 2 * round(letterbox.top * image.height / 2)
        image.crop_bottom = 2 * round(letterbox.bottom * image.height / 2)
        image.crop_left = 2 * round(letterbox.left * image.width / 2)
        image.crop_right = 2 * round(letterbox.right * image.width / 2)
        image.apply_cropping(unaligned=True)


def _extract_luma(
    image: av.VideoFrame, max_side: int, shape: tuple[int, ...] | None = None
) -> LumaImage:
    """Return full-range luma, downscaled to `shape` or by an integer factor to fit `max_side`."""
    set_default_colorspace(image)
    factor = math.ceil(max(image.width, image.height) / max_side)
    height, width = shape or (max(1, image.height // factor), max(1, image.width // factor))
    luma = _scalers.luma[max_side].reformat(
        image,
        width,
        height,
        "gray",
        interpolation=Interpolation.AREA,
        dst_color_range=ColorRange.JPEG,
        threads=1,
    )
    return np.asarray(luma.to_ndarray(), np.uint8)


def set_default_colorspace(image: av.VideoFrame) -> None:
    """If `image` has no supported color matrix, set the one that players assume."""
    if image.colorspace not in SUPPORTED_COLORSPACES and not image.format.is_rgb:
        is_hd = min(image.width, image.height) > 576 or max(image.width, image.height) >= 1280
        if needs_tone_mapping(image.color_trc, image.color_primaries):
            image.colorspace = Colorspace.BT2020
        else:
            image.colorspace = Colorspace.ITU709 if is_hd else Colorspace.ITU601


def deinterlace_image(image: av.VideoFrame) -> av.VideoFrame:
    """Return `image` without its bottom field, if that was captured at another time."""
    if not image.interlaced_frame or image.height == 1:
        return image
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(image, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("field", "top"), graph.add("buffersink")).configure()
    graph.push(image)
    return cast(av.VideoFrame, graph.pull())


def apply_display_matrix(pixels: NDArray[np.uint8], matrix: bytes | None) -> NDArray[np.uint8]:
    """Return `pixels` under `matrix`: (x, y) → (ax + cy, bx + dy), rounded to the nearest 90°."""
    if matrix is None:
        return pixels
    a, b, _, c, d = struct.unpack_from("=5i", matrix)
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
