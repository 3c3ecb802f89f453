import pytest

from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.extraction.backbones.registry import BackboneOptions, get_backbone_spec
from eventsift.extraction.errors import NetworkError


@pytest.mark.parametrize(
    "name", ["hf-hub:someone/model", "local-dir:models", "timm/resnet18", "../resnet18", "", "a\n"]
)
def test_options_reject_repository_or_path_as_name(name):
    with pytest.raises(NetworkError, match="name of a pretrained timm model"):
        BackboneOptions(backbone=name)


def test_view_weights_are_keyed_by_recipe_views():
    assert list(get_backbone_spec("siglip").view_weights) == list(
        load_bundled_recipe("siglip").view_sizes
    )
