from dataclasses import replace

import numpy as np
import pytest

from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.errors import InputError
from eventsift.extraction.backbones import loading
from eventsift.extraction.errors import NetworkError
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers import pool
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import RuntimeOptions
from tests.support.clips import write_clip


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return str(write_clip(tmp_path_factory.mktemp("clips") / "a.mp4", seconds=3))


def extract_chunk(clip, backbone="vgg16", *, workers=1):
    with FeatureExtractor(backbone, device="cpu", workers=workers) as extractor:
        return extractor.extract_chunk(clip, Sampling())[:2]


@pytest.mark.parametrize("backbone", ["vgg16", "dinov2"])
def test_extract_chunk_is_independent_of_workers_and_batch_size(clip, backbone, monkeypatch):
    if backbone == "dinov2":
        pytest.importorskip("timm")
    serial_record, serial_views = extract_chunk(clip, backbone)
    monkeypatch.setattr(loading, "CPU_BATCH_SIZE", 1)
    parallel_record, parallel_views = extract_chunk(clip, backbone, workers=2)
    assert serial_record.frame_count == parallel_record.frame_count == 3
    sizes = {name: len(view) for name, view in serial_views.items()}
    assert sizes == load_bundled_recipe(backbone).add_motion().view_sizes
    for name, view in serial_views.items():
        assert view.astype(np.float64) @ parallel_views[name] == pytest.approx(1, abs=0.002)


def test_extract_chunk_reports_cause_of_unreadable_file(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"no video")
    record, views = extract_chunk(str(tmp_path / "a.mp4"))
    assert (record.status, views) == ("failed", None)
    assert record.error


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"weights_fingerprint": "0" * 16}, "other network weights"),
        ({"preprocessing_version": 0}, "version 0"),
    ],
)
def test_extract_rejects_incompatible_recipe(clip, change, cause):
    recipe = replace(load_bundled_recipe("vgg16"), **change)
    with pytest.raises(InputError, match=cause):
        FeatureExtractor.from_recipe(recipe, RuntimeOptions(workers=1)).extract(clip)


def test_extract_chunk_rejects_non_finite_backbone_output(clip, monkeypatch):
    def load_overflowing_backbone(options):
        backbone = loading.load_backbone(options)
        return replace(
            backbone,
            compute_features=lambda *f: backbone.compute_features(*f).map_tensors(
                lambda t: t * np.inf
            ),
        )

    monkeypatch.setattr(pool, "load_backbone", load_overflowing_backbone)
    with pytest.raises(NetworkError, match="not finite"):
        extract_chunk(clip)
