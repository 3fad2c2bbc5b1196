"""An error that the reader raises inside a chapter's kernel is reported as bad input."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from analysis_lib.publishing.cli import commands

FILES = Path(__file__).parents[1] / "cases" / "files"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "x", "y", "message"),
    [
        ("point_thousands.csv", "year", "price", "Error: Column 'price', row 17: '1.009' could"),
        ("one_bad_cell.csv", "x", "y", "Error: Column 'y', row 47: '<0.5' is not a number"),
    ],
)
def test_run_exits_with_status_2(tmp_path, name, x, y, message):
    arguments = ["run", "breakpoint", "--data", str(FILES / name), "--out", str(tmp_path)]
    result = CliRunner().invoke(commands, [*arguments, "-p", "x", x, "-p", "y", y])
    assert result.exit_code == 2
    assert message in result.output
