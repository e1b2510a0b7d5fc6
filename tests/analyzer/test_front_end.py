import re
import textwrap

import pytest

from kscan import Options, models, scan
from kscan.cpp.frontend.parse import syntax_tree
from kscan.cpp.frontend.variants import Store
from kscan.cpp.index.lookup import Index
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.engine import workers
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
        ("(i < n.size() && j >= (0 - m)) == k", "((i < n.size()) && (j >= (0 - m))) == k"),
    ],
)
def test_expressions_that_look_like_casts_or_templates(lowered, written, meant):
    assert lowered(f"void f() {{ x = {written}; }}")[1] == f"  x = {meant}"


def test_targets_share_only_the_declarations_that_they_see_alike(tmp_path):
    (tmp_path / "warp.h").write_text("#ifdef USE_ROCM\n#define LANES 64\n#else\n#define LANES 32\n#endif\n")
    path = tmp_path / "kernels.cu"
    path.write_text(
        textwrap.dedent("""
        #include "warp.h"
        int alike() { return 1; }
        int by_macro() { return LANES; }
        int by_branch() {
        #ifdef USE_ROCM
          return 2;
        #else
          return 3;
        #endif
        }
        """)
    )
    project, store = Project(tmp_path, Options()), Store()
    units = [Index(project, models.load(), platform, store).unit(str(path)) for platform in ("cuda", "rocm")]
    cuda, rocm = ([item for chunk in unit.chunks for item in unit.definitions(chunk)] for unit in units)
    assert cuda[0].node is rocm[0].node
    assert [cuda[0].unit, rocm[0].unit] == units
    assert [dump.lines(item.node)[1].strip() for item in cuda] == ["return 1", "return 32", "return 3"]
    assert [dump.lines(item.node)[1].strip() for item in rocm] == ["return 1", "return 64", "return 2"]


def test_a_body_is_lowered_after_its_syntax_tree_is_gone(tmp_path):
    path = tmp_path / "span.cuh"
    path.write_text("struct Span { Span(int n) : size(n) { grow(); } int last() { return size - 1; } int size; };")
    unit = Index(Project(tmp_path, Options()), models.load(), "cuda").unit(str(path))
    (record,) = unit.definitions(unit.chunks[0])
    syntax_tree.cache_clear()
    assert [line.strip() for line in dump.lines(record.node)] == [
        "struct Span",
        "host Span(int n)",
        "this.size = n",
        "grow()",
        "host last()",
        "return size - 1",
        "int size",
    ]


def test_the_suffix_of_a_number_is_no_macro(lowered):
    assert lowered("""
        #define f 7
        float scale() { return 2.f * f; }
    """)[1:] == ["  return 2.0 * 7"]


def test_every_kind_of_node_lists_the_children_that_its_fields_hold():
    holds_nodes = r"^(?!dict).*(?:Node|Name|Variable|Block|Case|Parameter|Declaration)"
    for kind in ir.Node.__subclasses__():
        if kind in (ir.Name, ir.Lambda):
            continue
        nodes = {name for name, type_ in kind.__annotations__.items() if re.search(holds_nodes, type_)}
        fields = {
            name: (ir.Opaque(0, 0),) if "tuple" in kind.__annotations__[name] else ir.Opaque(0, 0) for name in nodes
        }
        node = kind(**dict.fromkeys(kind.__struct_fields__) | fields)
        assert len(ir.children(node)) == len(nodes), kind


def test_starting_afresh_after_each_file_changes_no_finding(tmp_path, monkeypatch):
    (tmp_path / "at.cuh").write_text("__device__ long at(int row, int cols) { return row * cols; }")
    for name in "ab":
        (tmp_path / f"{name}.cu").write_text(
            textwrap.dedent(f"""
            #include "at.cuh"
            __global__ void {name}(float* out, int cols) {{ out[at(blockIdx.x, cols)] = out[blockIdx.x * cols]; }}
            void run_{name}(at::Tensor x) {{ {name}<<<x.size(0), 1>>>(x.data_ptr<float>(), x.size(1)); }}
            """)
        )
    kept = list(scan([tmp_path], options=Options(cache=False, jobs=1)))
    monkeypatch.setattr(workers, "_MOST_BYTES_KEPT", 0)
    assert len(kept) >= 2
    assert list(scan([tmp_path], options=Options(cache=False, jobs=1))) == kept


@pytest.mark.parametrize(
    ("rows", "cols", "launch"), [("zeile", "größe", "füllen"), ("行", "列", "起動"), ("λ", "β", "δ")]
)
def test_names_that_are_not_ascii_stay_apart_across_files(scan_files, rows, cols, launch):
    kernel = f"""
        // «{cols}» \N{EM DASH} {rows}
        #define {cols}_MAX 1024
        __global__ void k(float* out, int {cols}) {{ int {rows} = blockIdx.x; out[{rows} * {cols}] = 1; }}
        static void {launch}(float* out, int n, int {cols}) {{ k<<<n, 1>>>(out, {cols}); }}
    """
    caller = f'#include "k.cuh"\nvoid run(float* out, int n, int {cols}) {{ CHECKS {launch}(out, n, {cols}); }}'
    [finding] = scan_files({"k.cuh": kernel, "run.cu": caller.replace("CHECKS", "")})
    assert (finding.message, finding.confidence) == (f"`{rows} * {cols}` can overflow `int`", "high")
    assert (finding.entry, set(finding.witness.values)) == ("run", {"n", cols})
    assert scan_files({"run.cu": caller.replace("CHECKS", f"if (n > 1024 || {cols} > {cols}_MAX) return;")}) == ()


def test_the_members_of_an_anonymous_union_belong_to_its_struct(scan_files):
    source = """
        struct Shape { union { struct { int rows, cols; }; long both; }; };
        __global__ void k(float* out, Shape shape) { int row = blockIdx.x; out[row * shape.cols] = 1; }
        void run(float* out, Shape shape) { k<<<shape.rows, 1>>>(out, shape); }
    """
    [finding] = scan_files({"k.cu": source})
    assert (finding.type, finding.confidence) == ("int", "high")


@pytest.mark.parametrize("name", ["k.CU", "k.CUH", "k.tpp", "k.ipp", "k.tcc", "k.h++"])
def test_less_common_suffixes_are_source(scan_files, name):
    source = """
        __global__ void k(float* out, int cols) { int row = blockIdx.x; out[row * cols] = 1; }
        void run(float* out, int rows, int cols) { k<<<rows, 1>>>(out, cols); }
    """
    assert [(finding.path, finding.confidence) for finding in scan_files({name: source})] == [(name, "high")]


@pytest.mark.parametrize(
    ("condition", "defines", "lines"),
    [
        ("CUDA_VERSION >= 13000", {}, [4]),
        ("defined(CUDA_VERSION) && CUDA_VERSION < 12000", {}, [4]),
        ("CUDA_VERSION < 9000", {}, []),
        ("CUDA_VERSION >= 13000", {"CUDA_VERSION": "12040"}, []),
    ],
)
def test_code_for_any_toolkit_in_use_is_judged(scan_files, condition, defines, lines):
    source = f"""
        __global__ void k(float* out, int cols) {{
        #if {condition}
          out[blockIdx.x * cols] = 1;
        #endif
        }}
        void run(float* out, int rows, int cols) {{ k<<<rows, 1>>>(out, cols); }}
    """
    assert [finding.line for finding in scan_files({"k.cu": source}, defines=defines)] == lines


def test_where_one_branch_has_to_do_it_is_the_usual_toolkits(lowered):
    source = """
        #if CUDA_VERSION >= 13000
        void f(int a_much_longer_list, int of_parameters) {
        #else
        void f(int n) {
        #endif
        }
    """
    assert lowered(source) == ["host f(int n)"]
