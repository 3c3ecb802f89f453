import numpy as np

from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.training import train_detectors
from eventsift.detector.view_weights import (
    compute_concentration,
    compute_dimension_ratio,
    fit_view_weights,
)
from tests.detector.synthetic import FeatureGenerator, normalize_rows, split_views, train_events


def compute_gram(rows):
    return normalize_rows(rows) @ normalize_rows(rows).T


def test_compute_dimension_ratio_is_low_for_few_scenes():
    rng = np.random.default_rng(0)
    varied, reference = rng.standard_normal((2, 60, 100))
    scenes = rng.standard_normal((3, 100)).repeat(20, axis=0) + 0.3 * varied
    concentration = compute_concentration(compute_gram(reference))
    assert 0.9 < compute_dimension_ratio(compute_gram(varied), concentration) < 1.1
    assert compute_dimension_ratio(compute_gram(scenes), concentration) < 0.1


def test_fit_view_weights_favors_informative_view_more_with_more_labels():
    def fit(positive_count):
        rows = np.random.default_rng(0).standard_normal((2, positive_count + 40, 200))
        rows[0, :positive_count] += 0.5
        is_positive, grams = np.arange(rows.shape[1]) < positive_count, [*map(compute_gram, rows)]
        return fit_view_weights(np.array(grams), is_positive, np.ones(2), DEFAULT_CONFIG.weighting)

    assert 0.45 < fit(2)[0] < fit(20)[0] - 0.1


def test_view_that_every_video_lacks_changes_no_score():
    generator = FeatureGenerator(strength=0.6)
    videos = np.vstack([generator.make_positives(5), generator.make_negatives(30)])
    labels, lengths = 1 * (np.arange(35) < 5)[:, None], np.full(35, 8)
    views = split_views(videos) | {"motion": np.zeros((35, 16), np.float16)}
    expected, _ = train_events(videos, labels)
    actual, _ = train_detectors(
        views, labels, lengths=lengths, view_weights=dict.fromkeys(views, 1)
    )
    np.testing.assert_allclose(
        actual.score(views, lengths), expected.score(views, lengths), atol=1e-3
    )
