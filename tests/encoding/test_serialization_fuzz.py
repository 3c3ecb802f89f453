"""Every file gives a recipe or a FormatError."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from eventsift.encoding.errors import FormatError
from eventsift.encoding.recipe import Recipe
from eventsift.encoding.serialization import deserialize, serialize
from tests.encoding.descriptors import make_codebook

RECIPE = Recipe("vgg16", "weights", 1, make_codebook(np.random.default_rng(0), size=8))
ARRAYS = RECIPE.codebook.to_arrays()
CONTENT = RECIPE.serialize("model")
HEADER_END = 8 + int.from_bytes(CONTENT[:8], "little")
JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(["", "external", "BF16", "\ud800"]),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(st.text("ab"), items, max_size=3),
    max_leaves=4,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def check_load(content):
    with suppress(FormatError):
        recipe = Recipe.from_tensor_file(deserialize(content, "file"))
        assert min(recipe.view_sizes.values()) > 0


def replace_node(tree, data):
    """Return `tree` with one node, at any depth, removed or replaced by a drawn value."""
    key = data.draw(st.sampled_from(sorted(tree)))
    if isinstance(tree[key], dict) and data.draw(st.integers(0, 4)):
        return tree | {key: replace_node(tree[key], data)}
    remainder = {name: value for name, value in tree.items() if name != key}
    return remainder | data.draw(st.dictionaries(st.just(key), JSON_VALUES))


@seeded
@given(st.integers(0, HEADER_END), st.integers(0, 9), st.binary(max_size=9))
def test_load_with_spliced_bytes(offset, length, replacement):
    check_load(CONTENT[:offset] + replacement + CONTENT[offset + length :])


@seeded
@given(st.data())
def test_load_with_altered_header(data):
    header = json.dumps(replace_node(json.loads(CONTENT[8:HEADER_END]), data)).encode()
    check_load(len(header).to_bytes(8, "little") + header + CONTENT[HEADER_END:])


@seeded
@given(st.sampled_from(["vgg16", "external"]), st.data())
def test_load_with_altered_metadata(backbone, data):
    metadata = json.loads(json.loads(CONTENT[8:HEADER_END])["__metadata__"]["metadata"])
    metadata["recipe"]["backbone"] = backbone
    check_load(serialize("model", replace_node(metadata, data), codebook=ARRAYS))


@seeded
@given(
    st.sampled_from([*ARRAYS, "embedding_size"]),
    arrays(st.sampled_from(["f4", "f2", "i8"]), array_shapes(min_dims=0, max_dims=2, min_side=0)),
)
def test_load_with_altered_array(key, array):
    check_load(serialize("model", {"recipe": RECIPE.to_dict()}, codebook=ARRAYS | {key: array}))


@pytest.mark.parametrize("views", [{}, {"a": 0}, {"a": -1}, {"a": float("inf")}])
def test_load_rejects_invalid_external_view_sizes(views):
    content = serialize("model", {"recipe": {"backbone": "external", "views": views}})
    with pytest.raises(FormatError, match="file is "):
        Recipe.from_tensor_file(deserialize(content, "file"))
