"""ASGI middleware that serves only the app's own page on this computer."""

import base64
import hashlib
import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from ...core.limits import MAX_FILE_BYTES

LOOPBACK_ADDRESS = "127.0.0.1"
_HTTP_PORT = 80


class LocalOnlyMiddleware:
    """Reject a request whose ``Host`` or ``Origin`` is not the app's own.

    Checking ``Host`` stops DNS rebinding, and checking ``Origin`` stops other pages that are open
    in the browser. A Content-Security-Policy stops the app's page from making outside requests.
    """

    def __init__(self, app: ASGIApp, port: int, page: str) -> None:
        suffix = "" if port == _HTTP_PORT else f":{port}"
        self.app, self.hosts = app, [LOOPBACK_ADDRESS + suffix, "localhost" + suffix]
        script_hashes = " ".join(
            f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
            for script in re.findall(r"<script>(.*?)</script>", page, re.DOTALL)
        )
        websockets = " ".join(f"ws://{host}" for host in self.hosts)
        self.response_headers = {
            "Content-Security-Policy": (
                f"default-src 'self'; script-src 'self' {script_hashes}; img-src 'self' data:; "
                f"style-src 'self' 'unsafe-inline'; connect-src 'self' {websockets}; "
                "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
            ),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self.response_headers)
            await send(message)

        rejection = None if scope["type"] == "lifespan" else self._get_rejection(scope)
        await (rejection or self.app)(scope, receive, send_with_headers)

    def _get_rejection(self, scope: Scope) -> ASGIApp | None:
        headers, is_websocket = Headers(scope=scope), scope["type"] == "websocket"
        host = headers.get("host")
        # A browser omits Origin from a same-origin GET, but never from a WebSocket handshake.
        origins = [f"http://{host}"] if is_websocket else [f"http://{host}", None]
        if host not in self.hosts or headers.get("origin") not in origins:
            message = f"This app answers only its own page, http://{self.hosts[0]}/."
            return WebSocketClose() if is_websocket else PlainTextResponse(message, 403)
        if int(headers.get("content-length", 0)) > MAX_FILE_BYTES:
            return PlainTextResponse(f"The limit for a file is {MAX_FILE_BYTES:,} bytes.", 413)
        return None
