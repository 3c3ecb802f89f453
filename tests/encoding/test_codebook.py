import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from eventsift.encoding.codebook import Codebook
from eventsift.encoding.errors import FormatError
from tests.encoding.descriptors import make_codebook

CODEBOOK = make_codebook(np.random.default_rng(0))
KEYS = list(CODEBOOK.to_arrays())


def test_fingerprint_is_stable_across_round_trip():
    loaded = safetensors.numpy.load(safetensors.numpy.save(CODEBOOK.to_arrays()))
    assert Codebook.from_arrays(loaded).fingerprint == CODEBOOK.fingerprint


@pytest.mark.parametrize("key", KEYS)
def test_fingerprint_covers_every_array(key):
    arrays = CODEBOOK.to_arrays()
    arrays[key] = np.nextafter(arrays[key], np.float32(9))
    assert Codebook.from_arrays(arrays).fingerprint != CODEBOOK.fingerprint


@pytest.mark.parametrize("key", KEYS)
def test_from_arrays_names_missing_key(key):
    arrays = CODEBOOK.to_arrays()
    del arrays[key]
    with pytest.raises(FormatError, match=f"'{key}' is missing"):
        Codebook.from_arrays(arrays)


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda array: array * np.nan, "not finite"),
        (lambda array: array * np.inf, "not finite"),
        (lambda array: array[None], "dimensional"),
        (lambda array: array[:0], "non-empty"),
        (lambda array: array.astype(np.int8), "float32"),
        (lambda array: array[:4], "inconsistent"),
    ],
)
def test_from_arrays_rejects_invalid_array(key, corrupt, cause):
    arrays = CODEBOOK.to_arrays()
    arrays[key] = corrupt(arrays[key])
    with pytest.raises(FormatError, match=cause):
        Codebook.from_arrays(arrays)


def test_import_loads_neither_torch_nor_faiss():
    script = "import sys, encoding.codebook_training; print({'torch', 'faiss'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
