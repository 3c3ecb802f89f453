"""Extraction gives the same store after a signal, a write error or a concurrent run."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

import eventsift
from eventsift.encoding.store.reader import is_store
from tests.support.clips import write_clip
from tests.support.commands import wait_until
from tests.support.stores import assert_same_vectors, read_vlad_vectors

VIDEO_COUNT = 12
# Commits after each video, and never finishes 0.mp4, so that a signal always arrives mid-run.
STALLING_SETUP = """
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
writer.COMMIT_INTERVAL_SECONDS = 0
extract_chunk = FeatureExtractor.extract_chunk
FeatureExtractor.extract_chunk = lambda extractor, path, *arguments: (
    time.sleep(600) if path.endswith("/0.mp4") else extract_chunk(extractor, path, *arguments)
)
"""
SCRIPT = """
import resource, signal, time
from eventsift import FeatureExtractor, cli
from eventsift.encoding.store import writer
{setup}
cli.main()
"""


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    directory = tmp_path_factory.mktemp("collection")
    for seed in range(VIDEO_COUNT):
        write_clip(directory / "videos" / f"{seed}.mp4", seed=seed, seconds=1, fps=2)
    eventsift.extract(directory / "videos", out=directory / "expected")
    return directory


def start_extraction(collection, store, setup):
    arguments = ["extract", collection / "videos", "--out", store, "--workers", "1"]
    command = [sys.executable, "-c", SCRIPT.format(setup=setup), *arguments]
    return psutil.Popen(command, stderr=subprocess.PIPE, text=True)


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_extract_resumes_after_signal(collection, tmp_path, signal_number):
    store = tmp_path / "s"
    process = start_extraction(collection, store, STALLING_SETUP)
    wait_until(lambda: is_store(store) and eventsift.info(store).videos >= 2)
    children = process.children(recursive=True)
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate()[1]
    assert children
    wait_until(lambda: not any(map(is_running, children)))
    committed_count = len(read_vlad_vectors(store))
    assert 2 <= committed_count < VIDEO_COUNT
    result = eventsift.extract(collection / "videos", out=store)
    assert result.computed == VIDEO_COUNT - committed_count
    assert_same_vectors(store, collection / "expected")
    assert os.listdir(tmp_path) == ["s"]


def test_concurrent_extracts_write_no_duplicates(collection, tmp_path):
    setup = "writer.COMMIT_INTERVAL_SECONDS = 0"
    processes = [start_extraction(collection, tmp_path / "s", setup) for _ in range(2)]
    for process in processes:
        stderr_output = process.communicate()[1]
        assert process.returncode == 0, stderr_output
    assert_same_vectors(tmp_path / "s", collection / "expected")


@pytest.mark.parametrize("max_file_bytes", [100_000, 1_500_000])
def test_extract_reports_write_error_and_resumes(collection, tmp_path, max_file_bytes):
    setup = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({max_file_bytes},) * 2); "
    # One commit, so that its data file exceeds the limit however slow the machine is.
    setup += "writer.COMMIT_INTERVAL_SECONDS = 3600"
    process = start_extraction(collection, tmp_path / "s", setup)
    stderr_output = process.communicate()[1]
    assert process.returncode == 1
    assert "too large" in stderr_output
    assert "Traceback" not in stderr_output
    eventsift.extract(collection / "videos", out=tmp_path / "s")
    assert_same_vectors(tmp_path / "s", collection / "expected")
    assert os.listdir(tmp_path) == ["s"]
