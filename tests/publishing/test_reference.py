import dataclasses

import pytest

from analysis_lib import display
from analysis_lib.core.result import Result
from analysis_lib.publishing.site.reference import (
    get_public_functions,
    list_documented_members,
    list_result_classes,
)


@pytest.mark.parametrize("result", list_result_classes(), ids=lambda result: result.__name__)
def test_documented_members_exist(result):
    fields = {field.name for field in dataclasses.fields(result)}
    assert set(list_documented_members(result)) <= fields | set(dir(result))


def test_only_declared_members_and_supported_methods_are_documented():
    class Example(Result):
        JSON_MEMBERS = ("knot",)
        OTHER_MEMBERS = ("predict",)
        coefficients = None

    assert list_documented_members(Example) == ["knot", "predict", "to_dict"]


def test_display_functions_have_docstrings():
    functions = get_public_functions(display)
    assert [name for name, function in functions.items() if not function.__doc__] == []
