import pytest

import kscan
from kscan.api import Scanner
from kscan.workflow import edits

KERNEL = """#include <cstdint>
template <class T> __global__ void k(float* out, int row, int cols, int64_t wide, int64_t far, T any, uint64_t size) {
  out[(int64_t)cols * wide] = 0;
  out[%s] = 1;
}
"""


@pytest.mark.parametrize(
    ("fixed", "tidied"),
    [
        ("static_cast<int64_t>(row) * wide", "row * wide"),
        ("(int64_t)wide * row", "wide * row"),
        ("int64_t(row / 2) * wide", "(row / 2) * wide"),
        ("(int64_t)(wide & ~31) * row", "(wide & ~31) * row"),
        ("(int64_t)far * (int64_t)row", "far * row"),
        ("(int64_t)row * (int64_t)(cols + 1)", "row * (int64_t)(cols + 1)"),
        ("(int64_t)row * cols * wide", None),
        ("(int64_t)row * size", "row * size"),
        ("row * (int64_t)size", "row * size"),
        ("row * (int64_t)size / 2", None),
        ("(int64_t)any * wide", None),
        ("min((int64_t)row, wide)", None),
        ("(int64_t)row << wide", None),
    ],
)
def test_only_an_added_cast_that_changes_no_value_is_taken_out(tmp_path, fixed, tidied):
    (path := tmp_path / "k.cu").write_text(KERNEL % fixed)
    needless = Scanner().needless_casts(path, (KERNEL % "row").encode(), kscan.Options(cache=False))
    assert edits.apply(path.read_bytes(), needless).decode() == KERNEL % (tidied or fixed)


CAST_TWICE = """#include <cstdint>
__global__ void k(float* a, float* b, int cols, int last, int64_t packed) {
  %s
  a[%s * cols] = b[%s * cols + 1];
  %s
}
"""


@pytest.mark.parametrize(
    ("declaration", "use", "is_widened"),
    [
        ("const int row = blockIdx.x;", "if (row < last) a[row] = 1;", True),
        ("int row = blockIdx.x;", "a[row % last] = 1;", False),
        ("int row = blockIdx.x;", "a[row + 1] = a[row + 2] + a[row + 3];", False),
        ("int row = blockIdx.x;", "a[min(row, last)] = 1;", False),
        ("int row = blockIdx.x;", "int* at = &row;", False),
        ("int row = blockIdx.x, col = 0;", "", False),
        ("int row = blockIdx.x - 1;", "", False),
        ("int row = packed;", "", False),
        ("int row = (int)(packed / cols);", "", False),
    ],
)
def test_a_variable_that_is_cast_twice_is_widened_if_nothing_else_has_to_change(tmp_path, declaration, use, is_widened):
    fixed = CAST_TWICE % (declaration, "(int64_t)row", "(int64_t)row", use)
    (path := tmp_path / "k.cu").write_text(fixed)
    original = CAST_TWICE % (declaration, "row", "row", use)
    needless = Scanner().needless_casts(path, original.encode(), kscan.Options(cache=False))
    expected = original.replace("int row", "int64_t row") if is_widened else fixed
    assert edits.apply(path.read_bytes(), needless).decode() == expected


TRITON = """import triton
import triton.language as tl

@triton.jit
def k(out, cols, width):
    row = tl.program_id(0)%s * cols
    %s
    tl.store(out + row%s * width, 0.0)
"""


@pytest.mark.parametrize(("between", "left"), [("pass", ""), ("row = tl.program_id(1)", ".to(tl.int64)")])
def test_a_triton_variable_that_a_fix_has_widened_needs_no_cast(tmp_path, between, left):
    (path := tmp_path / "k.py").write_text(TRITON % (".to(tl.int64)", between, ".to(tl.int64)"))
    needless = Scanner().needless_casts(path, (TRITON % ("", between, "")).encode(), kscan.Options(cache=False))
    assert edits.apply(path.read_bytes(), needless).decode() == TRITON % (".to(tl.int64)", between, left)
