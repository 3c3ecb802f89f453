import sys
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import httpx

from eventsift.detection.text_encoder import compute_text_similarities
from eventsift.extraction.backbones.loading import load_backbone
from eventsift.extraction.backbones.registry import BackboneOptions
from eventsift.extraction.errors import NetworkError

HUGE_TIMEOUT_SECONDS = 10**12


@pytest.fixture
def hub_requests(monkeypatch, tmp_path):
    """Replace the hub's transport with one that fails, and return the requests that it gets."""
    requests = []

    def fail_request(request):
        requests.append(request)
        raise httpx.ProxyError("connection dropped")

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", HUGE_TIMEOUT_SECONDS)
    client = httpx.Client(transport=httpx.MockTransport(fail_request))
    monkeypatch.setattr(huggingface_hub.utils._http, "_GLOBAL_CLIENT", client)
    return requests


@pytest.mark.parametrize("backbone", ["vgg16", "dinov2", "resnet18.a1_in1k"])
def test_download_failure_raises_network_error(hub_requests, backbone):
    if backbone != "vgg16":
        pytest.importorskip("timm")
    with pytest.raises(NetworkError, match=r"Cannot download timm/.*connection dropped"):
        load_backbone(BackboneOptions(backbone=backbone, device="cpu"))


def test_download_pins_revision_and_restores_timeout(hub_requests):
    with pytest.raises(NetworkError, match="connection dropped"):
        load_backbone(BackboneOptions(device="cpu"))
    request = hub_requests[-1]
    assert len(request.url.path.split("/")[-2]) == 40
    assert request.extensions["timeout"]["read"] <= 3600
    assert constants.HF_HUB_ETAG_TIMEOUT == HUGE_TIMEOUT_SECONDS


def test_sentence_model_download_failure_warns(monkeypatch, caplog):
    def fail_download(name, *, device, revision="main"):
        raise httpx.ReadError(f"dropped at {len(revision)}")

    module = SimpleNamespace(SentenceTransformer=fail_download, __spec__=SimpleNamespace())
    monkeypatch.setitem(sys.modules, "sentence_transformers", module)
    assert compute_text_similarities(["dog"], ["puppy"]) is None
    assert "dropped at 40" in caplog.text
