"""The examples in each rule's manual page do what the page says."""

import re

import pytest

from kscan_rules import RULES


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_the_bad_example_fires_and_the_good_one_does_not(rule, scan_files):
    bad, good = re.findall(r"```cuda\n(.*?)```", rule.manual, re.DOTALL)
    findings = scan_files({"bad/example.cu": bad, "good/example.cu": good}, target="both")
    assert rule.name in {finding.rule for finding in findings}
    assert {finding.path for finding in findings} == {"bad/example.cu"}


@pytest.mark.parametrize("rule", [rule for rule in RULES if "```python" in rule.manual], ids=lambda rule: rule.name)
def test_so_do_the_triton_examples(rule, scan_files):
    imports = "import triton\nimport triton.language as tl\n"
    bad, good = (imports + text for text in re.findall(r"```python\n(.*?)```", rule.manual, re.DOTALL))
    findings = scan_files({"bad.py": bad, "good.py": good}, target="both" if "hip" in rule.name else "cuda")
    assert {(finding.path, finding.rule) for finding in findings} == {("bad.py", rule.name)}
