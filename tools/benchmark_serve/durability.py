"""Killing the server while it saves labels."""

import multiprocessing
import random
import threading
from contextlib import suppress
from http.client import HTTPException
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import eventsift
from eventsift.encoding.recipe import load_bundled_recipe
from eventsift.encoding.store.schema import VideoRecord
from eventsift.extraction.backbones.registry import DEFAULT_BACKBONE
from eventsift.labels.reading import read_labels
from tools.benchmark_serve.client import Server
from tools.benchmark_serve.context import Context
from tools.common.tables import format_table

KILL_COUNT = 50
MAX_DELAY_SECONDS = 0.3


def measure_kills(context: Context) -> str:
    """Send SIGKILL at a random time into a stream of labels, and restart on the same file."""
    # A fork server spares each restart the imports.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["__main__", __name__, "eventsift.web.server", "chardet"])
    starts, acknowledged, lost, draft_count = count(), set[float | None](), set[object](), 0
    context.work_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=context.work_directory) as directory:
        (path := Path(directory, "labels.csv")).write_text("video,event,label\nother,event,no\n")
        for _ in range(KILL_COUNT):
            receiver, sender = processes.Pipe(duplex=False)
            process = processes.Process(target=_serve_one_video, args=(path, sender), daemon=True)
            process.start()
            sender.close()
            server = Server(process.pid or 0, receiver.recv())
            timer = threading.Timer(random.uniform(0, MAX_DELAY_SECONDS), process.kill)
            with suppress(OSError, HTTPException):
                for index, start in enumerate(starts):
                    change = {"video": 0, "interval": [start, start + 1], "value": False}
                    server.call("labels", event="event", changes=[change])
                    acknowledged.add(start)
                    if index == 0:
                        timer.start()
            process.join()
            lost |= acknowledged - {label.start_seconds for label in read_labels(path)}
            draft_count += len(list(path.parent.iterdir())) > 1
    header = ["kills", "of them during a write", "acknowledged labels", "lost"]
    return format_table(
        header, [list(map(str, [KILL_COUNT, draft_count, len(acknowledged), len(lost)]))]
    )


def _serve_one_video(labels_path: Path, url_pipe: Connection) -> None:
    recipe = load_bundled_recipe(DEFAULT_BACKBONE)
    views = {name: np.ones(size, np.float16) for name, size in recipe.view_sizes.items()}
    features = eventsift.Features(views, recipe, VideoRecord("", "", frame_count=1))
    eventsift.serve({"a.mp4": features}, labels=labels_path, browser=False, on_ready=url_pipe.send)
