"""MKLLVA's segment vectors: one for each third of a clip, from one pass of the backbone."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from eventsift import FeatureExtractor, InputError
from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.selection import sample_indices
from eventsift.detector.space import FeatureNormalizer
from eventsift.encoding.filesystem import FileIdentity, FileStat
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.schema import VideoRecord, Views
from eventsift.encoding.store.writer import create_store, open_writer
from eventsift.extraction.sampling import Sampling
from eventsift.pipeline.options import RuntimeOptions
from eventsift.pipeline.segmentation import Segmentation, join_segments
from tools.common.cache import compute_digest
from tools.common.features import find_records, get_record_key
from tools.comparison.mkllva import SEGMENT_COUNT

FRAME_STEP_SECONDS = 0.001  # Short enough that each step has at most one frame.


@dataclass(frozen=True)
class Segments:
    store: Store
    row_indices: NDArray[np.int64]  # (clips, SEGMENT_COUNT); valid for the requested clips
    normalizer: FeatureNormalizer

    @classmethod
    def extract(
        cls,
        clip_store: Path,
        clips: Sequence[Path],
        labeled_rows: IntArray,
        test_rows: IntArray,
        cache_directory: Path,
        view_weights: Mapping[str, float],
    ) -> Self:
        """Extract the segments that the cache lacks, and center them on those of `labeled_rows`."""
        source, rows = Store(clip_store), np.union1d(labeled_rows, test_rows)
        _, records = find_records(source, [clips[row] for row in rows])
        path = cache_directory / f"segments-{compute_digest(source.recipe.to_dict())}.store"
        _extract_missing(path, source.recipe, records)
        store = Store(path)
        indices = {record.fingerprint: index for index, record in enumerate(store.read_records())}
        row_indices = np.zeros((len(clips), SEGMENT_COUNT), np.int64)
        row_indices[rows] = [[indices[key] for key in _compute_keys(record)] for record in records]
        labeled = row_indices[labeled_rows].ravel()
        max_count = DEFAULT_CONFIG.selection.max_normalizer_count
        sample = labeled[sample_indices(np.ones(len(labeled), bool), max_count)]
        views = store.read_vectors(sample)
        normalizer = FeatureNormalizer.fit(views, np.arange(len(sample)), view_weights=view_weights)
        return cls(store, row_indices, normalizer)

    def read_features(self, rows: IntArray) -> list[FloatArray]:
        """Return one matrix per segment index, with the normalized vectors of the clips `rows`."""
        columns = self.row_indices[rows].T
        return [self.normalizer.transform(self.store.read_vectors(column)) for column in columns]


def iter_segment_vectors(recipe: Recipe, records: Sequence[VideoRecord]) -> Iterator[list[Views]]:
    """Yield the segment vectors of each of `records`, from the frames of its whole-clip vectors."""
    runtime = RuntimeOptions()
    with (
        FeatureExtractor.from_recipe(recipe, runtime) as extractor,
        ThreadPoolExecutor(runtime.worker_count) as executor,
    ):
        extract = partial(_extract_clip, extractor)
        yield from executor.map(extract, records, buffersize=2 * runtime.worker_count)


def _extract_clip(extractor: FeatureExtractor, record: VideoRecord) -> list[Views]:
    sampling = Sampling(fps=record.fps, max_frames=record.max_frames, exact=record.exact)
    stream = extractor.extract_segments(record.name, Segmentation(sampling, FRAME_STEP_SECONDS))
    if not (frames := list(stream)):
        raise InputError(f"MKLLVA needs the video file {record.name}: {stream.error}")
    # A clip with fewer frames than segments repeats them.
    indices = np.sort(np.resize(range(len(frames)), max(len(frames), SEGMENT_COUNT)))
    groups = ([frames[i] for i in group] for group in np.array_split(indices, SEGMENT_COUNT))
    views = extractor.finalize([join_segments(0, group) for group in groups])
    return [{name: rows[index] for name, rows in views.items()} for index in range(SEGMENT_COUNT)]


def _compute_keys(record: VideoRecord) -> list[str]:
    return [compute_digest(get_record_key(record), i, SEGMENT_COUNT) for i in range(SEGMENT_COUNT)]


def _extract_missing(path: Path, recipe: Recipe, records: Sequence[VideoRecord]) -> None:
    create_store(path, recipe)
    with open_writer(path) as writer:
        stored_keys = {record.fingerprint for record in writer.records.values()}
        if not (missing := [r for r in records if not stored_keys.issuperset(_compute_keys(r))]):
            return
        vectors = iter_segment_vectors(recipe, missing)
        for record, segments in zip(tqdm(missing, "Segments", disable=None), vectors, strict=True):
            for key, views in zip(_compute_keys(record), segments, strict=True):
                identity = FileIdentity(FileStat(0, 0), key)
                writer.put(record._replace(row_id=None, identity=identity), views)
