"""Detect black bars around the image, and distinguish them from a dark scene."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Luma is from 0 to 255. Bars are black except for compression or tape noise.
MAX_BAR_MEAN = 10
LUMA_THRESHOLD = 28
MAX_BRIGHT_FRACTION = 0.02
# A bar ends at a straight edge: luma rises along this fraction of a line, within EDGE_LINE_COUNT.
MIN_EDGE_FRACTION = 0.4
EDGE_LINE_COUNT = 3
MIN_BAR_FRACTION = 0.015
# A portrait video fills 32% of a 16:9 frame.
MIN_IMAGE_FRACTION = 0.25
# Padding that an editor added is darker than a night scene.
MAX_PADDING_LUMA = 2

type LumaImage = NDArray[np.uint8]


class Letterbox(NamedTuple):
    """The thickness of each bar, as a fraction of the frame's height or width."""

    top: float = 0.0
    bottom: float = 0.0
    left: float = 0.0
    right: float = 0.0


def has_black_borders(luma: LumaImage) -> bool:
    """Return whether two opposite borders of `luma` are black, as a letterbox requires."""
    for lines in (luma, luma.T):
        depth = int(MIN_BAR_FRACTION * (len(lines) - 1))
        if _find_black_lines(lines[[depth, -1 - depth]]).all():
            return True
    return False


def detect_letterbox(max_luma: LumaImage) -> Letterbox:
    """Return the bars of `max_luma`, the per-pixel maximum over several frames of a video."""
    height, width = max_luma.shape
    rows, columns = _count_black_border_lines(max_luma), _count_black_border_lines(max_luma.T)
    top, bottom = _validate_bar_pair(max_luma[:, columns[0] : width - columns[1]], *rows)
    left, right = _validate_bar_pair(max_luma[rows[0] : height - rows[1]].T, *columns)
    image_area = (height - top - bottom) * (width - left - right)
    # A small bright rectangle may be a door or a window. The median is then the border's luma.
    if image_area < MIN_IMAGE_FRACTION * max_luma.size and np.median(max_luma) > MAX_PADDING_LUMA:
        return Letterbox()
    return Letterbox(top / height, bottom / height, left / width, right / width)


def has_content_in_bars(thumbnail: LumaImage, letterbox: Letterbox) -> bool:
    """Return whether `thumbnail`, a downscaled frame, is not black inside `letterbox`."""
    sides = (thumbnail, thumbnail[::-1], thumbnail.T, thumbnail.T[::-1])
    for lines, fraction in zip(sides, letterbox, strict=True):
        # The line next to the image is excluded, because the image bleeds into it.
        bar = lines[: max(0, math.floor(fraction * len(lines)) - 1)]
        if bar.size and (bar.max() > LUMA_THRESHOLD or bar.mean(axis=1).max() > MAX_BAR_MEAN):
            return True
    return False


def _find_black_lines(lines: LumaImage) -> NDArray[np.bool_]:
    is_black: NDArray[np.bool_] = (lines.mean(axis=1) <= MAX_BAR_MEAN) & (
        (lines > LUMA_THRESHOLD).mean(axis=1) <= MAX_BRIGHT_FRACTION
    )
    return is_black


def _count_black_border_lines(lines: LumaImage) -> tuple[int, int]:
    """Return the counts of leading and trailing black `lines`, or (0, 0) if all are black."""
    is_black = _find_black_lines(lines)
    return int(is_black.argmin()), int(is_black[::-1].argmin())


def _validate_bar_pair(lines: LumaImage, leading: int, trailing: int) -> tuple[int, int]:
    """Return how many of the `leading` and `trailing` black lines form a pair of bars."""
    min_thickness = min(leading, trailing)
    if min_thickness < MIN_BAR_FRACTION * len(lines):
        return 0, 0
    has_edges = [_has_edge(lines[leading - 1 :]), _has_edge(lines[::-1][trailing - 1 :])]
    if not all(has_edges) or max(leading, trailing) > 2 * min_thickness:
        # The thicker border may include a dark part of the image.
        leading = trailing = min_thickness if has_edges[leading > trailing] else 0
    if len(lines) - leading - trailing < MIN_IMAGE_FRACTION * len(lines):
        return 0, 0
    return leading, trailing


def _has_edge(lines: LumaImage) -> bool:
    """Return whether luma rises abruptly after the first of `lines`, unlike in a vignette."""
    increase = lines[1 : EDGE_LINE_COUNT + 1].astype(int) - lines[0]
    return bool((increase > LUMA_THRESHOLD).mean(axis=1).max() >= MIN_EDGE_FRACTION)
