"""The Ray engine, on real clusters that these tests start on loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
from huggingface_hub.constants import HF_HOME

import eventsift
from eventsift.pipeline.ray_cluster import get_task_resources
from tests.support.clips import write_clip
from tests.support.commands import COMMAND, wait_until
from tests.support.scenes import write_slides
from tests.support.stores import assert_same_vectors, make_event_layout, make_synthetic_store

ray = pytest.importorskip("ray")

NODE_OPTIONS = {
    "num_cpus": 1,
    "resources": {"TPU": 0},
    "object_store_memory": 100 * 2**20,
    "node_ip_address": "127.0.0.1",
}
# A dead node refuses a health check at once. A slow one still has the default timeout for each.
FAST_FAILURE_DETECTION = {"health_check_period_ms": 300}
VIDEO_COUNT = 10  # more than one block


@pytest.fixture(scope="module", autouse=True)
def start_api_server(tmp_path_factory):
    """Replace the one Ray process that contacts other hosts, so that no test can start it."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # It disables cloud detection too.
    mock = Mock(return_value=(None, None))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ray._private.services.start_api_server", mock)
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        yield mock


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    directory = tmp_path_factory.mktemp("collection")
    for seed in range(VIDEO_COUNT):
        write_clip(directory / "videos" / f"{seed}.mp4", seed=seed, seconds=1, fps=1)
    write_slides(directory / "videos" / "1.mp4", duration_seconds=170)  # It has two chunks.
    shutil.copy(directory / "videos" / "0.mp4", directory / "videos" / "duplicate.mp4")
    (directory / "videos" / "page.mp4").write_text("<html>")
    eventsift.extract(directory / "videos", out=directory / "local")
    return directory


@pytest.fixture(scope="module")
def cluster():
    """A head with one CPU, and a node with one CPU and one logical GPU."""
    from ray.cluster_utils import Cluster

    head_options = {**NODE_OPTIONS, "num_gpus": 0, "_system_config": FAST_FAILURE_DETECTION}
    cluster = Cluster(initialize_head=True, head_node_args=head_options)
    try:
        cluster.add_node(**NODE_OPTIONS, num_gpus=1)
        yield cluster
    finally:
        cluster.shutdown()


@contextmanager
def start_command(cluster, *arguments):
    command = [*COMMAND, *arguments, "--engine", "ray", "--address", cluster.address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def find_node_processes(node):
    return psutil.Process(node.all_processes["raylet"][0].process.pid).children(recursive=True)


def find_decoders(node, *, open_path=None):
    """Return the decoder processes of `node` or, with `open_path`, those that have it open."""
    decoders = []
    for child in find_node_processes(node):
        try:
            if "eventsift.extraction.workers.server" in " ".join(child.cmdline()) and (
                open_path is None or any(file.path == str(open_path) for file in child.open_files())
            ):
                decoders.append(child)
        except psutil.Error:
            continue
    return decoders


def test_local_cluster_matches_local_engine_without_api_server(
    collection, tmp_path, start_api_server
):
    start_api_server.reset_mock()
    result = eventsift.extract(collection / "videos", out=tmp_path / "s", engine="ray", workers=1)
    start_api_server.assert_not_called()
    assert (result.computed, result.reused) == (VIDEO_COUNT, 1)
    assert_same_vectors(tmp_path / "s", collection / "local")
    assert eventsift.info(tmp_path / "s").failed == eventsift.info(collection / "local").failed


@pytest.mark.parametrize(
    ("node_sizes", "expected"),
    [([(64, 0), (8, 1), (96, 8)], (8, 1)), ([(2, 4)], (0, 1)), ([(4, 0)], (1, 0))],
)
def test_get_task_resources_fits_every_gpu_node(node_sizes, expected):
    nodes = [{"Alive": True, "Resources": {"CPU": c, "GPU": g}} for c, g in node_sizes]
    nodes.append({"Alive": False, "Resources": {"CPU": 1, "GPU": 1}})
    assert get_task_resources(nodes, use_gpu=True) == expected
    assert get_task_resources(nodes, use_gpu=False) == (1, 0)


@pytest.mark.filterwarnings("error:.*ray_remote_args")
def test_worker_failures_keep_their_causes(cluster, tmp_path, monkeypatch):
    def install_fake_extractor():
        from eventsift.pipeline.chunks import ExtractedChunk
        from eventsift.pipeline.extractor import FeatureExtractor, create_record

        def extract_chunk(_extractor, video, sampling, _chunk_index):
            path = Path(video)
            content = path.read_text()
            if content == "exit":
                os._exit(1)
            if content == "raise":
                raise MemoryError("no memory left")
            # Either duplicate can be decoded first. That one changes meanwhile.
            if content == "original" and not (marker := path.with_name(".changed")).exists():
                marker.touch()
                path.write_text(content := "overwritten")
            return ExtractedChunk(create_record(sampling, f"decoded {content}"))

        FeatureExtractor.extract_chunk = extract_chunk

    contents = {"copy1": "original", "copy2": "original", "exit": "exit", "raise": "raise"}
    for name, content in contents.items():
        (tmp_path / f"{name}.mp4").write_text(content)
    monkeypatch.setattr("eventsift.pipeline.ray_executor.MAX_ATTEMPTS", 2)  # Each starts a worker.
    ray.init(cluster.address, runtime_env={"worker_process_setup_hook": install_fake_extractor})
    try:
        # Every task outlasts this, unless the engine disables the timeout.
        context = ray.data.DataContext.get_current()
        monkeypatch.setattr(context, "execution_no_progress_timeout_s", 0.01)
        with pytest.raises(eventsift.NoVideosError):
            eventsift.extract(tmp_path, out=tmp_path / ".s", engine="ray", device="cpu")
    finally:
        ray.shutdown()
    duplicate_contents = [(tmp_path / f"copy{number}.mp4").read_text() for number in (1, 2)]
    assert sorted(duplicate_contents) == ["original", "overwritten"]
    assert [failure.cause for failure in eventsift.info(tmp_path / ".s").failed] == [
        *(f"decoded {content}" for content in duplicate_contents),
        "the Ray worker died on it 2 times",
        "the Ray worker raised MemoryError: no memory left",
    ]


def test_decoder_crash_on_gpu_node_fails_one_video(cluster, tmp_path):
    (gpu_node,) = cluster.worker_nodes
    long_path = write_clip(tmp_path / "videos" / "long.mp4", seconds=120, fps=1)
    write_clip(tmp_path / "videos" / "short.mp4", seed=1)
    model, scores = tmp_path / "model", tmp_path / "scores.csv"
    eventsift.train(
        make_synthetic_store(tmp_path / "train", make_event_layout(2, "cake")), out=model
    )
    with start_command(cluster, "score", model, tmp_path / "videos", "--out", scores) as process:

        def kill_decoder():
            assert process.poll() is None, process.stderr.read()
            decoders = find_decoders(gpu_node, open_path=long_path)
            for decoder in decoders:
                decoder.kill()
            return decoders

        wait_until(kill_decoder)
        stderr_output = process.communicate(timeout=240)[1]
    assert process.returncode == 0, stderr_output
    assert "long.mp4: the decoder crashed" in stderr_output
    # The long video has a row too if it gave frames before the crash.
    (row,) = (row for row in scores.read_text().splitlines()[1:] if "long.mp4,cake," not in row)
    assert "short.mp4,cake," in row


def test_node_failure_loses_no_video(cluster, collection, tmp_path):
    (node,) = cluster.worker_nodes
    wait_until(lambda: not find_decoders(node))
    arguments = ("extract", collection / "videos", "--out", tmp_path / "s")
    # Every task runs on the GPU node, so its failure always interrupts one.
    with start_command(cluster, *arguments) as process:
        wait_until(lambda: find_decoders(node))
        assert process.poll() is None
        cluster.remove_node(node, allow_graceful=False)
        cluster.add_node(**NODE_OPTIONS, num_gpus=1)
        stderr_output = process.communicate(timeout=240)[1]
    assert process.returncode == 0, stderr_output
    assert_same_vectors(tmp_path / "s", collection / "local")
