import os
import re
import shutil
import stat
from collections import Counter

import pytest

from kscan.engine.analysis import Analyzer
from kscan.findings import Edit, Finding
from kscan.workflow.files import read
from kscan.workflow.fix import Audit, Fixer

STORE = "out[row * cols + col] = 1.0f;"


def changed_lines(before, after):
    pairs = zip(before.splitlines(), after.splitlines(), strict=True)
    return [number for number, (old, new) in enumerate(pairs, 1) if old != new]


def test_one_operand_is_widened_and_a_second_run_changes_nothing(project):
    project.write("fill.cu", project.faulty())
    result = project.kscan("--fix")
    assert (result.exit_code, "Fixed 1 finding in 1 file." in result.stdout) == (0, True)
    fixed = project.read("fill.cu")
    assert changed_lines(project.faulty(), fixed) == [6]
    assert project.found() == []
    assert project.kscan("--fix").exit_code == 0
    assert project.read("fill.cu") == fixed


def test_the_value_is_followed_until_nothing_narrows(project):
    source = project.faulty().replace(STORE, "int base = row * cols;\n    int at = base + col;\n    out[at] = 1.0f;")
    project.write("fill.cu", source)
    assert project.kscan("--fix").exit_code == 0
    assert changed_lines(source, project.read("fill.cu")) == [6, 7]
    assert "int64_t at" in project.read("fill.cu")


def test_a_variable_that_one_fix_widens_is_not_cast_by_another(project):
    body = "int base = row * cols;\n    out[base + col] = 1.0f;\n    out[base * 2] = 2.0f;"
    project.write("fill.cu", project.faulty().replace(STORE, body))
    assert project.kscan("--fix").exit_code == 0
    assert "int64_t base" in project.read("fill.cu")
    assert "out[base * 2]" in project.read("fill.cu")


def test_no_version_of_a_file_is_analysed_twice(project, monkeypatch):
    project.write("alone.cu", project.faulty("alone"))
    project.write("shared.cuh", "__device__ void put(float* out, int row, int cols) { out[row * cols] = 0; }\n")
    user = project.faulty("unnamed").replace("out[row * cols + col] = 1.0f", "put(out + col, row, cols)")
    project.write("unnamed.cu", '#include "shared.cuh"\n' + user + project.faulty("other"))
    analysed, report = [], Analyzer.report
    monkeypatch.setattr(
        Analyzer, "report", lambda self, path, *rest: analysed.append(path) or report(self, path, *rest)
    )
    assert project.kscan("--fix", "-j1", "alone.cu", "shared.cuh").exit_code == 0
    assert Counter(map(os.path.basename, analysed)) == {"alone.cu": 2, "shared.cuh": 2, "unnamed.cu": 2}


def test_every_other_byte_and_the_mode_are_kept(project):
    def as_saved(text):
        text = text.replace("    out[", "\t/* \udce9 ü */ out[").replace("\n", "\r\n").rstrip()
        return b"\xef\xbb\xbf" + text.encode(errors="surrogateescape")

    project.write("plain.cu", project.faulty())
    project.kscan("--fix", "plain.cu")
    expected = as_saved(project.read("plain.cu").replace("fill", "other"))
    path = project.write("odd name.cu", as_saved(project.faulty("other")))
    path.chmod(0o750)
    project.kscan("--fix", "odd name.cu")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (expected, 0o750)
    assert sorted(os.listdir()) == [".git", "odd name.cu", "plain.cu"]


@pytest.mark.parametrize("name", ["src/fill.cu", "a b.cu", 'quo"te é.cu'])
def test_the_patch_is_the_fix_and_changes_nothing(project, name):
    source = project.faulty().replace("\n", "\r\n").rstrip()
    project.write(name, source)
    result = project.kscan("--patch")
    assert (result.exit_code, project.read(name)) == (1, source)
    project.write("../fix.patch", result.stdout_bytes)
    project.kscan("--fix")
    project.git("apply", "--reverse", "../fix.patch")
    assert project.read(name) == source


def test_only_what_is_reported_gets_fixed(project):
    project.write("fill.cu", project.faulty("old"))
    project.commit()
    source = project.faulty("old") + project.faulty("fresh")
    project.write("fill.cu", source)
    project.git("add", "fill.cu")
    project.write("fill.cu", "// not staged\n" + source)
    assert project.kscan("--fix", "--staged").exit_code == 0
    assert changed_lines("\n" + source, project.read("fill.cu")) == [1, 20]


def test_a_launch_limit_is_not_widened(project):
    source = project.sound().replace("blockIdx.x", "blockIdx.y").replace("<<<rows,", "<<<dim3(1, rows),")
    project.write("fill.cu", source)
    assert [finding["rule"] for finding in project.report("--fix")["findings"]] == ["grid-limit"]
    assert project.read("fill.cu") == source


def test_a_file_that_cannot_be_written_leaves_all_unchanged(project):
    project.write("a.cu", project.faulty("a"))
    project.write("b.cu", project.faulty("b")).chmod(0o444)
    assert "b.cu: it is read-only" in project.refusal("--fix")
    assert project.read("a.cu") == project.faulty("a")
    assert sorted(os.listdir()) == [".git", "a.cu", "b.cu"]


class WordAnalyzer:
    """Each line is a word. A word in `fixes` is a finding, whose fix is the word that it maps to."""

    def __init__(self, fixes):
        self.fixes = fixes

    def affected(self, changed, overlay):
        return list(changed)

    def needless_casts(self, path, original, overlay):
        return []

    def audits(self, files, overlay):
        return {path: Audit(self.findings([path], overlay), []) for path in files}

    def findings(self, files, overlay):
        return [
            self.finding(path.name, line, word)
            for path in files
            for line, word in enumerate(read(path, overlay).decode().split(), 1)
            if word in self.fixes
        ]

    def finding(self, path, line, word):
        span = {"path": path, "line": line, "column": 1, "end_line": line, "end_column": len(word) + 1}
        fix = (Edit(**span, text=self.fixes[word]),) if self.fixes[word] else ()
        return Finding(id=word, rule="r", confidence="high", message=word, function="f", fix=fix, **span)


@pytest.mark.parametrize(
    "trouble",
    [{"x": "stuck", "stuck": None}, {"x": "x"}, {"x": "y", "y": "x"}],
    ids=["moves the fault", "cures nothing", "never settles"],
)
def test_a_fix_that_does_not_end_cleanly_is_withheld_alone(project, trouble):
    path, other = project.write("words", "a\nx\nb\n").resolve(), project.write("other", "b\n").resolve()
    analyzer = WordAnalyzer({"a": "ok", "b": "exposed", "exposed": "fine", **trouble})
    fixer = Fixer(analyzer, "medium")
    fixer.fix(analyzer.findings([path, other], {}))
    assert fixer.contents == {path: b"ok\nx\nfine\n", other: b"fine\n"}
    assert (len(fixer.fixed), [finding.id for finding, _ in fixer.withheld]) == (3, ["x"])


def test_a_fault_that_needs_a_larger_input_does_not_hold_a_fix_back(project):
    source = """#include <cstdint>
__global__ void fill(float* out, int64_t n) { if (blockIdx.x < n) out[blockIdx.x] = 1; }
void run(float* out, int rows, int cols) {
  int n = rows * cols;
  fill<<<dim3(n / 32768), 256>>>(out, n);
}
"""
    project.write("fill.cu", source)
    assert project.report("--fix")["summary"]["fixed"] == 1
    assert "int64_t n = static_cast<int64_t>(rows) * cols" in project.read("fill.cu")


def test_a_kernel_that_still_fails_at_that_size_is_not_called_fixed(project):
    project.write("fill.cu", project.faulty().replace(STORE, STORE + "\n    out[__mul24(row, cols)] = 2.0f;"))
    result = project.kscan("--fix")
    assert "static_cast<int64_t>(row) * cols" in project.read("fill.cu")
    assert "Fixed" not in result.stdout
    assert "fill.cu:7: not fixed, because `__mul24` multiplies in 32 bits" in result.stderr
    assert "fill.cu:6: edited but not cured, because fill.cu:7 still fails at " in result.stderr


def test_a_fix_says_so_when_its_kernel_keeps_undecided_sites(project):
    project.write("fill.cu", project.faulty().replace(STORE, STORE + "\n    out[lookup(row) * 3] = 2.0f;"))
    project.write("whole.cu", project.faulty("whole"))
    result = project.kscan("--fix")
    assert "Fixed 2 findings in 2 files; for 1, sites of the kernel stay undecided" in result.stdout
    assert (
        "fill.cu:6: fixed, but `fill_kernel` is not shown to be safe: 1 site undecided, such as fill.cu:7"
        in result.stderr
    )
    assert "whole.cu" not in result.stderr


def test_the_backward_twin_is_fixed_although_nothing_launches_it(project):
    twin = project.faulty("fill_backward").split("\n\n")[1].replace("__global__", "static __global__")
    project.write("fill.cu", project.faulty("fill_forward") + twin)
    assert project.found() == [("fill.cu", 6)]
    project.kscan("--fix")
    assert project.read("fill.cu").count("static_cast<int64_t>(row)") == 2


@pytest.mark.skipif(not shutil.which("clang-format"), reason="needs clang-format")
def test_only_the_changed_lines_are_formatted(project):
    project.write(".clang-format", "BasedOnStyle: LLVM\nColumnLimit: 48\n")
    project.write("fill.cu", project.faulty())
    project.kscan("--fix")
    lines = project.read("fill.cu").splitlines()
    assert lines[5:7] == ["    out[static_cast<int64_t>(row) * cols +", "        col] = 1.0f;"]
    assert lines[:5] + lines[7:] == project.faulty().splitlines()[:5] + project.faulty().splitlines()[6:]


def test_a_style_that_cannot_be_read_costs_only_the_formatting(project):
    project.write(".clang-format", "NoSuchOption: 1\n")
    project.write("fill.cu", project.faulty())
    result = project.kscan("--fix")
    assert changed_lines(project.faulty(), project.read("fill.cu")) == [6]
    assert ("fill.cu: not formatted" in result.stderr) == bool(shutil.which("clang-format"))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_what_no_longer_builds_is_withheld_and_registers_are_reported(project):
    # kscan does not read a `.def` file, so only the compiler sees what pins the variable.
    project.write("good/fill.cuh", project.faulty("good"))
    project.write("good/use.cu", '#include "../good/fill.cuh"\n')
    pinned = project.faulty("pinned").replace("\n\n", '\n#include "pin.def"\n', 1)
    pinned = pinned.replace(STORE, "int at = row * cols;\n    PIN;\n    out[at] = 1.0f;")
    project.write("pinned.cu", pinned)
    project.write("pin.def", '#define PIN static_assert(sizeof(at) == 4, "pinned")\n')
    project.write("broken.cu", "#include <no_such_header.h>\n" + project.faulty("broken"))
    said = project.kscan("--fix", "--check-build").stderr
    assert project.read("pinned.cu") == pinned
    assert "not fixed, because pinned.cu would no longer build: static assertion failed" in said
    assert "broken.cu: not checked, because it did not build beforehand: no_such_header.h" in said
    assert "int64_t" in project.read("broken.cu")
    assert re.search(r"good/use.cu: builds\n.*good_kernel: \d+ -> \d+ registers, 0 -> 0 bytes spilled", said)


@pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
def test_a_tree_for_rocm_is_checked_with_hipcc(project):
    hip = "#include <hip/hip_runtime.h>\n"
    project.write("good.cu", hip + project.faulty("good"))
    pinned = project.faulty("pinned").replace(STORE, "int at = row * cols;\n    PIN;\n    out[at] = 1.0f;")
    project.write("pinned.hip", pinned := f'{hip}#include "pin.def"\n{pinned}')
    project.write("pin.def", '#define PIN static_assert(sizeof(at) == 4, "pinned")\n')
    said = project.kscan("--fix", "--check-build", "--target", "rocm", "--select", "index-overflow").stderr
    assert project.read("pinned.hip") == pinned
    assert "not fixed, because pinned.hip would no longer build: static assertion failed" in said
    assert re.search(r"good.cu: builds\n.*good_kernel: [1-9]\d* -> \d+ registers, 0 -> 0 bytes spilled", said)


def test_checking_the_build_needs_a_fix_and_a_compiler(project, monkeypatch):
    project.write("fill.cu", project.faulty())
    assert "needs --fix or --patch" in project.refusal("--check-build")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert "needs nvcc or hipcc" in project.refusal("--fix", "--check-build")
