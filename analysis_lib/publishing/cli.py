"""The ``analysis-book`` command. Subcommands import lazily, so that ``--help`` is fast."""

import io
import shutil
import signal
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..core.errors import InputError, check_count, format_values
from ..core.limits import MAX_WORKERS
from ..core.version import __version__
from .parameters import format_value, parse_values, read_cell

if TYPE_CHECKING:
    from .chapters import Chapter

READER_OPTIONS = read_cell("""
sheet: str = None  # The name of the sheet, if a workbook has several.
encoding: str = None  # The encoding of a text file that is not UTF-8, such as cp1252.
header_row: int = None  # The row with the column names, counting from 1; 0 if there is none.
decimal: str = None  # The decimal mark, '.' or ',', if a number such as 1,234 leaves it open.
date_order: str = None  # dmy, mdy or ymd, if a date such as 01/02/2024 leaves it open.
missing: list[str] = None  # What else means no value, besides an empty cell and NA, such as -999.
as_text: list[str] = None  # Columns to keep as they are written.
date_unit: str = None  # What a code such as 202401 counts: week, month, quarter, half, day, number.
summary_rows: str = None  # skip or keep, if a row could be either a total or data.
skip_rows: list[int] = None  # The numbers of rows that are not data.
""")
"""The keyword arguments of ``read_table``, which cannot be imported without pandas."""


def parse_arguments(chapter: "Chapter", pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The values of a chapter's parameters, with the reader's options merged into ``reading``."""
    given = parse_values(chapter.parameters | READER_OPTIONS, pairs)
    reader_values = {name: given.pop(name) for name in READER_OPTIONS if name in given}
    given["reading"] = given.get("reading", {}) | reader_values
    if unknown := set(given["reading"]) - set(READER_OPTIONS):
        raise InputError(
            f"reading takes {format_values(READER_OPTIONS)}, not {format_values(unknown)}."
        )
    return given


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            message = error.format_message()
        except InputError as error:
            message = str(error)
        except BrokenPipeError:
            raise  # Click exits quietly
        except OSError as error:
            raise click.ClickException(str(error)) from None
        click.echo(f"Error: {' '.join(message.splitlines())}", err=True)
        ctx.exit(2)


def _make_output_option(default: str) -> Callable[[Any], Any]:
    directory = click.Path(file_okay=False, path_type=Path)
    help_text = "The directory to write in."
    return click.option(
        "--out",
        "output_directory",
        type=directory,
        default=default,
        metavar="DIR",
        show_default=True,
        help=help_text,
    )


def _add_reader_options(command: Any) -> Any:
    for option in reversed(READER_OPTIONS.values()):
        flag = f"--{option.name.replace('_', '-')}"
        command = click.option(flag, metavar="VALUE", help=option.help)(command)
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="analysis-book")
def commands() -> None:
    """Where Does the Line Bend? Build the book, or run a chapter on your own data.

    The exit status is 0 when done, 2 for bad input, and 1 for anything else.
    """


@commands.command("app")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. By default, any free one.",
)
@click.option("--no-browser", is_flag=True, help="Print the address, but do not open it.")
def app_command(port: int, no_browser: bool) -> None:
    """Analyse a file in your browser. The data stay on this computer."""
    if find_spec("shiny") is None:
        raise InputError(
            "The app needs the 'app' extra: install the book again with [app] after its name, "
            "or run: python -m pip install shiny"
        )
    from .app.server import serve_app

    serve_app(port, opens_browser=not no_browser)


@commands.command("build")
@_make_output_option("_build/html")
@click.option("--pdf", is_flag=True, help="Also print book.pdf, with Chromium or Chrome.")
@click.option("--stored", is_flag=True, help="Use the notebooks' stored outputs; execute nothing.")
def build_command(output_directory: Path, pdf: bool, stored: bool) -> None:
    """Build the website. Any failing cell or warning fails the build."""
    from .build import build_site
    from .pdf import PDF_NAME

    executed = build_site(output_directory, pdf=pdf, stored=stored)
    click.echo(f"Executed {', '.join(executed) or 'no notebooks'}.")
    click.echo(output_directory / "index.html")
    if pdf:
        click.echo(output_directory / PDF_NAME)


@commands.command("course")
@_make_output_option("course")
def course_command(output_directory: Path) -> None:
    """Write notebooks for students, and the solutions apart."""
    from .course import write_course

    for name in write_course(output_directory):
        click.echo(
            f"Kept {output_directory / name}, which has been edited. Delete it to get a fresh copy."
        )
    click.echo(f"{output_directory / 'student'}\n{output_directory / 'solutions'}")


@commands.command("list")
@click.argument("chapter", required=False)
def list_command(chapter: str | None) -> None:
    """List the chapters, or the parameters of one CHAPTER."""
    from .chapters import list_chapter_names, load_chapter

    if chapter is None:
        rows = [(name, load_chapter(name).summary) for name in list_chapter_names()]
    else:
        rows = [
            (
                p.name,
                f"{p.help.rstrip('.')} [{p.type_description}; default: {format_value(p.default)}]",
            )
            for p in load_chapter(chapter).parameters.values()
        ]
    table = click.HelpFormatter(width=shutil.get_terminal_size(fallback=(200, 0)).columns)
    table.write_dl(rows)
    click.echo(table.getvalue(), nl=False)


@commands.command("run")
@click.argument("chapter")
@click.option("--data", metavar="FILE", help="A CSV, TSV or Excel file, or a bundled data set.")
@click.option(
    "-p",
    "--parameter",
    "pairs",
    nargs=2,
    multiple=True,
    metavar="NAME VALUE",
    help="Set a parameter. Write a list as a,b or as JSON, and no value as none.",
)
@click.option("--by", metavar="COLUMN", help="Analyse each group of rows, and write a CSV too.")
@click.option(
    "--workers", type=int, metavar="N", help="With --by, the processes to use. [default: all cores]"
)
@click.option("--scheduler", metavar="ADDRESS", help="With --by, a Dask cluster to use instead.")
@_make_output_option("reports")
@_add_reader_options
def run_command(
    chapter: str,
    data: str | None,
    pairs: tuple[tuple[str, str], ...],
    by: str | None,
    workers: int | None,
    scheduler: str | None,
    output_directory: Path,
    **reading: Any,
) -> None:
    """Run CHAPTER, and write CHAPTER.html, CHAPTER.ipynb and CHAPTER.json.

    \b
    analysis-book run breakpoint --data flow.xlsx -p x year -p y flow
    """
    from .chapters import load_chapter
    from .job import plan_job
    from .run import run_chapter

    chapter_definition = load_chapter(chapter)
    options = [pair for pair in {"data": data, **reading}.items() if pair[1] is not None]
    given = parse_arguments(chapter_definition, [*options, *pairs])
    if workers is not None:
        check_count("--workers", workers, 1, MAX_WORKERS)
    if scheduler is not None and workers not in (None, 1):
        raise InputError("Give --workers or --scheduler, not both.")
    if by is None:
        if scheduler is not None or workers not in (None, 1):
            click.echo("Without --by there is one analysis, which runs in one process.", err=True)
        paths = run_chapter(plan_job(chapter_definition, given), output_directory)
    else:
        from .groups import run_groups

        paths = run_groups(
            plan_job(chapter_definition, given), by, output_directory, workers, scheduler
        )
    for path in paths:
        click.echo(path)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as on Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a path may be outside its encoding
    commands()
