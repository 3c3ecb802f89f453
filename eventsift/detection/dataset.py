"""Assembling training samples: labeled videos and intervals, unlabeled videos and concepts."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Self

import numpy as np
import xxhash
from numpy.typing import NDArray

from eventsift.detector.labels import IMPLIED, NEGATIVE, NO_GROUP, POSITIVE, UNLABELED
from eventsift.detector.selection import sample_indices
from eventsift.encoding.store.schema import VideoRecord
from eventsift.errors import InputError
from eventsift.extraction.backbones.registry import format_text_backbones
from eventsift.formats.diagnostics import quote_value, raise_if_errors
from eventsift.labels.directory_format import get_directory_label
from eventsift.labels.label import Label
from eventsift.labels.matching import find_contradictions, match_labels
from eventsift.sources.feature_set import FeatureSet
from eventsift.sources.video_ref import VideoRef

MAX_GAP_SECONDS = 4.0  # between the frames of a video in which intervals are labeled or found

logger = logging.getLogger("eventsift")


@dataclass(frozen=True, slots=True)
class Sample:
    """A video or interval, with its labels or the concept that it belongs to."""

    video: VideoRef
    labels: list[Label] = field(default_factory=list)
    concept: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """The arrays of n samples that have vectors.

    A key is a hash of a video's content and interval. It identifies a row between trainings, and
    orders the rows for sampling, so that a new label leaves the other sampled rows unchanged.
    """

    features: FeatureSet
    labels: NDArray[np.int8]  # (n, events) label codes
    keys: NDArray[np.uint64]
    concepts: list[str]
    concept_ids: NDArray[np.int64]  # indices into `concepts`, or NO_GROUP

    @classmethod
    def from_samples(cls, samples: Sequence[Sample], events: Sequence[str]) -> Self:
        """Return the dataset of `samples`, with a column of labels for each of `events`."""
        concepts = sorted({sample.concept for sample in samples if sample.concept})
        ids_by_concept: dict[str | None, int] = {name: i for i, name in enumerate(concepts)}
        videos = [sample.video for sample in samples]
        return cls(
            FeatureSet(videos),
            _build_label_matrix(events, samples),
            np.array([compute_key(v.stored.record, v.interval) for v in videos], np.uint64),
            concepts,
            np.array([ids_by_concept.get(sample.concept, NO_GROUP) for sample in samples]),
        )


def compute_key(record: VideoRecord, part: object = None) -> int:
    """Return a 64-bit hash of the content of `record`, or else its name, and the text of `part`.

    Models store these, so the hash must not change.
    """
    return xxhash.xxh3_64_intdigest(os.fsencode(f"{part}:{record.fingerprint or record.name}"))


def select_by_key(
    mask: NDArray[np.bool_], keys: NDArray[np.uint64], max_count: int
) -> NDArray[np.bool_]:
    """Return the mask of the `max_count` rows of `mask` that have the smallest `keys`."""
    selected = np.zeros(len(mask), bool)
    selected[sample_indices(mask, max_count, keys)] = True
    return selected


def build_samples(
    source_videos: Sequence[VideoRef],
    unlabeled_videos: Sequence[VideoRef],
    concept_videos: Sequence[VideoRef],
    labels: Sequence[Label] | None,
    *,
    has_descriptions: bool,
) -> tuple[list[str], list[Sample]]:
    """Return the labeled events, and a sample for each video or labeled interval, sorted by name.

    `labels` may refer to `source_videos`, `unlabeled_videos` and `concept_videos`. With None, the
    subdirectories of `source_videos` give the labels. Unless `has_descriptions` is set, the labels
    must name an event.
    """
    by_name = {video.name: video for video in (*concept_videos, *unlabeled_videos, *source_videos)}
    videos = [by_name[name] for name in sorted(by_name)]
    if labels is None:
        other_roots = {video.name: video.root for video in (*unlabeled_videos, *concept_videos)}
        resolved_labels = _get_directory_labels(source_videos, other_roots)
    elif len(videos) > len({video.name for video in source_videos}):
        resolved_labels = _resolve_in_sources(labels, source_videos)
    else:
        resolved_labels = list(labels)
    matches = match_labels(resolved_labels, [video.name for video in videos])
    if not matches.events and not has_descriptions:
        raise InputError(_explain_missing_events(source_videos, labels))

    labeled: dict[object, Sample] = {}
    for index, label in matches.labels:
        video = videos[index]
        if not label.is_whole_video:
            # An interval is read from the video's segments, or else from newly extracted ones.
            row = video.row if video.row and video.row.has_dense_segments(MAX_GAP_SECONDS) else None
            video = VideoRef(video.name, video.root, row, label.start_seconds, label.end_seconds)
        labeled.setdefault(video.key, Sample(video)).labels.append(label)
    labeled_names = {sample.video.name for sample in labeled.values()}
    concepts = {video.name: _get_concept_name(video) for video in concept_videos}
    others = [
        Sample(x, concept=concepts.get(x.name)) for x in videos if x.name not in labeled_names
    ]
    samples = sorted(
        [*labeled.values(), *others],
        key=lambda sample: (sample.video.name, sample.labels and sample.labels[0].interval),
    )
    return matches.events, samples


def deduplicate_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Return the `samples` that have vectors, merging identical files and their labels."""
    by_content: dict[object, Sample] = {}
    for sample in samples:
        video, record = sample.video, sample.video.stored.record
        error = None if record.frame_count else record.error
        if not error and (video.start_seconds or 0) >= (record.duration_seconds or math.inf):
            error = f"the video ends at {record.duration_seconds:g} s, before the interval starts"
        if error or not record.frame_count:
            for label in sample.labels:
                logger.warning("%s: this label is not used, since %s", label.origin, error)
            continue
        content = (record.fingerprint or video.name, video.interval)
        if duplicate := by_content.get(content):
            labels = [*duplicate.labels, *sample.labels]
            errors = find_contradictions(labels)
            raise_if_errors([f"{error} These are identical files." for error in errors])
            first = duplicate if duplicate.labels or not sample.labels else sample
            concept = None if labels else duplicate.concept or sample.concept
            # The vectors of one content must not depend on which of its files has the labels.
            sample = Sample(first.video._replace(row=duplicate.video.row), labels, concept)
        by_content[content] = sample
    return list(by_content.values())


def check_positives(
    events: Sequence[str], samples: Sequence[Sample], *, is_extracted: bool = False
) -> None:
    """Raise an InputError unless each of `events` has a positive among `samples`.

    `is_extracted` states that unreadable videos were removed, which the message then mentions.
    """
    positive_events = {x.event for sample in samples for x in sample.labels if x.positive}
    message = f"The event {{}} has no {'readable ' if is_extracted else ''}positive video."
    raise_if_errors([message.format(quote_value(x)) for x in events if x not in positive_events])


def _build_label_matrix(events: Sequence[str], samples: Sequence[Sample]) -> NDArray[np.int8]:
    """Return the label codes of `samples` for `events`, of shape (n_samples, n_events)."""
    columns = {event: column for column, event in enumerate(events)}
    matrix = np.full((len(samples), len(events)), UNLABELED, np.int8)
    for row, sample in ((matrix[i], x) for i, x in enumerate(samples) if x.labels):
        if any(label.positive for label in sample.labels):
            row[:] = IMPLIED
        for label in sample.labels:
            if label.event is None or label.event in columns:
                column = slice(None) if label.event is None else columns[label.event]
                row[column] = POSITIVE if label.positive else NEGATIVE
    # No video was annotated for an event that has only a description.
    matrix[(matrix == IMPLIED) & ~(matrix == POSITIVE).any(axis=0)] = UNLABELED
    return matrix


def _resolve_in_sources(labels: Sequence[Label], source_videos: Sequence[VideoRef]) -> list[Label]:
    """Resolve `labels` in the sources first, so that other videos cannot make them ambiguous."""
    names = [video.name for video in source_videos]
    matches = match_labels(labels, names, allow_unmatched=True)
    return [*(replace(x, video=names[index]) for index, x in matches.labels), *matches.unmatched]


def _get_directory_labels(
    source_videos: Sequence[VideoRef], other_roots: Mapping[str, str]
) -> list[Label]:
    return [
        replace(label, video=video.name)
        for video in source_videos
        # A subdirectory that is passed as unlabeled or concept videos is not an event.
        if len(other_roots.get(video.name, "")) <= len(video.root)
        and (label := get_directory_label(video.relative_path))
    ]


def _explain_missing_events(
    source_videos: Sequence[VideoRef], labels: Sequence[Label] | None
) -> str:
    if labels:
        return "The labels name no event: they are all background."
    if labels is not None:
        return "With no labels, the events need descriptions: pass --events."
    return (
        f"There are no labels: {source_videos[0].root} has no subdirectory of videos for an event. "
        f"Make one for each event, or pass --labels, or --events with a "
        f"{format_text_backbones()} store."
    )


def _get_concept_name(video: VideoRef) -> str:
    """Return the first subdirectory of `video`, or else the name of its root."""
    directory, slash, _ = video.relative_path.partition("/")
    return directory if slash else PurePath(video.root).name
