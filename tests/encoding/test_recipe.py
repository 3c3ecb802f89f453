from dataclasses import replace

import pytest

from eventsift.encoding.errors import FormatError
from eventsift.encoding.recipe import Recipe, load_bundled_recipe
from eventsift.encoding.serialization import deserialize

RECIPE = load_bundled_recipe("vgg16")


def test_serialize_saves_config_and_keeps_released_fingerprint():
    file = deserialize(RECIPE.serialize("codebook"), "file")
    assert file.metadata["encoder"]["neighbor_count"] == 5
    assert Recipe.from_tensor_file(file).to_dict() == RECIPE.to_dict()


def test_find_differences_detects_other_config():
    config = replace(RECIPE.codebook.config, peak_band_centers=(0.2, 0.5, 0.8))
    recipe = replace(RECIPE, codebook=replace(RECIPE.codebook, config=config))
    loaded = Recipe.from_tensor_file(deserialize(recipe.serialize("codebook"), "file"))
    assert loaded.codebook.config == config
    assert loaded.find_differences(RECIPE) == ["codebook"]


@pytest.mark.parametrize(
    "config", [{"neighbor_count": 5.0}, {"peak_band_std": 0}, {"peak_band_centers": []}, {"new": 1}]
)
def test_from_tensor_file_rejects_invalid_config(config):
    file = deserialize(RECIPE.serialize("codebook", {"encoder": config}), "file")
    with pytest.raises(FormatError, match=f"encoder key.*{next(iter(config))}"):
        Recipe.from_tensor_file(file)
