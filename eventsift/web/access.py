"""Which requests the server answers: those of its own page, opened from the URL that it prints."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2**21
# Any port is accepted, so that SSH can forward another one.
HOST_NAMES = frozenset({"127.0.0.1", "localhost"})
RESPONSE_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class AccessGuard:
    """Serves `app` under the path /`token`/. A cookie would be sent to every local port.

    The path /`launch_token`/ redirects there once. Other users can read a browser's command line.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.token, self.launch_token = secrets.token_hex(16), secrets.token_hex(16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(RESPONSE_HEADERS)
            await send(message)

        app = self._check_request(scope) or self._app
        await app({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _check_request(self, scope: Scope) -> Response | None:
        """Return the response to a request that `app` must not see, or else None."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if host.partition(":")[0] not in HOST_NAMES:
            return PlainTextResponse("The Host header must be 127.0.0.1 or localhost.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Requests from another origin are refused.", 403)
        token, slash, _ = scope["path"].removeprefix("/").encode().partition(b"/")
        if secrets.compare_digest(token, self.launch_token.encode()):
            self.launch_token, slash = secrets.token_hex(16), b""
        elif not secrets.compare_digest(token, self.token.encode()):
            return PlainTextResponse("Open the whole URL that `eventsift serve` printed.", 403)
        if not slash:
            return RedirectResponse(f"/{self.token}/")
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"A request needs a length of at most {MAX_BODY_BYTES}.", 413)
        return None
