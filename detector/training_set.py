"""The training samples of one event, represented by their Gram matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import BoolArray, FloatArray, IntArray
from .config import DEFAULT_CONFIG, DetectorConfig
from .duplicates import group_near_duplicates, group_recordings
from .labels import IMPLIED, NEGATIVE, NO_GROUP, POSITIVE, REFERENCE, UNLABELED


@dataclass(frozen=True)
class TrainingSet:
    """n samples. Each array but `gram` has shape (n,)."""

    gram: FloatArray
    labels: IntArray  # codes of the `labels` module; concept samples are unlabeled
    group_ids: IntArray  # an unlabeled sample's concept, or an implied negative's own event
    duplicate_group_ids: IntArray
    sampling_weights: FloatArray  # inverse selection probabilities
    text_similarities: FloatArray  # products with the event's description; empty without one
    has_bags: bool  # a positive averages a long video, so its score is not an instance's

    @classmethod
    def from_gram(
        cls,
        gram: FloatArray,
        labels: IntArray,
        *,
        group_ids: IntArray | None = None,
        recording_ids: IntArray | None = None,
        sampling_weights: FloatArray | None = None,
        text_similarities: FloatArray | None = None,
        has_bags: bool = False,
        config: DetectorConfig = DEFAULT_CONFIG,
    ) -> Self:
        """Group the near-duplicates in `gram`, and the samples with equal `recording_ids`.

        The other arguments set the fields of their name.
        """
        return cls(
            gram,
            labels,
            np.full(len(labels), NO_GROUP) if group_ids is None else group_ids,
            group_near_duplicates(gram, config)
            if recording_ids is None
            else group_recordings(gram, recording_ids, config),
            np.ones(len(labels)) if sampling_weights is None else sampling_weights,
            np.zeros(0) if text_similarities is None else text_similarities,
            has_bags,
        )

    def __len__(self) -> int:
        return len(self.labels)

    def select_subset(self, mask: BoolArray) -> TrainingSet:
        """Return the samples in `mask`."""
        return TrainingSet(
            self.gram[mask][:, mask],
            self.labels[mask],
            self.group_ids[mask],
            self.duplicate_group_ids[mask],
            self.sampling_weights[mask],
            self.get_text_similarities(mask),
            self.has_bags,
        )

    def get_text_similarities(self, mask: BoolArray) -> FloatArray:
        """Return the text similarities of `mask`, which are empty without a description."""
        return self.text_similarities[mask] if self.has_description else self.text_similarities

    def count_duplicate_groups(self, mask: BoolArray) -> int:
        """Count the samples in `mask`, with each near-duplicate group counted once."""
        return len(np.unique(self.duplicate_group_ids[mask]))

    @property
    def has_description(self) -> bool:
        return len(self.text_similarities) > 0

    @cached_property
    def positive_group_count(self) -> int:
        return self.count_duplicate_groups(self.is_positive)

    @cached_property
    def is_positive(self) -> BoolArray:
        return np.equal(self.labels, POSITIVE)

    @cached_property
    def is_negative(self) -> BoolArray:
        """The explicit and the implied negatives."""
        return np.isin(self.labels, (NEGATIVE, IMPLIED))

    @cached_property
    def is_unlabeled(self) -> BoolArray:
        return np.equal(self.labels, UNLABELED)

    @cached_property
    def in_unlabeled_set(self) -> BoolArray:
        """The unlabeled samples that belong to no concept."""
        return self.is_unlabeled & np.equal(self.group_ids, NO_GROUP)

    @cached_property
    def is_concept(self) -> BoolArray:
        return self.is_unlabeled & ~self.in_unlabeled_set

    @cached_property
    def negative_class_mask(self) -> BoolArray:
        """The negatives or, if there are none, all other samples but the positives."""
        return self.is_negative if self.is_negative.any() else ~self.is_positive

    @cached_property
    def is_representative(self) -> BoolArray:
        """The samples that are neither reference rows nor another event's positives."""
        return ~np.isin(self.labels, (IMPLIED, REFERENCE))

    @cached_property
    def validation_weights(self) -> FloatArray:
        """A total of 1 for each group of positives, if one can be held out as an instance."""
        weights = np.zeros(len(self))
        if self.positive_group_count + self.has_description > 1 and not self.has_bags:
            group_ids = self.duplicate_group_ids[self.is_positive]
            weights[self.is_positive] = 1 / np.bincount(group_ids)[group_ids]
        return weights
