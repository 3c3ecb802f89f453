"""A server process, driven as the page drives it."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from sys import executable
from typing import Any
from urllib.parse import urlsplit

from tools.common.timing import REPOSITORY_ROOT


@dataclass(frozen=True)
class Server:
    pid: int
    url: str

    def request(self, path: str, body: object = None) -> bytes:
        url = urlsplit(self.url)
        with closing(HTTPConnection(url.netloc)) as connection:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, url.path + path, text)
            response = connection.getresponse()
            data = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path}: status {response.status}: {data!r}")
        return data

    def call(self, endpoint: str, /, **body: object) -> Any:
        return json.loads(self.request(f"api/{endpoint}", body))


@contextmanager
def run_server(store: Path, labels_path: Path) -> Iterator[Server]:
    """Yield a new `eventsift serve` process on `store` and `labels_path`, and then kill it."""
    command = [executable, "-m", "eventsift", "serve", str(store), f"--labels={labels_path}"]
    with subprocess.Popen(
        [*command, "--no-browser"],
        cwd=REPOSITORY_ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout
            if not (url := process.stdout.readline().strip()):
                raise RuntimeError(f"The server did not start: {process.communicate()[1]}")
            yield Server(process.pid, url)
        finally:
            process.kill()
