"""Copying rows from other stores into a store."""

from collections.abc import Sequence

from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.schema import VideoRecord
from eventsift.encoding.store.segments import get_segment_key
from eventsift.pipeline.store_index import StoreIndex
from eventsift.progress import Monitor
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.video_ref import VideoRef


def copy_rows(
    videos: Sequence[VideoRef], index: StoreIndex, monitor: Monitor
) -> tuple[int, list[VideoRecord]]:
    """Copy the rows of `videos` that take priority over those of `index`.

    Return the number of copied rows with vectors, and each video's resulting row.
    """

    def get_priority(record: VideoRecord, has_segments: bool) -> tuple[object, ...]:
        return *record.merge_priority, index.is_final(record), has_segments

    selected = []
    for video in videos:
        incoming, local = video.stored.record, index.get_record(video)
        if local is None or get_priority(
            local, index.writer.has_segments(get_segment_key(local))
        ) < get_priority(incoming, video.stored.has_segments):
            if incoming.frame_count:
                selected.append(video)
            else:
                index.put(video, incoming, None, detect_move=False)
    with monitor.track("Copying", "videos") as update_progress:
        completed = 0
        for indices, block in FeatureSet(selected).iter_blocks():
            # The videos of a block are from one store. Their segments are committed first.
            members = [selected[offset] for offset in indices]
            if isinstance(store := members[0].stored.store, Store):
                index.writer.copy_segments(store, [video.stored.record for video in members])
            for row, video in enumerate(members):
                views = {name: matrix[row] for name, matrix in block.items()}
                index.put(video, video.stored.record, views, detect_move=False)
            completed += len(indices)
            update_progress(completed, len(selected))
    return len(selected), [index.get_record(video) or video.stored.record for video in videos]
