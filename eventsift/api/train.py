"""`train`: from videos and labels to a model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event

from eventsift.arguments import check_arguments
from eventsift.detection.dataset import build_samples, check_positives, deduplicate_samples
from eventsift.detection.events import format_names, resolve_events
from eventsift.detection.model import Model
from eventsift.detection.text_encoder import TextEncoder
from eventsift.detection.training import EventTraining, encode_prompts, train_model
from eventsift.detector.settings import Rule, Settings
from eventsift.encoding.store.reader import retry_after_corruption
from eventsift.extraction.backbones.registry import Precision
from eventsift.formats.cells import get_event_key
from eventsift.formats.model_file import check_model_path, write_model
from eventsift.formats.tables import TableSource
from eventsift.labels.events import read_events
from eventsift.labels.label import Label
from eventsift.labels.reading import LabelSources, read_labels
from eventsift.paths import StrPath
from eventsift.pipeline.cache_store import open_cache_store
from eventsift.pipeline.extractor import FeatureExtractor
from eventsift.pipeline.options import RuntimeOptions, SamplingOptions, find_source_sampling
from eventsift.pipeline.recipes import check_same_recipe, get_source_recipes, resolve_recipe
from eventsift.progress import Monitor, ProgressOption
from eventsift.records import VideoFailure, report_failures
from eventsift.sources.discovery import Sources, check_name_collisions, find_videos
from eventsift.sources.video_ref import restrict_views

NO_LABELS = "none"

logger = logging.getLogger("eventsift")


@dataclass(frozen=True)
class Training:
    """`model` is the path of the model file or, if `train` had no `out`, the model itself."""

    model: Path | Model
    events: list[EventTraining]
    failed: list[VideoFailure]


@check_arguments
@retry_after_corruption
def train(
    sources: Sources,
    *,
    out: StrPath | None = None,
    labels: LabelSources | None = None,
    unlabeled: Sources | None = None,
    concepts: Sources | None = None,
    events: TableSource | None = None,
    rule: Rule = Settings.rule,
    gamma: float | None = Settings.gamma,
    p: float = Settings.p,
    q: float = Settings.q,
    labelled_share: float = Settings.labelled_share,
    prevalence: float | None = Settings.prevalence,
    store: StrPath | None = None,
    backbone: str | None = None,
    motion: bool | None = None,
    fps: float | None = None,
    max_frames: int | None = None,
    codebook: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    precision: Precision = "auto",
    workers: int | None = None,
    progress: ProgressOption = True,
    cancel: Event | None = None,
) -> Training:
    """Train a detector for each event.

    Args:
        sources: Videos, directories, path lists, stores or feature matrices; the result of
            `open_store`; or a mapping from video name to features.
        out: The model file to write. Without it, the model is returned in memory.
        labels: Tables (paths, pandas DataFrames, or a mapping for each row) or directories. By
            default each subdirectory of `sources` is an event, except `background` and
            `unlabeled`. "none" labels nothing. Videos without a label join the unlabeled set.
        unlabeled: More sources for the unlabeled set.
        concepts: Sources with a subdirectory for each concept.
        events: A table of descriptions. With a text backbone, a described event needs no labels.
        rule: "centred" or "paper": how reconstruction errors give a score.
        gamma: The weight of the row sparsity. The default is 0.1; the paper's rule
            cross-validates it.
        p, q: The exponents of the row sparsity and of the loss, in (0, 2].
        labelled_share: The labeled videos' fraction of the training weight, in (0, 1].
        prevalence: The expected fraction of scored videos that show an event, in (0, 1).
        store: The store that caches the vectors of raw video. The default is `out` + ".store".
        motion: Whether to use the motion view. By default it is used unless a store lacks it.
        backbone, fps, max_frames, codebook, weights, device, precision, workers, progress, cancel:
            As in `extract`.

    Returns:
        The model, a summary of each event, and the videos that could not be read.
    """
    path = None if out is None else check_model_path(out)
    settings = Settings(
        rule=rule, gamma=gamma, p=p, q=q, labelled_share=labelled_share, prevalence=prevalence
    )
    sampling_options = SamplingOptions(fps, max_frames)
    runtime, monitor = (
        RuntimeOptions(weights, device, precision, workers),
        Monitor(progress, cancel),
    )
    source_videos = find_videos(sources)
    unlabeled_videos, concept_videos = (find_videos(s) if s else [] for s in (unlabeled, concepts))
    all_videos = [*source_videos, *unlabeled_videos, *concept_videos]
    check_name_collisions(all_videos)
    descriptions = {} if events is None else read_events(events)
    parsed_labels = _read_training_labels(labels)
    labeled_events, samples = build_samples(
        source_videos,
        unlabeled_videos,
        concept_videos,
        parsed_labels,
        has_descriptions=bool(descriptions),
    )
    videos = [sample.video for sample in samples]

    with open_cache_store(store, path, sampling_options, monitor) as cache:
        existing_recipes = get_source_recipes(all_videos) | cache.get_recipes(videos)
        recipe = resolve_recipe(
            existing_recipes,
            videos,
            backbone=backbone,
            codebook=codebook,
            motion=motion,
            runtime=runtime,
            monitor=monitor,
        )
        check_same_recipe({"This run": recipe} | existing_recipes)
        all_events = resolve_events(labeled_events, descriptions, recipe, settings)
        if parsed_labels is None and len(all_events) > len(labeled_events):
            _warn_about_directory_events(labeled_events, descriptions)
        events_without_prompt = [event.name for event in all_events if not event.prompt]
        check_positives(events_without_prompt, samples)
        prompt_vectors = encode_prompts(all_events, TextEncoder(recipe, runtime).encode)

        sampling = find_source_sampling(all_videos)
        with FeatureExtractor.from_recipe(recipe, runtime) as extractor:
            videos = cache.extract_missing_videos(videos, extractor, sampling)
        videos = restrict_views(videos, recipe)
        failed = report_failures([*{video.name: video.stored.record for video in videos}.values()])
        samples = deduplicate_samples(
            [replace(sample, video=video) for sample, video in zip(samples, videos, strict=True)]
        )
        check_positives(events_without_prompt, samples, is_extracted=True)
        model, results = train_model(
            samples, all_events, prompt_vectors, settings, runtime, monitor
        )
    if path:
        write_model(path, model)
    return Training(path or model, results, failed)


def _read_training_labels(labels: LabelSources | None) -> list[Label] | None:
    """Return the rows of `labels`, or None if subdirectories give the labels."""
    # A DataFrame does not compare to a value.
    if isinstance(labels, str | list | None) and labels in (None, [], NO_LABELS, [NO_LABELS]):
        return [] if labels else None
    return read_labels(labels)


def _warn_about_directory_events(names: Sequence[str], descriptions: Mapping[str, str]) -> None:
    """A user who only describes events may keep videos in directories by date or by camera."""
    if names and set(map(get_event_key, names)).isdisjoint(map(get_event_key, descriptions)):
        logger.warning(
            "The subdirectories %s count as events too. If they are not, pass --labels %s.",
            *(format_names(names), NO_LABELS),
        )
