"""Helpers in other files, which a dispatch calls again and again."""

from pathlib import Path

import pytest

import kscan

HELPERS = """
#include <climits>
#include <cstdint>
#include <stdexcept>

template <typename Index> struct Layout { Index rows, cols; };

template <typename Index>
inline Layout<Index> layout_of(int64_t rows, int64_t cols, bool checked) {
  PADDING
  if (checked) {
    if (rows * cols > INT_MAX) throw std::length_error("too large");
  }
  Layout<Index> layout;
  layout.rows = rows;
  layout.cols = cols;
  return layout;
}
""".replace("PADDING", "".join(f"int64_t unused{n} = rows;" for n in range(40)))

KERNEL = """
template <typename Index>
__global__ void fill(float* x, Index cols) { x[(Index)blockIdx.x * cols] = 0; }
"""


def outcomes(tmp_path, files, scanned):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    options = kscan.Options(cache=False, jobs=1, root=tmp_path)
    sites = kscan.scan(tmp_path / scanned, audit=True, options=options).sites
    return {site.outcome for site in sites if site.function == "fill"}


def arm(number, checked):
    launch = "fill<<<rows, 1>>>(x, layout.cols);"
    return f"if (mode == {number}) {{ auto layout = layout_of<int>(rows, cols, {checked}); {launch} }}\n"


def dispatch(arms):
    return "void run(float* x, int64_t rows, int64_t cols, int mode, bool careful) {\n" + "".join(arms) + "}\n"


def test_a_helper_checks_in_every_branch_of_a_long_dispatch(tmp_path):
    source = '#include "layout.h"\n' + KERNEL + dispatch(arm(number, "true") for number in range(40))
    assert outcomes(tmp_path, {"layout.h": HELPERS, "fill.cu": source}, "fill.cu") == {"safe"}


@pytest.mark.parametrize("last", ["false", "careful"])
def test_other_arguments_or_another_path_do_not_reuse_the_check(tmp_path, last):
    careful = ["if (careful) {\n", *(arm(number, "careful") for number in range(4)), "}\n"]
    source = '#include "layout.h"\n' + KERNEL + dispatch([*careful, arm(9, last)])
    assert "fault" in outcomes(tmp_path, {"layout.h": HELPERS, "fill.cu": source}, "fill.cu")


def test_a_header_sees_what_its_includer_has_included(tmp_path):
    files = {
        "layout.h": HELPERS,
        "fill.cuh": KERNEL + dispatch([arm(0, "true")]),
        "all.cu": '#include "layout.h"\n#include "fill.cuh"\n',
    }
    assert outcomes(tmp_path, files, "fill.cuh") == {"safe"}


CLEAR = """#include "plain.h"
__global__ void clear(float* x, int64_t n) { for (int64_t i = threadIdx.x; i < n; i += 256) x[i] = 0; }
"""
AREA = "inline int64_t area(int rows, int cols) { return rows * cols; }\n"


def audit_with(folder, header, code, cache=False):
    (folder / "plain.h").write_text(header)
    (folder / "k.cu").write_text(code)
    return kscan.scan(folder, audit=True, options=kscan.Options(cache=cache, jobs=1))


@pytest.mark.parametrize(
    ("header", "call", "message"),
    [
        (AREA, "clear<<<1, 256>>>(x, area(a, b));", "`area(a, b)` can overflow `int`"),
        (
            "inline float* row(float* x, int r, int pitch) { return x + r * pitch; }",
            "clear<<<1, 256>>>(row(x, a, b), 256);",
            "`row(x, a, b)` can overflow `int`",
        ),
    ],
)
def test_a_product_in_a_header_with_no_gpu_code_is_reported_at_its_call(tmp_path, header, call, message):
    result = audit_with(tmp_path, header, CLEAR + f"void f(float* x, int a, int b) {{ {call} }}")
    assert [(Path(finding.path).name, finding.message) for finding in result] == [("k.cu", message)]


def test_it_is_reported_once_when_the_header_gains_gpu_code(tmp_path, monkeypatch):
    monkeypatch.setenv("KSCAN_CACHE_DIR", str(tmp_path / "cache"))
    code = CLEAR + "void f(float* x, int a, int b) { clear<<<1, 256>>>(x, area(a, b)); }"
    for header, reported in ((AREA, "k.cu"), (AREA + "void wait(cudaStream_t stream);\n", "plain.h")):
        assert [Path(finding.path).name for finding in audit_with(tmp_path, header, code, cache=True)] == [reported]


def test_a_kernel_is_not_safe_if_a_helper_cuts_its_argument_short(tmp_path):
    header = "struct Count { int n; Count(size_t length) : n(length) {} };"
    code = CLEAR + "void f(float* x, size_t length) { Count count(length); clear<<<1, 256>>>(x, count.n); }"
    assert audit_with(tmp_path, header, code).summary.kernels_safe == 0


def test_a_kernel_whose_body_is_included_is_not_analysed(tmp_path):
    code = '__global__ void clear(float* x, int n) {\n#include "plain.h"\n}\n'
    assert audit_with(tmp_path, "x[blockIdx.x * n] = 0;", code).summary.kernels_not_analyzed == 1
