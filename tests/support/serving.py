"""A store of small video files with synthetic features, and a server on it."""

import json
import shutil
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from http.client import HTTPConnection
from urllib.parse import urlsplit

import av
import numpy as np

import eventsift
from eventsift.encoding.filesystem import fetch_with_identity
from eventsift.encoding.store.segments import get_segment_key
from eventsift.encoding.store.writer import create_store, open_writer
from tests.support.clips import write_clip
from tests.support.segments import make_features
from tests.support.stores import RECIPE

MARKUP_NAME = "<img src=x onerror=document.title=1>.mp4"
POSITIVES = [f"event/{index}.mp4" for index in range(8)]
NEGATIVES = [f"other/{index:02}.mp4" for index in range(56)]
LONG_INTERVALS = [(12, 20), (40, 48)]


def add_sound(container, _):
    stream = container.add_stream("aac", 8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 32000), np.float32), "fltp", "mono")
    frame.sample_rate = 8000
    container.mux([*stream.encode(frame), *stream.encode()])


@cache
def get_served_store(base_directory):
    """Return a store of POSITIVES, NEGATIVES, a long AVI file, and some unusual files."""
    directory, rng = base_directory / "served", np.random.default_rng(0)
    clips = [*POSITIVES, *NEGATIVES, MARKUP_NAME, "missing.mp4", "changed.mp4"]
    videos = {name: (4, [(0, 4)] * (name in POSITIVES), {}) for name in clips}
    videos["mpeg4.mp4"] = 4, [], {"codec": "mpeg4", "prepare": add_sound}
    videos["long.avi"] = 60, LONG_INTERVALS, {"codec": "mpeg4"}
    features = {}
    for seed, (name, (seconds, intervals, options)) in enumerate(videos.items()):
        write_clip(directory / name, seed=seed, seconds=seconds, fps=1, size=(32, 24), **options)
        features[name] = make_features(rng, seconds, intervals)
    shutil.copy(directory / NEGATIVES[0], directory / "other/copy.mp4")
    features["other/copy.mp4"] = features[NEGATIVES[0]]
    create_store(store := base_directory / "served.store", RECIPE)
    with open_writer(store) as writer:
        for name, each in features.items():
            with fetch_with_identity(str(directory / name)) as (identity, _):
                record = each.record._replace(
                    root=f"{directory}/", relative_path=name, identity=identity
                )
            writer.put_segments(get_segment_key(record), 0, 1, each.segments)
            writer.put(record, each.views)
    (directory / "missing.mp4").unlink()
    shutil.copy(directory / POSITIVES[0], directory / "changed.mp4")
    return store


class Server:
    def __init__(self, url, store, labels_path):
        self.url, self.store, self.labels_path = url, store, labels_path
        features = eventsift.open_store(store)
        self.ids = {record.relative_path: index for index, record in enumerate(features.records)}

    def request(self, path, body=None, headers=()):
        """Return the response to `path`, which is absolute or follows the token, with `data`."""
        url = urlsplit(self.url)
        connection = HTTPConnection(url.netloc)
        connection.request(
            "GET" if body is None else "POST",
            path if path.startswith("/") else url.path + path,
            None if body is None else json.dumps(body),
            dict(headers),
        )
        response = connection.getresponse()
        response.data = response.read()
        connection.close()
        return response

    def call(self, endpoint, /, *, status=200, **body):
        response = self.request(f"api/{endpoint}", body)
        assert response.status == status, response.data
        return json.loads(response.data)

    def set_label(self, name, value, interval=None, *, event="jump", **options):
        change = {"video": self.ids[name], "interval": interval, "value": value}
        return self.call("labels", event=event, changes=[change], **options)

    def list_items(self, tab, **options):
        return self.call("results", **{"event": "jump", "tab": tab, "count": 240, **options})[
            "items"
        ]

    def read_rows(self):
        text = self.labels_path.read_text() if self.labels_path.exists() else ""
        return [row.removeprefix(f"{self.store.parent}/served/") for row in text.splitlines()[1:]]


@contextmanager
def run_server(store, labels_path, **options):
    cancel, url = threading.Event(), Future()
    options = {"browser": False, "workers": 1, "on_ready": url.set_result, **options}
    with ThreadPoolExecutor(1) as executor:
        result = executor.submit(
            eventsift.serve, store, labels=labels_path, cancel=cancel, **options
        )
        result.add_done_callback(lambda _: url.done() or url.set_exception(result.exception()))
        try:
            yield Server(url.result(), store, labels_path)
        finally:
            cancel.set()
        result.result()
