"""The transformer backbones against their reference implementations, with tiny random weights."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import eventsift
from eventsift.extraction.backbones import int8_calibration, siglip, xclip
from eventsift.extraction.backbones.base import IMAGENET_MEAN, IMAGENET_STD
from eventsift.extraction.backbones.loading import load_backbone
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.backbones.transformer import Architecture
from eventsift.extraction.errors import NetworkError
from tests.extraction.backbones.test_int8 import requires_avx2
from tests.support.clips import write_clip

tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")

CPU = torch.device("cpu")
WORDS = ["[unknown]", "a", "red", "dog", "</s>"]
SIZES = {"hidden_size": 16, "intermediate_size": 64, "num_attention_heads": 2}
VISION_CONFIG = SIZES | {"num_hidden_layers": 2}
TEXT_CONFIG = VISION_CONFIG | {"vocab_size": len(WORDS), "bos_token_id": 0, "eos_token_id": 4}
GROUP_SIZE = 3
GELU_TOLERANCE = 2e-3  # Of the exact form against the approximate one.
FRAMES = torch.randint(256, (6, 224, 224, 3), generator=torch.manual_seed(0), dtype=torch.uint8)


def save_model(model, directory):
    """Randomize all parameters of `model`, and save them and a tokenizer in `directory`."""
    torch.manual_seed(0)
    for parameter in model.requires_grad_(False).eval().parameters():
        parameter.normal_(std=0.5 if parameter.ndim < 3 else 0.05)
    save_file(model.state_dict(), directory / "model.safetensors")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, WORDS[0]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 4)]
    )
    tokenizer.save(str(directory / "tokenizer.json"))
    return directory / "model.safetensors"


@pytest.fixture
def tiny_xclip(monkeypatch, tmp_path):
    architecture = Architecture(width=16, head_count=2, depth=2, epsilon=1e-5)
    monkeypatch.setattr(xclip, "ARCHITECTURE", architecture)
    monkeypatch.setattr(xclip, "TEXT_ARCHITECTURE", architecture)
    monkeypatch.setattr(xclip, "VOCABULARY_SIZE", len(WORDS))
    monkeypatch.setattr(xclip, "EMBEDDING_SIZE", 8)
    unused_sizes = {f"mit_{name}": size for name, size in SIZES.items()}
    config = transformers.XCLIPConfig(
        text_config=TEXT_CONFIG,
        vision_config=VISION_CONFIG | unused_sizes | {"num_frames": GROUP_SIZE},
        projection_dim=8,
    )
    model = transformers.XCLIPModel(config)
    return model, save_model(model, tmp_path)


@pytest.fixture
def tiny_siglip(monkeypatch, tmp_path):
    monkeypatch.setattr(siglip, "ARCHITECTURE", Architecture(16, 2, 2, 1e-6))
    monkeypatch.setattr(siglip, "VOCABULARY_SIZE", len(WORDS))
    config = transformers.SiglipConfig(text_config=TEXT_CONFIG, vision_config=VISION_CONFIG)
    model = transformers.SiglipModel(config)
    return model, save_model(model, tmp_path)


def normalize_frames(mean, std):
    return ((FRAMES - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2)


def assert_close(actual, expected, tolerance=5e-5):
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)


def test_xclip_matches_reference_for_each_group(tiny_xclip):
    model, path = tiny_xclip
    backbone = xclip.Network(path).to_backbone(torch.float32, CPU)
    class_tokens = model.vision_model(normalize_frames(IMAGENET_MEAN, IMAGENET_STD)).pooler_output
    output = backbone.compute_features(FRAMES, torch.arange(len(FRAMES)) // GROUP_SIZE)
    assert_close(output.embeddings, model.visual_projection(class_tokens))


def test_xclip_output_depends_on_own_group_only(tiny_xclip):
    compute_features = xclip.Network(tiny_xclip[1]).to_backbone(torch.float32, CPU).compute_features
    batched = compute_features(FRAMES, torch.tensor([7, -1, 7, 2, 2, 2])).embeddings
    assert_close(batched[[0, 2]], compute_features(FRAMES[[0, 2]]).embeddings)
    assert (batched[0] - compute_features(FRAMES[:1]).embeddings).abs().max() > 1e-3


def test_xclip_text_tower_matches_reference_regardless_of_padding(tiny_xclip):
    model, path = tiny_xclip
    tower = xclip.create_text_tower(path)
    assert tower.weights_fingerprint == xclip.Network(path).weights_fingerprint
    vectors = tower.embed_sentences(["dog", "a red dog", "a " * 100])
    for vector, ids in zip(vectors, [[3, 4], [1, 2, 3, 4], [1] * 76 + [4]], strict=True):
        expected = model.text_projection(model.text_model(torch.tensor([ids])).pooler_output[0])
        assert_close(vector, expected / expected.norm())


def test_siglip_matches_reference(tiny_siglip):
    model, path = tiny_siglip
    output = siglip.Network(path).to_backbone(torch.float32, CPU).compute_features(FRAMES)
    expected = model.vision_model(normalize_frames(siglip.PIXEL_MEAN, siglip.PIXEL_STD))
    assert_close(output.feature_maps.flatten(1, 2), expected.last_hidden_state, GELU_TOLERANCE)
    assert_close(output.embeddings, expected.pooler_output, GELU_TOLERANCE)

    vectors = siglip.create_text_tower(path).embed_sentences(["red dog"])
    expected = model.text_model(torch.tensor([[2, 3] + [4] * 62])).pooler_output
    assert_close(vectors, expected / expected.norm())


def test_text_tower_names_missing_tokenizer(tmp_path):
    with pytest.raises(NetworkError, match=r"requires .*tokenizer\.json.*microsoft/xclip"):
        xclip.create_text_tower(tmp_path / "model.safetensors")


@requires_avx2
def test_auto_precision_is_int8_for_calibrated_weights(tiny_xclip, monkeypatch, tmp_path):
    options = BackboneOptions(backbone="xclip", weights=tiny_xclip[1], device="cpu")
    assert load_backbone(options).precision != "int8"

    monkeypatch.setattr(int8_calibration, "STATISTICS_DIRECTORY", tmp_path)
    network = xclip.Network(options.weights)
    int8_calibration.save_statistics(
        int8_calibration.get_statistics_path("xclip"),
        int8_calibration.measure_statistics(network, FRAMES.split(GROUP_SIZE)),
        network.weights_fingerprint,
    )
    backbone = load_backbone(options)
    assert backbone.precision == "int8"
    error = backbone.compute_features(FRAMES).embeddings - network(FRAMES, None).embeddings
    assert 1e-4 < error.abs().max() < 0.1


def test_xclip_store_has_embeddings_and_supports_search_and_export(tiny_xclip, tmp_path):
    for name, count in {"short": 3, "long": 12}.items():
        frames = [
            np.full((48, 64, 3), 5 * count + 2 * index, np.uint8) for index in range(count * 4)
        ]
        write_clip(tmp_path / "videos" / f"{name}.mp4", frames, fps=4)
    options = {"weights": tiny_xclip[1], "device": "cpu"}
    result = eventsift.extract(
        tmp_path / "videos",
        out=tmp_path / "s",
        backbone="xclip",
        codebook="fit",
        workers=1,
        **options,
    )
    assert result.frames == 8 + 12
    features = eventsift.open_store(result.store)
    assert features.recipe.codebook.view_sizes == {"embedding": 8}
    assert len(eventsift.search(result.store, "a red dog", **options).matches) == 2
    exported = np.load(eventsift.export(result.store, out=tmp_path / "s.npz"))
    np.testing.assert_array_equal(exported["features"], features.read_views()["embedding"])
