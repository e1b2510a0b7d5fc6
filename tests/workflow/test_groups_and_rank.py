"""Which findings share a report, which come first, and what their examples look like."""

import pytest

HEADER = "#include <cstdint>\nstruct Params { using step_t = uint32_t; step_t in_step; step_t out_step; };\n"
FIELDS = """\
#include "params.h"
__global__ void NAME_kernel(float* data, Params p) {
  data[blockIdx.x * p.FIELD + threadIdx.x] = 0;
}
void NAME(float* data, int rows, int cols) {
  if (cols > 65536 || rows > 4000000) return;
  Params p;
  p.FIELD = cols;
  NAME_kernel<<<rows, 256>>>(data, p);
}
"""
MACRO = """\
#include "loop.h"
__global__ void NAME_kernel(float* data, int64_t n) {
  FOR_EACH(i, n) { data[i] = VALUE; }
}
void NAME(float* data, int64_t n) { NAME_kernel<<<4096, 256>>>(data, n); }
"""
ROWS = """\
#include <torch/extension.h>
__global__ void NAME_kernel(float* x, int cols) {
  TYPE row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) x[row * cols + col] = 0;
}
void NAME(torch::Tensor x) {
  TORCH_CHECK(x.dim() == 2 && x.size(0) < 100000000 && x.size(1) <= WIDEST);
  int tokens = x.size(0), hidden = x.size(1);
  NAME_kernel<<<tokens, 256>>>(x.data_ptr<float>(), hidden);
}
"""
TALL = """\
__global__ void tall_kernel(float* data) { data[blockIdx.y] = 0; }
void tall(float* data, int SIZE) { tall_kernel<<<dim3(1, SIZE), 1>>>(data); }
"""


def rows(name, type_="int", widest=65536):
    return ROWS.replace("NAME", name).replace("TYPE", type_).replace("WIDEST", str(widest))


@pytest.fixture
def shared_type(project):
    project.write("params.h", HEADER.replace("; ", ";\n  "))
    for name, field in (("load", "in_step"), ("save", "out_step")):
        project.write(f"{name}.cu", FIELDS.replace("NAME", name).replace("FIELD", field))
    project.write("other.cu", project.faulty())
    return project


def groups(report):
    found = {}
    for finding in report["findings"]:
        found.setdefault(finding["group"], []).append(finding["path"])
    assert report["summary"]["groups"] == len(found)
    return sorted(map(sorted, found.values()))


def test_fields_of_one_type_are_one_report_and_still_two_findings(shared_type):
    assert groups(shared_type.report()) == [["load.cu", "save.cu"], ["other.cu"]]
    text = shared_type.kscan().stdout
    assert text.startswith("2 findings have one cause: the 32-bit type `step_t` of the fields in params.h\n")
    assert (text.count("warning["), "= also at: save.cu:3\n" in text) == (2, True)
    assert shared_type.kscan("--ungrouped").stdout.count("warning[") == 3
    assert shared_type.kscan("--format", "github").stdout.count("::warning") == 2
    assert shared_type.kscan("--format", "markdown").stdout.count("```text") == 2
    assert shared_type.kscan("--format", "concise").stdout.count(": warning:") == 3


def test_a_suppression_takes_one_finding_out_of_its_group(shared_type):
    shared_type.edit("load.cu", "= 0;", "= 0;  // kscan: ignore[index-overflow] small")
    assert groups(shared_type.report()) == [["other.cu"], ["save.cu"]]
    assert "one cause" not in shared_type.kscan().stdout


def test_top_counts_groups_and_says_what_it_left_out(shared_type):
    result = shared_type.kscan("--top", "1")
    assert (result.exit_code, result.stdout.count("warning[")) == (1, 1)
    assert "Not shown: 1 of lower rank (see --top)" in result.stdout
    assert shared_type.found("--top", "1") == [("load.cu", 3), ("save.cu", 3)]
    assert "--top" in shared_type.refusal("--top", "0")


def test_the_uses_of_a_macro_are_one_group(project):
    project.write(
        "loop.h", "#define FOR_EACH(i, n) for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += 1048576)\n"
    )
    for value, name in enumerate(("clear", "mark")):
        project.write(f"{name}.cu", MACRO.replace("NAME", name).replace("VALUE", str(value)))
    report = project.report()
    assert groups(report) == [["clear.cu", "mark.cu"]]
    assert report["findings"][0]["cause"] == "the macro `FOR_EACH`"


def test_copies_of_a_kernel_are_one_group_but_a_common_line_is_no_copy(project):
    project.write("a.cu", project.faulty("forward") + project.faulty("backward"))
    project.write("hip/a.cu", project.faulty("forward"))
    project.write("b.cu", project.faulty("unrelated"))
    assert groups(project.report()) == [["a.cu", "a.cu", "hip/a.cu"], ["b.cu"]]


def test_a_function_with_two_causes_does_not_chain_them(project):
    project.write("params.h", "struct Params {\n  int in_step;\n  int out_step;\n};\n")
    for name, field in (("load", "in_step"), ("read", "in_step"), ("save", "out_step")):
        project.write(f"{name}.cu", FIELDS.replace("NAME", name).replace("FIELD", field))
    both = FIELDS.replace("NAME", "move").replace("FIELD", "in_step").replace("p.in_step =", "p.in_step = p.out_step =")
    project.write("move.cu", both.replace("= 0;", "= 0;\n  data[blockIdx.x * p.out_step] = 1;"))
    assert groups(project.report()) == [["load.cu", "move.cu", "move.cu", "read.cu"], ["save.cu"]]


def test_silent_faults_come_first_and_odd_shapes_last(project):
    project.write("a.cu", TALL.replace("tall", "by_head").replace("SIZE", "n_experts_here"))
    project.write("b.cu", TALL.replace("SIZE", "batch"))
    project.write("c.cu", rows("signed_rows"))
    project.write("d.cu", rows("unsigned_rows", "unsigned"))
    found = [(f["path"], f["harm"], f["witness"]["rarity"] == "odd") for f in project.report()["findings"]]
    assert found == [
        ("d.cu", "wrong-result", False),
        ("c.cu", "crash", False),
        ("b.cu", "refused", False),
        ("a.cu", "refused", True),
    ]
    assert project.kscan().stdout.count("only an odd shape") == 1


def test_a_launch_that_everyday_sizes_refuse_comes_before_a_silent_fault_that_they_do_not_reach(project):
    project.write("a.cu", rows("narrow_rows", "unsigned", widest=64))
    project.write("b.cu", TALL.replace("SIZE", "tokens"))
    assert [finding["path"] for finding in project.report()["findings"]] == ["b.cu", "a.cu"]


@pytest.mark.parametrize(("widest", "shape"), [(65536, [524289, 4096]), (1024, [2097153, 1024])])
def test_an_example_grows_the_tokens_and_keeps_to_the_checks(project, widest, shape):
    project.write("a.cu", rows("clear", widest=widest))
    (finding,) = project.report()["findings"]
    assert (finding["witness"]["shapes"], finding["witness"]["threshold"]) == ({"x": shape}, "tokens * hidden > 2^31")


def test_a_threshold_names_the_divisor_that_it_holds_for(project):
    project.write("a.cu", TALL.replace("int SIZE", "int rows, int stride").replace("SIZE", "rows / stride"))
    (finding,) = project.report()["findings"]
    stride = finding["witness"]["values"].get("stride", 1)
    assert finding["witness"]["threshold"] == f"rows > {65536 * stride - 1}, for stride = {stride}"


def test_a_mode_is_not_grown_like_a_size(project):
    source = rows("clear").replace("Tensor x", "Tensor x, int layout")
    project.write("a.cu", source.replace("hidden = x.size(1)", "hidden = layout == 1 ? x.size(1) : 1"))
    (finding,) = project.report()["findings"]
    assert finding["witness"]["values"] == {"x.size(0)": 524289, "x.size(1)": 4096, "layout": 1}
