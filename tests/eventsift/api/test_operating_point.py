"""`threshold` and `prevalence` at scoring time."""

import csv
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import eventsift
from eventsift.cli.train import format_events
from eventsift.encoding.serialization import get_version_entry
from eventsift.formats.model_file import read_model, write_model
from tests.support.segments import make_features

RELEASE_DIRECTORY = Path(__file__).parents[2] / "compatibility/version_1"


@pytest.fixture(scope="module")
def videos():
    rng = np.random.default_rng(0)
    clips = {f"{i}.mp4": make_features(rng, 6, [(0, 6)] * (i < 4)) for i in range(14)}
    return clips | {"long.mp4": make_features(rng, 120, [(40, 50)])}


@pytest.fixture(scope="module")
def model(videos):
    labels = [{"video": f"{i}.mp4", "event": "dive"} for i in range(3)]
    return eventsift.train(videos, labels=[*labels, {"video": "9.mp4", "event": "other"}]).model


@pytest.mark.parametrize("options", [{}, {"intervals": True}, {"window": 4}])
def test_threshold_moves_detections_and_keeps_scores(model, videos, options):
    default = eventsift.score(model, videos, **options)
    threshold = float(np.sort(default.values[:, 0])[-3:-1].mean())
    moved = eventsift.score(model, videos, threshold=threshold, **options)
    np.testing.assert_array_equal(moved.values, default.values)
    assert moved.detected[:, 0].sum() == 2
    assert all(each.detected == (each.score >= threshold) for each in moved.stretches)


@pytest.mark.parametrize("options", [{}, {"intervals": True}])
def test_prevalence_shifts_log_odds_of_clips_and_long_videos(model, videos, options):
    low, high = (
        eventsift.score(model, videos, prevalence=prevalence, **options).values
        for prevalence in (1e-6, 1e-5)
    )
    # Large log odds are compressed.
    is_small = high < 0.5
    assert is_small[-1].any()
    odds_ratios = (high / (1 - high) / (low / (1 - low)))[is_small]
    np.testing.assert_allclose(odds_ratios, 10, rtol=1e-4)


def test_prevalence_of_training_keeps_scores(model, videos):
    prevalences = {event.event: event.prevalence for event in model.events}
    moved = model.with_operating_point(prevalence=prevalences)
    np.testing.assert_allclose(moved.score(videos).values, model.score(videos).values)


def test_saved_model_keeps_operating_point_of_one_event(model, videos, tmp_path):
    moved = model.with_operating_point(threshold={"Dive": 0.9}, prevalence={"dive": 0.002})
    moved.save(tmp_path / "model")
    loaded = eventsift.load_model(tmp_path / "model")
    assert loaded.events[1] == model.events[1]
    assert format_events(loaded.events)[1].split()[-3:] == ["0.002", "0.90", "-"]
    assert loaded.detectors.thresholds[0] == loaded.segment_detectors.thresholds[0] == 0.9
    np.testing.assert_allclose(loaded.score(videos).values, moved.score(videos).values, rtol=1e-5)
    records = eventsift.load_trainer(videos).features.records
    labeled = [record.name for record in records if loaded.was_trained_on(record)]
    assert labeled == ["0.mp4", "1.mp4", "2.mp4", "9.mp4"]


def test_trecvid_threshold_file_has_threshold_option(model, videos, tmp_path):
    out = tmp_path / "run.detection.csv"
    eventsift.score(model, videos, out=out, format="trecvid", threshold=0.75)
    with (tmp_path / "run.threshold.csv").open() as file:
        rows = list(csv.DictReader(file, skipinitialspace=True))
    assert [float(row["DetectionThreshold"]) for row in rows] == pytest.approx([0.75] * 2)


@pytest.mark.parametrize("parameter", ["threshold", "prevalence"])
@pytest.mark.parametrize("value", [0, 1, 5.0, np.nan, {"dive": "0.5"}, {"lost": 0.5}])
def test_invalid_operating_point_names_parameter(model, videos, parameter, value):
    with pytest.raises(eventsift.InputError, match=f"^{parameter} (is|names)"):
        eventsift.score(model, videos, **{parameter: value})


def test_version_1_model_takes_threshold_and_only_a_recorded_prevalence(tmp_path):
    store = shutil.copytree(RELEASE_DIRECTORY / "videos.store", tmp_path / "store")
    path = RELEASE_DIRECTORY / "centred.model"
    default = eventsift.score(path, store)
    assert eventsift.score(path, store, threshold=default.values.min()).detected.all()
    with pytest.raises(eventsift.InputError, match=r"version 1.*Train it again"):
        eventsift.score(path, store, prevalence=0.01)

    data, path = read_model(path), tmp_path / "model"
    write_model(path, replace(data, settings=replace(data.settings, prevalence=0.05)))
    path.write_bytes(path.read_bytes().replace(get_version_entry(2), get_version_entry(1)))
    np.testing.assert_allclose(eventsift.score(path, store, prevalence=0.05).values, default.values)
    assert (eventsift.score(path, store, prevalence=0.01).values < default.values).all()
