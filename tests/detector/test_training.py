from unittest.mock import Mock

import numpy as np
import pytest

from eventsift.detector import gram_cache
from eventsift.detector.config import DetectorConfig, SelectionConfig
from eventsift.detector.errors import TrainingError
from eventsift.detector.gram_cache import GramCache
from eventsift.detector.labels import IMPLIED, NEGATIVE, POSITIVE, UNLABELED
from eventsift.detector.selection import create_keys
from eventsift.detector.settings import Settings
from tests.detector.synthetic import FeatureGenerator, score_videos, train_event, train_events


def make_events(generator, count_per_event=6):
    classes = np.repeat(np.arange(8), count_per_event)
    return generator.make_videos(classes), np.where(
        classes[:, None] == np.arange(8), POSITIVE, IMPLIED
    )


@pytest.mark.parametrize("rule", ["centred", "paper"])
def test_train_detectors_classifies_held_out_videos_and_reports_progress(rule):
    generator, steps = FeatureGenerator(strength=0.6), []
    bank, _ = train_events(
        *make_events(generator),
        settings=Settings(rule=rule, gamma=0.1),
        progress=lambda *step: steps.append(step),
    )
    classes = np.arange(80) % 8
    assert (
        score_videos(bank, generator.make_videos(classes)).argmax(axis=1) == classes
    ).mean() > 0.95
    assert list(dict.fromkeys(steps)) == [(count, 8) for count in range(9)]


@pytest.mark.parametrize("rule", ["centred", "paper"])
@pytest.mark.parametrize(
    ("negative_count", "unlabeled_count"), [(1, 0), (0, 1), (3, 3), (40, 0), (0, 60)]
)
def test_train_detectors_accepts_single_positive(rule, negative_count, unlabeled_count):
    generator = FeatureGenerator(strength=1)
    bank, diagnostics = train_event(
        generator.make_positives(1),
        generator.make_negatives(negative_count),
        generator.make_negatives(unlabeled_count),
        rule=rule,
    )
    assert generator.evaluate_ap(bank) > 0.7
    assert diagnostics.expected_ap is None
    assert diagnostics.gamma == 0.1


@pytest.mark.parametrize("rule", ["centred", "paper"])
@pytest.mark.parametrize("gamma", [None, 100])
def test_scores_are_finite_for_identical_videos_and_zero_codes(rule, gamma):
    generator = FeatureGenerator()
    identical = np.repeat(generator.make_positives(1), 30, axis=0)
    for videos in (identical, generator.make_negatives(30)):
        bank, _ = train_event(videos[:6], videos[6:20], videos[20:], rule=rule, gamma=gamma)
        scores = score_videos(bank, generator.make_negatives(5))
        assert ((scores >= 0) & (scores <= 1)).all()


def test_directions_are_independent_of_batching():
    generator = FeatureGenerator()
    videos, labels = make_events(generator, count_per_event=4)
    batched, _ = train_events(videos, labels)
    config = DetectorConfig(selection=SelectionConfig(max_gram_size=1))
    separate, _ = train_events(videos, labels, config=config)
    np.testing.assert_allclose(separate.directions, batched.directions, atol=1e-5)


def test_selection_keeps_positives_of_large_unlabeled_set(monkeypatch):
    config = DetectorConfig(selection=SelectionConfig(max_similar_count=60, max_random_count=60))
    compute_gram_matrix = Mock(wraps=gram_cache.compute_gram_matrix)
    monkeypatch.setattr(gram_cache, "compute_gram_matrix", compute_gram_matrix)
    generator = FeatureGenerator(strength=0.5)
    unlabeled = np.vstack([generator.make_negatives(3000), generator.make_positives(20)])
    _, diagnostics = train_event(
        generator.make_positives(4), generator.make_negatives(500), unlabeled, config
    )
    assert [len(call.args[0]) for call in compute_gram_matrix.call_args_list] == [4 + 120 + 120] * 2
    assert len(diagnostics.pseudo_positives) == 10
    assert min(diagnostics.pseudo_positives) >= 4 + 500 + 3000


def test_labelled_share_one_excludes_unlabeled_set():
    generator = FeatureGenerator()
    positives, negatives = generator.make_positives(3), generator.make_negatives(20)
    expected, _ = train_event(positives, negatives)
    actual, diagnostics = train_event(
        positives, negatives, generator.make_negatives(50), labelled_share=1
    )
    np.testing.assert_allclose(actual.directions, expected.directions, atol=1e-6)
    assert not diagnostics.unlabeled_set_used


def test_concepts_are_ranked_by_visual_and_text_similarity():
    generator = FeatureGenerator(strength=0.6)
    concept_classes = np.repeat(np.arange(12), 8)
    related = generator.make_positives(5) + 0.4 * generator.directions[7]
    videos = np.vstack(
        [related, generator.make_negatives(30), generator.make_videos(concept_classes)]
    )
    labels = np.repeat([POSITIVE, NEGATIVE, UNLABELED], [5, 30, len(concept_classes)])[:, None]
    concept_ids = np.concatenate([np.full(35, -1), concept_classes])
    bank, (visual,) = train_events(videos, labels, concept_ids=concept_ids)
    assert visual.concept_ids[:2] == [0, 7]
    assert len(visual.concept_ids) == 10
    assert not visual.unlabeled_set_used
    assert generator.evaluate_ap(bank) > 0.9

    (unseen, _) = set(range(12)) - set(visual.concept_ids)
    _, (both,) = train_events(
        videos, labels, concept_ids=concept_ids, concept_text_similarities=np.eye(12)[[unseen]]
    )
    assert set(both.concept_ids[:2]) == {0, unseen}


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([NEGATIVE, UNLABELED], "no positive"),
        ([POSITIVE, POSITIVE], "no negative or unlabeled"),
        ([POSITIVE, 7], "code"),
        ([POSITIVE, NEGATIVE, NEGATIVE], "Inconsistent row counts"),
    ],
)
def test_train_detectors_rejects_invalid_labels(labels, message):
    with pytest.raises(TrainingError, match=message):
        train_events(FeatureGenerator().make_negatives(2), np.array(labels)[:, None])


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "svm"},
        {"gamma": 0},
        {"gamma": float("nan")},
        {"p": 2.5},
        {"q": 0},
        {"labelled_share": 0},
        {"prevalence": 1},
        {"atoms": 1},
    ],
)
def test_settings_reject_invalid_values(options):
    with pytest.raises(TrainingError, match=f"^{next(iter(options))} is"):
        Settings(**options)


def test_train_detectors_requires_weight_for_each_view():
    with pytest.raises(TrainingError, match=r"view_weights.*embedding"):
        train_events(
            FeatureGenerator().make_negatives(2), [[POSITIVE], [NEGATIVE]], view_weights={"vlad": 1}
        )


def test_cache_computes_only_new_rows_and_gives_fresh_result(monkeypatch):
    generator, cache, keys = FeatureGenerator(strength=0.6), GramCache(), create_keys(48, seed=3)
    videos, labels = make_events(generator)
    train_events(videos[1:], labels[1:], cache=cache, row_keys=keys[1:])
    expected, _ = train_events(videos, labels, row_keys=keys)
    monkeypatch.setattr(gram_cache, "compute_gram_matrix", Mock(side_effect=AssertionError))
    actual, _ = train_events(videos, labels, cache=cache, row_keys=keys, event_indices=[0])
    np.testing.assert_allclose(actual.directions, expected.directions[:1], atol=1e-4)
