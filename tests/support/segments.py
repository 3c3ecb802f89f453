"""Synthetic features of videos that show events at known times."""

import numpy as np

from eventsift import Features
from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import (
    SEGMENT_SECONDS,
    Segments,
    get_segment_key,
    get_segment_view_sizes,
)
from eventsift.encoding.store.writer import create_store, open_writer
from tests.support.stores import RECIPE

SCENE_SEGMENTS = 4
LATENT_SIZE = 64
_BASES = {
    name: np.random.default_rng(size).standard_normal((LATENT_SIZE, size), np.float32)
    for name, size in RECIPE.view_sizes.items()
}


def get_event_direction(view_name):
    """Return the vector that the event adds to the view `view_name`."""
    return _BASES[view_name][0]


def make_features(rng, duration_seconds, intervals=()):
    """Return the features of a video of changing scenes, with the event in `intervals`."""
    starts = np.arange(0, duration_seconds, SEGMENT_SECONDS)
    scenes = rng.standard_normal((len(starts) // SCENE_SEGMENTS + 1, LATENT_SIZE), np.float32)
    latents = np.repeat(scenes, SCENE_SEGMENTS, axis=0)[: len(starts)]
    latents += 0.5 * rng.standard_normal(latents.shape, np.float32)
    for start, end in intervals:
        latents[(starts >= start) & (starts < end), 0] += 12
    views = {name: latents.mean(axis=0) @ basis for name, basis in _BASES.items()}
    views = {name: (x / np.linalg.norm(x)).astype(np.float16) for name, x in views.items()}
    segment_views = {name: latents @ _BASES[name] for name in get_segment_view_sizes(RECIPE)}
    segments = Segments.from_vectors(starts, starts + SEGMENT_SECONDS, segment_views)
    record = VideoRecord("", "", duration_seconds=duration_seconds, frame_count=duration_seconds)
    return Features(views, RECIPE, record, segments)


def write_store(path, features_by_name, root="/collection/"):
    """Create a store of `features_by_name`, with no video files."""
    create_store(path, RECIPE)
    with open_writer(path) as writer:
        for name, features in features_by_name.items():
            identity = FileIdentity(FileStat(0, 0), root + name)
            record = features.record._replace(root=root, relative_path=name, identity=identity)
            if features.segments:
                writer.put_segments(get_segment_key(record), 0, 1, features.segments)
            writer.put(record, features.views)
    return path
