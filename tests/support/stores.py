"""Reading stores, and generating synthetic ones."""

import numpy as np

from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.writer import create_store, open_writer
from eventsift.paths import resolve_location

RECIPE = load_bundled_recipe("vgg16")


def read_vlad_vectors(path):
    """Return the VLAD vectors of the store `path` by name, asserting that no row is duplicated."""
    store = Store(resolve_location(path))
    records = store.read_records()
    assert len({(record.name, record.interval) for record in records}) == len(records)
    return {
        record.name: store.read_vectors(np.array([row_index]))["vlad"][0].astype(np.float32)
        for row_index, record in enumerate(records)
        if record.frame_count
    }


def assert_same_vectors(first, second):
    """Assert that the stores `first` and `second` have equal vectors and segment counts."""
    assert len({Store(resolve_location(path)).count_segments() for path in (first, second)}) == 1
    first, second = read_vlad_vectors(first), read_vlad_vectors(second)
    assert len(first) == len(second) > 0
    for first_name, second_name in zip(sorted(first), sorted(second), strict=True):
        assert first[first_name] @ second[second_name] > 0.998


def zero_vector_block(store, video):
    """Overwrite 4 KiB of the stored VLAD vector of `video` with zeros."""
    block = read_vlad_vectors(store)[video].astype(np.float16).tobytes()[4096:8192]
    for path in store.glob("data/*"):
        if block in (content := path.read_bytes()):
            path.write_bytes(content.replace(block, bytes(len(block))))


def make_random_views(rng, *, group_id=None, recipe=RECIPE):
    """Return unit vectors of `recipe`. Those with the same `group_id` are similar."""
    views = {}
    for name, size in recipe.view_sizes.items():
        vector = rng.standard_normal(size, np.float32)
        if group_id is not None:
            group_rng = np.random.default_rng([group_id, size])
            vector += 0.5 * group_rng.standard_normal(size, np.float32)
        views[name] = (vector / np.linalg.norm(vector)).astype(np.float16)
    return views


def make_synthetic_store(path, group_ids, *, root="/collection/", recipe=RECIPE, seed=0):
    """Create a store with a row for each relative path in `group_ids`, and no video file."""
    rng = np.random.default_rng(seed)
    create_store(resolve_location(path), recipe)
    with open_writer(resolve_location(path)) as writer:
        for name, group_id in group_ids.items():
            record = VideoRecord(
                root, name, FileIdentity(FileStat(0, 0), root + name), frame_count=8
            )
            writer.put(record, make_random_views(rng, group_id=group_id, recipe=recipe))
    return path


def make_event_layout(count, *events):
    """Return group IDs by path: `count` videos for each event, and twice as many of background."""
    group_ids = {f"{event}/{n}.mp4": i for i, event in enumerate(events) for n in range(count)}
    return group_ids | {f"background/{n}.mp4": None for n in range(2 * count)}
