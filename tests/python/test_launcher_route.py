"""`kscan repro` on a Triton finding, and the verdicts. A script that needs no GPU stands in for the launcher."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kscan_validate.bundle import read_manifest
from kscan_validate.launcher import ROUTE
from kscan_validate.route import Session

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

FIXTURES = Path(__file__).parent / "fixtures"
STAND_IN = """
import importlib.util
control, example = "control", "example"

def run(case):
    narrow_here = "program_id(0).to(tl.int64)\\n    col" not in source()
    is_narrow = narrow_here and case == "example"
    {body}

def source():
    spec = importlib.util.find_spec("rows")
    return open(spec.origin).read() if spec else ""
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    project = tmp_path_factory.mktemp("project")
    for name in ("rows.py", "launches.py"):
        shutil.copy(FIXTURES / name, project)
    command = [sys.executable, "-m", "kscan", "repro", "rows.py:12", "launches.py", "-o", "bundle", "--no-cache"]
    subprocess.run(command, cwd=project, check=True, capture_output=True)
    return project / "bundle"


def test_each_script_calls_its_launcher_below_and_above_the_limit(bundle, monkeypatch):
    grids, largest = [], {}

    def note(kernel, *args, grid, **keywords):
        grids.append(grid({"BLOCK": 64}) if callable(grid) else grid)

    monkeypatch.setattr(triton.runtime.JITFunction, "run", note)
    monkeypatch.setattr(triton.runtime.Autotuner, "run", note)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for repro in read_manifest(bundle).repros:
        names = {}
        exec((bundle / repro.name / "repro.py").read_text().replace('"cuda"', '"meta"'), names)
        names["checksum"] = torch.numel
        sizes = [names["run"](names[case])[0] for case in ("control", "example")]
        measures = [grid[1] for grid in grids[-2:]] if repro.finding.rule == "grid-limit" else sizes
        largest[repro.finding.entry] = [measure > repro.finding.witness.limit for measure in measures]
    for name in ("rows", "launches"):
        del sys.modules[name]
    assert largest == {entry: [False, True] for entry in ("scale", "shift", "AnyLength.apply")}


@pytest.mark.parametrize(
    ("body", "outcome", "words"),
    [
        ("assert not is_narrow, 'an illegal memory access'; return []", "confirmed", "illegal"),
        ("return [is_narrow]", "confirmed", "other results"),
        ("import os; return [os.getpid(), is_narrow]", "confirmed", "other results"),
        ("return [narrow_here]", "inconclusive", "run to run"),
        ("assert case == 'control', 'an illegal memory access'; return []", "inconclusive", "even with"),
        ("raise ValueError('bad shape')", "inconclusive", "control"),
        ("return [2.0]", "inconclusive", "same results"),
        ("import os; return [os.getpid() * (case == example)]", "inconclusive", "run to run"),
    ],
    ids=[
        "crash",
        "wrong",
        "wrong-beside-atomics",
        "rounds-differently",
        "always-crashes",
        "bad-control",
        "right",
        "unsteady",
    ],
)
def test_only_a_failure_that_widening_cures_confirms(body, outcome, words, bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    (repro,) = [repro for repro in read_manifest(copy).repros if repro.finding.entry == "scale"]
    (copy / repro.name / "repro.py").write_text(STAND_IN.format(body=body))
    verdict = ROUTE.run(repro, Session(copy, 30, tmp_path, print))
    assert (verdict.outcome, words in verdict.summary) == (outcome, True)


TILED = """
import triton
import triton.language as tl

@triton.jit
def kernel(x_ptr, rows, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0) * 16 + tl.arange(0, 16)
    tl.store(x_ptr + row[:, None] * cols + tl.arange(0, BLOCK)[None, :], 0.0, mask=row[:, None] < rows)

class Op:
    @staticmethod
    def __clear(x, parts):
        rows, cols = x.shape
        assert parts[1] > 0
        kernel[(triton.cdiv(rows, 16),)](x, rows, cols, cols)
"""


def test_the_narrow_twin_leaves_out_a_fix_that_would_widen_an_operand(tmp_path):
    (tmp_path / "tiled.py").write_text(TILED)
    command = [sys.executable, "-m", "kscan", "repro", "tiled.py:8", "-o", "bundle", "--no-cache"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (repro,) = read_manifest(tmp_path / "bundle").repros
    folder = tmp_path / "bundle" / repro.name
    assert "program_id(0).to(tl.int64)" in (folder / "widened.tiled.py").read_text()
    assert repro.plan["narrow"] == {}
    script = (folder / "repro.py").read_text()
    assert "parts=[None, " in script and "Op._Op__clear(**arguments)" in script


@pytest.mark.parametrize(("lines_early", "outcome"), [(0, "confirmed"), (3, "inconclusive")])
def test_a_refusal_confirms_only_the_launch_that_was_refused(lines_early, outcome, bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    repro = next(repro for repro in read_manifest(copy).repros if repro.finding.rule == "grid-limit")
    launcher = "\n" * (repro.finding.line - 1 - lines_early) + "assert case == control, 'Triton Error invalid argument'"
    body = f"exec(compile({launcher!r}, 'launches.py', 'exec')); return []"
    (copy / repro.name / "repro.py").write_text(STAND_IN.format(body=body))
    assert ROUTE.run(repro, Session(copy, 30, tmp_path, print)).outcome == outcome
