"""Optical flow within a burst, without the camera's motion, sensor noise and cuts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

# Flow is in pixels per this time, whatever the frame rate.
UNIT_SECONDS = 1 / 15
# A dark burst is brightened until this quantile is white, by at most MAX_GAIN.
WHITE_QUANTILE = 0.99
MAX_GAIN = 4.0
# Farnebäck (2003). The window and the polynomial's neighborhood are in pixels.
WINDOW_SIDE = 5
COARSE_WINDOW_SIDE = 7
ITERATION_COUNT = 2
POLYNOMIAL_SIDE = 5
POLYNOMIAL_STD = 1.1
CAMERA_SAMPLE_STRIDE = 4
CAMERA_ITERATION_COUNT = 3
MIN_SQUARED_CAMERA_ERROR = 1e-4
# A change is noise up to this many levels of 255, or this multiple of the image's lower quartile
# of changes. Flow has its full weight from twice as much.
MIN_NOISE_LEVELS = 1.0
NOISE_QUARTILE_RATIO = 2.5
NOISE_WINDOW = (3, 3)
# Across a cut, flow leaves a mean error above this fraction of the image's standard deviation.
MIN_CUT_ERROR = 0.5

type FloatArray = NDArray[np.float32]


def compute_flows(
    images: Sequence[NDArray[np.uint8]], seconds: NDArray[np.float64]
) -> tuple[FloatArray, NDArray[np.float64]]:
    """Return the flow between consecutive luma `images`, which are displayed at `seconds`.

    The results are flows of shape (pair_count, height, width, 2), and each pair's duration. A pair
    that spans a cut is left out.
    """
    white = np.sort(images[0], axis=None)[int(WHITE_QUANTILE * images[0].size)]
    gain = min(MAX_GAIN, 255 / max(int(white), 1))
    luma, durations = np.array(images, np.float32) * np.float32(gain), np.diff(seconds)
    min_noise = MIN_NOISE_LEVELS * gain
    flows = np.array(list(map(_compute_flow, luma[:-1], luma[1:], strict=True)))
    is_continuous = np.zeros(len(flows), bool)
    for index, camera_flow in enumerate(_fit_camera_flows(flows)):
        first, second, flow = luma[index], luma[index + 1], flows[index]
        error = cv2.mean(_compute_warp_errors(first, second, flow))[0]
        contrast = cv2.meanStdDev(first)[1].item()
        is_continuous[index] = error <= MIN_CUT_ERROR * contrast + min_noise
        # Flow is arbitrary without texture, but such a region does not change either.
        changes = cv2.blur(_compute_warp_errors(first, second, camera_flow), NOISE_WINDOW)
        quartile = np.sort(changes[::2, ::2], axis=None)[changes.size // 16]
        noise = max(min_noise, NOISE_QUARTILE_RATIO * float(quartile))
        weights = (changes / noise - 1).clip(0, 1) * float(UNIT_SECONDS / durations[index])
        flow -= camera_flow
        flow *= cv2.merge([weights, weights])
    return flows[is_continuous], durations[is_continuous]


def _compute_flow(first: FloatArray, second: FloatArray) -> FloatArray:
    # OpenCV builds no pyramid for so small an image, and would miss fast motion.
    halves = cv2.pyrDown(first), cv2.pyrDown(second)
    coarse = _refine_flow(*halves, np.zeros((*halves[0].shape, 2), np.float32), COARSE_WINDOW_SIDE)
    return _refine_flow(first, second, cv2.resize(2 * coarse, first.shape[::-1]), WINDOW_SIDE)


def _refine_flow(
    first: NDArray[Any], second: NDArray[Any], flow: NDArray[Any], side: int
) -> FloatArray:
    refined = cv2.calcOpticalFlowFarneback(
        first,
        second,
        flow,
        pyr_scale=0.5,
        levels=0,
        winsize=side,
        iterations=ITERATION_COUNT,
        poly_n=POLYNOMIAL_SIDE,
        poly_sigma=POLYNOMIAL_STD,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return np.asarray(refined, np.float32)


def _fit_camera_flows(flows: FloatArray) -> FloatArray:
    """Return the affine flow that explains most of each of `flows`, by reweighted least squares."""
    basis = _get_affine_basis(*flows.shape[1:3])
    grid = slice(CAMERA_SAMPLE_STRIDE // 2, None, CAMERA_SAMPLE_STRIDE)
    inputs = basis[grid, grid].reshape(-1, 3)
    targets = flows[:, grid, grid].reshape(len(flows), -1, 2)
    residuals = targets - _compute_medians(targets)
    for _ in range(CAMERA_ITERATION_COUNT):
        errors = np.square(residuals[..., 0]) + np.square(residuals[..., 1])
        scales = _compute_medians(errors) + MIN_SQUARED_CAMERA_ERROR
        weighted = inputs.T * np.square(scales / (scales + errors))[:, None]
        coefficients = np.linalg.solve(weighted @ inputs, weighted @ targets)
        residuals = targets - inputs @ coefficients
    return np.asarray(basis.reshape(-1, 3) @ coefficients, np.float32).reshape(flows.shape)


def _compute_medians(values: FloatArray) -> FloatArray:
    """Return the upper medians along axis 1. `np.median` takes several times as long."""
    return np.sort(values, axis=1)[:, [values.shape[1] // 2]]


def _compute_warp_errors(first: FloatArray, second: FloatArray, flow: FloatArray) -> FloatArray:
    """Return the absolute difference of `first` from `second`, traced back along `flow`."""
    positions = flow + _get_pixel_positions(*first.shape)
    # What leaves the image keeps its value in `first`, and so has no error.
    warped = first.copy()
    cv2.remap(second, positions, None, cv2.INTER_LINEAR, warped, cv2.BORDER_TRANSPARENT)
    return np.abs(warped - first)


@lru_cache(maxsize=64)
def _get_pixel_positions(height: int, width: int) -> FloatArray:
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1, dtype=np.float32)


@lru_cache(maxsize=64)
def _get_affine_basis(height: int, width: int) -> FloatArray:
    positions = (_get_pixel_positions(height, width) + 0.5) / (width, height) - 0.5
    return np.dstack([positions, np.ones((height, width))]).astype(np.float32)
