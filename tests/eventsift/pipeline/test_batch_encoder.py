from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from eventsift.encoding.encoder import Encoder
from eventsift.encoding.motion import MOTION_SIZE, finalize_motion
from eventsift.encoding.store.segments import quantize_rows
from eventsift.extraction.backbones.base import BackboneOutput
from eventsift.extraction.backbones.loading import LoadedBackbone
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.frames import Frame
from eventsift.extraction.workers import pool as pool_module
from eventsift.extraction.workers.frame_batches import iter_batches
from eventsift.pipeline.batch_encoder import (
    BatchEncoder,
    _FinalizeRequest,
    finalize_serialized,
)
from tests.encoding.descriptors import make_codebook

RNG = np.random.default_rng(0)
CODEBOOK = replace(make_codebook(RNG, size=12), embedding_size=12)
RECIPE = SimpleNamespace(
    codebook=CODEBOOK, view_sizes=CODEBOOK.view_sizes | {"motion": MOTION_SIZE}
)


def compute_features(frames, _group_ids=None):
    feature_maps = frames.float().view(len(frames), 4, 2, 12)
    return BackboneOutput(feature_maps, feature_maps[:, 0, 0])


@pytest.fixture(scope="module", params=[None, 16], ids=["separate", "merged"])
def encoder(request):
    options = {"precision": "float32", "batch_size": 3, "merged_batch_size": request.param}
    backbone = LoadedBackbone(compute_features, "", device=torch.device("cpu"), **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool_module, "load_backbone", lambda _: backbone)
        with pool_module.WorkerPool(BackboneOptions(device="cpu"), 1) as pool:
            yield BatchEncoder(RECIPE, pool)


def make_video(frame_count):
    """Return frames of which some repeat, and some lack motion."""
    pixels = RNG.integers(0, 256, (frame_count, 4, 8, 3), np.uint8)
    motion = RNG.standard_normal((frame_count, MOTION_SIZE), np.float32)
    return [
        Frame(pixels[index - (index % 3 == 2)], index, motion[index] if index % 4 else None)
        for index in range(frame_count)
    ]


def get_parts(encoder, frames):
    return [
        part for _, part in encoder.iter_parts(iter_batches(frames, encoder.pool.batch_options))
    ]


def assert_views_of(frames, views):
    reference = Encoder(CODEBOOK)
    output = compute_features(torch.from_numpy(np.stack([frame.pixels for frame in frames])))
    expected = reference.finalize(reference.accumulate(*output))
    motions = (frame.motion for frame in frames if frame.motion is not None)
    expected["motion"] = finalize_motion(sum(motions, np.zeros(MOTION_SIZE, np.float32)))
    assert list(views) == list(expected)
    for name, view in expected.items():
        np.testing.assert_allclose(views[name], view, atol=1e-3, err_msg=name)


def test_finalize_matches_reference_for_concurrent_videos(encoder):
    def check_video(frames):
        parts = get_parts(encoder, frames)
        video = [encoder.sum_parts(parts[:2]), *parts[2:]]
        matrices, codes = encoder.finalize([video, parts[-2:]], [parts[-2:]])
        assert_views_of(frames, {name: rows[0] for name, rows in matrices.items()})
        assert_views_of(frames[-2:], {name: rows[1] for name, rows in matrices.items()})
        assert list(codes) == list(matrices)[1:]
        for name, rows in codes.items():
            np.testing.assert_allclose(rows, quantize_rows(matrices[name][1:]), atol=1)

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(check_video, [make_video(count) for count in range(1, 9)]))


def test_merged_finalization_equals_separate_finalization(encoder):
    videos = [get_parts(encoder, make_video(count)) for count in (4, 5, 3)]
    requests = [_FinalizeRequest([v, v[1:]][:i], [v[:2], v[2:]][i:]) for i, v in enumerate(videos)]
    for request, merged in zip(requests, encoder._kernels.finalize(requests, 16), strict=True):
        (separate,) = encoder._kernels.finalize([request], 16)
        torch.testing.assert_close(merged, separate, atol=1e-3, rtol=0)


def test_finalize_serialized_joins_chunks(encoder):
    frames = make_video(7)
    contents = [encoder.serialize(get_parts(encoder, chunk)) for chunk in (frames[:4], frames[4:])]
    assert_views_of(frames, finalize_serialized(contents, RECIPE))
