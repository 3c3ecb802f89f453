import numpy as np
import pytest
import torch
from PIL import Image

import eventsift
from eventsift.encoding.codebook_training import MIN_VIDEOS
from eventsift.extraction.backbones import loading
from eventsift.extraction.backbones.base import BackboneOutput
from tests.support.clips import write_clip
from tests.support.stores import RECIPE, read_vlad_vectors


def write_noise_clip(path, seed):
    """Write three frames of upscaled noise, whose resolution depends on `seed`."""
    rng = np.random.default_rng(seed)
    noise = rng.integers(0, 256, (3, *rng.integers(2, 40, 2), 3), np.uint8)
    frames = [np.asarray(Image.fromarray(frame).resize((96, 96), seed % 4)) for frame in noise]
    write_clip(path, frames, fps=1)


def compute_random_features(frames, _group_ids):
    """Return maps of VGG-16's shape that depend on the frame, at a fraction of its cost."""
    rngs = [np.random.default_rng(frame.sum().item()) for frame in frames]
    maps = [rng.random((7, 7, 512), np.float32) + rng.random(512, np.float32) for rng in rngs]
    return BackboneOutput(torch.from_numpy(np.array(maps)))


def test_fitted_codebook_is_stored_and_not_merged_with_bundled(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "create_int8_vgg", lambda *_: compute_random_features)
    videos = tmp_path / "videos"
    for seed in range(MIN_VIDEOS + 20):
        write_noise_clip(videos / f"{seed}.mp4", seed)
    codebook = eventsift.codebook(videos, out=tmp_path / "codebook")
    eventsift.extract(videos / "0.mp4", out=tmp_path / "s", codebook=codebook, motion=False)
    eventsift.extract(videos / "1.mp4", out=tmp_path / "s")
    recipe = eventsift.info(tmp_path / "s").recipe
    assert recipe == eventsift.info(codebook).recipe
    assert recipe["codebook"] != RECIPE.codebook.fingerprint
    assert [len(vector) for vector in read_vlad_vectors(tmp_path / "s").values()] == [65_536] * 2

    eventsift.extract(videos / "0.mp4", out=tmp_path / "bundled")
    with pytest.raises(eventsift.FormatError, match="different recipes"):
        eventsift.merge([tmp_path / "s", tmp_path / "bundled"], out=tmp_path / "both")
