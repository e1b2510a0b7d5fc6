"""The type that kscan infers for an expression is the one that clang gives it."""

import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

import kscan
from kscan.options import Options
from kscan.symbolic.integers import from_keywords

pytest.importorskip("clang.cindex")

from kscan.cpp.clang.meanings import reachable
from kscan.cpp.clang.unit import parse

FIXTURES = Path(__file__).parents[2] / "fixtures"
SELF_CONTAINED = ["index/products.cu", "index/confidence.cu", "types/kernels.cu", "types/templates.cu"]
SELF_CONTAINED += ["guards/traps.cu", "parsing/preprocessor.cu", "defines_opencl/planes.cl"]

DECLARATIONS = """
#include <cstddef>
#include <cstdint>
#include <type_traits>
enum Plain { kPlain = 1 };
enum Wide : long { kWide = 1 };
constexpr auto kSize = sizeof(char);
struct Shape { using Extent = unsigned; Extent rows; long sizes[2]; int* ids; static constexpr short kOne = 1; };
template <typename T> struct Widen { using type = long; };
template <> struct Widen<char> { using type = int; };
template <typename T> __device__ T same(T value) { return value; }
template <typename A, typename B> __device__ auto sum(A a, B b) { return a + b; }
__device__ int overloaded(int value) { return value; }
__device__ long overloaded(long value) { return value; }
"""
# `row` is an int and `wide` a long, both the block's number.
FACTORS = """
row; wide; blockIdx.x; -(-row); row + 1u; row + 1l; row + 1ull; row + 'a'; row + true; row + 0x80000000 / 0x80000000
row + 2147483648 / 2147483648; row + sizeof(int); row + kSize; row + kPlain; row + kWide; row + Shape::kOne
row >> wide % 1; wide >> 0; row | 0u; row + (wide > 0); row + !wide; cols ? row : 0u; cols ? row : wide; wide, row
(unsigned)wide; (size_t)row; ptrdiff_t(row); uint32_t{blockIdx.x}; (long long)row; (unsigned long int)row
Shape::Extent(row); decltype(row + 1u)(row); decltype(wide)(row); row + shape.rows % 2; row + shape.sizes[0] % 2
row + *shape.ids % 2; row + (out - out); Widen<char>::type(row); Widen<int>::type(row); std::make_unsigned_t<int>(row)
std::conditional_t<sizeof(int) == 4, int, long>(row); std::common_type_t<int, long>(row); same(row); same(wide)
same<unsigned>(row); same<long>(row); sum(row, 0); sum(row, 0l); overloaded(row); overloaded(wide)
"""
FACTORS = [*re.split("; |\n", FACTORS.strip()), "[&] { return row; }()"]


@pytest.fixture(autouse=True)
def no_toolkit(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))


def clang_types(file, options):
    """The integer types of the expressions at each span; in a template, one for each instantiation."""
    types = defaultdict(set)
    for cursor in reachable(parse(file, options), file):
        if cursor.kind.name == "BINARY_OPERATOR" and (type_ := from_keywords(cursor.type.get_canonical().spelling)):
            start, end = cursor.extent.start, cursor.extent.end
            if start.file.name == str(file):
                types[start.line, start.column, end.line, end.column].add(type_)
    return types


@pytest.mark.parametrize("name", SELF_CONTAINED)
def test_findings_in_the_fixtures(name, tmp_path):
    file = shutil.copytree((FIXTURES / name).parent, tmp_path / "project") / Path(name).name
    expected = clang_types(file, Options(defines={"AREA": "64", "IMAGE_CELLS": "512"}))
    findings = kscan.scan([file], min_confidence="low", select=["index-overflow"], options=Options(cache=False))
    assert findings
    for f in findings:
        assert f.type in {type_.name for type_ in expected[f.line, f.column, f.end_line, f.end_column]}, f.source


def test_a_product_is_reported_exactly_when_clang_computes_it_in_32_bits(tmp_path):
    file, first_line = tmp_path / "a.cu", DECLARATIONS.count("\n") + 1
    file.write_text(
        DECLARATIONS
        + "".join(
            f"__global__ void k{number}(char* out, int cols, Shape shape) {{ int row = blockIdx.x; long wide = row; "
            f"char* line = out + ({factor}) * cols; ++*line; }} "
            f"void f{number}(char* out, int rows, int cols, Shape shape) {{ "
            f"k{number}<<<rows, 1>>>(out, cols, shape); }}\n"
            for number, factor in enumerate(FACTORS)
        )
    )
    spans = sorted(clang_types(file, Options()).items(), key=lambda item: (item[0][3], -item[0][1]))
    products = {line: type_ for (line, *_), (type_, *_) in spans if line >= first_line}  # the last on each line
    expected = {(FACTORS[line - first_line], type_.name) for line, type_ in products.items() if type_.bits == 32}
    found = kscan.scan([file], select=["index-overflow"], options=Options(cache=False))
    assert len(products) == len(FACTORS)
    assert {(FACTORS[finding.line - first_line], finding.type) for finding in found} == expected
