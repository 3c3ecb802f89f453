"""The HTTP interface, on a real server."""

import io
import socket
import subprocess
import webbrowser
import zipfile
from queue import SimpleQueue
from urllib.parse import urlsplit

import av
import numpy as np
import pytest

import eventsift
from eventsift import InputError
from tests.support.commands import COMMAND
from tests.support.serving import NEGATIVES, POSITIVES, Server, run_server


def test_server_rejects_wrong_token_host_origin_and_size(server):
    body = {"event": "jump", "changes": [{"video": 0, "value": True}]}
    for path, headers, status in [
        ("/api/labels", {}, 403),
        (f"/{'0' * 32}/api/labels", {}, 403),
        ("api/labels", {"Host": "example.invalid"}, 403),
        ("api/labels", {"Origin": "http://127.0.0.1:1"}, 403),
        ("api/labels", {"Origin": "null"}, 403),
        ("api/labels", {"Content-Length": str(2**30)}, 413),
    ]:
        assert server.request(path, body, headers).status == status
    assert server.read_rows() == ["event/0.mp4,jump,positive"]
    page = server.request("", headers={"Host": "localhost:8000"})
    assert page.status == 200 and "frame-ancestors" in page.headers["Content-Security-Policy"]
    assert urlsplit(server.url).hostname == "127.0.0.1"


def test_browser_gets_url_that_works_once(store, tmp_path, monkeypatch):
    urls = SimpleQueue()
    monkeypatch.setattr(webbrowser, "open", urls.put)
    with run_server(store, tmp_path / "labels.csv", browser=True) as server:
        path = urlsplit(urls.get(timeout=120)).path
        assert server.url.endswith(server.request(path).headers["Location"])
        assert server.request(path).status == 403


def test_media_is_served_only_by_id_and_only_unchanged(server):
    part = server.request(f"videos/{server.ids[POSITIVES[0]]}", headers={"Range": "bytes=4-7"})
    assert (part.status, part.data) == (206, b"ftyp")
    assert server.request("videos/../../labels.csv").status == 404
    assert server.request("videos/9999").status == 400
    for name, cause in [("missing.mp4", "No such file"), ("changed.mp4", "content differs")]:
        assert cause.encode() in server.request(f"videos/{server.ids[name]}").data
        assert (
            cause
            in server.call("thumbnails", video=server.ids[name], times=[1], status=400)["error"]
        )
    with av.open(io.BytesIO(server.request(f"videos/{server.ids['long.avi']}/2").data)) as chunk:
        assert chunk.streams.video[0].codec_context.name == "h264"
        assert chunk.duration / av.time_base == pytest.approx(60 / 8, abs=0.1)


@pytest.mark.parametrize(
    "change", [{"video": -1}, {"video": "a"}, {"interval": [3, 3]}, {"interval": [-1, 2]}]
)
def test_invalid_change_is_rejected(server, change):
    changes = [{"video": 0, "value": True} | change]
    assert server.call("labels", event="jump", changes=changes, status=400)["error"]
    assert len(server.read_rows()) == 1


def test_browse_lists_each_clip_once_and_windows_of_long_video(empty_server):
    items = empty_server.list_items("browse", event=None)
    windows = sorted(item["interval"] for item in items if item["name"] == "long.avi")
    assert windows == [[start, start + 10] for start in range(0, 60, 10)]
    clips = [item["name"] for item in items if item["interval"] is None]
    assert sorted(clips) == sorted(empty_server.ids.keys() - {"long.avi", "other/copy.mp4"})
    query = {"video": empty_server.ids["long.avi"], "interval": [12, 20]}
    similar = {
        item["name"] for item in empty_server.list_items("browse", event=None, query=query)[:8]
    }
    assert similar <= {"long.avi", *POSITIVES}


def test_ranking_lists_unreviewed_first_and_follows_kept_results(server):
    items = server.list_items("best")
    assert {item["name"] for item in items[:7]} <= {"long.avi", *POSITIVES[1:]}
    assert (items[-1]["name"], items[-1]["label"], items[-1]["probability"]) == (
        POSITIVES[0],
        True,
        None,
    )
    moment = next(item for item in items if item["name"] == "long.avi")
    assert min(abs(moment["interval"][0] - start) for start in (12, 40)) < 3
    kept = [{"video": item["video"], "interval": item["interval"]} for item in items[:5]]
    assert server.list_items("best", kept=kept) == items[5:]
    assert len(server.list_items("suggested")) == len(items) - 1


def test_change_replaces_contradicted_labels_of_identical_files(server):
    server.labels_path.write_text(content := "video,event\nother/copy.mp4,background\n")
    server.call("event", name="jump")
    server.set_label(NEGATIVES[0], True, overwrite=False)
    assert server.labels_path.read_text() == content
    edit_id = server.set_label(NEGATIVES[0], True)
    assert server.read_rows() == [f"{NEGATIVES[0]},jump"]
    server.call("undo", edit_id=edit_id)
    assert server.labels_path.read_text() == content


def test_labels_lost_to_outside_edit_can_be_restored(server):
    old_content = server.labels_path.read_text()
    server.set_label(NEGATIVES[1], False)
    server.labels_path.write_text(old_content + "event/1.mp4,jump,perhaps\n")
    assert "row 3" in server.call("state")["file_error"]
    server.set_label(NEGATIVES[2], False, status=400)
    server.labels_path.write_text(old_content + "event/1.mp4,jump,yes\n")
    assert server.call("state")["lost_count"] == 1
    server.call("lost-labels", restore=True)
    assert server.read_rows()[1:] == ["event/1.mp4,jump,yes", f"{NEGATIVES[1]},jump,negative"]
    assert server.call("state")["lost_count"] == 0


@pytest.mark.parametrize("name", ["", "a\0", "Background", "unlabeled", "n/a", "JUMP", "x" * 201])
def test_create_event_rejects_unusable_name(server, name):
    server.call("event", name=name, status=400)
    assert [event["name"] for event in server.call("state")["events"]] == ["jump"]


def test_exports_equal_those_of_train_and_score(server, tmp_path):
    def export(kind):
        response = server.request("api/export", {"event": "jump", "kind": kind})
        assert response.status == 200, response.data
        return response.data

    server.set_label(NEGATIVES[1], False)
    server.set_label("long.avi", True, [12, 20])
    (tmp_path / "saved.model").write_bytes(export("model"))
    expected_model = eventsift.train(server.store, labels=server.labels_path, progress=False).model
    expected = eventsift.score(expected_model, server.store, out=tmp_path / "s.csv", progress=False)
    actual = eventsift.score(tmp_path / "saved.model", server.store, progress=False)
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-4)
    best_row = (tmp_path / "s.csv").read_bytes().splitlines()[1]
    assert export("scores").splitlines()[1].split(b",")[:2] == best_row.split(b",")[:2]
    assert b"long.avi,jump" in export("intervals")
    names = zipfile.ZipFile(io.BytesIO(export("clips"))).namelist()
    assert {"labeled/001_0_0-4s.mp4", "labeled/002_long_12-20s.mp4"} < set(names)


def test_audit_excludes_training_examples_and_survives_restart(store, tmp_path):
    (labels_path := tmp_path / "labels.csv").write_text("video,event\nevent/0.mp4,jump\n")
    with run_server(store, labels_path) as server:
        server.call("audit", event="jump", action="start")
        questions = server.list_items("audit")
        assert len(questions) == 60 and POSITIVES[0] not in [x["name"] for x in questions]
        assert {(x["probability"], x["timeline"]) for x in questions} == {(None, None)}
        server.call("event", event="jump", name="leap")
    with run_server(store, labels_path) as server:
        server.call("audit", event="leap", action="extend")
        questions = server.list_items("audit", event="leap")
        changes = [
            {"video": x["video"], "interval": x["interval"], "value": x["name"] in POSITIVES}
            for x in questions
        ]
        server.call("labels", event="leap", changes=changes[1:])
        assert server.call("state", event="leap")["audit"]["estimates"] is None
        server.call("labels", event="leap", changes=changes[:1])
        estimates = server.call("state", event="leap")["audit"]["estimates"]
        # Two rounds cover this small collection, so the count is exact.
        assert estimates["count"] == [len(POSITIVES) - 1] * 3
        threshold = estimates["targets"][0]["threshold"]
        body = {"event": "leap", "kind": "audited-model", "threshold": threshold}
        (tmp_path / "audited.model").write_bytes(server.request("api/export", body).data)
    (summary,) = eventsift.load_model(tmp_path / "audited.model").events
    assert (summary.event, summary.positives, summary.threshold) == ("leap", 1, threshold)


def test_serve_explains_unusable_arguments(store, tmp_path):
    labels_path = tmp_path / "labels.csv"
    with pytest.raises(InputError, match="Run `eventsift extract"):
        eventsift.serve(store.with_suffix("") / POSITIVES[0], labels=labels_path)
    with pytest.raises(InputError, match="is not a file"):
        eventsift.serve(store, labels=tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(InputError, match="--port"):
        eventsift.serve(store, labels=labels_path, port=other.getsockname()[1])
    assert not labels_path.exists()


def test_command_keeps_acknowledged_label_when_killed(store, tmp_path):
    labels_path = tmp_path / "labels.csv"
    command = [*COMMAND, "serve", store, "--labels", labels_path, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process.stdout.readline().strip(), store, labels_path)
            server.call("event", name="jump")
            server.set_label(NEGATIVES[1], False)
        finally:
            process.kill()
    assert server.read_rows() == [f"{NEGATIVES[1]},jump,negative,,"]
