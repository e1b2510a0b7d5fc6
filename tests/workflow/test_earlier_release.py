"""What was written for kscan 0.1.0 (commit 4fb626a), or by it, still works.

That commit wrote the baseline, `report.json` and `program.txt`, from the files beside them. Never write them again.
"""

import json
import shutil
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored_by_0.1.0")
REPORT = json.loads((STORED / "report.json").read_text())


@pytest.fixture
def upgraded(project):
    shutil.copytree(STORED, project.root, dirs_exist_ok=True)
    project.write("empty.json", '{"version": 1, "accepted": []}')
    return project


def places(report):
    return {(f["id"], f["rule"], f["path"], f["line"], f["function"]) for f in report["findings"]}


def test_its_findings_keep_their_ids_and_its_report_its_fields(upgraded):
    report = upgraded.report("--baseline", "empty.json")
    assert places(report) >= places(REPORT)
    assert report["version"] == REPORT["version"]
    for old, new in ((REPORT["summary"], report["summary"]), (REPORT["findings"][0], report["findings"][0])):
        assert old.keys() <= new.keys()


def test_its_config_and_its_suppression_mean_the_same(upgraded):
    assert upgraded.found("csrc/configured.cu", "vendor", "--baseline", "empty.json") == [("csrc/configured.cu", 13)]


def test_its_baseline_accepts_its_findings_also_after_an_edit(upgraded):
    upgraded.edit("csrc/configured.cu", "out[row * cols]", "out[cols * row]")
    report = upgraded.report()
    assert report["summary"]["known"] == len(REPORT["findings"])
    assert {place[1:] for place in places(report)}.isdisjoint(place[1:] for place in places(REPORT))


def test_a_program_prints_the_same(upgraded):
    done = upgraded.run(sys.executable, "program.py")
    assert (done.stderr, done.stdout) == ("", upgraded.read("program.txt"))
