"""Videos and stores in a real S3 server, which these tests start on loopback."""

import os
import shutil
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from unittest.mock import Mock

import boto3
import numpy as np
import pytest

import eventsift
from eventsift.encoding import serialization
from eventsift.encoding.filesystem import S3Uri, s3
from eventsift.encoding.store import s3_backend
from eventsift.encoding.store.reader import Store
from eventsift.encoding.store.segments import Segments, get_segment_key, get_segment_view_sizes
from eventsift.encoding.store.table import writer as table_writer
from eventsift.encoding.store.writer import open_writer
from eventsift.sources.discovery import find_videos
from tests.support.clips import write_clip
from tests.support.commands import COMMAND
from tests.support.s3_servers import make_error, run_servers
from tests.support.stores import (
    assert_same_vectors,
    make_event_layout,
    make_synthetic_store,
    read_vlad_vectors,
)

pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="needs the minio server")


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with run_servers(tmp_path_factory.mktemp("s3")) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def client(proxy):
    return boto3.Session().client("s3", endpoint_url=f"http://127.0.0.1:{proxy.upstream_port}")


@pytest.fixture
def bucket_uri(client):
    name = uuid.uuid4().hex
    client.create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture
def inject_faults(proxy, monkeypatch):
    return lambda select_fault: monkeypatch.setattr(proxy, "select_fault", select_fault)


def split_uri(uri):
    return dict(zip(("Bucket", "Key"), uri.removeprefix("s3://").split("/", 1), strict=True))


def upload(client, uri, content=b""):
    client.put_object(**split_uri(uri), Body=content)


def list_keys(client, bucket_uri):
    response = client.list_objects_v2(Bucket=bucket_uri.removeprefix("s3://"))
    return [item["Key"] for item in response["Contents"]]


def cycle_lease_faults(*faults):
    sequence = cycle(faults)
    return lambda method, path: next(sequence) if method == "PUT" and ".lock" in path else None


def test_extract_matches_local_files(client, bucket_uri, tmp_path):
    videos, store = f"{bucket_uri}/videos", f"{bucket_uri}/s.store"
    for seed, name in enumerate(["a b.mp4", "sub/魚 100%#1.MP4"]):
        path = write_clip(tmp_path / "videos" / name, seed=seed, seconds=2)
        upload(client, f"{videos}/{name}", path.read_bytes())
    upload(client, f"{videos}/page.mp4", b"<html>")
    upload(client, f"{videos}2/other.mp4")
    result = eventsift.extract(f"{videos}/", out=store)
    assert (result.computed, len(result.failed)) == (2, 1)
    eventsift.extract(tmp_path / "videos", out=tmp_path / "s")
    assert_same_vectors(store, tmp_path / "s")

    (tmp_path / "list.txt").write_text(f"{videos}/a b.mp4\n{videos}/sub\n")
    for source in (videos, tmp_path / "list.txt"):
        result = eventsift.extract(source, out=store)
        assert (result.computed, result.reused) == (0, 0)
    client.delete_object(**split_uri(f"{videos}/a b.mp4"))
    assert eventsift.prune(store) == [f"{videos}/a b.mp4"]


def test_train_and_score_read_s3_store(bucket_uri, tmp_path):
    root = f"{bucket_uri}/videos/"
    store = make_synthetic_store(f"{bucket_uri}/s", make_event_layout(4, "fishing"), root=root)
    eventsift.train(store, out=tmp_path / "m")
    top_rows = eventsift.score(tmp_path / "m", store).ranked(top=4)
    assert all(row.video.startswith(f"{root}fishing/") for row in top_rows)


def test_listing_accepts_any_key(client, bucket_uri):
    for key in ("Icon\r", "a.mp4", "b\r.mp4", "c.mp4/"):
        upload(client, f"{bucket_uri}/videos/{key}")
    names = [video.name for video in find_videos(f"{bucket_uri}/videos")]
    assert names == [f"{bucket_uri}/videos/{key}" for key in ("a.mp4", "b\r.mp4")]


@pytest.mark.parametrize("key", ["a//b", "/a", "a/../b", "a\rb"])
def test_invalid_uri_is_rejected(bucket_uri, key):
    with pytest.raises(eventsift.FormatError, match="Invalid S3 URI"):
        eventsift.info(f"{bucket_uri}/{key}")


@pytest.mark.parametrize("key", ["run#1", "run?1", "run%201", "run 魚+[1]"])
def test_store_is_written_at_exact_uri(client, bucket_uri, key):
    assert len(read_vlad_vectors(make_synthetic_store(f"{bucket_uri}/{key}", {"a.mp4": None}))) == 1
    assert {name.partition("/")[0] for name in list_keys(client, bucket_uri)} == {key}


def test_released_store_with_unescaped_uri_opens(client, bucket_uri):
    make_synthetic_store(f"{bucket_uri}/run", {"a.mp4": None})
    header = client.get_object(**split_uri(f"{bucket_uri}/run/eventsift.safetensors"))["Body"]
    upload(client, f"{bucket_uri}/run#1/eventsift.safetensors", header.read())
    assert len(read_vlad_vectors(f"{bucket_uri}/run#1")) == 1


def test_create_store_accepts_directory_marker(client, bucket_uri):
    upload(client, f"{bucket_uri}/s/")
    assert len(read_vlad_vectors(make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None}))) == 1


def test_create_store_rejects_prefix_with_other_objects(client, bucket_uri):
    upload(client, f"{bucket_uri}/papers/thesis.tex", b"text")
    with pytest.raises(eventsift.FormatError, match="not a feature store"):
        make_synthetic_store(f"{bucket_uri}/papers", {})
    assert list_keys(client, bucket_uri) == ["papers/thesis.tex"]


@pytest.mark.parametrize(
    ("source", "allowed"), [("v/a.mp4", ("/v/a.mp4",)), ("v", ("prefix=v%2F", "prefix=v/"))]
)
def test_find_videos_with_narrow_permissions(client, bucket_uri, inject_faults, source, allowed):
    def select_fault(method, path):
        is_allowed = path.endswith(allowed) if "." in source else any(a in path for a in allowed)
        return None if is_allowed else make_error(403, "AccessDenied")

    upload(client, f"{bucket_uri}/v/a.mp4")
    inject_faults(select_fault)
    (video,) = find_videos(f"{bucket_uri}/{source}")
    assert video.name == f"{bucket_uri}/v/a.mp4"


@pytest.mark.parametrize(("status", "code"), [(400, "ExpiredToken"), (403, "AccessDenied")])
def test_credential_error_names_its_cause(bucket_uri, inject_faults, status, code):
    inject_faults(lambda method, path: make_error(status, code))
    with pytest.raises(OSError, match=code):
        eventsift.info(f"{bucket_uri}/s")


def test_profile_supplies_credentials_and_endpoint(bucket_uri, tmp_path, monkeypatch):
    names = {"aws_access_key_id": "", "aws_secret_access_key": "", "endpoint_url": "AWS_"}
    lines = ["[profile lab]", "region = us-east-1"]
    for name, prefix in names.items():
        lines.append(f"{name} = {os.environ[prefix + name.upper()]}")
        monkeypatch.delenv(prefix + name.upper())
    (tmp_path / "config").write_text("\n".join(lines))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert len(read_vlad_vectors(make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None}))) == 1


def test_stalled_download_is_resumed(client, bucket_uri, inject_faults, monkeypatch):
    content = np.random.default_rng(0).bytes(3 * s3.CHUNK_BYTES)
    upload(client, f"{bucket_uri}/a.mp4", content)
    monkeypatch.setattr(s3, "TIMEOUT_SECONDS", 2)
    monkeypatch.setenv("AWS_SDK_UA_APP_ID", "short-timeout")  # Any change makes a new client.
    faults = iter(["stall", "stall"])
    inject_faults(lambda method, path: next(faults, None))
    assert b"".join(s3.iter_chunks(f"{bucket_uri}/a.mp4")) == content


def test_sigterm_interrupts_stalled_download(client, proxy, bucket_uri, inject_faults, tmp_path):
    upload(client, f"{bucket_uri}/a.mp4", bytes(1000))
    inject_faults(lambda method, path: "stall" if method == "GET" and ".mp4" in path else None)
    proxy.stalled.clear()
    command = [*COMMAND, "extract", f"{bucket_uri}/a.mp4", "--out", tmp_path / "s"]
    with subprocess.Popen(command) as process:
        try:
            assert proxy.stalled.wait(120)
            process.terminate()
            assert process.wait(30) == 143
        finally:
            process.kill()


def test_reader_outlives_commit_that_replaces_its_fragment(bucket_uri, monkeypatch):
    store = S3Uri(make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None}))
    expected = read_vlad_vectors(store)["/collection/a.mp4"]
    # The clock stops when the reader's version has just become older than the grace period.
    now = time.time() + s3_backend.READER_GRACE_SECONDS
    monkeypatch.setattr(table_writer, "time", Mock(wraps=time, time=lambda: now))
    time.sleep(1.1)  # S3 rounds the next commit's timestamp down to a second.
    reader = Store(store)
    with open_writer(store) as writer:
        writer.delete([0])
    with open_writer(store):
        np.testing.assert_array_equal(reader.read_vectors(np.array([0]))["vlad"][0], expected)


def test_lease_serializes_writers(bucket_uri, tmp_path):
    parts = [make_synthetic_store(tmp_path / n, {f"{n}.mp4": None, "both.mp4": None}) for n in "ab"]
    with ThreadPoolExecutor(2) as executor:
        list(executor.map(lambda part: eventsift.merge(part, out=f"{bucket_uri}/all"), parts))
    assert len(read_vlad_vectors(f"{bucket_uri}/all")) == 3


def test_lease_of_killed_writer_expires(client, bucket_uri, monkeypatch):
    monkeypatch.setattr(s3_backend, "LEASE_SECONDS", 0.5)
    upload(client, f"{bucket_uri}/s/eventsift.lock", b"held")
    assert len(read_vlad_vectors(make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None}))) == 1


def test_lost_lease_prevents_commit(client, bucket_uri):
    store = make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None})
    with pytest.raises(OSError, match="taken over"), open_writer(S3Uri(store)) as writer:
        upload(client, f"{store}/eventsift.lock", b"another writer")
        writer.delete([0])
    assert len(read_vlad_vectors(store)) == 1


@pytest.mark.parametrize("fault", ["drop request", "drop response"])
def test_lease_write_survives_dropped_connection(client, bucket_uri, inject_faults, fault):
    store = make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None, "b.mp4": None})
    inject_faults(cycle_lease_faults(fault, None))
    with open_writer(S3Uri(store)) as writer:
        writer.delete([0])
    assert len(read_vlad_vectors(store)) == 1
    assert client.head_object(**split_uri(f"{store}/eventsift.lock"))["ContentLength"] == 0


def test_lease_write_failure_names_its_cause(bucket_uri, inject_faults):
    inject_faults(cycle_lease_faults(make_error(403, "AllAccessDisabled")))
    with pytest.raises(OSError, match="AllAccessDisabled"):
        make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None})


def test_lease_release_failure_is_ignored(bucket_uri, inject_faults):
    store = make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None, "b.mp4": None})
    with open_writer(S3Uri(store)) as writer:
        writer.delete([0])
        inject_faults(cycle_lease_faults(make_error(403, "AccessDenied")))
    assert len(read_vlad_vectors(store)) == 1


def test_put_segments_migrates_version_1_store(bucket_uri, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(serialization, "FORMAT_VERSION", 1)
        store = S3Uri(make_synthetic_store(f"{bucket_uri}/s", {"a.mp4": None}))
    assert Store(store).schema.format_version == 1
    with open_writer(store) as writer:
        record, sizes = writer.records[0], get_segment_view_sizes(writer.recipe)
        segments = Segments.from_vectors([0], [2], {n: np.ones((1, s)) for n, s in sizes.items()})
        writer.put_segments(get_segment_key(record), 0, 1, segments)
    reader = Store(store)
    ((_, actual),) = reader.iter_segments([record])
    np.testing.assert_equal(vars(actual), vars(segments))
    assert reader.schema.format_version == 2
