"""Extraction of videos that take several chunks, and of stores without segments."""

import os
import shutil
import threading

import numpy as np
import pytest

import eventsift
from eventsift.pipeline.extractor import FeatureExtractor
from tests.compatibility.conftest import VERSION_1
from tests.support.scenes import write_slides

DURATION_SECONDS = 340


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_slides(tmp_path_factory.mktemp("long") / "long.mp4", DURATION_SECONDS)


@pytest.fixture(scope="module")
def expected(video):
    with eventsift.FeatureExtractor() as extractor:
        return extractor.extract(video)


def assert_same_features(actual, expected):
    assert actual.record.frame_count == expected.record.frame_count == DURATION_SECONDS
    for name in expected:
        np.testing.assert_allclose(np.linalg.norm(actual[name] - expected[name]), 0, atol=0.06)
    np.testing.assert_array_equal(actual.segments.start_seconds, np.arange(0, DURATION_SECONDS, 2))
    for name, codes in expected.segments.views.items():
        np.testing.assert_allclose(actual.segments.views[name], codes, atol=2)


def test_extract_resumes_inside_video(video, expected, tmp_path):
    store, cancel = tmp_path / "store", threading.Event()

    def cancel_after_two_chunks(progress):
        if int(progress.detail.split()[0]) > DURATION_SECONDS / 2:
            cancel.set()

    with pytest.raises(eventsift.CancelledError):
        eventsift.extract(video, out=store, progress=cancel_after_two_chunks, cancel=cancel)
    assert eventsift.info(store).videos == 0
    assert 0 < eventsift.extract(video, out=store).frames < DURATION_SECONDS
    assert_same_features(eventsift.open_store(store)[str(video)], expected)
    assert eventsift.extract(video, out=store).frames == 0


def test_extract_gives_duplicate_its_own_content_if_first_file_changes(
    video, expected, tmp_path, monkeypatch
):
    directory = tmp_path / "videos"
    directory.mkdir()
    paths = [shutil.copy(video, directory / name) for name in ("a.mp4", "b.mp4")]
    replacement, changed = write_slides(tmp_path / "other.mp4", DURATION_SECONDS, seed=50), []
    extract_chunk = FeatureExtractor.extract_chunk

    def replace_file_once(extractor, path, sampling, chunk_index):
        if chunk_index == 1 and not changed:
            changed.append(path)
            os.replace(replacement, path)
        return extract_chunk(extractor, path, sampling, chunk_index)

    monkeypatch.setattr(FeatureExtractor, "extract_chunk", replace_file_once)
    assert eventsift.extract(directory, out=tmp_path / "store").computed == 2
    features = eventsift.open_store(tmp_path / "store")
    (untouched,) = set(map(str, paths)) - set(changed)
    assert_same_features(features[untouched], expected)
    assert features[changed[0]]["vlad"].astype(float) @ expected["vlad"] < 0.9


def test_max_frames_caps_long_video(video, tmp_path):
    assert eventsift.extract(video, out=tmp_path / "store", max_frames=5).frames == 5
    assert eventsift.info(tmp_path / "store").segments == 5


def test_extract_adds_segments_to_version_1_store(tmp_path):
    store = shutil.copytree(VERSION_1 / "videos.store", tmp_path / "store")
    video = shutil.copy(VERSION_1 / "videos/checks/0.mp4", tmp_path)
    assert eventsift.extract(video, out=store).computed == 1
    info, features = eventsift.info(store), eventsift.open_store(store)
    assert (info.videos, info.segments) == (7, 1)
    assert features[video].record.max_frames is None
    assert eventsift.extract(video, out=store).computed == 0
