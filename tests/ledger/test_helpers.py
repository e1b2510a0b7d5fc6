"""Helpers in other files, which a dispatch calls again and again."""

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
