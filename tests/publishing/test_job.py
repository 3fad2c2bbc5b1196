import pytest

from analysis_lib import InputError
from analysis_lib.publishing.job import plan_job


@pytest.mark.parametrize(
    ("given", "is_case_study", "knots"),
    [
        ({}, True, [1942]),
        ({"data": "indy500", "x": "year", "seed": 5}, True, [1942]),
        ({"knots": [1950]}, False, [1950]),
        ({"covariates": ["a"]}, False, [1942]),
        ({"y": "year", "x": "speed"}, False, None),
        ({"data": "fev", "x": "age", "y": "fev"}, False, None),
        ({"data": "fev", "x": "age", "y": "fev", "knots": [1942]}, False, [1942]),
    ],
)
def test_plan_job_keeps_case_study_only_for_default_values(toy, given, is_case_study, knots):
    job = plan_job(toy, given)
    assert (job.is_case_study, job.values["knots"]) == (is_case_study, knots)


def test_plan_job_falls_back_to_column_named_like_parameter(toy, working_directory):
    (working_directory / "a.csv").write_text("x,Year,y\n1,2,3\n")
    values = plan_job(toy, {"data": "a.csv"}).values
    assert (values["x"], values["y"]) == ("year", "y")


def test_plan_job_rejects_unspecified_column(toy, working_directory):
    with pytest.raises(
        InputError, match=r"with -p y COLUMN\. The columns are 'x', '2020', 'depth'"
    ):
        plan_job(toy, {"data": "flow.csv"})


def test_provenance_records_file_names_without_directories(toy, working_directory):
    (working_directory / "cov.csv").write_bytes(b"abc")
    record = plan_job(toy, {"data": "flow.csv", "y": "depth", "cov": "cov.csv"}).get_provenance({})
    assert [entry["name"] for entry in record["inputs"]] == ["flow.csv", "cov.csv"]
    assert record["inputs"][1]["sha256"].startswith("ba7816bf8f01cfea")  # of "abc", in FIPS 180
    assert str(working_directory) not in str(record)
