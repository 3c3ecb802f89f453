import gc
from types import FunctionType

import pytest
from joblib import cpu_count

import eventsift
from eventsift.extraction.backbones.loading import LoadedBackbone
from eventsift.pipeline.options import RuntimeOptions
from tests.support.clips import write_clip


def count_backbone_objects():
    """Count the loaded backbones, and the closures that own an ncnn network."""
    return sum(
        type(item) is LoadedBackbone
        or (type(item) is FunctionType and item.__qualname__.startswith("create_ncnn_vgg.<"))
        for item in gc.get_objects()
    )


def test_extract_frees_backbone_without_garbage_collection(tmp_path):
    write_clip(tmp_path / "videos/a.mp4", seconds=0.1)
    (tmp_path / "videos/unreadable.mp4").write_bytes(b"no video")
    gc.collect()
    gc.disable()
    try:
        initial_count = count_backbone_objects()
        # On x86, float32 always runs in ncnn.
        options = {"precision": "float32", "device": "cpu", "workers": 1}
        eventsift.extract(tmp_path / "videos", out=tmp_path / "store", **options)
        assert count_backbone_objects() == initial_count
    finally:
        gc.enable()


@pytest.mark.parametrize(("requested", "expected"), [(1, 1), (10_000, 2 * cpu_count())])
def test_worker_count_is_limited_by_core_count(caplog, requested, expected):
    assert RuntimeOptions(workers=requested).worker_count == expected
    warning = f"workers is {requested}; using this machine's limit of {expected}"
    assert (warning in caplog.text) == (requested != expected)
