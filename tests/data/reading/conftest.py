"""Small files to read."""

import pytest
from openpyxl import Workbook

import analysis_lib as al


@pytest.fixture
def save_text(tmp_path):
    """Save text, in which a slash between spaces ends a line, or bytes as they are."""

    def write_file(content, name="table.csv"):
        if isinstance(content, str):
            content = (content.replace(" / ", "\n") + "\n").encode()
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return write_file


@pytest.fixture
def read_cells(save_text):
    """Read cells as the second column of a file."""

    def read_column(cells, separator=",", **options):
        rows = [f'{i}{separator}"{cell}"' for i, cell in enumerate(cells)]
        return al.read_table(save_text("\n".join([f"x{separator}y", *rows])), **options)["y"]

    return read_column


@pytest.fixture
def save_workbook(tmp_path):
    """Save a sheet of rows for each keyword."""

    def write_file(**sheets):
        book = Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return write_file
