"""kscan reports exactly what the fixtures' `// expect:` markers say. fixtures/README.md has the conventions."""

import re
import shutil
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

import kscan
from kscan.options import Options
from kscan_rules import RULES

FIXTURES = Path(__file__).parents[1] / "fixtures"
FILES = sorted(path.relative_to(FIXTURES) for path in FIXTURES.glob("*/*"))
FOLDERS = sorted({file.parent for file in FILES})


def markers(file):
    """Counts of (line, rule, confidence)."""
    return Counter(
        (number, *marker.split())
        for number, line in enumerate((FIXTURES / file).read_text().splitlines(), 1)
        for listed in re.findall(r"// expect: (.*)", line)
        for marker in listed.split(",")
    )


@pytest.fixture(scope="module")
def scan_folder(tmp_path_factory):
    @cache
    def scan(folder):
        # Inside this repository, every folder would be context for the others.
        project = shutil.copytree(FIXTURES / folder, tmp_path_factory.mktemp("fixtures") / folder)
        return kscan.scan([project], min_confidence="low", options=Options(cache=False, jobs=1))

    return scan


@pytest.mark.parametrize("file", FILES, ids=str)
def test_findings_match_the_markers(file, scan_folder):
    expected = markers(file)
    found = Counter((f.line, f.rule, f.confidence) for f in scan_folder(file.parent) if Path(f.path).name == file.name)
    missing = sorted(expected - found)
    unmarked = sorted(finding for finding in found - expected if finding[2] != "low")
    assert {"missing": missing, "unmarked": unmarked} == {"missing": [], "unmarked": []}


@pytest.mark.parametrize("folder", FOLDERS, ids=str)
def test_every_kernel_is_analyzed(folder, scan_folder):
    summary = scan_folder(folder).summary
    assert summary.kernels > 0
    assert (summary.skipped, summary.not_analyzed) == ((), ())


@pytest.mark.parametrize("folder", FOLDERS, ids=str)
def test_high_confidence_comes_with_a_witness_that_fits(folder, scan_folder):
    # What triggers an amax fault is a value, not a size.
    sure = [f for f in scan_folder(folder) if f.confidence == "high" and f.rule != "amax-precision"]
    assert [f for f in sure if f.witness is None or f.witness.bytes > Options().gpu_memory] == []


def test_the_markers_name_every_rule_and_no_other():
    assert {rule for file in FILES for _, rule, _ in markers(file)} == {rule.name for rule in RULES}
