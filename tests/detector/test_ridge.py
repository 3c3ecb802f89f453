import numpy as np
import pytest

from eventsift.detector.ridge import Ridge
from eventsift.detector.training_set import TrainingSet

PENALTY = 0.1


@pytest.mark.parametrize("offset", [0, 3])
def test_held_out_scores_in_float32_equal_refits_of_collinear_rows(offset):
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((600, 6)) + offset
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    gram, targets = rows @ rows.T, 1.0 * (rows[:, 0] > rows[:, 1])
    samples = TrainingSet.from_gram(gram.astype(np.float32), np.zeros(len(rows), int))
    scores = Ridge.factorize(samples, np.ones(len(rows)), PENALTY).compute_held_out_scores(targets)
    for index in range(0, len(rows), 100):
        is_kept = samples.duplicate_group_ids != samples.duplicate_group_ids[index]
        system = gram[is_kept][:, is_kept] + 1 + PENALTY * np.eye(is_kept.sum())
        expected = (gram[index, is_kept] + 1) @ np.linalg.solve(system, targets[is_kept])
        assert scores[index] == pytest.approx(expected, abs=5e-3)
