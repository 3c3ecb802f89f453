import numpy as np

from eventsift.detector.config import DetectorConfig, ValidationConfig
from eventsift.detector.training_set import TrainingSet
from eventsift.detector.validation import NEVER_HELD_OUT, assign_folds
from tests.detector.synthetic import FeatureGenerator, normalize_rows, train_event


def compute_folds(videos, positive_count):
    features = normalize_rows(videos - videos.mean(axis=0))
    labels = 1 * (np.arange(len(videos)) < positive_count)
    return assign_folds(TrainingSet.from_gram(features @ features.T, labels), ValidationConfig())


def test_assign_folds_groups_duplicates_and_stratifies_positives():
    generator = FeatureGenerator()
    originals = np.vstack([generator.make_positives(6), generator.make_negatives(30)])
    folds = compute_folds(np.vstack([originals, generator.make_duplicates(originals)]), 6)
    np.testing.assert_array_equal(folds[:36], folds[36:])
    assert np.bincount(folds[:6]).tolist() == [2, 2, 2]


def test_assign_folds_counts_duplicate_positives_once():
    generator = FeatureGenerator()
    positives = generator.make_duplicates(np.repeat(generator.make_positives(2), 5, axis=0))
    folds = compute_folds(np.vstack([positives, generator.make_negatives(40)]), 10)
    assert (folds[:10] == NEVER_HELD_OUT).all()
    assert (folds[10:] != NEVER_HELD_OUT).all()


def test_expected_ap_is_not_inflated_by_duplicates():
    generator = FeatureGenerator()
    positives = generator.make_negatives(11)
    _, diagnostics = train_event(
        np.vstack([positives, generator.make_duplicates(positives)]),
        generator.make_negatives(60),
        generator.make_duplicates(positives),
    )
    assert diagnostics.expected_ap < 0.3


def test_expected_ap_approximates_test_ap():
    for strength in (0.25, 0.5):
        generator = FeatureGenerator(strength=strength)
        bank, diagnostics = train_event(
            generator.make_positives(30), generator.make_negatives(150), gamma=0.1
        )
        assert abs(diagnostics.expected_ap - generator.evaluate_ap(bank)) < 0.2


def test_cross_validation_replaces_clearly_worse_default_gamma():
    config = DetectorConfig(validation=ValidationConfig(default_gamma=100.0))
    generator = FeatureGenerator(strength=0.6)
    _, diagnostics = train_event(
        generator.make_positives(9), generator.make_negatives(30), config=config, rule="paper"
    )
    assert diagnostics.gamma < 10
