"""Whole scans of a header-only kernel whose index type only a compiler can work out."""

import pytest
from click.testing import CliRunner

from kscan.cli import main

pytest.importorskip("clang.cindex")

HEADER = """
template <typename Count> __global__ void clear(float* cells, Count rows, Count width) {
  Count row = blockIdx.x;
  for (int column = threadIdx.x; column < width; column += 256) cells[row * width + column] = 0;
}
template <typename Count> void clear_all(float* cells, Count rows, Count width) {
  clear<<<rows, 256>>>(cells, rows, width);
}
"""
SOURCE = """
#include "api.cuh"
template <typename T> struct Of;
template <typename T> struct Of<T (*)()> { using type = T; };
RESULT extent();
int main() { clear_all<Of<decltype(&extent)>::type>(nullptr, 2, 2); }
"""


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "absent"))
    (tmp_path / "kscan.toml").touch()
    (tmp_path / "api.cuh").write_text('#include "clear.cuh"\n')

    def run(source, *flags, header=HEADER):
        (tmp_path / "clear.cuh").write_text(header)
        (tmp_path / "user.cu").write_text(source)
        arguments = [str(tmp_path / "clear.cuh"), "--no-cache", "-j1", "--format", "concise", *flags]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code in (0, 1), result.output
        return result.output

    return run


@pytest.mark.parametrize(
    ("flags", "found"),
    [(["-DRESULT=int"], False), (["-DRESULT=int", "--clang"], True), (["-DRESULT=long", "--clang"], False)],
)
def test_a_header_is_compiled_through_a_source_that_includes_it(scan, flags, found):
    output = scan(SOURCE, *flags)
    assert ("`row * width` can overflow `int`" in output) == found
    assert "clang cannot" not in output


def test_a_source_that_does_not_parse_is_named(scan):
    output = scan("#include <absent.h>" + SOURCE, "-DRESULT=int", "--clang")
    assert "'absent.h' file not found (compiled through user.cu)" in output
    assert "row * width" not in output


@pytest.mark.parametrize(
    "source",
    ['#include <absent.h>\n#include "api.cuh"', '#ifdef NEVER\n#include "api.cuh"\n#endif\nusing Count = long;'],
)
def test_a_header_answers_for_itself_when_its_source_cannot(scan, source):
    alias = "#include <sys/types.h>\nusing Count = pid_t;"
    header = alias + HEADER.replace("template <typename Count>", "")
    assert "row * width" not in scan(source, header=header)
    output = scan(source, "--clang", header=header)
    assert "`row * width` can overflow `int`" in output
    assert "clang cannot" not in output
