import textwrap

import pytest

from kscan import Options, models
from kscan.ir import dump
from kscan.project.index import Index
from kscan.project.tree import Project


@pytest.fixture
def lowered(tmp_path):
    def lower(source, platform="cuda"):
        path = tmp_path / "kernels.cu"
        path.write_text(textwrap.dedent(source))
        unit = Index(Project(tmp_path, Options()), models.load(), platform).unit(str(path))
        return [line for chunk in unit.chunks for item in unit.definitions(chunk) for line in dump.lines(item.node)]

    return lower


def test_a_loop_macro_and_a_launch(lowered):
    assert lowered("""
        #define EACH(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)
        template <typename T> __global__ void __launch_bounds__(256) fill(T* __restrict__ out, int n) {
          EACH(j, n) { out[j] = 0; }
        }
        void launch(float* out, int a, int b) {
          dim3 grid(a * b, a);
          fill<float><<<grid, {32, 1, 1}>>>(out, a);
        }
    """) == [
        "kernel fill(T* out, int n)",
        "  int j = threadIdx.x",
        "  while j < n",
        "    out[j] = 0",
        "    j += blockDim.x",
        "host launch(float* out, int a, int b)",
        "  dim3 grid = {a * b, a}",
        "  fill<float><<<grid, {32, 1, 1}>>>(out, a)",
    ]


def test_pasting_and_variadic_macros(lowered):
    assert lowered("""
        #define FIELD(name, ...) int name##_size = measure(name, ##__VA_ARGS__);
        void f() { FIELD(a) FIELD(b, 1, 2) }
    """) == ["host f()", "  int a_size = measure(a)", "  int b_size = measure(b, 1, 2)"]


SWITCHED = """
    void f() {
    #ifdef USE_ROCM
      int warp = 64;
    #else
      int warp = 32;
    #endif
    #ifndef SLOW
      fast();
    #endif
    #if 0
      never();
    #endif
    }
"""


@pytest.mark.parametrize(("platform", "warp"), [("cuda", 32), ("rocm", 64)])
def test_the_target_picks_its_branch_and_other_flags_stay_open(lowered, platform, warp):
    assert lowered(SWITCHED, platform) == ["host f()", f"  int warp = {warp}", "  if !#(defined(SLOW))", "    fast()"]


def test_a_syntax_error_stays_inside_its_function(lowered):
    lines = lowered("void broken() { int = = 3; }\n__global__ void whole(int* out) { out[0] = 1; }")
    assert lines[-2:] == ["kernel whole(int* out)", "  out[0] = 1"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("(a) * (b) + (c)", "a * b + c"),
        ("(a) * ((b) + (c))", "a * (b + c)"),
        ("(f(a)) * (b)", "f(a) * b"),
        ("(a[1]) * (b)", "a[1] * b"),
        ("(size_t) * p", "(size_t)*p"),
        ("i < n && j > (m)", "(i < n) && (j > m)"),
    ],
)
def test_expressions_that_look_like_casts_or_templates(lowered, written, meant):
    assert lowered(f"void f() {{ x = {written}; }}")[1] == f"  x = {meant}"
