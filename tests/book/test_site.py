"""Install the wheel, build the site from it in an empty directory, and try that site in a browser.

The build uses the stored outputs, which nbval checks, so that no chapter is executed twice.
"""

import io
import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import PathDistribution
from itertools import pairwise
from threading import Thread
from urllib.parse import unquote

import nbformat
import numpy as np
import pytest
from bs4 import BeautifulSoup
from click import ClickException
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

import analysis_lib as al
from analysis_lib.core.paths import DATA, ROOT
from analysis_lib.publishing.chapters import (
    get_code_cells,
    is_solution,
    iter_output_metadata,
    list_chapter_names,
    load_chapter,
)
from analysis_lib.publishing.pdf import OFFLINE_BROWSER_FLAGS, PDF_NAME, find_browser, print_book
from analysis_lib.publishing.site.reference import (
    get_public_functions,
    list_documented_members,
    list_result_classes,
)
from analysis_lib.publishing.staging import read_files
from tests.book.environments import ISOLATED_ENVIRON, create_environment, execute_in_environment

TIMEOUT_MS = 120_000  # the browser shares its cores with the other tests
DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}
OPEN_DETAILS = "document.querySelectorAll('main details').forEach(e => e.open = true)"
FIND_DEFECTS = """() => {
    const all = selector => [...document.querySelectorAll(selector)];
    const isScrollable = e => e && (getComputedStyle(e).overflowX == "auto"
        || isScrollable(e.parentElement));
    const overflowsViewport = e => e.checkVisibility()
        && e.getBoundingClientRect().right > innerWidth + 1
        && !e.closest("mjx-assistive-mml") && !isScrollable(e.parentElement?.closest("main *"));
    // A formula's scrollWidth includes the invisible copy for screen readers.
    const getWidth = e => (e.matches(".math") && e.querySelector("mjx-math") || e).scrollWidth;
    const isClipped = e => e.checkVisibility() && getWidth(e) > e.clientWidth + 1
        && getComputedStyle(e).overflowX != "visible"
        && !e.closest("mjx-container, .visually-hidden");
    const defects = {
        "broken image": all("img").filter(e => !e.naturalWidth),
        "no alt text": all("main img").filter(e => !e.alt || e.alt.includes("_images/")),
        "no caption": all("main img").filter(
            e => !e.closest("figure")?.querySelector("figcaption")?.textContent.trim()),
        "raw mathematics": all(".math").filter(e => !e.querySelector("mjx-container, math")),
        "bad mathematics": all("mjx-merror, merror, mjx-mtext[style*='red']"),
        "too wide": all("article *, body > main *").filter(overflowsViewport).slice(0, 3),
        "clipped": all("article *").filter(isClipped).slice(0, 3),
        "page scrolls sideways": all("html").filter(e => e.scrollWidth > innerWidth),
    };
    return Object.entries(defects).flatMap(
        ([defect, found]) => found.map(e => `${defect}: ${e.outerHTML.slice(0, 150)}`));
}"""


@pytest.fixture(scope="module")
def run_installed(tmp_path_factory):
    """Run ``analysis-book`` from an installed wheel, and check that it modifies no package file."""
    wheels, packages = map(tmp_path_factory.mktemp, ("wheels", "packages"))
    python = [sys.executable, "-m"]
    subprocess.run(
        [*python, "hatchling", "build", "-t", "wheel", "-d", wheels], cwd=ROOT, check=True
    )
    install = ["install", "--no-deps", "--no-index", "--target", packages, *wheels.iterdir()]
    subprocess.run([*python, "pip", *install], check=True)
    installed = read_files(packages)
    run = partial(subprocess.run, env=os.environ | {"PYTHONPATH": packages}, check=True)
    script = f"import analysis_lib.core.paths as p; assert p.ROOT.is_relative_to({str(packages)!r})"
    run([sys.executable, "-c", script], cwd=wheels)

    def run_command(directory, *arguments):
        run([packages / "bin/analysis-book", *arguments], cwd=directory)
        assert read_files(packages) == installed

    return run_command


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory, run_installed):
    """An empty directory in which the installed command has built ``site``."""
    directory = tmp_path_factory.mktemp("working_directory")
    run_installed(directory, "build", "--stored", "--out", "site")
    return directory


@pytest.fixture(scope="module")
def chromium():
    try:
        return find_browser()
    except ClickException as error:
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(error.message)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE_BROWSER_FLAGS)


@pytest.fixture(scope="module")
def base_url(working_directory):
    class QuietHandler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(QuietHandler, directory=working_directory)
    ) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def page(browser, base_url):
    """A phone's page. A script error, a failed request or one that leaves the site is a failure."""
    context, defects = browser.new_context(viewport=PHONE, base_url=base_url), []
    context.set_default_timeout(TIMEOUT_MS)
    expect.set_options(timeout=TIMEOUT_MS)
    page = context.new_page()

    def abort_request(route):
        defects.append(f"{page.url} asks for {route.request.url}")
        route.abort()

    page.route(lambda url: not url.startswith(base_url), abort_request)
    page.on("pageerror", lambda error: defects.append(f"{page.url}: {error}"))
    page.on("response", lambda response: response.status >= 400 and defects.append(response.url))
    yield page
    context.close()
    assert defects == []


def list_pages(working_directory):
    return [
        *sorted(working_directory.glob("site/book/**/*.html")),
        working_directory / "site/search.html",
    ]


def parse_page(working_directory, name):
    path = working_directory / f"site/book/{name}.html"
    return BeautifulSoup(path.read_bytes(), "html.parser")


def download_file(page, page_name, link_name, directory):
    page.goto(f"site/book/{page_name}.html")
    with page.expect_download() as pending:
        page.get_by_role("article").get_by_role("link", name=link_name, exact=True).click()
    path = directory / pending.value.suggested_filename
    pending.value.save_as(path)
    return path


def open_interactive_figure(page, index):
    page.goto("site/book/explore.html")
    figure = page.locator(".interactive-figure").nth(index)
    expect(figure.locator("output")).not_to_be_empty()
    return figure


def test_run_from_wheel_matches_book_and_fits_phone(working_directory, run_installed, page):
    run_installed(working_directory, "run", "indy500")
    (stored,) = iter_output_metadata(load_chapter("indy500").notebook.cells, "results")
    results = json.loads((working_directory / "reports/indy500.json").read_bytes())
    assert results["n"] == stored["n"]
    page.goto("reports/indy500.html")
    page.evaluate(OPEN_DETAILS)
    assert page.evaluate(FIND_DEFECTS) == []


def test_internal_links_resolve(working_directory):
    soups = {
        path: BeautifulSoup(path.read_bytes(), "html.parser")
        for path in list_pages(working_directory)
    }
    ids = {path: {e["id"] for e in soup.select("[id]")} for path, soup in soups.items()}
    broken = []
    for path, soup in soups.items():
        for link in soup.select("a[href]:not([href^='http'], [href^='mailto'])"):
            file, _, fragment = map(unquote, link["href"].partition("#"))
            target = (path.parent / file).resolve() if file else path
            if not target.is_file() or (fragment and fragment not in ids[target]):
                broken.append((path.name, link["href"]))
    assert broken == []


def test_pages_have_no_defects_at_phone_width(working_directory, page):
    defects = []
    for path in list_pages(working_directory):
        page.goto(path.relative_to(working_directory).as_posix())
        page.wait_for_selector("html[data-fitted]")
        page.evaluate(OPEN_DETAILS)
        page.evaluate("fitToColumn()")
        defects += [f"{path.name}: {defect}" for defect in page.evaluate(FIND_DEFECTS)]
    assert defects == [], "\n".join(defects)


def test_menu_and_folded_solutions_open(page):
    page.goto("site/index.html")
    link = page.locator(".bd-links a[href$='indy500.html']")
    expect(link).not_to_be_in_viewport()
    page.locator("button.primary-toggle:visible").click()
    link.click()
    solution = page.locator("details.solution").first
    expect(solution.get_by_text("Answer.")).to_be_hidden()
    solution.locator("> summary").click()
    expect(solution.get_by_text("Answer.")).to_be_visible()


def test_search_finds_chapter(page):
    page.goto("site/search.html")
    page.locator("main input[type=search]").first.fill("Indianapolis")
    page.keyboard.press("Enter")
    expect(page.locator("#search-results a[href*='indy500.html']").first).to_be_visible()


def test_notebook_downloads_match_chapters_and_fold_solutions(working_directory):
    downloads = {}
    for name in list_chapter_names():
        soup = BeautifulSoup(
            (working_directory / f"site/book/{name}.html").read_bytes(), "html.parser"
        )
        link = soup.select_one("a.btn-download-source-button")["href"]
        downloads[name] = nbformat.read(working_directory / "site/book" / link, as_version=4)
        original = get_code_cells(load_chapter(name).notebook)
        assert [cell.id for cell in get_code_cells(downloads[name])] == [
            cell.id for cell in original
        ]
        assert not any(".ipynb)" in cell.source for cell in downloads[name].cells)
        cells = downloads[name].cells
        headings = [a for a, b in pairwise(cells) if is_solution(b) and not is_solution(a)]
        assert {cell.source for cell in headings} == {"#### Solution"}
        assert all(cell.metadata["jp-MarkdownHeadingCollapsed"] for cell in headings)


def test_site_files_install_in_empty_environment_and_run_notebook(page, tmp_path):
    wheel = download_file(page, "using/own_data", "the book’s library", tmp_path)
    instructions = page.locator(".highlight-bash pre").first.inner_text()
    notebook = download_file(page, "indy500", "this notebook", tmp_path)

    # In place of a package index, the environment gets what the wheel's metadata requires.
    (metadata,) = (p for p in zipfile.Path(wheel).iterdir() if p.name.endswith(".dist-info"))
    requirements = [line for line in PathDistribution(metadata).requires if "extra ==" not in line]
    python = create_environment(tmp_path / "environment", ["pip", *requirements])
    run = partial(subprocess.run, cwd=tmp_path, env=ISOLATED_ENVIRON)
    assert run([python, "-c", "import analysis_lib"]).returncode == 1
    _, *arguments = shlex.split(instructions.strip().splitlines()[-1])
    run([python, *arguments, "--no-index"], check=True)

    run([python.with_name("analysis-book"), "list"], check=True)
    (results,) = iter_output_metadata(execute_in_environment(python, notebook).cells, "results")
    (stored,) = iter_output_metadata(load_chapter("indy500").notebook.cells, "results")
    assert results["n"] == stored["n"]


def test_data_and_course_archives_download(page, tmp_path):
    data = download_file(page, "fev", "fev.csv", tmp_path)
    assert data.read_bytes() == (DATA / "fev.csv").read_bytes()
    archive = zipfile.Path(download_file(page, "datasets", "all the data (zip)", tmp_path))
    assert {path.name for path in (archive / "data").iterdir()} == set(read_files(DATA))
    editions = {"student": "for students", "solutions": "with solutions"}
    for edition, label in editions.items():
        path = download_file(page, "lecturers", f"notebooks {label} (zip)", tmp_path)
        (root,) = zipfile.Path(path).iterdir()
        assert (root / "requirements.txt").exists()
        cells = nbformat.reads((root / "indy500.ipynb").read_text("utf-8"), as_version=4).cells
        assert any(map(is_solution, cells)) == (edition == "solutions")


@pytest.mark.parametrize("name", list_chapter_names())
def test_chapter_opens_with_question_and_figure_and_folds_parameters(working_directory, name):
    article = parse_page(working_directory, name).article
    assert article.select_one("h1 + .chapter-question").text
    assert article.select_one("figure, h2").name == "figure"
    assert "Show the parameters" in article.select_one(".tag_parameters details:not([open])").text


def test_function_names_in_prose_link_to_reference(working_directory):
    names, link_count = get_public_functions(al), 0
    for path in list_pages(working_directory):
        for literal in BeautifulSoup(path.read_bytes(), "html.parser").select("article p code"):
            name = re.sub(r"^al\.|\(.*", "", literal.text)
            if name in names:
                assert literal.find_parent(href=re.compile(f"#analysis_lib.{name}$")), (path, name)
                link_count += 1
    assert link_count > len(names)


def test_reference_omits_internal_members(working_directory):
    ids = {element["id"] for element in parse_page(working_directory, "using/api").select("dt[id]")}
    assert {"analysis_lib.find_knots", "analysis_lib.display.say"} <= ids
    documented = {
        f"{result.__module__}.{result.__name__}.{member}"
        for result in list_result_classes()
        for member in list_documented_members(result)
    }
    assert {name for name in ids if re.search(r"\.[A-Z]\w+(?<!Error)\.", name)} == documented


def test_search_for_confidence_interval_finds_guide_and_functions(page):
    page.goto("site/search.html?q=confidence+interval")
    links = page.locator("#search-results li > a")
    expect(links.first).to_have_attribute("href", re.compile("which_method"))
    for name in ("fit_broken_line", "robust_segments"):
        expect(links.and_(page.locator(f"[href$='#analysis_lib.{name}']"))).to_be_visible()


def test_printed_chapter_shows_solutions_and_no_code_prompts(page):
    page.goto("site/book/indy500.html")
    solution_count = page.locator("details.solution").count()
    text = "".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
    assert text.count("Answer.") == solution_count > 0
    assert "Show the" not in text
    expect(page.locator("details.solution[open]")).to_have_count(0)


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_dragging_knot_shows_its_rss(page, viewport):
    page.set_viewport_size(viewport)
    figure = open_interactive_figure(page, 0)
    plot, races, knot = figure.locator(".plot").first, al.load_dataset("indy500"), 1990
    plot.hover()
    page.mouse.down()
    box = plot.locator(".point").nth(races.year.tolist().index(knot)).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"], steps=3)
    page.mouse.up()
    basis = np.column_stack([races.year**0, races.year, np.maximum(races.year - knot, 0)])
    (rss,) = np.linalg.lstsq(basis, races.speed)[1]
    expect(figure.locator("output")).to_contain_text(f"at {knot}, the RSS is {rss:,.0f}.")


def test_null_distribution_builds_search_by_search(page):
    figure = open_interactive_figure(page, 1)
    figure.get_by_role("button", name="Next").click()
    expect(figure.locator("output")).to_contain_text(" of 2 ")
    figure.get_by_role("slider").fill("195")
    figure.get_by_role("button", name="Play").click()
    expect(figure.locator("output")).to_contain_text(" of 200 ")
    expect(figure.get_by_role("button", name="Play")).to_be_visible()
    assert figure.locator(".plot").last.evaluate("p => p.data[0].y.reduce((a, b) => a + b)") == 200


def test_false_positives_rise_with_serial_correlation(page):
    figure = open_interactive_figure(page, 2)
    expect(figure.locator("output")).to_contain_text("calibrated one in 5.0%")
    figure.get_by_role("slider").fill("14")
    expect(figure.locator("output")).to_contain_text(re.compile(r"0\.70.* one in 5\d\.\d%"))


def test_interactive_figures_fall_back_to_images_in_print(page):
    figure = open_interactive_figure(page, 0)
    expect(page.locator("article img:visible")).to_have_count(0)
    page.emulate_media(media="print")
    expect(page.locator("article img:visible")).to_have_count(3)
    expect(figure).to_be_hidden()


def test_pdf_has_every_page_and_typeset_mathematics(working_directory, chromium):
    print_book(working_directory / "site", chromium)
    book = PdfReader(working_directory / "site" / PDF_NAME)
    starts = [item for item in book.outline if not isinstance(item, list)]
    assert len(starts) == len(list_pages(working_directory)) - 1
    first_chapter = range(*(book.get_destination_page_number(item) for item in starts[1:3]))
    text = "".join(book.pages[number].extract_text() for number in first_chapter)
    assert text
    assert "\\(" not in text
