import subprocess
import sys

import numpy as np
import pytest

from eventsift.detector.config import DetectorConfig, ScoringConfig
from eventsift.detector.inference import SCORING_KEYS, DetectorBank
from eventsift.detector.space import Projection
from tests.detector.synthetic import (
    VIEW_SIZES,
    FeatureGenerator,
    score_videos,
    split_views,
    train_event,
)


@pytest.fixture(scope="module", params=["centred", "paper"])
def bank(request):
    generator = FeatureGenerator()
    return train_event(
        generator.make_positives(3), generator.make_negatives(20), rule=request.param
    )[0]


@pytest.fixture(scope="module")
def videos():
    return FeatureGenerator().make_negatives(70)


def test_projection_equals_product_with_normalized_rows(bank, videos):
    views = split_views(videos)
    features = bank.normalizer.transform(views)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
    projections = Projection(bank.normalizer, bank.directions)(views).projections
    np.testing.assert_allclose(projections, features @ bank.directions.T, atol=1e-5)


def test_score_is_independent_of_batch(bank, videos):
    separate = np.vstack([score_videos(bank, video[None]) for video in videos])
    np.testing.assert_allclose(separate, score_videos(bank, videos), rtol=1e-3)


def test_score_accepts_empty_batch(bank, videos):
    assert score_videos(bank, videos[:0]).shape == (0, 1)


def test_arrays_round_trip(bank, videos):
    arrays = bank.to_arrays(VIEW_SIZES)
    assert all(array.flags.c_contiguous for array in arrays.values())
    restored = DetectorBank.from_arrays(arrays, VIEW_SIZES)
    np.testing.assert_array_equal(score_videos(restored, videos), score_videos(bank, videos))


def test_from_arrays_rejects_invalid_arrays(bank):
    arrays = bank.to_arrays(VIEW_SIZES)
    for name, array in arrays.items():
        for corrupted in (array * np.nan, array[None], array.astype(int)):
            with pytest.raises(ValueError, match=name):
                DetectorBank.from_arrays(arrays | {name: corrupted}, VIEW_SIZES)
        if name not in {*SCORING_KEYS, "slopes", "prevalences", "support_limits"}:
            with pytest.raises(ValueError, match="array"):
                DetectorBank.from_arrays(
                    {key: arrays[key] for key in arrays.keys() - {name}}, VIEW_SIZES
                )


def test_score_rejects_missing_view_and_nan(bank, videos):
    views, lengths = split_views(videos), np.ones(len(videos))
    with pytest.raises(ValueError, match=r"Expected views.*embedding"):
        bank.score({"vlad": views["vlad"]}, lengths)
    views["vlad"][5, 3] = np.nan
    with pytest.raises(ValueError, match="not finite"):
        bank.score(views, lengths)


def test_views_are_identified_by_name(bank, videos):
    names = list(reversed(VIEW_SIZES))
    restored = DetectorBank.from_arrays(bank.to_arrays(names), names)
    views = {"unused": videos} | split_views(videos)
    actual = restored.score(views, np.full(len(videos), 8))
    assert list(restored.view_sizes) == names
    np.testing.assert_allclose(actual, score_videos(bank, videos), rtol=1e-4)


def test_scoring_config_is_saved_and_defaults_for_older_files(videos):
    config = DetectorConfig(scoring=ScoringConfig(length_exponent=0.5))
    bank, _ = train_event(videos[:3], videos[3:20], config=config)
    arrays = bank.to_arrays(VIEW_SIZES)
    restored = DetectorBank.from_arrays(arrays, VIEW_SIZES)
    older = DetectorBank.from_arrays(
        {k: arrays[k] for k in arrays.keys() - SCORING_KEYS}, VIEW_SIZES
    )
    assert (restored.config, older.config.length_exponent) == (config.scoring, 0.08)
    assert not np.allclose(score_videos(restored, videos, 80), score_videos(older, videos, 80))


@pytest.mark.parametrize(
    ("module", "excluded"),
    [
        (
            "inference",
            {
                "eventsift.detector.solver",
                "eventsift.detector.training_set",
                "eventsift.detector.selection",
            },
        ),
        ("training", {"sklearn", "scipy", "torch"}),
    ],
)
def test_import_excludes_unneeded_modules(module, excluded):
    code = f"import sys, eventsift.detector.{module}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert excluded.isdisjoint(imported)
