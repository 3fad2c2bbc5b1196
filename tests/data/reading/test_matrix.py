"""A covariance matrix, however it is labelled."""

import numpy as np
import pytest

import analysis_lib as al

MATRIX = np.array([[2, 0.5, 0], [0.5, 1.125, -0.25], [0, -0.25, 3]])
BARE = "2,0.5,0 / 0.5,1.125,-0.25 / 0,-0.25,3"


def add_labels(*labels):
    return " / ".join(map(",".join, zip(labels, BARE.split(" / "), strict=True)))


@pytest.mark.parametrize(
    "text",
    [
        BARE,
        BARE.replace(",", " "),
        BARE.replace(",", ";").replace(".", ","),
        f"Covariance /  / V1,V2,V3 / {BARE}",
        f"1998.9,2001.2,2002.3 / {BARE}",
        f"2020-01-01,2020-02-01,2020-03-01 / {BARE}",
        add_labels("a", "b", "c"),
        add_labels("1", "2", "3"),
        ",a,b,c / " + add_labels("a", "b", "c"),
        "a,b,c / " + add_labels("1", "2", "3"),
        "1,2,3 / " + add_labels("1", "2", "3"),
        ",0,1,2 / " + add_labels("0", "1", "2"),
        "year,2001,2002,2003 / " + add_labels("2001", "2002", "2003"),
        "x,1,2,3 / " + add_labels("a", "b", "c"),
    ],
)
def test_headers_and_labels_are_skipped(save_text, text):
    np.testing.assert_array_equal(al.load_covariance(save_text(text)), MATRIX)


def test_matrix_is_read_from_workbook_and_bundled_file(save_workbook):
    rows = [[], *([None, *row] for row in MATRIX.tolist())]
    np.testing.assert_array_equal(al.load_covariance(save_workbook(cov=rows)), MATRIX)
    bundled = al.load_dataset("drinking_survey_cov")
    np.testing.assert_array_equal(al.load_covariance("drinking_survey_cov"), bundled)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "square table"),
        (f"{BARE} / {BARE}", "square table of numbers, but it has 6 rows of 3"),
        ("2 / 0.5,1 / 0,0,3", "Row 2 .* 0 for no correlation"),
        ("2,0.5,0 / ,1,0 / ,,3", "row 3: '' is not a number"),
        (BARE.replace("1.125", "x"), "row 2: 'x' is not a number"),
    ],
)
def test_non_square_or_incomplete_matrix_is_rejected(save_text, text, message):
    with pytest.raises(al.InputError, match=message):
        al.load_covariance(save_text(text))
