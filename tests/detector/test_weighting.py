"""The effect of unlabeled data, label errors and overlapping events on a detector."""

from dataclasses import replace

import numpy as np

from eventsift.detector.labels import IMPLIED, NEGATIVE, POSITIVE, UNLABELED
from eventsift.detector.ridge import Ridge
from eventsift.detector.training_set import TrainingSet
from tests.detector.synthetic import (
    FeatureGenerator,
    normalize_rows,
    split_views,
    train_event,
    train_events,
)


def test_held_out_scores_equal_refit_without_duplicate_group():
    rng = np.random.default_rng(0)
    x = normalize_rows(rng.standard_normal((12, 9)))
    group_ids = np.array([0, 0, 2, 3, 3, 3, 6, 7, 8, 2, 10, 10])
    samples = TrainingSet.from_gram(x @ x.T, 1 * (np.arange(12) < 3))
    samples = replace(samples, duplicate_group_ids=group_ids)
    weights = rng.uniform(0.1, 1, 12) * (np.arange(12) < 9)
    kernel, targets, expected = x @ x.T + 1, 1.0 * samples.is_positive, []
    for index, group_id in enumerate(group_ids):
        rows = np.flatnonzero(weights * (group_ids != group_id))
        system = kernel[np.ix_(rows, rows)] + np.diag(0.2 / weights[rows])
        expected.append(kernel[index, rows] @ np.linalg.solve(system, targets[rows]))
    actual = Ridge.factorize(samples, weights, 0.2).compute_held_out_scores(targets)
    np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_few_unlabeled_videos_of_the_positive_origin_are_not_pseudo_positives():
    generator = FeatureGenerator()
    videos = np.vstack([generator.make_positives(1), generator.make_negatives(3)])
    _, (diagnostics,) = train_events(
        videos + generator.domain_shift / 2,
        [[POSITIVE]] + [[UNLABELED]] * 3,
        background=split_views(generator.make_negatives(64)),
    )
    assert not len(diagnostics.pseudo_positives)
    assert diagnostics.prevalence < 0.2


def test_unlabeled_positives_improve_ap_and_are_reported():
    generator = FeatureGenerator()
    positives, negatives = generator.make_positives(2), generator.make_negatives(40)
    baseline, _ = train_event(positives, negatives)
    with_unlabeled, diagnostics = train_event(
        positives,
        negatives,
        np.vstack([generator.make_positives(25), generator.make_negatives(300)]),
    )
    assert generator.evaluate_ap(with_unlabeled) > generator.evaluate_ap(baseline) + 0.05
    assert diagnostics.unlabeled_set_used
    assert diagnostics.pseudo_positives
    assert all(42 <= row < 42 + 25 for row in diagnostics.pseudo_positives)


def test_unlabeled_set_without_positives_keeps_ap():
    generator = FeatureGenerator()
    positives, negatives = generator.make_positives(2), generator.make_negatives(40)
    baseline, _ = train_event(positives, negatives)
    with_unlabeled, diagnostics = train_event(positives, negatives, generator.make_negatives(300))
    assert generator.evaluate_ap(with_unlabeled) > generator.evaluate_ap(baseline) - 0.02
    assert diagnostics.pseudo_positives == []


def test_unlabeled_set_from_another_domain_keeps_ap():
    generator = FeatureGenerator()
    positives, negatives = generator.make_positives(2), generator.make_negatives(40)
    baseline, _ = train_event(positives, negatives)
    with_unlabeled, _ = train_event(
        positives, negatives, generator.make_negatives(150) + 0.6 * generator.domain_shift
    )
    assert generator.evaluate_ap(with_unlabeled) > generator.evaluate_ap(baseline) - 0.03


def test_training_without_negatives_uses_unlabeled_set():
    generator = FeatureGenerator()
    unlabeled = np.vstack([generator.make_positives(15), generator.make_negatives(300)])
    bank, diagnostics = train_event(generator.make_positives(5), unlabeled=unlabeled)
    assert generator.evaluate_ap(bank) > 0.9
    assert diagnostics.unlabeled_set_used


def test_unlabeled_duplicates_of_positive_keep_ap():
    generator = FeatureGenerator()
    positives, negatives, unlabeled = (
        generator.make_positives(4),
        generator.make_negatives(40),
        generator.make_negatives(200),
    )
    clean, _ = train_event(positives, negatives, unlabeled)
    duplicates = generator.make_duplicates(np.repeat(positives[:1], 60, axis=0))
    with_duplicates, _ = train_event(positives, negatives, np.vstack([unlabeled, duplicates]))
    assert generator.evaluate_ap(with_duplicates) > generator.evaluate_ap(clean) - 0.05


def test_diagnostics_report_unlabeled_outliers():
    generator = FeatureGenerator(strength=2)
    unlabeled = np.vstack(
        [generator.make_noise(3) + 0.6 * generator.mean, generator.make_negatives(300)]
    )
    _, diagnostics = train_event(
        generator.make_positives(3), generator.make_negatives(40), unlabeled
    )
    assert set(diagnostics.outliers) == {43, 44, 45}


def test_diagnostics_report_label_errors():
    generator = FeatureGenerator(strength=0.7)
    positives = np.vstack([generator.make_negatives(2), generator.make_positives(10)])
    negatives = np.vstack(
        [generator.make_negatives(60), generator.make_positives(1) + 0.2 * generator.directions[0]]
    )
    bank, diagnostics = train_event(positives, negatives)
    assert set(diagnostics.suspected_label_errors) == {0, 1, 72}
    assert generator.evaluate_ap(bank) > 0.95


def test_implied_negatives_of_overlapping_event_keep_ap():
    generator = FeatureGenerator()
    classes = np.repeat([0, 0, *range(1, 12)], 6)
    videos = generator.make_videos(classes)
    labels = np.where(np.arange(len(classes))[:, None] // 6 == np.arange(2), POSITIVE, IMPLIED)

    def train_and_evaluate(rows, labels):
        bank, _ = train_events(videos[rows], labels)
        return generator.evaluate_ap(bank)

    all_rows, subset = np.arange(len(classes)), np.delete(np.arange(len(classes)), range(6, 12))
    baseline_ap = train_and_evaluate(subset, labels[subset, :1])
    assert (
        train_and_evaluate(all_rows, np.where(labels == IMPLIED, NEGATIVE, labels))
        < baseline_ap - 0.04
    )
    assert train_and_evaluate(all_rows, labels) > baseline_ap - 0.02


def test_implied_negatives_of_separable_event_stay_negative():
    generator = FeatureGenerator(strength=0.5)
    generator.directions[1] = normalize_rows(
        generator.directions[0] + 0.8 * generator.directions[1]
    )
    classes = np.repeat(range(12), 6)
    videos = generator.make_videos(classes)
    labels = np.where(classes[:, None] == np.arange(12), POSITIVE, IMPLIED)
    implied, explicit = (
        generator.evaluate_ap(train_events(videos, variant)[0])
        for variant in (labels, np.where(labels == IMPLIED, NEGATIVE, labels))
    )
    assert implied > explicit - 0.01
