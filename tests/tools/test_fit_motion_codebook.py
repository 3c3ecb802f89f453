import numpy as np
import safetensors.numpy

from eventsift.extraction.motion.descriptors import mirror_descriptors
from eventsift.extraction.motion.statistics import MotionCodebook
from tests.extraction.test_motion import draw_scene
from tests.support.clips import write_clip
from tools import fit_motion_codebook


def test_fitted_codebook_is_mirror_invariant(tmp_path, monkeypatch):
    monkeypatch.setattr(fit_motion_codebook, "SAMPLE_SIZE", 3000)
    path = write_clip(tmp_path / "videos/clip.mp4", draw_scene(seconds=3), fps=15)
    fit_motion_codebook.main([str(path.parent), "--out", str(tmp_path / "codebook")])
    codebook = MotionCodebook(**safetensors.numpy.load_file(tmp_path / "codebook"))
    descriptors, weights = fit_motion_codebook.read_descriptors(path)[0]
    direct = codebook.sum_residuals(descriptors, weights)
    mirrored = codebook.sum_residuals(mirror_descriptors(descriptors), weights)
    assert np.linalg.norm(direct - mirrored) < 0.01 * np.linalg.norm(direct)
