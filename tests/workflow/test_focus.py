"""A change is first checked in the functions that it can affect, and that misses nothing that whole files show."""

import multiprocessing

import pytest

from kscan.engine.analysis import Analyzer

ON_ROCM = """\
__global__ void fill(float* out, int cols) {
#ifdef USE_ROCM
  out[int64_t(blockIdx.x) * cols] = 0;
#else
  out[0] = 0;
#endif
}
void launch(float* out, int rows, int cols) { fill<<<rows, 1>>>(out, cols); }
"""
THROUGH_A_MACRO = """\
#include "offsets.h"
__global__ void fill(float* out, int cols) {
  auto start = START(cols);
  out[start * cols] = 0;
}
void launch(float* out, int rows, int cols) { fill<<<rows, 1>>>(out, cols); }
"""


def staged(project):
    project.git("add", "--all")
    return project.report("--staged")


def places(report):
    return [(finding["path"], finding["line"]) for finding in report["findings"]]


def test_an_edit_in_one_kernel_leaves_the_others_of_its_file_alone(project):
    project.write("many.cu", "".join(project.faulty(f"fill{number}") for number in range(5)))
    project.commit()
    project.edit("many.cu", "void fill3_kernel(float* out, int cols) {", "void fill3_kernel(float* out, int cols) { ;")
    report = staged(project)
    assert (report["findings"], report["summary"]["kernels"], report["summary"]["known"]) == ([], 1, 1)


@pytest.mark.parametrize(("jobs", "sides"), [("1", 2), ("2", 1)])
def test_a_spare_core_scans_the_old_side(project, monkeypatch, jobs, sides):
    project.write("fill.cu", project.faulty())
    project.commit()
    project.edit("fill.cu", "1.0f", "2.0f")
    project.git("add", "--all")
    here, report = [], Analyzer.report
    monkeypatch.setattr(Analyzer, "report", lambda *arguments: here.append(arguments) or report(*arguments))
    result = project.report("--staged", "-j", jobs)
    assert (result["findings"], result["summary"]["known"], len(here)) == ([], 1, sides)
    assert multiprocessing.active_children() == []


def test_a_report_with_a_new_finding_is_of_whole_files(project):
    project.write("many.cu", project.faulty("old") + project.sound("new"))
    project.commit()
    project.edit("many.cu", "int64_t(row)", "row")
    report = staged(project)
    assert (places(report), report["summary"]["kernels"], report["summary"]["known"]) == ([("many.cu", 19)], 2, 1)


def test_a_new_caller_of_a_kernel_that_was_faulty_already_passes(project):
    project.write("fill.cu", project.faulty())
    project.commit()
    caller = "void again(float* out, int rows, int cols) { fill_kernel<<<rows, 256>>>(out, cols); }\n"
    project.write("fill.cu", project.faulty() + caller)
    assert [finding["rule"] for finding in staged(project)["findings"]] == []


def test_an_edit_that_only_rocm_compiles(project):
    project.write("fill.cu", ON_ROCM)
    project.commit()
    project.edit("fill.cu", "int64_t(blockIdx.x)", "blockIdx.x")
    assert places(staged(project)) == [("fill.cu", 3)]


def test_a_header_reaches_the_functions_that_use_it_through_a_macro(project):
    project.write(
        "offsets.h", "__device__ inline long first_row() { return blockIdx.x; }\n#define START(cols) first_row()\n"
    )
    project.write("fill.cu", THROUGH_A_MACRO + project.sound("other"))
    project.commit()
    project.edit("offsets.h", "return blockIdx.x;", "return blockIdx.x + 0;")
    assert staged(project)["summary"]["kernels"] == 1
    project.edit("offsets.h", "long first_row", "int first_row")
    assert places(staged(project)) == [("fill.cu", 4)]


def test_a_suppression_outside_the_changed_code_is_not_called_unused(project):
    suppressed = project.faulty("old").replace("1.0f;", "1.0f;  // kscan: ignore[index-overflow] small")
    project.write("many.cu", suppressed + project.sound("new"))
    project.commit()
    project.edit("many.cu", "int64_t(row)", "size_t(row)")
    assert staged(project)["summary"]["unused_suppressions"] == []


def test_a_guard_is_removed_where_a_macro_of_a_header_calls_the_launcher(project):
    project.write("fill.cu", ON_ROCM.replace("#ifdef USE_ROCM", "#if 1").replace("int64_t(blockIdx.x)", "blockIdx.x"))
    project.write("fill.h", "void launch(float* out, int rows, int cols);\n#define RUN(...) launch(__VA_ARGS__)\n")
    guard = "if (rows > 99 || cols > 99) return;"
    project.write(
        "op.cpp", f'#include "fill.h"\nvoid op(float* x, int rows, int cols) {{ {guard} RUN(x, rows, cols); }}\n'
    )
    project.commit()
    project.edit("op.cpp", guard, "")
    assert places(staged(project)) == [("fill.cu", 3)]
