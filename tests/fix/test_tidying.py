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
