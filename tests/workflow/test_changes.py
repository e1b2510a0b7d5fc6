import os

import pytest

HEADER = "#include <cstdint>\nstruct Shape {\n  int64_t cols;\n};\nvoid launch(float* out, int rows, Shape shape);\n"
KERNEL = """\
#include "shape.h"

__global__ void fill(float* out, Shape shape) {
  int row = blockIdx.x;
  out[row * shape.cols + threadIdx.x] = 1.0f;
}

void launch(float* out, int rows, Shape shape) {
  fill<<<rows, 256>>>(out, shape);
}
"""
CALLER = """\
#include "shape.h"

void entry(float* out, int rows, int cols) {
  if (rows > 1024 || cols > 1024) return;
  Shape shape;
  shape.cols = cols;
  launch(out, rows, shape);
}
"""
GUARD = "  if (rows > 1024 || cols > 1024) return;\n"


@pytest.fixture
def branch(project):
    """A branch off a `main` that already has a finding."""
    project.write("old.cu", project.faulty("old"))
    project.commit()
    project.git("switch", "--quiet", "--create", "topic")
    return project


@pytest.fixture(params=["--staged", "--diff=main"])
def new_findings(request, branch):
    def found(*arguments):
        branch.git("add", "--all")
        return branch.found(request.param, *arguments)

    return found


def test_old_findings_stay_quiet_when_their_file_changes(branch, new_findings):
    branch.write("old.cu", branch.sound("other") + branch.faulty("old").replace("row * cols", "row*cols"))
    assert new_findings() == []


def test_a_new_finding_is_reported_beside_old_ones(branch, new_findings):
    branch.write("old.cu", branch.faulty("fresh") + branch.faulty("old"))
    assert new_findings() == [("old.cu", 6)]


def test_a_copied_expression_is_reported_where_it_was_added(branch, new_findings):
    branch.edit("old.cu", "    out[", "    out[row * cols + col] += 2.0f;\n    out[")
    assert new_findings() == [("old.cu", 6)]


def test_renaming_a_file_or_a_function_introduces_nothing(branch, new_findings):
    branch.edit("old.cu", "old_kernel", "better_name")
    assert new_findings() == []
    branch.edit("old.cu", "better_name", "old_kernel")
    branch.git("mv", "old.cu", "moved é.cu")
    assert new_findings() == []


def add_to_main(project, files):
    for name, text in files.items():
        project.write(name, text)
    project.git("branch", "--force", "main", project.commit())


@pytest.mark.parametrize("paths", [(), ("include/shape.h",), ("src",)])
def test_a_field_narrowed_in_a_header(branch, new_findings, paths):
    add_to_main(branch, {"include/shape.h": HEADER, "src/fill.cu": KERNEL.replace('"shape.h"', '"../include/shape.h"')})
    branch.edit("include/shape.h", "int64_t cols", "int cols")
    assert new_findings(*paths) == [("src/fill.cu", 5)]


def test_a_guard_removed_from_a_caller(branch, new_findings):
    add_to_main(branch, {"shape.h": HEADER.replace("int64_t cols", "int cols"), "fill.cu": KERNEL, "entry.cpp": CALLER})
    assert branch.found("fill.cu") == []
    branch.edit("entry.cpp", GUARD, "")
    assert new_findings() == [("fill.cu", 5)]


def test_the_only_guarded_caller_deleted(branch, new_findings):
    add_to_main(branch, {"shape.h": HEADER.replace("int64_t cols", "int cols"), "fill.cu": KERNEL, "entry.cpp": CALLER})
    (branch.root / "entry.cpp").unlink()
    assert new_findings() == [("fill.cu", 5)]


def test_only_what_the_changed_function_calls_is_scanned(branch):
    caller = "void old(float*, int, int);\nvoid first(float* out) { old(out, 1, 1); }\nint second() { return 1; }\n"
    add_to_main(branch, {"entry.cpp": caller})
    branch.edit("entry.cpp", "return 1", "return 2")
    assert branch.report("--diff", "main")["summary"]["kernels"] == 0
    branch.edit("entry.cpp", "1, 1", "2, 2")
    assert branch.report("--diff", "main")["summary"]["kernels"] == 1


def test_a_removed_suppression(branch, new_findings):
    add_to_main(branch, {"old.cu": branch.faulty("old").replace("1.0f;", "1.0f; // kscan: ignore[index-overflow]")})
    branch.write("old.cu", branch.faulty("old"))
    assert new_findings() == [("old.cu", 6)]


def test_staged_reads_the_index_and_not_the_disk(branch):
    branch.write("new.cu", branch.faulty())
    assert branch.found("--staged") == []
    assert branch.found("--diff", "HEAD") == [("new.cu", 6)]
    branch.git("add", "new.cu")
    branch.write("new.cu", "\n" + branch.sound())
    assert branch.found("--staged") == [("new.cu", 6)]
    assert branch.found("--diff", "HEAD") == []
    (branch.root / "new.cu").unlink()
    assert branch.found("--staged", "new.cu") == [("new.cu", 6)]


def test_the_first_commit(project):
    project.write("fill.cu", project.faulty())
    project.git("add", "fill.cu")
    assert project.found("--staged") == [("fill.cu", 6)]


def test_what_main_fixed_meanwhile_is_not_blamed_on_the_branch(branch):
    branch.git("switch", "--quiet", "main")
    branch.write("old.cu", branch.sound("old"))
    branch.commit()
    branch.git("switch", "--quiet", "topic")
    assert branch.found("--diff", "main") == []


def test_a_merge_does_not_introduce_the_other_branchs_findings(branch):
    branch.write("theirs.cu", branch.faulty("theirs"))
    branch.commit()
    branch.git("switch", "--quiet", "main")
    branch.git("merge", "--no-ff", "--no-commit", "topic")
    branch.write("ours.cu", branch.faulty("ours"))
    branch.git("add", "ours.cu")
    assert branch.found("--staged") == [("ours.cu", 6)]


def test_from_a_subfolder_of_a_linked_worktree(branch, monkeypatch):
    branch.git("worktree", "add", "--quiet", "../linked", "main")
    branch.write("../linked/src/new.cu", branch.faulty())
    monkeypatch.chdir(branch.root / "../linked/src")
    assert branch.found("--diff", "main") == [("new.cu", 6)]


@pytest.mark.parametrize("ref", ["mian", "--output=written", ""])
def test_an_unknown_ref_says_what_to_do(branch, ref):
    assert "git fetch" in branch.refusal(f"--diff={ref}")
    assert branch.git("status", "--porcelain") == ""


def test_a_shallow_clone_says_what_to_do(branch, monkeypatch):
    branch.commit()
    branch.git("clone", "--quiet", "--depth=1", "--no-single-branch", branch.root.as_uri(), "../shallow")
    monkeypatch.chdir("../shallow")
    assert "git fetch --unshallow" in branch.refusal("--diff", "origin/main")


def test_outside_git_says_so(project, monkeypatch):
    project.write("../plain/fill.cu", project.faulty())
    monkeypatch.chdir("../plain")
    assert "need a git checkout" in project.refusal("--staged")


@pytest.mark.parametrize("flags", [(), ("--staged",), ("--diff", "main")])
def test_no_program_that_the_repository_configures_is_run(branch, flags):
    branch.write("new.cu", branch.faulty())
    branch.write(".gitattributes", "old.cu filter=a=b diff=c\nnew.cu filter=d\n")
    branch.git("add", "--all")
    marker = branch.root.parent / "ran"
    for key in ("core.fsmonitor", "filter.a=b.clean", "filter.d.process", "diff.c.textconv", "diff.external"):
        branch.git("config", key, f"touch '{marker}'; false")
    branch.git("config", "filter.d.required", "true")
    os.utime(branch.root / ".git/index", (1, 1))  # an index older than its files makes git compare their contents
    assert ("new.cu", 6) in branch.found(*flags)
    assert not marker.exists()
    branch.run("git", "diff", "main")
    assert marker.exists()
