"""`serve`: the local application's server."""

import os
import socket
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from eventsift.arguments import check_arguments
from eventsift.errors import InputError
from eventsift.output_files import check_output_path
from eventsift.paths import StrPath, resolve_path
from eventsift.pipeline.options import RuntimeOptions
from eventsift.sources.discovery import Sources
from eventsift.web.access import AccessGuard
from eventsift.web.routes import create_app
from eventsift.web.workspace import Workspace

LOOPBACK_ADDRESS = "127.0.0.1"
SHUTDOWN_TIMEOUT_SECONDS = 1


def _print_url(url: str) -> None:
    print(url, flush=True)


@check_arguments
def serve(
    sources: Sources,
    *,
    labels: StrPath,
    port: int = 0,
    browser: bool = True,
    weights: StrPath | None = None,
    workers: int | None = None,
    on_ready: Callable[[str], object] = _print_url,
    cancel: threading.Event | None = None,
) -> None:
    """Serve a page for searching, labeling and retraining, until the call is interrupted.

    Args:
        sources: Stores, or other sources whose videos have vectors already.
        labels: The CSV file that each change is written to. It need not exist.
        port: The port on 127.0.0.1. With 0, the system chooses a free one.
        browser: Whether to open the page in a web browser.
        weights, workers: As in `extract`.
        on_ready: Called with the page's URL, which has a secret token. The default prints it.
        cancel: Set it to stop the server and return.
    """
    if not 0 <= port < 2**16:
        raise InputError(f"port is {port}, but must be from 0 to 65535.")
    if (path := resolve_path(labels)).is_file() or not path.exists():
        check_output_path(path, kind="a labels file", can_replace=lambda _: True)
    with (
        _bind_socket(port) as listener,
        Workspace(sources, path, RuntimeOptions(weights, workers=workers)) as workspace,
        _run_server(guard := AccessGuard(create_app(workspace)), listener),
    ):
        origin = f"http://{LOOPBACK_ADDRESS}:{listener.getsockname()[1]}"
        on_ready(f"{origin}/{guard.token}/")
        if browser:
            # A text-mode browser would block this thread.
            url = f"{origin}/{guard.launch_token}/"
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        (cancel or threading.Event()).wait()


def _bind_socket(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {cause}. Pass another --port.") from None


@contextmanager
def _run_server(app: AccessGuard, listener: socket.socket) -> Iterator[None]:
    """Serve in a thread, which leaves the signals and any event loop of the caller alone."""
    # asyncio disables Nagle's algorithm only for sockets that it creates.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * SHUTDOWN_TIMEOUT_SECONDS)
