import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.base import clone
from sklearn.svm import SVC

from eventsift.detector.config import DEFAULT_CONFIG
from eventsift.detector.metrics import compute_average_precision
from eventsift.detector.validation import NEVER_HELD_OUT
from tests.detector.synthetic import FeatureGenerator, normalize_rows
from tools.comparison.cssmkl import CSSMKL
from tools.comparison.dmmtl import DMMTL
from tools.comparison.eodl import EODL
from tools.comparison.estimator import FIRST_CONCEPT
from tools.comparison.kernels import compute_principal_axes, compute_sample_axes, sum_kernels
from tools.comparison.mkl import TOLERANCE, fit_mkl
from tools.comparison.mkllva import MKLLVA, SEGMENT_COUNT
from tools.comparison.mktl import MKTL
from tools.comparison.svm import SVM
from tools.comparison.tuning import compute_folds, fit_tuned


def compute_kernels(videos, training):
    """Return the products of two normalized views."""
    pairs = zip(np.hsplit(videos, 2), np.hsplit(training, 2), strict=True)
    return np.dstack([normalize_rows(left) @ normalize_rows(right).T / 2 for left, right in pairs])


def make_task(generator, positives=6, concepts=()):
    """Return videos and labels. `concepts` are class indices, and class 0 is the event."""
    concept_videos = [generator.make_videos(np.full(12, class_index)) for class_index in concepts]
    parts = [generator.make_positives(positives), generator.make_negatives(30), *concept_videos]
    codes = [1, 0, *range(FIRST_CONCEPT, FIRST_CONCEPT + len(concept_videos))]
    return np.vstack(parts), np.repeat(codes, [len(part) for part in parts])


def evaluate_ap(fitted, generator, training):
    test_videos = np.vstack([generator.make_positives(40), generator.make_negatives(200)])
    return compute_average_precision(
        np.arange(240) < 40, fitted.decision_function(compute_kernels(test_videos, training))
    )


@pytest.mark.parametrize("method", [SVM(), MKTL(), DMMTL(), EODL(), CSSMKL()], ids=repr)
@pytest.mark.parametrize("concepts", [(), (1,), (1, 2, 3)])
def test_methods_detect_event_with_any_concept_count(method, concepts):
    generator = FeatureGenerator(strength=0.6)
    videos, y = make_task(generator, concepts=concepts if method.uses_concepts else ())
    fitted = clone(method).fit(compute_kernels(videos, videos), y)
    assert evaluate_ap(fitted, generator, videos) > 0.95
    np.testing.assert_array_equal(fitted.predict(compute_kernels(videos[:36], videos)), y[:36])


def test_svm_matches_linear_svm_on_concatenated_views():
    videos, y = make_task(FeatureGenerator())
    features = np.hstack([normalize_rows(view) for view in np.hsplit(videos, 2)]) / 2**0.5
    expected = SVC(kernel="linear", C=10).fit(features, y).decision_function(features)
    X = compute_kernels(videos, videos)
    np.testing.assert_allclose(SVM().fit(X, y).decision_function(X), expected, atol=5e-3)


@pytest.mark.parametrize("compute_axes", [compute_principal_axes, compute_sample_axes])
def test_axes_preserve_inner_products_with_duplicates(compute_axes):
    videos = FeatureGenerator().make_negatives(9)[[0, *range(9)]]
    gram = videos @ videos.T
    features = gram @ compute_axes(gram)
    np.testing.assert_allclose(features @ features.T, gram, atol=1e-9)


@pytest.mark.parametrize(("groups", "norm"), [([0, 0], 2), ([0, 1], 1)])
def test_fit_mkl_reaches_minimum_of_line_search(groups, norm):
    videos, y = make_task(FeatureGenerator())
    kernels = compute_kernels(videos, videos) * [1, 0.3]

    def compute_objective(fraction):
        weights = np.array([fraction, 1 - fraction])
        kernel = kernels @ weights / np.linalg.norm(weights, norm)
        svm = SVC(kernel="precomputed", C=10).fit(kernel, y)
        duals, support = svm.dual_coef_[0], svm.support_
        return np.abs(duals).sum() - duals @ kernel[np.ix_(support, support)] @ duals / 2

    minimum = minimize_scalar(compute_objective, bounds=(0, 1)).fun
    model = fit_mkl(kernels, y == 1, 10, np.array(groups))
    assert np.linalg.norm(model.weights, norm) == pytest.approx(1)
    assert model.objective == pytest.approx(minimum, rel=TOLERANCE)
    assert compute_objective(0.5) > minimum * (1 + TOLERANCE)


def test_mktl_weights_matching_prior_and_improves_ap():
    generator = FeatureGenerator(strength=0.25)
    videos, y = make_task(generator, positives=2, concepts=(0, 11, 11, 11))
    X = compute_kernels(videos, videos)
    fitted, baseline = MKTL().fit(X, y), MKTL().fit(X[:32, :32], y[:32])
    assert fitted.model_.weights[2:].argmax() == 0
    assert (
        evaluate_ap(fitted, generator, videos)
        > evaluate_ap(baseline, generator, videos[:32]) + 0.05
    )


def test_cssmkl_weights_informative_view_per_class():
    rng = np.random.default_rng(0)
    videos, classes = rng.standard_normal((60, 40)), np.arange(60) % 3
    videos[classes == 0, :20] += 3
    videos[classes == 1, 20:] += 3
    for class_index in (0, 1):
        weights = (
            CSSMKL()
            .fit(compute_kernels(videos, videos), 1 * (classes == class_index))
            .view_weights_
        )
        assert weights[class_index] > 0.9 and weights.sum() == pytest.approx(1)


def test_dmmtl_satisfies_optimality_conditions():
    videos, y = make_task(FeatureGenerator(), concepts=(0, 1, 2))
    X = compute_kernels(videos, videos)
    fitted = DMMTL(penalty=2, tol=1e-4).fit(X, y)
    features, shared, sparse = sum_kernels(X) @ fitted.axes_, fitted.shared_, fitted.sparse_
    gradients = np.zeros_like(shared)
    for t, code in enumerate([1, 2, 3, 4]):
        for rows, target in [(y == code, 1), (y == 0, -1)]:
            scores = features[rows] @ (shared + sparse)[:, t] + fitted.intercepts_[t]
            gradients[:, t] += (
                (target - scores) @ features[rows] / (2 * rows.sum()) / fitted.lambda_
            )
    rows, entries = shared.any(axis=1), sparse != 0
    assert 0 < rows.mean() < 1 and 0 < entries.mean() < 0.5
    assert np.abs(gradients).max() < 1.001 and np.abs(gradients).sum(axis=1).max() < 2.001
    np.testing.assert_allclose(gradients[entries], np.sign(sparse[entries]), atol=1e-3)
    np.testing.assert_allclose((gradients * shared).sum(1), 2 * np.abs(shared).max(1), atol=1e-3)


def test_mkllva_selects_positive_segment():
    generator = FeatureGenerator(strength=0.7)

    def make_clips(positives, negatives):
        count = positives + negatives
        segments = generator.make_videos(generator.rng.integers(1, 12, count * SEGMENT_COUNT))
        segments = segments.reshape(count, SEGMENT_COUNT, -1)
        segment_indices = generator.rng.integers(SEGMENT_COUNT, size=positives)
        segments[np.arange(positives), segment_indices] = generator.make_positives(positives)
        return normalize_rows(segments), segment_indices

    def compute_segment_kernels(left, right):
        pairs = np.einsum("isd,jtd->ijst", left, right).reshape(len(left), len(right), -1)
        return np.dstack([compute_kernels(left.mean(axis=1), right.mean(axis=1)), pairs])

    (training, segment_indices), (test_videos, test_indices) = make_clips(8, 30), make_clips(20, 60)
    y = 1 * (np.arange(38) < 8)
    X, X_test = (
        compute_segment_kernels(training, training),
        compute_segment_kernels(test_videos, training),
    )
    fitted = MKLLVA().fit(X, y)
    assert fitted.segments_[:8].tolist() == segment_indices.tolist()
    assert (
        fitted.compute_segment_margins(X_test)[:20].argmax(axis=1).tolist() == test_indices.tolist()
    )
    assert fitted.compute_segment_margins(X)[8:].max() < -0.99
    assert compute_average_precision(np.arange(80) < 20, fitted.decision_function(X_test)) > 0.95


def test_eodl_objective_decreases_within_constraints():
    videos, y = make_task(FeatureGenerator(), concepts=(1, 2))
    fitted = EODL(max_iter=12, subspace=8).fit(compute_kernels(videos, videos), y)
    assert (np.diff(fitted.objectives_) < 0).all()
    np.testing.assert_allclose(fitted.subspace_ @ fitted.subspace_.T, np.eye(8), atol=1e-9)
    for atoms in (fitted.dictionaries_, fitted.shared_):
        assert np.linalg.norm(atoms, axis=-1).max() < 1 + 1e-9


@pytest.mark.parametrize("coupling", [0, 1])
def test_eodl_concepts_act_only_through_shared_subspace(coupling):
    videos, y = make_task(FeatureGenerator(), concepts=(0, 2))
    X = compute_kernels(videos, videos)
    joint = EODL(coupling=coupling).fit(X, y).decision_function(X[:36])
    baseline = EODL(coupling=coupling).fit(X[:36, :36], y[:36]).decision_function(X[:36, :36])
    assert np.allclose(joint, baseline, atol=1e-3) == (coupling == 0)


def test_compute_folds_groups_duplicates_and_excludes_concepts():
    generator = FeatureGenerator()
    videos, y = make_task(generator, concepts=(1,))
    videos[7] = generator.make_duplicates(videos[6:7])
    folds = compute_folds(sum_kernels(compute_kernels(videos, videos)), y)
    assert folds[6] == folds[7]
    assert set(folds[y == 1]) == set(range(DEFAULT_CONFIG.validation.fold_count)) and set(
        folds[y > 1]
    ) == {NEVER_HELD_OUT}


class CorrectOnlyAtCOne(SVM):
    fit_count = 0

    def fit(self, X, y):
        CorrectOnlyAtCOne.fit_count += 1
        return super().fit(X, y)

    def decision_function(self, X):
        return super().decision_function(X) * (1 if self.C == 1 else -1)


@pytest.mark.parametrize(
    ("positives", "C", "fit_count"),
    [
        (6, 1, DEFAULT_CONFIG.validation.fold_count * len(DEFAULT_CONFIG.validation.gammas) + 1),
        (3, 10, 1),
    ],
)
def test_fit_tuned_uses_same_fit_count_as_detector(positives, C, fit_count, monkeypatch):
    monkeypatch.setattr(CorrectOnlyAtCOne, "fit_count", 0)
    videos, y = make_task(FeatureGenerator(strength=0.6), positives)
    X = compute_kernels(videos, videos)
    assert fit_tuned(CorrectOnlyAtCOne(), X, y, compute_folds(sum_kernels(X), y)).C == C
    assert CorrectOnlyAtCOne.fit_count == fit_count
