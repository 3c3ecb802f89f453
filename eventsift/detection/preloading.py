"""Reading the vectors and segments of stored videos into memory, for repeated use."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from eventsift.encoding.store.segments import SEGMENT_SECONDS, get_segment_view_sizes
from eventsift.progress import Monitor
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.features import Features
from eventsift.sources.memory_store import MemoryStore
from eventsift.sources.video_ref import StoredRow, VideoRef


def preload_videos(videos: Sequence[VideoRef], max_bytes: int, monitor: Monitor) -> list[VideoRef]:
    """Return `videos`, which must have vectors, with as many rows in memory as fit `max_bytes`.

    The other videos keep their rows. `monitor` reports the progress.
    """
    indices_by_store = defaultdict(list)
    for index, video in enumerate(videos):
        if not isinstance(store := video.stored.store, MemoryStore):
            if (max_bytes := max_bytes - _estimate_bytes(video.stored)) < 0:
                break
            indices_by_store[store].append(index)
    loaded, completed = list(videos), 0
    total = sum(map(len, indices_by_store.values()))
    with monitor.track("Loading", "videos") as update_progress:
        for indices in indices_by_store.values():
            features, views = FeatureSet([videos[index] for index in indices]), {}
            for offsets, block in features.iter_blocks():
                for row, offset in enumerate(offsets.tolist()):
                    views[offset] = {name: matrix[row] for name, matrix in block.items()}
                monitor.raise_if_cancelled()
            segments = {}
            for offset, video_segments in features.iter_segments(features.find_segmented()):
                segments[offset] = video_segments
                update_progress(completed + len(segments), total)
            memory = MemoryStore(
                {
                    name: Features(views[i], features.recipe, features.records[i], segments.get(i))
                    for i, name in enumerate(features.names)
                }
            )
            for offset, (index, record) in enumerate(zip(indices, features.records, strict=True)):
                loaded[index] = videos[index]._replace(row=StoredRow(memory, offset, record))
            update_progress(completed := completed + len(indices), total)
    return loaded


def _estimate_bytes(row: StoredRow) -> int:
    recipe = row.store.recipe
    segment_count = int((row.record.duration_seconds or 0) / SEGMENT_SECONDS + 1) * row.has_segments
    vector_bytes = np.float16().nbytes * sum(recipe.view_sizes.values())
    return vector_bytes + segment_count * sum(get_segment_view_sizes(recipe).values())
