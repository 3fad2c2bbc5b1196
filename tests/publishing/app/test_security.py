"""The server answers only its own page, and reads only what was uploaded."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from analysis_lib.core.limits import MAX_FILE_BYTES

pytestmark = pytest.mark.slow

WEBSOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def send_request(server, path, headers):
    """The response of the test's own server. The headers do not affect where the request goes."""
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        headers = {name: value.format(port=server.port) for name, value in headers.items()}
        connection.request("GET", path, headers=headers)
        return connection.getresponse()


def test_server_listens_on_loopback_only(server):
    listeners = [c for c in server.process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert [tuple(listener.laddr) for listener in listeners] == [("127.0.0.1", server.port)]


@pytest.mark.parametrize(
    ("host", "origin", "is_accepted"),
    [
        ("127.0.0.1:{port}", "http://127.0.0.1:{port}", True),
        ("localhost:{port}", "http://localhost:{port}", True),
        ("other.invalid:{port}", "http://other.invalid:{port}", False),
        ("127.0.0.1:1", "http://127.0.0.1:1", False),
        ("127.0.0.1:{port}", "http://other.invalid", False),
        ("127.0.0.1:{port}", "http://127.0.0.1:1", False),
        ("127.0.0.1:{port}", "null", False),
    ],
)
def test_host_and_origin_are_checked_on_http_and_websocket(server, host, origin, is_accepted):
    headers = {"Host": host, "Origin": origin}
    statuses = [send_request(server, path, headers).status for path in ("/", "/static/app.css")]
    statuses.append(send_request(server, "/websocket/", headers | WEBSOCKET_HEADERS).status)
    assert statuses == ([200, 200, 101] if is_accepted else [403] * 3)


def test_missing_origin_is_accepted_on_http_only(server):
    assert send_request(server, "/", {}).status == 200
    assert send_request(server, "/", {"Host": "other.invalid"}).status == 403
    assert send_request(server, "/websocket/", WEBSOCKET_HEADERS).status == 403


def test_responses_forbid_outside_requests_framing_and_caching(server):
    headers = send_request(server, "/", {}).headers
    assert headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["Cache-Control"] == "no-store"


def test_oversized_upload_is_rejected_before_it_is_sent(server):
    assert send_request(server, "/", {"Content-Length": str(MAX_FILE_BYTES + 1)}).status == 413


@pytest.mark.parametrize("input_id", ["upload", "example"])
def test_path_sent_as_input_is_not_read(server, tmp_path, input_id):
    path = tmp_path / "private.csv"
    path.write_text("x,y\n1,2\n")
    record = {"name": path.name, "size": 8, "type": "text/csv", "datapath": str(path)}
    data = {"question": "breakpoint", "example": ""}
    data |= {f".clientdata_output_{name}_hidden": False for name in ("reader_form", "preview")}
    data[input_id] = [record] if input_id == "upload" else str(path)
    url, received = f"ws://127.0.0.1:{server.port}/websocket/", ""
    with (
        connect(url, origin=server.url.rstrip("/"), proxy=None) as websocket,
        suppress(ConnectionClosed),
    ):
        websocket.send(json.dumps({"method": "init", "data": data}))
        while '"preview": {' not in received and '"preview":{' not in received:
            received += websocket.recv(60)
    assert "file-name" not in received
    assert path.exists()  # an upload is deleted once it has been read
