"""Operate the app in a browser."""

import os
import sys
import time
from pathlib import Path

from playwright.sync_api import expect

TIMEOUT_SECONDS = 120  # the browser shares its cores with the other tests
PROGRAM = [sys.executable, "-c", "from analysis_lib.publishing.cli import main; main()"]
DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}


def upload_file(page, name, content):
    content = content.encode() if isinstance(content, str) else content
    page.locator("#upload").set_input_files({"name": name, "mimeType": "", "buffer": content})


def choose_column(page, label, column):
    page.get_by_label(label, exact=True).select_option(label=column)


def start_analysis(page):
    page.locator("#preview").get_by_role("button", name="Analyse").click()


def run_analysis(page):
    """Press Analyse, and return the result panel."""
    start_analysis(page)
    expect(page.locator("#command, .error, .shiny-output-error")).to_be_visible()
    assert page.locator(".error, .shiny-output-error").all_text_contents() == []
    return page.locator("#result")


def download_file(page, label):
    link = page.locator("a.shiny-download-link:not(.disabled)", has_text=label)
    with page.expect_download() as download:
        link.click()
    return download.value.path().read_bytes()


def check_layout(page, screen_name):
    """Assert that nothing overflows at either width.

    If the environment variable ``SCREENSHOT_DIRECTORY`` is set, save light and dark screenshots.
    """
    original_size = page.viewport_size
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        if directory := os.environ.get("SCREENSHOT_DIRECTORY"):
            for scheme in ("dark", "light"):
                page.emulate_media(color_scheme=scheme)
                path = Path(directory, f"{screen_name}-{size['width']}-{scheme}.png")
                page.screenshot(path=path, full_page=True, animations="disabled")
    page.set_viewport_size(original_size)


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.1)
