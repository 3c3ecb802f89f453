from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest
import scipy.linalg
import torch

from eventsift.encoding.encoder import Encoder, _compute_matrix_sqrt
from tests.encoding.descriptors import make_codebook, make_feature_maps

SIZE = 32
CODEBOOK = make_codebook(np.random.default_rng(0), size=SIZE)
ENCODER = Encoder(CODEBOOK)


@pytest.fixture(params=range(10))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def maps(rng):
    frame_count, height, width = rng.integers(2, 9, size=3)
    return make_feature_maps(rng, frame_count=frame_count, height=height, width=width, size=SIZE)


def encode(*batches):
    return ENCODER.encode((torch.from_numpy(batch.copy()), None) for batch in batches)


def assert_views_close(views, expected):
    for name in expected:
        np.testing.assert_allclose(views[name], expected[name], atol=1e-3, err_msg=name)


def normalize_vector(array):
    return array.ravel() / (np.linalg.norm(array) or 1)


def compute_cell_weight(maps, row, column, center, std):
    y = (row + 0.5) / maps.shape[1] - center
    x = (column + 0.5) / maps.shape[2] - 0.5
    return np.exp(-((y / std) ** 2) / 2 - (x / 0.2) ** 2 / 2)


def test_vlad_matches_reference(maps):
    residuals = np.zeros(CODEBOOK.centroids.shape)
    for descriptor in maps.reshape(-1, SIZE).astype(float):
        point = (normalize_vector(descriptor) - CODEBOOK.mean) @ CODEBOOK.projection
        for centroid in np.argsort(np.linalg.norm(point - CODEBOOK.centroids, axis=1))[:5]:
            residuals[centroid] += point - CODEBOOK.centroids[centroid]
    blocks = [normalize_vector(np.sign(block) * np.sqrt(abs(block))) for block in residuals]
    assert_views_close(encode(maps), {"vlad": normalize_vector(np.array(blocks))})


def test_covariance_matches_reference_inner_products(maps, rng):
    def compute_reference(maps):
        moments = np.zeros((2, 6, 6))
        for band, frame, row, column in np.ndindex(2, *maps.shape[:3]):
            root = (np.sqrt(maps[frame, row, column]) - CODEBOOK.root_mean) @ CODEBOOK.root_axes
            weight = compute_cell_weight(maps, row, column, (0.3, 0.7)[band], 0.2)
            moments[band] += weight * np.outer(root, root)
        return normalize_vector(np.array([scipy.linalg.sqrtm(moment) for moment in moments]))

    other = make_feature_maps(rng, size=SIZE)
    product = encode(maps)["covariance"].astype(float) @ encode(other)["covariance"]
    assert product == pytest.approx(compute_reference(maps) @ compute_reference(other), abs=1e-3)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 2e-3), (1e-3, 0.1)])
@pytest.mark.parametrize("rank", [1, 45, 400])
def test_matrix_sqrt_matches_eigendecomposition(rank, noise, tolerance):
    """Products rounded to 10 bits, as on a GPU, give a singular matrix negative eigenvalues."""
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((80, rank)) / np.arange(1, 81)[:, None] ** 0.5
    values, vectors = np.linalg.eigh(matrix := factors @ factors.T)
    expected = vectors * values.clip(0) ** 0.5 @ vectors.T
    noisy = matrix * rng.normal(1, noise, matrix.shape)
    (root,) = _compute_matrix_sqrt(torch.tensor(noisy[None], dtype=torch.float32)).numpy()
    assert np.linalg.norm(root - expected) < tolerance * np.linalg.norm(expected)


def test_peaks_match_reference(maps):
    peaks = np.zeros((len(maps), 3, SIZE))
    for band, frame, row, column in np.ndindex(3, *maps.shape[:3]):
        weight = compute_cell_weight(maps, row, column, (0.15, 0.5, 0.85)[band], 0.18)
        peaks[frame, band] = np.maximum(peaks[frame, band], weight * maps[frame, row, column])
    assert_views_close(
        encode(maps), {"peaks": normalize_vector((peaks**4).mean(axis=0) ** (1 / 8))}
    )


def test_encode_ignores_frame_order_and_batching(maps, rng):
    batches = np.array_split(rng.permutation(maps), rng.integers(2, len(maps) + 1))
    assert_views_close(encode(*batches), encode(maps))


def test_encode_accepts_mixed_frame_shapes(maps, rng):
    strip = make_feature_maps(rng, height=1, width=40, size=SIZE)
    assert_views_close(encode(maps, strip), encode(strip, maps))
    assert np.abs(encode(maps, strip)["vlad"] - encode(maps)["vlad"]).max() > 0.01


def test_statistics_addition_does_not_modify_operands(maps):
    statistics = ENCODER.accumulate(torch.from_numpy(maps))
    ENCODER.finalize(statistics + ENCODER.accumulate(torch.ones(1, 2, 2, SIZE)))
    np.testing.assert_equal(ENCODER.finalize(statistics), encode(maps))


def test_finalize_is_invariant_to_repetition():
    maps = make_feature_maps(np.random.default_rng(0), frame_count=8, size=SIZE)
    statistics = ENCODER.accumulate(torch.from_numpy(maps))
    views = ENCODER.finalize(reduce(add, [statistics] * (36_000 // len(maps))))
    assert_views_close(views, encode(maps))


def test_encode_is_invariant_to_horizontal_flip(maps):
    assert_views_close(encode(maps[:, :, ::-1]), encode(maps))


@pytest.mark.parametrize("scale", [0, 1e-20, 1, 1e3])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 49, 1), (3, 7, 7)])
def test_encode_returns_unit_vectors_for_extreme_input(shape, scale):
    frame_count, height, width = shape
    rng = np.random.default_rng(0)
    views = encode(
        scale
        * make_feature_maps(rng, frame_count=frame_count, height=height, width=width, size=SIZE)
    )
    for name, size in CODEBOOK.view_sizes.items():
        assert (views[name].shape, views[name].dtype) == ((size,), np.float16)
        assert np.linalg.norm(views[name].astype(float)) == pytest.approx(1, abs=1e-3)


def test_encode_is_thread_safe():
    rng = np.random.default_rng(0)
    videos = [make_feature_maps(rng, height=1 + index % 7, size=SIZE) for index in range(40)]
    with ThreadPoolExecutor(4) as pool:
        for views, video in zip(pool.map(encode, videos), videos, strict=True):
            assert_views_close(views, encode(video))


def test_accumulate_keeps_input_device():
    statistics = ENCODER.accumulate(torch.ones(2, 6, 8, SIZE, device="meta"))
    assert statistics.device.type == "meta"


@pytest.mark.parametrize("attribute", vars(CODEBOOK.config))
def test_encode_uses_every_config_value(attribute):
    value = getattr(CODEBOOK.config, attribute)
    value = (0.1, *value[1:]) if isinstance(value, tuple) else value + 9
    codebook = replace(CODEBOOK, config=replace(CODEBOOK.config, **{attribute: value}))
    maps = make_feature_maps(np.random.default_rng(0), size=SIZE)
    with pytest.raises(AssertionError):
        assert_views_close(Encoder(codebook).encode([(torch.from_numpy(maps), None)]), encode(maps))


def test_accumulate_requires_embeddings_of_codebook():
    with pytest.raises(ValueError, match=r"embeddings must have shape \(1, 2\)"):
        Encoder(replace(CODEBOOK, embedding_size=2)).accumulate(torch.ones(1, 2, 2, SIZE))
