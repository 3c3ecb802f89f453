import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch

from eventsift.extraction.backbones.base import BackboneOutput
from eventsift.extraction.backbones.loading import LoadedBackbone
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.errors import UnreadableVideoError
from eventsift.extraction.frames import Frame
from eventsift.extraction.sampling import Sampling
from eventsift.extraction.workers import pool as pool_module
from eventsift.extraction.workers.frame_batches import iter_batches
from eventsift.extraction.workers.pool import WorkerPool
from tests.support.clips import write_clip
from tests.support.commands import wait_until


@pytest.fixture(autouse=True)
def batches(monkeypatch):
    """Simulate two GPUs, and record the device and shape of each batch."""
    recorded = []

    def load_backbone(options):
        def compute_features(frames, _group_ids):
            recorded.append((options.device, tuple(frames.shape)))
            return BackboneOutput(frames.float())

        cpu = torch.device("cpu")
        return LoadedBackbone(compute_features, "", device=cpu, precision="float32", batch_size=2)

    monkeypatch.setattr(pool_module, "load_backbone", load_backbone)
    monkeypatch.setattr(pool_module, "resolve_devices", lambda _: ["cuda:0", "cuda:1"])
    return recorded


@pytest.fixture
def pool():
    with WorkerPool(BackboneOptions(), 2) as pool:
        yield pool


def make_frames(values, side=2):
    return [Frame(np.full((side, side, 3), value, np.uint8), i) for i, value in enumerate(values)]


def get_values(times, output):
    return list(zip(times, output.feature_maps[:, 0, 0, 0].tolist(), strict=True))


def map_values(pool, frames):
    return [pair for pairs in pool.map_features(frames, get_values) for pair in pairs]


def test_map_features_alternates_devices(pool, batches):
    for _ in range(3):
        map_values(pool, make_frames([0]))
    assert [device for device, _ in batches] == ["cuda:0", "cuda:1", "cuda:0"]


def test_map_features_skips_inference_for_repeated_frames(pool, batches):
    values = [1, 1, 2, 2, 3]
    frames = [*make_frames(values), make_frames([4], side=3)[0]]
    assert map_values(pool, frames) == [*enumerate(values), (0, 4)]
    assert sorted(shape[:2] for _, shape in batches) == [(1, 2), (1, 3), (2, 2)]
    assert pool.frame_count == 6


def test_map_batches_keeps_order_of_concurrent_batches(pool):
    second_is_done = threading.Event()

    def get_first_value(output, _):
        if (value := output.feature_maps[0, 0, 0, 0].item()) == 0:
            assert second_is_done.wait(timeout=30)
        second_is_done.set()
        return [value]

    batches = iter_batches(make_frames(range(4)), pool.batch_options)
    assert [value for _, value, _ in pool.map_batches(batches, get_first_value)] == [0, 2]


def test_map_features_limits_read_ahead(pool):
    frames = iter(make_frames(range(100)))
    next(pool.map_features(frames, get_values))
    assert len(list(frames)) > 85


def test_map_features_is_thread_safe(pool):
    videos = [range(start, start + 15) for start in range(8)]
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lambda values: map_values(pool, make_frames(values)), videos))
    assert results == [list(enumerate(values)) for values in videos]
    assert pool.frame_count == 8 * 15


def test_map_features_yields_all_frames_before_decoder_error(pool):
    def iter_frames():
        yield from make_frames(range(5))
        raise UnreadableVideoError("crashed")

    pairs = []
    with pytest.raises(UnreadableVideoError, match="crashed"):
        for batch_pairs in pool.map_features(iter_frames(), get_values):
            pairs += batch_pairs
    assert pairs == list(enumerate(range(5)))


def test_map_features_raises_after_close(pool):
    pool.close()
    with pytest.raises(RuntimeError, match="after shutdown"):
        map_values(pool, make_frames([0]))


def test_compute_threads_do_not_change_torch_thread_count(pool):
    def get_default_thread_count():
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(torch.get_num_threads).result()

    expected = torch.get_num_threads(), get_default_thread_count()
    batches = iter_batches(make_frames([0]), pool.batch_options)
    ((_, thread_count, _),) = pool.map_batches(batches, lambda *_: [torch.get_num_threads()])
    assert thread_count == 1
    assert (torch.get_num_threads(), get_default_thread_count()) == expected


def test_unreferenced_pool_terminates_decoders():
    earlier = set(psutil.Process().children())
    pool = WorkerPool(BackboneOptions(), 1)
    map_values(pool, make_frames([0]))
    (process,) = set(psutil.Process().children()) - earlier
    del pool
    wait_until(lambda: not process.is_running())


@pytest.mark.parametrize(
    ("backbone", "shape"), [("vgg16", (192, 256)), ("dinov2", (168, 224)), ("siglip", (224, 224))]
)
def test_open_video_resizes_frames_for_backbone(tmp_path, backbone, shape):
    video_path = write_clip(tmp_path / "a.mp4", seconds=1)
    with (
        WorkerPool(BackboneOptions(backbone=backbone), 1) as pool,
        pool.open_video(video_path, Sampling()) as stream,
    ):
        assert [frame.pixels.shape[:2] for frame in stream] == [shape]
