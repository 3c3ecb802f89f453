"""The clips' feature vectors, read from stores in a form that many trainings can share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import xxhash

from eventsift import InputError
from eventsift.detection.text_encoder import TextEncoder
from eventsift.detector.arrays import FloatArray, IntArray
from eventsift.detector.gram import STREAM_BLOCK_ROWS, compute_gram_matrix
from eventsift.detector.space import FeatureNormalizer, NormalizedRows
from eventsift.encoding.background import load_background, load_blank_vectors
from eventsift.encoding.codebook import EMBEDDING_VIEW
from eventsift.encoding.store.reader import Store, read_recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.pipeline.options import RuntimeOptions
from eventsift.pipeline.recipes import get_view_weights
from tools.common.cache import compute_digest, load_cached_array

MAX_SPAN_SIZE = 4000


@dataclass(frozen=True)
class Features:
    """One row per clip. That of an unreadable clip is zero, with a frame count of 0."""

    views: Mapping[str, FloatArray]
    frame_counts: IntArray
    durations_seconds: FloatArray
    view_weights: Mapping[str, float]
    # The recipe's background rows and blank vectors, in the basis of `views`.
    background: Mapping[str, FloatArray] = field(default_factory=dict)
    blank: Mapping[str, FloatArray] = field(default_factory=dict)
    cache_key: str = ""

    def select_views(self, names: Iterable[str]) -> Self:
        """Return these features with only the views `names`."""
        views = {name: self.views[name] for name in names}
        background = {name: rows for name, rows in self.background.items() if name in views}
        blank = {name: vector for name, vector in self.blank.items() if name in views}
        return replace(self, views=views, background=background, blank=blank)

    def normalize(self, rows: IntArray, *, center: bool = True) -> NormalizedRows:
        """Return all clips in the detector's feature space, which is fitted to `rows`."""
        normalizer = FeatureNormalizer.fit(
            self.views, rows, view_weights=self.view_weights, center=center
        )
        return NormalizedRows(normalizer, self.views)


def read_features(
    clips_by_store: Mapping[Path, Sequence[Path]],
    cache_directory: Path,
    max_span_size: int = MAX_SPAN_SIZE,
) -> Features:
    """Read each store's clips in turn, memory-mapped from `cache_directory`.

    Up to `max_span_size` clips are rotated into their span. That preserves all inner products, and
    makes many trainings affordable. The embedding stays comparable with text. The recipe's
    background rows and blank vectors are rotated with the clips.
    """
    lookups = [(store := Store(p), *find_records(store, c)) for p, c in clips_by_store.items()]
    records = [record for _, _, store_records in lookups for record in store_records]
    recipe = lookups[0][0].recipe
    frame_counts = np.array([record.frame_count for record in records])
    background, blank = load_background(recipe) or {}, load_blank_vectors(recipe) or {}
    clip_count, record_keys = len(records), list(map(get_record_key, records))
    cache_key = compute_digest(recipe.to_dict(), record_keys, max_span_size)

    def copy_view(name: str, extra_rows: FloatArray, is_rotated: bool, output: FloatArray) -> None:
        size, offset = recipe.view_sizes[name], 0
        vectors = np.zeros((len(output), size), np.float16) if is_rotated else output
        for store, indices, _ in lookups:
            readable = np.flatnonzero(frame_counts[offset : offset + len(indices)])
            for rows in np.array_split(readable, len(readable) // STREAM_BLOCK_ROWS + 1):
                vectors[offset + rows] = store.read_vectors(indices[rows], [name])[name]
            offset += len(indices)
        vectors[offset:] = extra_rows
        if is_rotated:
            output[:] = rotate_to_span(vectors)

    matrices = {}  # The rows of each are the clips, one blank vector, and the background.
    for name, size in recipe.view_sizes.items():
        extra_rows = np.vstack([blank.get(name, np.zeros(size)), *background.get(name, ())])
        is_rotated = clip_count <= max_span_size and name != EMBEDDING_VIEW
        checksum = xxhash.xxh3_64_hexdigest(extra_rows.tobytes())
        row_count = clip_count + len(extra_rows)
        matrices[name] = load_cached_array(
            cache_directory / f"{name}-{cache_key}-{checksum}.npy",
            (row_count, row_count if is_rotated else size),
            np.float16,
            partial(copy_view, name, extra_rows, is_rotated),
        )
    return Features(
        {name: matrix[:clip_count] for name, matrix in matrices.items()},
        frame_counts,
        np.array([record.duration_seconds or float(record.frame_count) for record in records]),
        get_view_weights(recipe),
        {name: matrices[name][clip_count + 1 :].astype(np.float32) for name in background},
        {name: matrices[name][clip_count].astype(np.float32) for name in blank},
        cache_key,
    )


def find_records(
    store: Store, clips: Sequence[Path]
) -> tuple[np.typing.NDArray[np.int64], list[VideoRecord]]:
    """Return the row index and the record of each of `clips` in `store`."""
    records = store.read_records()
    indices = {Path(r.name): index for index, r in enumerate(records) if r.is_whole_video}
    if missing := [clip for clip in clips if clip not in indices]:
        raise InputError(
            f"{store.path} lacks {len(missing)} of the {len(clips)} clips, such as {missing[0]}. "
            "Add them with `eventsift extract`."
        )
    return np.array([indices[clip] for clip in clips]), [records[indices[clip]] for clip in clips]


def get_record_key(record: VideoRecord) -> tuple[object, ...]:
    """Return what the vectors of `record` depend on, apart from the recipe."""
    sampling = record.fps, record.max_frames, record.exact
    return record.fingerprint, record.frame_count, record.precision, sampling


def rotate_to_span(rows: FloatArray) -> FloatArray:
    """Return the coordinates (n, n) of n `rows` in an orthonormal basis of their span."""
    eigenvalues, eigenvectors = np.linalg.eigh(compute_gram_matrix(rows).astype(np.float64))
    coordinates = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    coordinates[~rows.any(axis=1)] = 0  # A missing view must stay exactly zero.
    return np.asarray(coordinates, np.float16)


def embed_texts(texts: Sequence[str], store_path: Path) -> dict[str, FloatArray]:
    """Return each of `texts` as a unit vector in the embedding view of the store."""
    vectors = TextEncoder(read_recipe(store_path), RuntimeOptions()).encode(texts)
    return dict(zip(texts, vectors, strict=True))
