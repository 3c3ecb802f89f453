"""Synthetic data with the geometry of video features: high-dimensional and nearly orthogonal."""

from functools import cached_property

import numpy as np

from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.labels import NEGATIVE, POSITIVE, UNLABELED
from eventsift.detector.metrics import compute_average_precision
from eventsift.detector.settings import Settings
from eventsift.detector.training import train_detectors

VIEW_SIZES = {"vlad": 700, "embedding": 100}
FEATURE_COUNT = sum(VIEW_SIZES.values())
CLASS_COUNT = 12
FRAME_COUNT = 8


def normalize_rows(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


class FeatureGenerator:
    """Each class has its own direction, and class 0 is the event."""

    def __init__(self, seed=0, strength=0.34):
        self.rng = np.random.default_rng(seed)
        self.strength = strength
        self.mean, self.domain_shift, *self.directions = self.make_noise(CLASS_COUNT + 2)

    def make_noise(self, count):
        return normalize_rows(self.rng.standard_normal((count, FEATURE_COUNT)))

    def make_videos(self, classes):
        signal = self.strength * np.array(self.directions)[classes]
        return 0.6 * self.mean + signal + self.make_noise(len(classes))

    def make_positives(self, count):
        return self.make_videos(np.zeros(count, int))

    def make_negatives(self, count):
        return self.make_videos(1 + np.arange(count) % (CLASS_COUNT - 1))

    def make_duplicates(self, videos):
        return videos + 0.3 * self.make_noise(len(videos))

    @cached_property
    def test_videos(self):
        return np.vstack([self.make_positives(60), self.make_negatives(900)])

    def evaluate_ap(self, bank):
        scores = score_videos(bank, self.test_videos)[:, 0]
        return compute_average_precision(np.arange(960) < 60, scores)


def split_views(videos):
    parts = map(normalize_rows, np.split(videos, [VIEW_SIZES["vlad"]], axis=1))
    return {name: part.astype(np.float16) for name, part in zip(VIEW_SIZES, parts, strict=True)}


def score_videos(bank, videos, frame_count=FRAME_COUNT):
    return bank.score(split_views(videos), np.full(len(videos), frame_count))


def train_events(videos, labels, **options):
    defaults = {
        "lengths": np.full(len(labels), FRAME_COUNT),
        "view_weights": dict.fromkeys(VIEW_SIZES, 1),
    }
    return train_detectors(split_views(videos), np.array(labels), **defaults | options)


def train_event(positives, negatives=(), unlabeled=(), config=DEFAULT_CONFIG, **settings):
    """Return one event's bank and diagnostics. Rows are in the order of the arguments."""
    parts = [np.reshape(part, (-1, FEATURE_COUNT)) for part in (positives, negatives, unlabeled)]
    labels = np.repeat([POSITIVE, NEGATIVE, UNLABELED], [len(part) for part in parts])
    bank, (diagnostics,) = train_events(
        np.vstack(parts), labels[:, None], settings=Settings(**settings), config=config
    )
    return bank, diagnostics
