"""S3 servers on loopback: MinIO, and a proxy in front of it that injects faults."""

import os
import socket
import subprocess
import threading
import uuid
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.commands import wait_until


class FaultProxy(ThreadingHTTPServer):
    """Forwards requests, unless `select_fault(method, path)` returns a fault.

    A fault is "drop request", "drop response", "stall" (after half of the response body), or a
    status and an XML body to respond with.
    """

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.upstream_port = upstream_port
        self.select_fault = lambda method, path: None
        self.stalled = threading.Event()

    def handle_error(self, request, client_address):
        """Clients disconnect at any point."""


class _ProxyHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.select_fault(self.command, self.path)
        self.close_connection = isinstance(fault, str)
        if isinstance(fault, tuple):
            status, content = fault[0], fault[1].encode()
            headers = [("Content-Length", len(content))]
        elif fault != "drop request":
            with closing(HTTPConnection("127.0.0.1", self.server.upstream_port)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                status, headers, content = response.status, response.getheaders(), response.read()
        if fault in ("drop request", "drop response"):
            return
        self.send_response_only(status)
        for name, value in headers:
            is_chunked = name == "Transfer-Encoding"
            self.send_header(*(("Content-Length", len(content)) if is_chunked else (name, value)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[: len(content) // 2] if fault == "stall" else content)
        if fault == "stall":
            self.server.stalled.set()
            self.rfile.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward_request


def make_error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>injected</Message></Error>"


@contextmanager
def run_servers(directory):
    """Start MinIO and a proxy, point the AWS variables at the proxy, and yield the proxy."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user, password = "tester", uuid.uuid4().hex
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "HOME": str(directory)}
    offline = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", directory / "data"]
    with (
        FaultProxy(port) as proxy,
        subprocess.Popen(command, env=os.environ | settings | offline) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_port}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_REGION": "us-east-1",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            # For clients that ignore the variable above.
            "AWS_METADATA_ENDPOINT": f"http://127.0.0.1:{proxy.server_port}",
        }.items():
            patch.setenv(name, value)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            wait_until(lambda: _is_listening(port))
            yield proxy
        finally:
            process.kill()
            proxy.shutdown()


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
