import numpy as np
import pytest
from PIL import Image

from eventsift.extraction.change_detection import ChangeDetector

RNG = np.random.default_rng(0)
SCENE = np.kron(RNG.integers(70, 190, (9, 16, 3)), np.ones((80, 80, 1))).astype(np.float32)


def capture_frame(scene, noise_std=4):
    """Return the 720p `scene` with sensor noise, at the size of VGG-16's input."""
    noisy = scene + noise_std * RNG.standard_normal((720, 1280, 1), np.float32)
    image = Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
    return np.asarray(image.resize((288, 160), Image.Resampling.BILINEAR))


def detect_changes(frames):
    return list(map(ChangeDetector().has_changed, frames))


def test_has_changed_ignores_sensor_noise():
    assert detect_changes(capture_frame(SCENE) for _ in range(4)) == [True, False, False, False]


@pytest.mark.parametrize("gain", [1, 0.1])
@pytest.mark.parametrize("left", [0, 601, 603, 1272])
def test_has_changed_detects_small_figure_and_its_exit(left, gain):
    event = SCENE.copy()
    event[300:320, left : left + 8] -= 40
    frames = (capture_frame(gain * scene, 4 * gain) for scene in (SCENE, event, SCENE))
    assert detect_changes(frames) == [True, True, True]


def test_has_changed_accumulates_slow_drift():
    frame = capture_frame(SCENE)
    changes = detect_changes(frame + level for level in range(11))
    assert np.flatnonzero(changes).tolist() == [0, 5, 10]


def test_has_changed_handles_uniform_tiny_and_resized_frames():
    frames = [np.zeros((side, side, 3), np.uint8) for side in (1, 1, 4, 4)]
    assert detect_changes([*frames, frames[-1] + 1]) == [True, False, True, False, True]
