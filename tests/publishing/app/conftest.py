"""One server, run from the built wheel, and one browser, shared by the app's tests."""

import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from click import ClickException
from playwright.sync_api import expect, sync_playwright

from analysis_lib.core.paths import ROOT
from analysis_lib.publishing.pdf import OFFLINE_BROWSER_FLAGS, find_browser
from tests.publishing.app.driver import DESKTOP, PROGRAM, TIMEOUT_SECONDS

# Loaded by the server, its workers and their kernels.
NETWORK_AUDIT = """
import os, sys

def log_address(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo"):
        address = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        with open(os.environ["NETWORK_LOG"], "a") as log:
            print(address, file=log)

sys.addaudithook(log_address)
sys.audit("socket.getaddrinfo", "localhost")  # shows that the hook is active
"""


@dataclass(frozen=True)
class Server:
    process: psutil.Popen
    port: int
    directory: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def list_temporary_files(self):
        return [path for path in (self.directory / "tmp").rglob("*") if path.is_file()]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("app")
    packages, network_log = directory / "packages", directory / "network.log"
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(*directory.glob("*.whl")) as wheel:
        wheel.extractall(packages)
    (packages / "sitecustomize.py").write_text(NETWORK_AUDIT)
    (directory / "tmp").mkdir()
    network_log.touch()
    variables = {"PYTHONPATH": packages, "TMPDIR": directory / "tmp", "NETWORK_LOG": network_log}
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # or each process would compile the package again
    with (
        (directory / "stderr.log").open("w") as stderr,
        psutil.Popen(
            [*PROGRAM, "app", "--no-browser"],
            cwd=directory,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process,
    ):
        try:
            port = int(process.stdout.readline().rpartition(":")[2].strip("/\n"))
            yield Server(process, port, directory)
        finally:
            process.terminate()
            exit_status = process.wait(TIMEOUT_SECONDS)
    assert exit_status == 0
    assert list((directory / "tmp").iterdir()) == []
    assert set(network_log.read_text().split()) - {"127.0.0.1"} == {"localhost"}


@pytest.fixture(scope="module")
def browser():
    try:
        chromium = find_browser()
    except ClickException as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(error.message)
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_BROWSER_FLAGS)
    expect.set_options(timeout=None)


@pytest.fixture
def page(browser, server):
    """The app in a new tab. A script error or a request to another origin is a failure."""
    permissions, defects = ["clipboard-read", "clipboard-write"], []
    with browser.new_context(viewport=DESKTOP, permissions=permissions) as context:
        context.set_default_timeout(1000 * TIMEOUT_SECONDS)
        context.on("weberror", lambda error: defects.append(error.error))
        context.on("console", lambda m: m.type == "error" and defects.append((m.text, m.location)))
        context.on("request", lambda r: r.url.startswith(server.url) or defects.append(r.url))
        page = context.new_page()
        page.goto(server.url)
        expect(page.locator(".examples")).to_be_visible()
        yield page
    assert defects == []
