import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from eventsift.detector.errors import TrainingError
from eventsift.detector.estimator import RobustDictionaryClassifier
from eventsift.detector.metrics import compute_average_precision
from tests.detector.synthetic import FeatureGenerator


@pytest.fixture
def blobs():
    return make_blobs(90, n_features=8, centers=3, random_state=0)


@parametrize_with_checks(
    [RobustDictionaryClassifier(atoms=12)],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "trains on labels -1 and 1"},
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rule", ["centred", "paper"])
def test_pipeline_with_unlabeled_rows_and_string_classes(rule):
    y = np.arange(90) % 3
    x = FeatureGenerator(strength=0.8).make_videos(y)
    names = np.array(["a", "b", "c"], object)[y]
    partial_labels = np.where(np.arange(90) < 40, names, -1)
    pipeline = make_pipeline(
        StandardScaler(with_mean=False), RobustDictionaryClassifier(rule=rule, gamma=0.1)
    )
    assert list(pipeline.fit(x, partial_labels).classes_) == ["a", "b", "c"]
    assert pipeline.score(x[40:], names[40:]) > 0.9


def test_fit_requires_minus_one_option_for_ambiguous_labels():
    generator = FeatureGenerator()
    x = np.vstack([generator.make_positives(8), generator.make_negatives(100)])
    y = np.where(np.arange(108) < 8, 1, -1)
    test_videos = np.vstack([generator.make_positives(20), generator.make_negatives(200)])
    with pytest.raises(TrainingError, match="ambiguous"):
        RobustDictionaryClassifier().fit(x, y)
    for meaning, classes in [("class", [-1, 1]), ("unlabeled", [0, 1])]:
        fitted = RobustDictionaryClassifier(minus_one=meaning).fit(x, y)
        assert list(fitted.classes_) == classes
        assert (
            compute_average_precision(np.arange(220) < 20, fitted.decision_function(test_videos))
            > 0.9
        )


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([2, 2, 2, 2], "one class"),
        ([0, 0, -1, -1], "one class"),
        ([-1, -1, -1, -1], "no labels"),
        (["a", "b", -1, -1], "the text '-1'"),
    ],
)
def test_fit_rejects_invalid_labels(y, message):
    with pytest.raises(TrainingError, match=message):
        RobustDictionaryClassifier().fit(np.eye(4), y)


def test_fit_rejects_nan(blobs):
    x, y = blobs
    x[3, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        RobustDictionaryClassifier().fit(x, y)


def add_zero_rows(x, y, _):
    return np.vstack([x, np.zeros((3, 8))]), np.append(y, [0, -1, -1])


def add_duplicates(x, y, _):
    return np.tile(x, (3, 1)), np.tile(y, 3)


def keep_class_means(x, y, _):
    return np.array([x[y == class_index].mean(axis=0) for class_index in range(3)]), np.arange(3)


def cast_to_float16(x, y, _):
    return x.astype(np.float16), y


def map_to_file(x, y, directory):
    np.save(directory / "x.npy", x)
    return np.load(directory / "x.npy", mmap_mode="r"), y


@pytest.mark.parametrize(
    "transform", [add_zero_rows, add_duplicates, keep_class_means, cast_to_float16, map_to_file]
)
def test_fit_accepts_edge_case_inputs(blobs, transform, tmp_path):
    x, y = 1000 * blobs[0], blobs[1]
    fitted = RobustDictionaryClassifier(gamma=0.1, atoms=500).fit(*transform(x, y, tmp_path))
    assert np.isfinite(fitted.predict_proba(x)).all()
    assert fitted.score(x, y) > 0.95


@pytest.mark.parametrize("rule", ["centred", "paper"])
def test_constant_features_predict_majority_class(rule):
    fitted = RobustDictionaryClassifier(rule=rule).fit(np.ones((20, 3)), np.arange(20) < 15)
    probabilities = fitted.predict_proba(np.ones((1, 3)))
    assert fitted.predict(np.ones((1, 3)))
    assert probabilities[0, 1] < 0.9


@pytest.mark.parametrize("text", ["-1", "-1.0", " -1"])
@pytest.mark.parametrize("dtype", [object, str])
def test_fit_rejects_minus_one_as_text(text, dtype):
    y = np.array(["a", "b", text, text], dtype)
    with pytest.raises(TrainingError, match=f"the text '{text}'"):
        RobustDictionaryClassifier().fit(np.eye(4), y)
    assert text in RobustDictionaryClassifier(minus_one="class").fit(np.eye(4), y).classes_


def test_decision_function_is_invariant_to_offset_and_scale(blobs):
    x, y = blobs
    expected, actual = (
        RobustDictionaryClassifier(gamma=0.1).fit(features, y).decision_function(features)
        for features in (x, 1e3 * x + 1e9)
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_score_ignores_unlabeled_rows_and_supports_grid_search(blobs):
    x, y = blobs
    partial_labels = np.where(np.arange(90) % 2, y, -1)
    search = GridSearchCV(RobustDictionaryClassifier(atoms=12), {"q": [1.2, 2]}, cv=2)
    assert search.fit(x, partial_labels).best_score_ > 0.95
    with pytest.raises(TrainingError, match="no labels"):
        search.score(x, np.full(90, -1))


def test_columns_of_different_scales_and_coefficients():
    x = np.random.default_rng(0).standard_normal((200, 4)) * [1e-3, 1, 1e3, 1]
    fitted = RobustDictionaryClassifier(atoms=24).fit(x[:120], x[:120, 0] > 0)
    assert fitted.score(x[120:], x[120:, 0] > 0) > 0.9
    effects = fitted.coef_[0] * x.std(axis=0)
    assert effects[0] > 2 * np.abs(effects[1:]).max()
