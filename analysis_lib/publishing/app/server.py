"""Serve the app on the loopback interface until the process is interrupted."""

import signal
import socket
import webbrowser
from contextlib import suppress
from pathlib import Path
from threading import Thread

import click
import uvicorn
from shiny import App

from ...core.errors import InputError
from .security import LOOPBACK_ADDRESS, LocalOnlyMiddleware
from .session import serve_session
from .views import render_page

_SHUTDOWN_TIMEOUT_SECONDS = 5


def create_app(port: int) -> LocalOnlyMiddleware:
    static_assets = {"/static": Path(__file__).with_name("static")}
    app = App(render_page(), serve_session, static_assets=static_assets, test_mode=False)
    assert isinstance(app.ui, dict)
    return LocalOnlyMiddleware(app, port, app.ui["html"])


def serve_app(port: int, opens_browser: bool) -> None:
    """Print the app's URL and serve it. With ``port`` 0, the system chooses a free port."""
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError:
        raise InputError(f"Port {port} is in use or not permitted. Leave out --port.") from None
    with listener, suppress(KeyboardInterrupt):
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            create_app(port),
            log_level="warning",
            proxy_headers=False,
            ws_ping_timeout=None,  # reading a large file delays the reply to a ping
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        server, url = uvicorn.Server(config), f"http://{LOOPBACK_ADDRESS}:{port}/"
        if hasattr(signal, "SIGHUP"):  # closing the terminal must also delete temporary files
            signal.signal(signal.SIGHUP, lambda *_: setattr(server, "should_exit", True))
        click.echo(f"The app is at {url}\nPress Ctrl-C to stop it.")
        if opens_browser:  # in a thread, since a text-mode browser blocks until it exits
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.run([listener])
