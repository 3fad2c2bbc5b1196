import pytest

from analysis_lib.reproduction import ANALYSES, compute_ledger


@pytest.mark.parametrize("analysis", ANALYSES)
def test_ledger_matches_published_values(analysis):
    entries = compute_ledger(analysis)
    assert entries
    assert [entry for entry in entries if not entry.agrees] == []
    assert [entry for entry in entries if entry.allowance and not entry.reason] == []
