"""Shortens the suite: slow files start first, and VGG-16 is loaded and run once for each input."""

from functools import cache
from pathlib import Path

import pytest

TESTS_DIRECTORY = Path(__file__).parent
# `make test` distributes files in this order, so that neither process ends with a long one.
SLOW_DIRECTORIES = ("integration", "eventsift/api", "eventsift/report", "eventsift/web", "tools")
SLOWEST_FILE = "integration/test_ray.py"


def is_under(path, *prefixes):
    return any(path.is_relative_to(TESTS_DIRECTORY / prefix) for prefix in prefixes)


def pytest_collection_modifyitems(items):
    @cache
    def get_priority(path):
        return is_under(path, SLOWEST_FILE), is_under(path, *SLOW_DIRECTORIES)

    items.sort(key=lambda item: get_priority(item.path), reverse=True)


@cache
def get_memoized_vgg_factory():
    """Return a replacement for `create_int8_vgg`, whose one network caches each frame's output."""
    import torch
    import xxhash

    from eventsift.extraction.backbones.base import BackboneOutput
    from eventsift.extraction.backbones.loading import create_int8_vgg

    networks, maps_by_frame = [], {}

    def compute_maps(frame):
        key = frame.shape, xxhash.xxh3_128_digest(frame.numpy().tobytes())
        if key not in maps_by_frame:
            maps_by_frame[key] = networks[0](frame[None]).feature_maps
        return maps_by_frame[key]

    def create_memoized_vgg(weights, ranges):
        # Only the default weights have activation ranges, so the arguments never differ.
        if not networks:
            networks.append(create_int8_vgg(weights, ranges))
        return lambda frames, _group_ids=None: BackboneOutput(
            torch.cat(list(map(compute_maps, frames)))
        )

    return create_memoized_vgg


@pytest.fixture(scope="module", autouse=True)
def memoize_vgg(request):
    """Memoize VGG-16 in this process. Subprocesses and the backbones' tests are unaffected."""
    with pytest.MonkeyPatch.context() as patch:
        if is_under(request.path, *SLOW_DIRECTORIES):
            target = "eventsift.extraction.backbones.loading.create_int8_vgg"
            patch.setattr(target, get_memoized_vgg_factory())
        yield
