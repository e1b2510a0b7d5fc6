import shutil

import pytest

from tests.fix.differential import Outcome, compare

ONCE_WRONG = [100805, 103752, 104369, 104613, 201309, 202968]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_generated_kernels_give_the_same_results_after_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("KSCAN_CACHE_DIR", str(tmp_path / "cache"))
    outcome = Outcome()
    compare([*range(100), *ONCE_WRONG], tmp_path, outcome)
    assert outcome.differences == []
    assert outcome.changed >= 40 and outcome.compared >= 150
