"""Print the built site as one PDF, with a browser in place of TeX."""

import os
import posixpath
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from bs4 import BeautifulSoup
from click import ClickException

from .report import TEMPLATES

PDF_NAME = "book.pdf"
OFFLINE_BROWSER_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
_SCREEN_ONLY = "details.hide, .headerlink, .toctree-wrapper, .downloads, .interactive-figure"
_BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)


def find_browser() -> str:
    """The program that ``CHROMIUM`` names, or else an installed Chromium, Chrome or Edge."""
    for name in [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else _BROWSERS:
        if path := shutil.which(name):
            return path
    raise ClickException("This needs Chromium or Chrome. Install one, or set CHROMIUM to its path.")


def print_book(site: Path, browser: str) -> None:
    """Join the site's pages in reading order, and print them to a PDF beside them."""
    pages = {name: _prepare_for_print(name, page.article) for name, page in _iter_pages(site)}
    joined_page = site / "print.html"
    joined_page.write_text(TEMPLATES.get_template("print.html").render(pages=pages), "utf-8")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # the sandbox does not start as root
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = [
            "--headless",
            f"--user-data-dir={profile}",
            "--virtual-time-budget=120000",  # for the mathematics; it passes at once when idle
            "--no-pdf-header-footer",
            "--generate-pdf-document-outline",
            f"--print-to-pdf={site / PDF_NAME}",
            *OFFLINE_BROWSER_FLAGS,
            *(["--no-sandbox"] if is_root else []),
        ]
        completed = subprocess.run(
            [browser, *options, joined_page.as_uri()], capture_output=True, text=True
        )
    joined_page.unlink()
    if not (site / PDF_NAME).exists():
        raise ClickException(f"{browser} did not print the book.\n{completed.stderr}")


def _iter_pages(site: Path) -> Iterator[tuple[str, Any]]:
    name: str | None = "book/index.html"
    while name:
        page = BeautifulSoup((site / name).read_bytes(), "html.parser")
        yield name, page
        next_link = page.select_one("link[rel=next]")
        name = _resolve_url(name, str(next_link["href"])) if next_link else None


def _resolve_url(page: str, url: str) -> str:
    path = posixpath.join(posixpath.dirname(page), url) if url else page
    return posixpath.normpath(path)


def _prepare_for_print(name: str, article: Any) -> Any:
    """Open the solutions, drop the folded code, and keep links working within one long page."""
    for element in article.select(_SCREEN_ONLY):
        element.decompose()
    for element in article.select("details"):
        element["open"] = ""
    for element in article.select("[id]"):
        element["id"] = f"{name}/{element['id']}"
    for image in article.select("img"):
        image["src"] = _resolve_url(name, image["src"])
    for link in article.select("a[download]"):
        link.unwrap()
    for link in article.select("a[href]"):
        url = urlsplit(link["href"])
        if not url.scheme:
            link["href"] = f"#{_resolve_url(name, url.path)}/{url.fragment}"
    article["id"] = f"{name}/"
    return article
