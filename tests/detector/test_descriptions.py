import numpy as np
import pytest

from eventsift.detector.config import DetectorConfig, SelectionConfig
from eventsift.detector.descriptions import compute_text_directions
from eventsift.detector.errors import TrainingError
from eventsift.detector.labels import IMPLIED, NEGATIVE, POSITIVE, UNLABELED
from eventsift.detector.metrics import compute_f1
from eventsift.detector.selection import create_keys, select_training_rows
from eventsift.detector.settings import Settings
from eventsift.detector.space import FeatureNormalizer, NormalizedRows
from tests.detector.synthetic import (
    VIEW_SIZES,
    FeatureGenerator,
    normalize_rows,
    score_videos,
    split_views,
    train_event,
    train_events,
)

EMBEDDING_SIZE = VIEW_SIZES["embedding"]
NO_DESCRIPTION = np.zeros(EMBEDDING_SIZE)


def make_description(generator, class_index=0):
    """Like a text embedding, the result has a component that no video shares."""
    noise = normalize_rows(np.random.default_rng(class_index).standard_normal(EMBEDDING_SIZE))
    return normalize_rows(
        normalize_rows(generator.directions[class_index][-EMBEDDING_SIZE:]) + 0.5 * noise
    )


def train_with_descriptions(videos, labels, vectors, **options):
    return train_events(videos, labels, descriptions={"embedding": np.array(vectors)}, **options)


def test_description_alone_gives_calibrated_probabilities():
    generator = FeatureGenerator(strength=0.9)
    unlabeled = np.vstack([generator.make_positives(10), generator.make_negatives(190)])
    bank, (diagnostics,) = train_with_descriptions(
        unlabeled, [[UNLABELED]] * 200, [make_description(generator)]
    )
    assert generator.evaluate_ap(bank) > 0.6
    scores, y_true = score_videos(bank, generator.test_videos)[:, 0], np.arange(960) < 60
    assert compute_f1(y_true, scores >= bank.thresholds[0]) > 0.5
    assert scores.mean() == pytest.approx(y_true.mean(), abs=0.03)
    assert (diagnostics.expected_ap, diagnostics.text_prior_weight) == (None, 1)


def test_description_improves_single_positive():
    generator = FeatureGenerator(strength=0.5)
    generator.directions = [
        class_index * np.repeat([0.2, 1], list(VIEW_SIZES.values()))
        for class_index in generator.directions
    ]
    videos = np.vstack([generator.make_positives(1), generator.make_negatives(40)])
    labels = [[POSITIVE]] + [[NEGATIVE]] * 40
    described, baseline = (
        train_with_descriptions(videos, labels, [vector])[0]
        for vector in (make_description(generator), NO_DESCRIPTION)
    )
    assert generator.evaluate_ap(described) > generator.evaluate_ap(baseline) + 0.15


def test_mismatched_description_is_downweighted():
    generator = FeatureGenerator(strength=0.7)
    videos = np.vstack([generator.make_positives(3), generator.make_negatives(40)])
    labels = [[POSITIVE]] * 3 + [[NEGATIVE]] * 40
    bank, (diagnostics,) = train_with_descriptions(
        videos, labels, [make_description(generator, class_index=1)]
    )
    assert diagnostics.text_prior_weight < 0.1
    assert (
        generator.evaluate_ap(bank)
        > generator.evaluate_ap(train_event(videos[:3], videos[3:])[0]) - 0.01
    )


def test_description_does_not_affect_other_events():
    generator = FeatureGenerator(strength=0.9)
    videos = np.vstack([generator.make_positives(3), generator.make_negatives(88)])
    labels = np.full((91, 2), UNLABELED)
    labels[:3, 0] = POSITIVE
    bank, diagnostics = train_with_descriptions(
        videos, labels, [NO_DESCRIPTION, make_description(generator, class_index=1)]
    )
    test_videos = generator.make_videos(np.arange(240) % 12)
    scores = score_videos(bank, test_videos)
    expected = score_videos(train_event(videos[:3], unlabeled=videos[3:])[0], test_videos)
    np.testing.assert_allclose(scores[:, :1], expected, atol=1e-4)
    assert diagnostics[0].text_prior_weight is None
    assert np.mean(np.argsort(-scores[:, 1])[:10] % 12 == 1) > 0.6


def test_select_training_rows_ranks_by_description():
    config = DetectorConfig(selection=SelectionConfig(max_similar_count=20, max_random_count=40))
    generator = FeatureGenerator(strength=1.5)
    unlabeled = np.vstack([generator.make_positives(6), generator.make_negatives(400)])
    views = split_views(unlabeled)
    labels, mask = np.full((406, 1), UNLABELED), np.ones(406, bool)
    normalizer = FeatureNormalizer.fit(views, np.arange(406), view_weights=VIEW_SIZES)
    directions = compute_text_directions(normalizer, {"embedding": make_description(generator)}, 1)
    features = NormalizedRows(normalizer, views)
    (selection,) = select_training_rows(
        features, labels, mask, directions, config.selection, create_keys(406)
    )
    assert selection.indices[:6].tolist() == list(range(6))
    assert (
        generator.evaluate_ap(
            train_with_descriptions(
                unlabeled, labels, [make_description(generator)], config=config
            )[0]
        )
        > 0.8
    )


@pytest.mark.parametrize("label", [UNLABELED, NEGATIVE])
@pytest.mark.parametrize("count", [1, 3, 12])
def test_description_trains_with_few_samples_or_only_negatives(count, label):
    generator = FeatureGenerator(strength=1.5)
    bank, _ = train_with_descriptions(
        generator.make_negatives(count), [[label]] * count, [make_description(generator)]
    )
    assert generator.evaluate_ap(bank) > 0.7


@pytest.mark.parametrize(
    ("label", "description", "settings", "message"),
    [
        (UNLABELED, NO_DESCRIPTION, {}, "no positive"),
        (UNLABELED, np.ones(EMBEDDING_SIZE + 1), {}, "finite array of shape .1, 100."),
        (UNLABELED, NO_DESCRIPTION + np.nan, {}, "finite array of shape .1, 100."),
        (IMPLIED, NO_DESCRIPTION + 0.1, {}, "implied negatives"),
        (UNLABELED, NO_DESCRIPTION + 0.1, {"rule": "paper"}, "does not support descriptions"),
        (UNLABELED, NO_DESCRIPTION + 0.1, {"labelled_share": 1}, "unlabeled set is empty"),
    ],
)
def test_train_detectors_rejects_invalid_descriptions(label, description, settings, message):
    with pytest.raises(TrainingError, match=message):
        train_with_descriptions(
            FeatureGenerator().make_negatives(5),
            [[label]] * 5,
            [description],
            settings=Settings(**settings),
        )
