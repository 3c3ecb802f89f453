"""From extracted samples to a model, and a summary of each of its events."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from eventsift.detection.bank_training import TextPriors, TrainedBanks, TrainingCaches, train_banks
from eventsift.detection.dataset import Dataset, Sample, compute_key
from eventsift.detection.events import Event
from eventsift.detection.model import Model
from eventsift.detection.segment_dataset import SegmentDataset
from eventsift.detection.text_encoder import compute_text_similarities
from eventsift.detector.labels import IMPLIED, NEGATIVE, NO_GROUP, POSITIVE, UNLABELED
from eventsift.detector.settings import Settings
from eventsift.encoding.codebook import EMBEDDING_VIEW
from eventsift.extraction.sampling import Sampling
from eventsift.formats.model_file import EventSummary
from eventsift.pipeline.options import RuntimeOptions, find_source_sampling
from eventsift.progress import Monitor

type PromptVectors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class EventTraining(EventSummary):
    """An event's summary, and three lists of videos, each in descending order of confidence.

    `helpful` are the unlabeled videos that served as pseudo-positives, `outliers` those that the
    dictionary explains least, and `suspects` the labeled videos with a suspected label error.
    """

    helpful: list[str]
    outliers: list[str]
    suspects: list[str]


def encode_prompts(
    events: Sequence[Event], encode: Callable[[tuple[str]], NDArray[np.float32]]
) -> PromptVectors | None:
    """Return the embedding of each event's prompt, or zeros. None if no event has a prompt.

    `encode` is `TextEncoder.encode`. It gets one prompt at a time, so that it can be cached.
    """
    rows = {row: encode((event.prompt,))[0] for row, event in enumerate(events) if event.prompt}
    if not rows:
        return None
    zeros = np.zeros_like(next(iter(rows.values())))
    return {EMBEDDING_VIEW: np.stack([rows.get(row, zeros) for row in range(len(events))])}


def train_model(
    samples: Sequence[Sample],
    events: Sequence[Event],
    prompt_vectors: PromptVectors | None,
    settings: Settings,
    runtime: RuntimeOptions,
    monitor: Monitor,
    *,
    selected_events: Collection[Event] | None = None,
    caches: TrainingCaches | None = None,
) -> tuple[Model, list[EventTraining]]:
    """Train a detector for each of `events` on `samples`, which must have vectors.

    `prompt_vectors` is the result of `encode_prompts`. The model has only the `selected_events`,
    by default all, and scores raw video by `runtime`. `caches` hold work to reuse.
    """
    dataset = Dataset.from_samples(samples, [event.name for event in events])
    texts = [f"{e.name}. {e.description}" if e.description else e.name for e in events]
    similarities = compute_text_similarities(texts, dataset.concepts) if dataset.concepts else None
    indices = [i for i, event in enumerate(events) if event in (selected_events or events)]
    priors = TextPriors(prompt_vectors, similarities)
    banks = train_banks(dataset, indices, priors, settings, monitor, caches)
    summaries, trainings = [], []
    for position, index in enumerate(indices):
        summary = _summarize_event(events[index], dataset, index, banks, position)
        result = banks.diagnostics[position]
        lists = result.pseudo_positives, result.outliers, result.suspected_label_errors
        titles = ([*{_format_title(samples, banks.segments, r): 0 for r in x}] for x in lists)
        summaries.append(summary)
        trainings.append(EventTraining(*vars(summary).values(), *titles))
    sampling = find_source_sampling(dataset.features.videos) or Sampling()
    keys = frozenset(compute_key(x.video.stored.record) for x in samples if x.labels)
    data = dataset.features.recipe, sampling, settings, summaries, *banks[:2]
    return Model(*data, labeled_video_keys=keys, runtime=runtime), trainings


def _summarize_event(
    event: Event, dataset: Dataset, column: int, banks: TrainedBanks, position: int
) -> EventSummary:
    """Summarize `event`, which has `column` in `dataset` and `position` in `banks`."""
    codes, result = dataset.labels[:, column], banks.diagnostics[position]
    return EventSummary(
        event=event.name,
        description=event.description,
        description_trust=result.text_prior_weight,
        positives=int(np.sum(codes == POSITIVE)),
        negatives=int(np.sum(codes == NEGATIVE)),
        implied_negatives=int(np.sum(codes == IMPLIED)),
        unlabeled=int(np.sum((codes == UNLABELED) & (dataset.concept_ids == NO_GROUP))),
        threshold=float(banks.detectors.thresholds[position]),
        prevalence=result.prevalence,
        expected_ap=result.expected_ap,
        gamma=result.gamma,
        pool_used=result.unlabeled_set_used,
        concepts=[dataset.concepts[index] for index in result.concept_ids],
    )


def _format_title(samples: Sequence[Sample], segments: SegmentDataset | None, row: int) -> str:
    """Return the video of `row` of `segments` or else of `samples`, with times as a fragment."""
    video = samples[row if segments is None else segments.sample_indices[row]].video
    if segments is not None and POSITIVE not in segments.labels[row]:
        video = video._replace(
            start_seconds=segments.times[row, 0], end_seconds=segments.times[row, 1]
        )
    if not video.is_interval:
        return video.name
    end = "" if video.end_seconds is None else f",{video.end_seconds:g}"
    return f"{video.name}#t={video.start_seconds or 0:g}{end}"
