"""Code that looks bounded and is not, beside code that is. A comment says what the sites on its line must be."""

import re
from pathlib import Path

import pytest

import kscan

CASES = sorted(Path(__file__).with_name("idioms").glob("*.cu"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_marked_lines(path, tmp_path, monkeypatch):
    monkeypatch.setenv("KSCAN_DEBUG", "1")
    (tmp_path / path.name).write_text(text := path.read_text())
    result = kscan.scan(tmp_path, audit=True, options=kscan.Options(cache=False, jobs=1))
    assert not result.summary.skipped
    wrong = []
    for number, line in enumerate(text.splitlines(), 1):
        if mark := re.search(r"// (safe|not safe|fault|reported)$", line):
            found = {site.outcome: site.reason for site in result.sites if site.line == number}
            right = found.keys() - {"safe"} if mark[1] == "not safe" else found.keys() == {mark[1]}
            if mark[1] == "reported":
                right = any(finding.line == number for finding in result.findings)
            wrong += [] if right else [f"{number}: {line.strip()}: {found}"]
    assert not wrong, "\n".join(wrong)
