"""`--safe-sizes`, and its agreement with itself on the fixtures."""

import random
import re
import shutil
from math import isqrt, prod
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import kscan

FIXTURES = Path(__file__).parents[2] / "fixtures"
BINDING = """\
#include <torch/extension.h>
void launch_rows(float* data, int rows, int cols);
void vendor_step(float* data, int rows);

void clear_rows(torch::Tensor x, bool extra) {
  TORCH_CHECK(x.dim() == 2);
  TORCH_CHECK(x.size(1) % 8 == 0 && x.size(1) <= 65536, "bad width");
  launch_rows(x.data_ptr<float>(), x.size(0), x.size(1));
  if (extra) vendor_step(x.data_ptr<float>(), 1);
}
PYBIND11_MODULE(ops, m) { m.def("clear_rows", &clear_rows); }
"""
KERNEL = """\
#include "offset.h"
__global__ void rows_kernel(float* data, int cols) {
  for (int col = threadIdx.x; col < cols; col += blockDim.x) data[offset(blockIdx.x, cols, col)] = 0;
}
void launch_rows(float* data, int rows, int cols) { rows_kernel<<<rows, 256>>>(data, cols); }
"""
HELPER = "__device__ inline int offset(int row, int cols, int col) {\n  return row * cols + col;\n}\n"


@pytest.fixture
def operator(project):
    for name, text in (("binding.cpp", BINDING), ("rows.cu", KERNEL), ("offset.h", HELPER)):
        project.write(name, text)
    return project


def decided(project, *inputs):
    (entry,) = project.report("--safe-sizes", *(word for given in inputs for word in ("--input", given)))["entries"]
    return entry


def test_a_limit_is_in_the_arguments_names_and_names_its_finding(operator):
    report = operator.report("--safe-sizes")
    (entry,) = report["entries"]
    assert (entry["entry"], entry["path"], entry["line"], entry["outcome"]) == ("clear_rows", "binding.cpp", 5, "fault")
    assert entry["limit"].startswith("x.numel() <= 2^31")
    assert [f["path"] for f in report["findings"] if f["id"] == entry["findings"][0]] == ["offset.h"]


def test_an_input_is_followed_through_three_files(operator):
    small = decided(operator, "x=1024,4096", "extra=false")
    assert (small["outcome"], small["findings"]) == ("safe", [])
    assert small["headroom"] == {"size": "x.size(0)", "given": 1024, "most": 524288, "then": "fault"}
    large = decided(operator, "x=524289,4096", "extra=false")
    assert (large["outcome"], len(large["findings"]), large["headroom"]["most"]) == ("fault", 1, 524288)
    statuses = [operator.kscan("--safe-sizes", "--input", f"x={rows},4096").exit_code for rows in (8, 600000)]
    assert statuses == [0, 1]


def test_a_fault_in_a_file_that_was_not_named_still_counts(operator):
    (entry,) = kscan.safe_sizes("rows.cu", inputs={"x": (600000, 4096), "extra": 0}).entries
    assert (entry.outcome, "offset.h:2" in entry.reason) == ("fault", True)


@pytest.mark.parametrize("extra", [["extra=1"], []])
def test_code_that_was_not_read_is_never_safe(operator, extra):
    entry = decided(operator, "x=8,8", *extra)
    assert (entry["outcome"], "`vendor_step`" in entry["reason"], entry["headroom"]) == ("undecided", True, None)


def test_a_size_that_was_not_given_is_asked_for(project):
    project.write("a.cu", project.faulty())
    entry = decided(project, "cols=65536")
    assert (entry["outcome"], entry["reason"].endswith("give rows too")) == ("undecided", True)
    assert decided(project, "cols=64")["outcome"] == "safe"  # the check on `rows` is enough


@pytest.mark.parametrize(("shape", "line"), [("8,12", 7), ("8,8,8", 6), ("600000,131072", 7)])
def test_a_shape_that_the_host_refuses_is_reported_with_the_check(operator, shape, line):
    entry = decided(operator, f"x={shape}")
    assert (entry["outcome"], "TORCH_CHECK" in entry["reason"]) == ("refused", True)
    assert f"binding.cpp:{line}" in entry["reason"]


def test_an_early_return_refuses_too(project):
    project.write("a.cu", project.faulty())
    entry = decided(project, "rows=2000000", "cols=4096")
    assert (entry["outcome"], "a.cu:11" in entry["reason"]) == ("refused", True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--entry clear", "there is no entry `clear`; these paths have clear_rows"),
        ("--input y=8", "argument `y`; it has x, extra"),
        ("--input x=8x8", "expected NAME=8,4096,8192"),
        ("--input x=8,8 --input x=8,16", "`x` twice"),
        ("--input x=0,8", "`x.size(0)` must be from 1"),
        ("--input x=1,1,1,1,1,1,1", "at most 6 dimensions"),
        ("--input extra=1,2", "takes one number"),
        ("--format sarif", "text, json, markdown or html"),
        ("--fix", "cannot be used with --fix"),
    ],
)
def test_bad_arguments_name_their_cause(operator, flags, message):
    assert message in operator.refusal("--safe-sizes", *flags.split())


def test_an_input_needs_the_flag_and_one_entry(project):
    project.write("a.cu", project.faulty("one") + project.faulty("two"))
    assert "need --safe-sizes" in project.refusal("--input", "rows=8")
    assert "these paths have one, two" in project.refusal("--safe-sizes", "--input", "rows=8")


def test_markdown_is_a_table(operator):
    html = MarkdownIt().enable("table").render(operator.kscan("--safe-sizes", "--format", "markdown").stdout)
    assert "<td><code>clear_rows</code></td>\n<td><code>x.numel() &lt;= 2^31</code></td>" in html


def parsed(limit):
    product, most = limit.limit.split(" <= ")
    base, _, less = most.partition(" - ")
    return product.split(" * "), (2 ** int(base[2:]) if base.startswith("2^") else int(base)) - int(less or 0)


def as_inputs(sizes, rank):
    """`x.size(1)` is a place in a shape of this rank, and `x.numel()` is its first."""
    inputs = {}
    for name, value in sizes.items():
        if extent := re.fullmatch(r"(\w+)\.(?:size\((\d)\)|numel\(\))", name):
            shape = inputs.setdefault(extent[1], [])
            axis = int(extent[2] or 0)
            shape += [1] * (max(rank, axis + 1) - len(shape))
            shape[axis] = value
        else:
            inputs[name] = value
    return inputs


def around(limits, chance, attempt):
    """Sizes at the first limit and within the others, and the same just past it. None if they came out wrong."""
    (first, *rest), most = limits[0]
    others = [name for name in rest if name != first]
    sizes = {name: 2 ** chance.randint(0, 4) for factors, _ in limits for name in factors}
    # A window below a check may be too narrow for a wide row.
    powers = (3, 8) if most < 2**24 or attempt >= 12 else (15, 16)
    sizes |= {name: 2 ** chance.randint(*powers) for name in others}
    sizes[first] = isqrt(most) if first in rest else most // prod(map(sizes.get, others))
    within = all(0 < prod(map(sizes.get, factors)) <= bound for factors, bound in limits)
    # A product leaves out lesser terms, such as the last row.
    return [sizes, sizes | {first: sizes[first] + (3 if rest else 1)}] if within else None


def in_extents(limits):
    """A count is spelt out as rows and columns where one of those has a limit too."""
    measured = {name.partition(".size(")[0] for factors, _ in limits for name in factors}
    parts = {f"{tensor}.numel()": [f"{tensor}.size(0)", f"{tensor}.size(1)"] for tensor in measured}
    return [([part for name in factors for part in parts.get(name, [name])], most) for factors, most in limits]


def can_be_given(limits):
    """What a tensor holds cannot."""
    return not any("[i]" in name for factors, _ in limits for name in factors)


def outcomes_around(entry, limits, chance):
    """For the first pair of inputs that the host accepts."""
    for attempt in range(24):
        inputs = [as_inputs(sizes, attempt % 4 + 1) for sizes in around(limits, chance, attempt) or ()]
        found = [kscan.safe_sizes(".", entry=entry, inputs=given).entries[0].outcome for given in inputs]
        if found and "refused" not in found:
            return found
    return None


@pytest.mark.parametrize(
    "folder",
    ["flow", "grid", "guards", "hip", "index", "loops", "narrowing", "parsing", "torch", "torch_rocm", "types"],
)
def test_a_stated_limit_agrees_with_inputs_just_below_and_just_above_it(project, folder):
    shutil.copytree(FIXTURES / folder, project.root, dirs_exist_ok=True)
    result, chance, found = kscan.safe_sizes("."), random.Random(14), {}
    sure = {finding.id for finding in result if finding.confidence != "low"}
    for entry in result.entries:
        limits = in_extents(list(map(parsed, entry.limits)))
        if limits and entry.limits[0].finding in sure and can_be_given(limits):
            found[entry.entry] = outcomes_around(entry.entry, limits, chance)
    assert found
    assert found == {entry: ["safe", "fault"] for entry in found}


def test_a_given_tensor_is_row_major_though_the_host_accepts_another_layout(operator):
    other = "if (x.stride(1) == 1) vendor_step(x.data_ptr<float>(), 1);"
    operator.edit("binding.cpp", "x.dim() == 2", "x.dim() == 3")
    operator.edit("binding.cpp", "if (extra) vendor_step(x.data_ptr<float>(), 1);", other)
    assert decided(operator, "x=1024,4096,16")["outcome"] == "safe"


def test_the_manuals_examples_are_what_it_prints(project, capsys):
    page = (FIXTURES.parent / "docs/safe-sizes.md").read_text()
    project.write("examples/scale.cu", (FIXTURES.parent / "examples/scale.cu").read_text())
    sessions = re.findall(r"^\$ kscan (.*?)\n(.*?)```", page, re.MULTILINE | re.DOTALL)
    assert [project.kscan(*command.split()).stdout.startswith(shown) for command, shown in sessions] == [True, True]
    program = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    exec(program)
    assert capsys.readouterr().out == program.partition("# ")[2]


TRITON_KERNEL = """\
import triton
import triton.language as tl

@triton.jit
def clear_kernel(x_ptr, cols, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(x_ptr + tl.program_id(0) * cols + offsets, 0.0, mask=offsets < cols)
"""
TRITON_LAUNCHER = """\
from elsewhere import finish
from kernels import clear_kernel

def clear(x):
    rows, cols = x.shape
    assert cols <= 8192
    clear_kernel[(rows,)](x, cols, BLOCK=8192)
"""


def test_a_triton_launcher_is_an_entry(project):
    project.write("kernels.py", TRITON_KERNEL)
    project.write("ops.py", TRITON_LAUNCHER)
    entries = [decided(project, f"x={shape}") for shape in ("524288,4096", "524289,4096", "8,9000")]
    assert [entry["outcome"] for entry in entries] == ["safe", "fault", "refused"]
    assert (entries[0]["entry"], entries[0]["limit"].startswith("x.numel() <= 2^31")) == ("clear", True)
    project.write("ops.py", TRITON_LAUNCHER + "    finish(x)\n")
    assert decided(project, "x=8,4096")["outcome"] == "undecided"


def test_a_limit_on_one_axis_of_a_grid_does_not_name_another(project):
    project.write(
        "grid.cu",
        "__global__ void clear(float* out) { out[0] = 0; }\n"
        "void launch(float* out, int rows, int batch) { clear<<<dim3(1, rows, batch), 1>>>(out); }\n",
    )
    [line] = [line for line in project.kscan("--safe-sizes").stdout.splitlines() if "batch <= 65535" in line]
    assert "refused launch at grid.cu:2" in line and "grid.y" not in line
