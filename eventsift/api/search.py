"""`search`: the videos of a store that best match a description or example clips."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from eventsift.arguments import check_arguments
from eventsift.detection.retrieval import (
    Match,
    create_example_query,
    create_text_query,
    find_matches,
)
from eventsift.detection.text_encoder import TextEncoder, has_words
from eventsift.encoding.store.reader import retry_after_corruption
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import Precision
from eventsift.labels.table_format import write_positive_labels
from eventsift.output_files import check_output_path, open_atomic
from eventsift.paths import Paths, StrPath, resolve_location, resolve_path, to_list
from eventsift.pipeline.cache_store import CacheStore, open_cache_store
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import RuntimeOptions, SamplingOptions, find_most_common_sampling
from eventsift.pipeline.store_index import stat_video
from eventsift.progress import Monitor, ProgressOption
from eventsift.sources.discovery import find_videos, load_feature_set
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.video_ref import VideoRef


@dataclass(frozen=True)
class Search:
    """The best `matches` first, and the number of `videos` that were searched."""

    matches: list[Match]
    videos: int


@check_arguments
@retry_after_corruption
def search(
    store: StrPath | FeatureSet,
    text: str | None = None,
    *,
    like: Paths | None = None,
    top: int = 20,
    out: StrPath | None = None,
    event: str | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    workers: int | None = None,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Search:
    """Find videos, and moments of long videos, by a description or by example.

    Args:
        store: A feature store, or the result of `open_store`.
        text: A description. It requires a backbone with a text encoder.
        like: Example clips, in place of `text`.
        top: The number of matches to return.
        out: A new labels file to write, with each match as a positive, to correct and train on.
        event: The event's name in `out`. The default is `text`, or the first clip's name.
        weights, device, precision, workers, progress, cancel: As in `extract`.

    Returns:
        The best matches, in descending order of similarity.
    """
    clip_names = [str(resolve_location(clip)) for clip in to_list(like)]
    text = " ".join((text or "").split())
    if bool(text) == bool(clip_names):
        raise InputError("Search either by words or with --like CLIP.")
    if text and not has_words(text):
        raise InputError(f"{text!r} is not a description: it needs words, in valid text.")
    if top < 1:
        raise InputError(f"top is {top}, but must be at least 1.")
    path = None if out is None else _check_labels_path(out)
    runtime, monitor = (
        RuntimeOptions(weights, device, precision, workers),
        Monitor(progress, cancel),
    )
    features = load_feature_set(store)

    if text:
        query = create_text_query(text, TextEncoder(features.recipe, runtime))
    else:
        with (
            open_cache_store(None, None, SamplingOptions(), monitor) as cache,
            FeatureExtractor.from_recipe(features.recipe, runtime) as extractor,
        ):
            examples = _extract_examples(clip_names, features, cache, extractor)
            query = create_example_query(features, examples)
    matches = find_matches(features, query, top, monitor)
    if path:
        name = (event or "").strip() or text or Path(clip_names[0]).stem
        times = [
            (m.start_seconds or 0.0, m.end_seconds) if m.end_seconds else None for m in matches
        ]
        with open_atomic(path) as file:
            videos = [match.video for match in matches]
            write_positive_labels(file, videos, name, times if any(times) else None)
    return Search(matches, len(features))


def _check_labels_path(out: StrPath) -> Path:
    # Even a file that a search wrote may hold a user's corrections by now.
    if os.path.lexists(path := resolve_path(out)):
        raise InputError(f"{path} exists, and may hold your labels. Choose another name.")
    return check_output_path(out, kind="a labels file", can_replace=lambda _: False)


def _extract_examples(
    names: Sequence[str], features: FeatureSet, cache: CacheStore, extractor: FeatureExtractor
) -> FeatureSet:
    """Return the clips `names`. One that is in `features` and unchanged is not decoded."""
    stored = {video.name: video for video in features.videos}
    clips = [stored[name] for name in names if name in stored and _is_unchanged(stored[name])]
    if other_names := set(names) - {clip.name for clip in clips}:
        clips += [video._replace(row=None) for video in find_videos(sorted(other_names))]
    sampling = find_most_common_sampling(features.records)
    clips = cache.extract_missing_videos(clips, extractor, sampling)
    for clip in clips:
        if not clip.stored.record.frame_count:
            raise InputError(f"Cannot search by {clip.name}: {clip.stored.record.error}")
    return FeatureSet(clips)


def _is_unchanged(video: VideoRef) -> bool:
    """Return whether the row of `video` is that of its file. A missing file keeps its row."""
    identity = video.stored.record.identity
    return stat_video(video) in (None, identity and identity.stat)
