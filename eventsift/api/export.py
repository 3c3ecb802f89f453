"""`export`: a store's vectors as a NumPy archive."""

from pathlib import Path
from threading import Event

import numpy as np

from eventsift.arguments import check_arguments
from eventsift.detector.gram import to_float32
from eventsift.encoding.store.reader import retry_after_corruption
from eventsift.encoding.store.segments import get_segment_view_sizes
from eventsift.formats.archive import ArchiveWriter, is_exported_archive, open_archive
from eventsift.formats.matrices import FEATURES_KEY, MORE_VIEWS_KEY, NAMES_KEY
from eventsift.output_files import check_output_path
from eventsift.paths import StrPath
from eventsift.progress import Monitor, ProgressOption
from eventsift.sources.discovery import load_feature_set
from eventsift.sources.feature_set import BLOCK_ROWS, FeatureSet


@check_arguments
@retry_after_corruption
def export(
    store: StrPath | FeatureSet,
    *,
    out: StrPath,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Path:
    """Write a store's vectors to a `.npz` file, which `train` and `score` accept as a source.

    Args:
        store: A feature store, or the result of `open_store`.
        out: The file to write. It has the arrays `video` (names), `features` (float32 VLAD
            vectors, or X-CLIP's embeddings), one for each other view, and `more_views`, which
            lists those. Segments have `segment_video` (an index into `video`),
            `segment_start_seconds`, `segment_end_seconds`, and `segment_` + each view's name.
        progress, cancel: As in `extract`.

    Returns:
        The absolute path of `out`.
    """
    path = check_output_path(out, kind="an archive", can_replace=is_exported_archive)
    features, monitor = load_feature_set(store), Monitor(progress, cancel)
    (_, main_view), *other_views = features.get_views().items()
    views = {FEATURES_KEY: main_view} | dict(other_views)
    blocks = np.split(np.arange(len(features)), range(BLOCK_ROWS, len(features), BLOCK_ROWS))
    with open_archive(path) as archive:
        archive.write_array(NAMES_KEY, np.array(features.names, str))
        archive.write_array(MORE_VIEWS_KEY, np.array([k for k in views if k != FEATURES_KEY], str))
        for key, view in views.items():
            with (
                monitor.track(f"Exporting {key}", "videos") as update_progress,
                archive.open_matrix(key, view.shape, "<f4") as write_rows,
            ):
                for indices in blocks:
                    write_rows(view[indices])
                    update_progress(int(indices[-1]) + 1, len(features))
        _export_segments(features, archive, monitor)
    return path


def _export_segments(features: FeatureSet, archive: ArchiveWriter, monitor: Monitor) -> None:
    if not (indices := features.find_segmented()):
        return
    chunks = features.iter_segment_chunks(indices)
    rows = [np.array([np.full(len(s), i), s.start_seconds, s.end_seconds]) for i, s in chunks]
    videos, starts, ends = np.hstack(rows)
    archive.write_array("segment_video", videos.astype(np.int64))
    archive.write_array("segment_start_seconds", starts)
    archive.write_array("segment_end_seconds", ends)
    for name, size in get_segment_view_sizes(features.recipe).items():
        with (
            monitor.track(f"Exporting segment_{name}", "chunks") as update_progress,
            archive.open_matrix(f"segment_{name}", (len(videos), size), "<f4") as write_rows,
        ):
            for completed, (_, segments) in enumerate(features.iter_segment_chunks(indices), 1):
                write_rows(to_float32(segments.views[name]))
                update_progress(completed, len(rows))
