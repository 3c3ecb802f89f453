import numpy as np

from eventsift.detector.bags import compute_instance_weights
from eventsift.detector.config import DEFAULT_CONFIG

SIZE = 2000


def make_rows(rng, count):
    return rng.standard_normal((count, SIZE)) / np.sqrt(SIZE)


def test_instance_weights_find_shared_segments():
    rng = np.random.default_rng(0)
    bags = [make_rows(rng, 40) for _ in range(10)]
    for index, bag in enumerate(bags):
        bag[3 * index : 3 * index + 4, 0] += 0.3
    weights = compute_instance_weights(bags, make_rows(rng, 600), DEFAULT_CONFIG)
    assert np.mean([w[3 * index : 3 * index + 4].sum() for index, w in enumerate(weights)]) > 0.4


def test_instance_weights_stay_uniform_if_event_fills_videos():
    rng = np.random.default_rng(0)
    bags = [make_rows(rng, 40) + 0.1 * np.eye(SIZE)[0] for _ in range(10)]
    weights = compute_instance_weights(bags, make_rows(rng, 600), DEFAULT_CONFIG)
    np.testing.assert_allclose(weights, 1 / 40)


def test_instance_weights_stay_uniform_with_too_few_bags():
    rng = np.random.default_rng(0)
    bags = [make_rows(rng, 5), make_rows(rng, 5)]
    weights = compute_instance_weights(bags, make_rows(rng, 100), DEFAULT_CONFIG)
    np.testing.assert_allclose(weights, 1 / 5)
