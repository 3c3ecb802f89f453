import pytest
import torch

from eventsift.extraction.backbones.loading import load_backbone, load_text_tower
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.backbones.weights import HubModel, download_file
from eventsift.extraction.errors import NetworkError
from tests.support.clips import draw_frame

timm = pytest.importorskip("timm")
transformers = pytest.importorskip("transformers")


def make_frames(width, height):
    return torch.from_numpy(draw_frame(3, size=(width, height)))[None]


def normalize_frames(frames, config):
    pixels = (frames / 255 - torch.tensor(config["mean"])) / torch.tensor(config["std"])
    return pixels.permute(0, 3, 1, 2)


def load_on_cpu(name, weights=None):
    options = BackboneOptions(backbone=name, weights=weights, device="cpu", precision="float32")
    return load_backbone(options)


def assert_similar(actual, expected):
    assert actual.shape == expected.shape
    assert torch.cosine_similarity(actual, expected, dim=-1).mean() > 0.99


@torch.inference_mode()
def test_dinov2_matches_timm():
    frames = make_frames(112, 84)
    feature_maps, embeddings = load_on_cpu("dinov2").compute_features(frames)
    model = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m", pretrained=True, dynamic_img_size=True
    ).eval()
    tokens = model.forward_features(normalize_frames(frames, model.pretrained_cfg))
    assert_similar(feature_maps, tokens[:, 1:].view(1, 6, 8, 384))
    assert_similar(embeddings, tokens[:, 0])


@torch.inference_mode()
def test_siglip_matches_transformers():
    from eventsift.extraction.backbones.siglip import REPOSITORY

    frames = make_frames(224, 224)
    backbone = load_on_cpu("siglip")
    feature_maps, embeddings = backbone.compute_features(frames)
    model = transformers.SiglipModel.from_pretrained(REPOSITORY)
    expected = model.vision_model(normalize_frames(frames, {"mean": 0.5, "std": 0.5}))
    assert_similar(feature_maps, expected.last_hidden_state.view(1, 14, 14, 768))
    assert_similar(embeddings, expected.pooler_output)

    text_tower = load_text_tower("siglip", None)
    assert text_tower.weights_fingerprint == backbone.weights_fingerprint
    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    for sentence in ["A dog, on a Skateboard!", "much too long " * 50]:
        tokens = tokenizer([sentence], padding="max_length", truncation=True, return_tensors="pt")
        expected = model.text_model(tokens.input_ids).pooler_output
        assert_similar(text_tower.embed_sentences([sentence]), expected)


@torch.inference_mode()
def test_timm_model_returns_last_feature_map_from_hub_or_file():
    frames, name = make_frames(96, 64), "resnet18.a1_in1k"
    backbone = load_on_cpu(name)
    feature_maps, embeddings = backbone.compute_features(frames)
    model = timm.create_model(name, pretrained=True).eval()
    expected = model.forward_features(normalize_frames(frames, model.pretrained_cfg))
    assert_similar(feature_maps.flatten(1), expected.permute(0, 2, 3, 1).flatten(1))
    assert embeddings is None
    weights_path = download_file(HubModel(f"timm/{name}", "main"))
    assert load_on_cpu(name, weights_path).weights_fingerprint == backbone.weights_fingerprint


@pytest.mark.parametrize(
    ("name", "shape"),
    [("test_vit.r160_in1k", (10, 10, 64)), ("swin_tiny_patch4_window7_224.ms_in1k", (7, 7, 768))],
)
def test_timm_model_with_fixed_input_size_accepts_any_frame(tmp_path, name, shape):
    torch.save(timm.create_model(name).state_dict(), tmp_path / "w.pth")
    output = load_on_cpu(name, tmp_path / "w.pth").compute_features(make_frames(96, 64))
    assert output.feature_maps.shape == (1, *shape)


@pytest.mark.parametrize("name", ["resnet_18", "resnet18.no_such_weights"])
def test_timm_model_rejects_unregistered_name(name):
    with pytest.raises(NetworkError, match="name of a pretrained timm model"):
        load_on_cpu(name)
