"""Subtotals are found by their arithmetic, whatever their labels."""

import numpy as np
import pandas as pd
import pytest

import analysis_lib as al

BLOCKS = {"North": [12, 30, 7], "South": [41, 5, 19, 22], "East": [8, 64, 3]}


@pytest.mark.parametrize("is_leading", [False, True])
@pytest.mark.parametrize("has_grand_total", [False, True])
@pytest.mark.parametrize("label", ["{}", "Zwischenergebnis", ""])
def test_subtotals_need_summary_rows_option(save_text, is_leading, has_grand_total, label):
    lines = []
    for name, counts in BLOCKS.items():
        lines += [f"site {count},{2000 + count},{count}" for count in counts]
        lines.append(f"{label.format(name)},{2000 if label == '{}' else ''},{sum(counts)}")
    lines += ["Country,,211"] * has_grand_total
    path = save_text("\n".join(["site,year,count", *lines[:: -1 if is_leading else 1]]))

    with pytest.raises(al.AmbiguousFileError, match=r"subtotals of 'count'.*summary_rows"):
        al.read_table(path)
    skipped = al.read_table(path, summary_rows="skip")
    assert (len(skipped), skipped["count"].sum()) == (10, 211)
    assert len(skipped.attrs["source"]["skipped_rows"]) == 3 + has_grand_total
    assert len(al.read_table(path, summary_rows="keep")) == len(lines)


def test_category_that_sums_others_is_data(save_text):
    rows = [f"{y},M,{y % 7 + 9} / {y},F,20 / {y},both,{y % 7 + 29}" for y in range(2000, 2006)]
    assert len(al.read_table(save_text(" / ".join(["year,sex,count", *rows])))) == 18


def test_codes_and_small_counts_are_not_subtotals(save_text):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.poisson(rng.uniform(0.3, 5, 200), (18, 200))).add_prefix("count ")
    table["visit"] = [1, 2, 3] * 6
    assert len(al.read_table(save_text(table.to_csv(index=False)))) == 18
