"""Option values in the model file."""

import json
from dataclasses import asdict
from fractions import Fraction

import numpy as np
import pytest

import eventsift
from tests.support.clips import write_clip
from tests.support.stores import make_event_layout, make_synthetic_store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_synthetic_store(
        tmp_path_factory.mktemp("model") / "store", make_event_layout(2, "cake")
    )


@pytest.mark.parametrize("convert", [np.float32, np.float16, np.array, Fraction])
def test_train_saves_numeric_settings_as_floats(store, tmp_path, convert):
    settings = {"gamma": 0.125, "p": 0.75, "q": 1.5, "labelled_share": 0.25, "prevalence": 0.0625}
    options = {name: convert(value) for name, value in settings.items()}
    eventsift.train(store, out=tmp_path / "actual", **options)
    eventsift.train(store, out=tmp_path / "expected", **settings)
    assert eventsift.info(tmp_path / "actual") == eventsift.info(tmp_path / "expected")


def test_train_saves_numpy_sampling_options(tmp_path):
    for seed, name in enumerate(["waves/a", "background/b"]):
        write_clip(tmp_path / "videos" / f"{name}.mp4", seed=seed, seconds=1, fps=2)
    options = {"fps": np.float32(0.5), "max_frames": np.int64(1), "workers": np.int64(1)}
    eventsift.train(tmp_path / "videos", out=tmp_path / "model", gamma=np.int64(1), **options)
    for name in ("model", "model.store"):
        sampling = json.dumps(asdict(eventsift.info(tmp_path / name))["sampling"])
        assert json.loads(sampling) == {"fps": 0.5, "max_frames": 1, "exact": False}


def test_train_rejects_non_numeric_setting(store, tmp_path):
    with pytest.raises(
        eventsift.ArgumentTypeError, match="gamma must be float or None, but got str"
    ):
        eventsift.train(store, out=tmp_path / "model", gamma="0.1")
