import re

import click
import pytest

from kscan.findings import Finding, Summary
from kscan.report import render
from kscan.report.model import Report
from kscan.verdict import Verdict


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["inconclusive", "needs-rocm", "confirmed"], "confirmed"),
        (["not-reproduced", "needs-rocm"], "needs-rocm"),
        (["not-reproduced", "not-reproduced"], "not-reproduced"),
        (["not-reproduced", "inconclusive"], "inconclusive"),
        (["not-reproduced", None], "inconclusive"),
    ],
)
def test_one_failure_confirms_a_group_and_only_all_of_it_acquits(outcomes, expected):
    same = {"path": "a.cu", "column": 1, "end_column": 2, "function": "f", "message": "m", "confidence": "high"}
    findings = tuple(
        Finding(id=str(line), line=line, end_line=line, rule="index-overflow", group="g", **same)
        for line in range(1, len(outcomes) + 1)
    )
    verdicts = {f.id: Verdict(outcome=name, summary="s") for f, name in zip(findings, outcomes, strict=True) if name}
    text = click.unstyle(render(Report(findings=findings, summary=Summary(), verdicts=verdicts), "text"))
    assert re.search(rf"group's verdict.*\n{expected} +{len(outcomes)} ", text), text
