from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from eventsift.encoding import codebook_training
from eventsift.encoding.codebook import Codebook
from eventsift.encoding.codebook_training import MIN_VIDEOS, DescriptorSample, fit_codebook
from eventsift.encoding.encoder import Encoder
from eventsift.encoding.errors import CodebookError
from tests.encoding.descriptors import make_feature_maps


def make_sample(videos):
    sample = DescriptorSample()
    for index, maps in enumerate(videos):
        sample.add(maps, video_index=index)
    return sample


@pytest.fixture(scope="module")
def videos():
    rng = np.random.default_rng(0)
    return [make_feature_maps(rng) for _ in range(MIN_VIDEOS)]


@pytest.fixture(scope="module")
def codebook(videos):
    return fit_codebook(make_sample(videos))


def test_fit_codebook_view_sizes(codebook):
    assert codebook.view_sizes == {"vlad": 65_536, "covariance": 6_480, "peaks": 1_536}
    assert Codebook.from_arrays(codebook.to_arrays()).fingerprint == codebook.fingerprint


def test_projection_whitens_sample(videos, codebook):
    descriptors = np.concatenate(videos).reshape(-1, 512)
    normalized = descriptors / np.linalg.norm(descriptors, axis=1, keepdims=True)
    whitened = (normalized - codebook.mean) @ codebook.projection
    np.testing.assert_allclose(whitened.T @ whitened / len(normalized), np.eye(256), atol=0.01)


def test_root_axes_are_principal_components(videos, codebook):
    centered = np.sqrt(np.concatenate(videos).reshape(-1, 512)) - codebook.root_mean
    variances = np.linalg.eigvalsh(np.cov(centered.T))[::-1][:80]
    np.testing.assert_allclose(((centered @ codebook.root_axes) ** 2).mean(axis=0), variances, 0.01)


def test_fit_codebook_ignores_video_order(videos, codebook):
    assert fit_codebook(make_sample(videos[::-1])).fingerprint == codebook.fingerprint


def test_fit_codebook_separates_unseen_scenes(codebook):
    rng = np.random.default_rng(1)
    encoder = Encoder(codebook)
    scene = rng.normal(size=512)
    first, same_scene, other = (
        encoder.finalize(encoder.accumulate(torch.from_numpy(make_feature_maps(rng, scene=latent))))
        for latent in (scene, scene, None)
    )
    for name, view in first.items():
        assert np.linalg.norm(view - same_scene[name]) < 0.97 * np.linalg.norm(view - other[name])


def test_sample_is_bounded_uniform_and_order_independent(videos, monkeypatch):
    monkeypatch.setattr(codebook_training, "MAX_DESCRIPTORS", 3000)
    frames = [(frame[None], index) for index, maps in enumerate(videos) for frame in maps]
    sample = DescriptorSample()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda item: sample.add(item[0], video_index=item[1]), frames[::-1]))
    np.testing.assert_equal(sample.to_arrays(), make_sample(videos).to_arrays())
    assert len(sample._entries_by_hash) < 4000
    counts = np.bincount(sample.to_arrays()[1], minlength=len(videos))
    assert counts.sum() == 3000
    assert 10 < counts.min() <= counts.max() < 50


def test_sample_skips_zero_nan_and_duplicate_descriptors(videos):
    maps = videos[0]
    descriptors, video_indices = make_sample([maps * 0, maps * np.nan, maps, maps]).to_arrays()
    assert len(descriptors) == maps[..., 0].size
    assert set(video_indices) == {2}


@pytest.mark.parametrize("count", [0, 1, MIN_VIDEOS - 1])
def test_fit_codebook_rejects_too_few_videos(videos, count):
    with pytest.raises(CodebookError, match=f"at least {MIN_VIDEOS} different videos.* {count} "):
        fit_codebook(make_sample(videos[:count]))


def test_fit_codebook_rejects_too_few_descriptors(videos):
    with pytest.raises(CodebookError, match=r"9,984 different descriptors.*4,800"):
        fit_codebook(make_sample([maps[:1] for maps in videos]))


def test_fit_codebook_counts_duplicates_once(videos):
    with pytest.raises(CodebookError, match="has 80 and"):
        fit_codebook(make_sample(videos[:80] * 2))


@pytest.mark.parametrize("scenes", [1, 10, 60])
def test_fit_codebook_counts_near_duplicates_once(videos, scenes):
    rng = np.random.default_rng(0)
    copies = [
        maps * rng.uniform(0.9, 1.1, maps.shape) for maps in videos[:scenes] * (120 // scenes)
    ]
    with pytest.raises(CodebookError, match=f"about {scenes} different scene"):
        fit_codebook(make_sample(copies))


def test_fit_codebook_rejects_low_rank_descriptors(videos):
    with pytest.raises(CodebookError, match="fewer than 256 dimensions"):
        fit_codebook(make_sample([maps * (np.arange(512) < 200) for maps in videos]))


def test_fit_codebook_with_few_signed_channels_and_embedding():
    rng = np.random.default_rng(0)
    videos = [make_feature_maps(rng, size=96) - 3 for _ in range(MIN_VIDEOS)]
    codebook = fit_codebook(make_sample(videos), embedding_size=2)
    assert codebook.view_sizes["vlad"] == 256 * 72
    assert Codebook.from_arrays(codebook.to_arrays()).view_sizes["embedding"] == 2

    embeddings = torch.tensor([[3.0, 4.0], [30.0, 40.0], [-3.0, 4.0]])
    maps = torch.from_numpy(videos[0])
    views = Encoder(codebook).encode([(maps[:1], embeddings[:1]), (maps[1:], embeddings[1:])])
    assert [(name, len(view)) for name, view in views.items()] == [*codebook.view_sizes.items()]
    np.testing.assert_allclose([np.linalg.norm(v.astype(float)) for v in views.values()], 1, 0.01)
    np.testing.assert_allclose(views["embedding"], np.array([1, 4]) / 17**0.5, 0.01)
