import pytest

from analysis_lib.display.answer_checks import check_answer, encode_answer


@pytest.mark.parametrize(
    ("value", "expected", "verdict"),
    [
        (None, 3, "Put your number"),
        (109.0, 109, "Right."),
        (108, 109, "too low"),
        (-7.12, -7.1176, "Right, to three"),
        (-7.11, -7.1176, "Within 10%"),
        (7.12, -7.1176, "too high"),
        (1971, 1971.3, "Right, to three"),
        (1970, 1971.3, "Within 10%"),
        (1e-15, 0.0, "Right, to three"),
    ],
)
def test_check_answer_classifies_error(capsys, value, expected, verdict):
    check_answer(value, encode_answer(expected))
    assert verdict in capsys.readouterr().out
