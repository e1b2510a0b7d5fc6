"""An edit far from a kernel blocks the commit whenever a plain scan gains a finding from it."""

import pytest

KERNEL = """\
__global__ void fill(float* out, int cols) {
  int row = blockIdx.x;
  for (int c = threadIdx.x; c < cols; c += blockDim.x) out[row * cols + c] = 0;
}
"""
TYPED_KERNEL = KERNEL.replace("int row", "ROW_TYPE row")
LAUNCHER = "void launch(float* out, int rows, int cols) { fill<<<rows, 256>>>(out, cols); }\n"
FUNCTOR = "struct Fill { float* out; int cols; __device__ void operator()(int row) { out[row * cols] = 0; } };\n"
EACH = "each<<<rows, 1>>>(Fill{out, cols});"
GUARD = "TORCH_CHECK(x.numel() <= 1000000);"
CHECK = f"void check(const at::Tensor& x) {{ {GUARD} }}\n"
PROTOTYPE = "void check(const at::Tensor& x);\n"
CHECKED_CALLER = f"void op(at::Tensor x) {{ {GUARD} inner(x); }}\n"
UNGUARD = ("1000000", "100000000000")
BINDING = 'PYBIND11_MODULE(NAME, m) {\n  m.def("op", &op);\n}\n'
TRITON = """\
import triton
import triton.language as tl

@triton.jit
def fill(out, cols, BLOCK: tl.constexpr):
    tl.store(out + tl.program_id(0) * cols + tl.arange(0, BLOCK), 1.0)
"""
PYTHON_CHECK = "def check(x):\n    assert x.numel() < MOST\n"


def operator(first="", name="op"):
    return f"void {name}(at::Tensor x) {{\n  {first}\n  launch(x.data_ptr<float>(), x.size(0), x.size(1));\n}}\n"


def extension(first, header, **sources):
    """A kernel, its operator and its checks, each in a file of its own."""
    return {
        "fill.cu": KERNEL + LAUNCHER,
        "op.cpp": '#include "util.h"\nvoid launch(float* out, int rows, int cols);\n' + operator(first),
        "util.h": header,
        **{f"{name}.cpp": f'#include "util.h"\n{text}' for name, text in sources.items()},
    }


def with_functor(launch, functor=FUNCTOR):
    return f'#include "each.cuh"\n{functor}void launch(float* out, int rows, int cols) {{ {launch} }}\n{operator()}'


def package(imported, call, **modules):
    launcher = f"def run(x):\n    {call}(x)\n    fill[(x.shape[0],)](x, x.shape[1], 128)\n"
    files = {"kernel": TRITON, "launch": f"from kernel import fill\nfrom util import {imported}\n{launcher}", **modules}
    return {f"{name}.py": text for name, text in files.items()}


CHANGES = {
    "a macro that is a limit": (
        extension("TORCH_CHECK(x.numel() <= MOST);", "#define MOST 1000000\n"),
        ("util.h", *UNGUARD),
    ),
    "a macro that is a check": (extension("CHECK_SIZE(x);", f"#define CHECK_SIZE(x) {GUARD}\n"), ("util.h", *UNGUARD)),
    "an inline check, along with an include": (
        extension("check(x);", f"inline {CHECK}"),
        ("util.h", CHECK, CHECK.replace(GUARD, "") + "#include <cmath>\n"),
    ),
    "a linked check": (extension("check(x);", PROTOTYPE, util=CHECK), ("util.cpp", *UNGUARD)),
    "a linked check behind a macro": (
        extension("CHECK_SIZE(x);", f"{PROTOTYPE}#define CHECK_SIZE(x) check(x)\n", util=CHECK),
        ("util.cpp", *UNGUARD),
    ),
    "a linked check behind another": (
        extension(
            "outer(x);",
            PROTOTYPE + PROTOTYPE.replace("check", "outer"),
            util=CHECK,
            outer="void outer(const at::Tensor& x) { check(x); }\n",
        ),
        ("util.cpp", *UNGUARD),
    ),
    "a linked constructor": (
        extension(
            "Shape shape(x);",
            "struct Shape { Shape(const at::Tensor& x); int rank; };\n",
            util=f"Shape::Shape(const at::Tensor& x) : rank(2) {{ {GUARD} }}\n",
        ),
        ("util.cpp", *UNGUARD),
    ),
    "a type that a header takes from its includer": (
        {"fill.cuh": TYPED_KERNEL, "op.cu": f'using ROW_TYPE = int64_t;\n#include "fill.cuh"\n{LAUNCHER}{operator()}'},
        ("op.cu", "int64_t", "int"),
    ),
    "a type that a header takes from its neighbour": (
        {
            "types.h": "using ROW_TYPE = int64_t;\n",
            "fill.cuh": TYPED_KERNEL,
            "op.cu": f'#include "types.h"\n#include "fill.cuh"\n{LAUNCHER}{operator()}',
        },
        ("types.h", "int64_t", "int"),
    ),
    "a kernel that runs a functor from another file": (
        {"each.cuh": "template <class Op> __global__ void each(Op op) { op(0); }\n", "op.cu": with_functor(EACH)},
        ("each.cuh", "op(0)", "op(blockIdx.x)"),
    ),
    "a kernel that runs a functor of a type named T": (
        {"each.cuh": "template <class T> __global__ void each(T t) { t(0); }\n", "op.cu": with_functor(EACH)},
        ("each.cuh", "t(0)", "t(blockIdx.x)"),
    ),
    "a helper of a kernel that gets its functor through a launcher": (
        {
            "each.cuh": "__device__ int first() { return 0; }\n"
            "template <class T> __global__ void each(T t) { t(first()); }\n"
            "template <class U> void run(int n, U u) { each<<<n, 1>>>(u); }\n",
            "op.cu": with_functor("run(rows, Fill{out, cols});"),
        },
        ("each.cuh", "return 0", "return blockIdx.x"),
    ),
    "a kernel that runs a lambda": (
        {
            "each.cuh": "template <class T> __global__ void each(T t) { t(0); }\n",
            "op.cu": with_functor("each<<<rows, 1>>>([=] __device__ (int row) { out[row * cols] = 0; });", ""),
        },
        ("each.cuh", "t(0)", "t(blockIdx.x)"),
    ),
    "an include that brings another limit": (
        extension("TORCH_CHECK(x.numel() <= MOST);", '#include "small.h"\n')
        | {"small.h": "#define MOST 1000000\n", "large.h": "#define MOST 100000000000\n"},
        ("util.h", "small.h", "large.h"),
    ),
    "includes that change places": (
        extension("TORCH_CHECK(x.numel() <= MOST);", '#include "small.h"\n#include "large.h"\n')
        | {"small.h": "#define MOST 1000000\n", "large.h": "#define MOST 100000000000\n"},
        ("util.h", '"small.h"\n#include "large.h"', '"large.h"\n#include "small.h"'),
    ),
    "an include that brings another type to a neighbour": (
        {
            "types.h": '#include "wide.h"\n',
            "wide.h": "using ROW_TYPE = int64_t;\n",
            "narrow.h": "using ROW_TYPE = int;\n",
            "fill.cuh": TYPED_KERNEL,
            "op.cu": f'#include "types.h"\n#include "fill.cuh"\n{LAUNCHER}{operator()}',
        },
        ("types.h", "wide.h", "narrow.h"),
    ),
    "a macro whose name is pasted": (
        {
            "types.h": "#define ROW_LARGE int64_t\n#define PICK(size) ROW_##size\n",
            "op.cu": f'#include "types.h"\n{TYPED_KERNEL.replace("ROW_TYPE", "PICK(LARGE)")}{LAUNCHER}{operator()}',
        },
        ("types.h", "int64_t", "int"),
    ),
    "a kernel that moves past a redefinition": (
        {"op.cu": f"#define ROW_TYPE long\n{TYPED_KERNEL}#undef ROW_TYPE\n#define ROW_TYPE int\n{LAUNCHER}"},
        (
            "op.cu",
            f"{TYPED_KERNEL}#undef ROW_TYPE\n#define ROW_TYPE int\n",
            f"#undef ROW_TYPE\n#define ROW_TYPE int\n{TYPED_KERNEL}",
        ),
    ),
    "a binding that bypasses a check": (
        {"op.cu": KERNEL + LAUNCHER + operator(name="inner") + CHECKED_CALLER + BINDING},
        ("op.cu", "&op);", '&op);\n  m.def("inner", &inner);'),
    ),
    "a binding of unused code": (
        {"fill.cu": KERNEL + LAUNCHER + operator(name="later"), "bind.cpp": f"void later(at::Tensor x);\n{BINDING}"},
        ("bind.cpp", "&op);", '&op);\n  m.def("later", &later);'),
    ),
    "a Python constant behind a helper": (
        package("check", "check", util=f"MOST = 1000000\n{PYTHON_CHECK}"),
        ("util.py", *UNGUARD),
    ),
    "a Python constant two imports away": (
        package("check", "check", util=f"from limits import MOST\n{PYTHON_CHECK}", limits="MOST = 1000000\n"),
        ("limits.py", *UNGUARD),
    ),
    "a Python helper under another name": (
        package("check as verify", "verify", util=PYTHON_CHECK.replace("MOST", "1000000")),
        ("util.py", *UNGUARD),
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_hook_reports_what_a_plain_scan_gains(project, change):
    files, edit = CHANGES[change]
    for name, text in files.items():
        project.write(name, text)
    project.commit()
    assert project.found("--min-confidence", "high") == []
    project.edit(*edit)
    project.git("add", "--all")
    assert project.found("--staged", "--min-confidence", "high") == project.found("--min-confidence", "high") != []


@pytest.mark.parametrize("flags", [["--audit"], ["--fix-with", "guard"]])
def test_a_flag_is_not_taken_for_a_change_to_the_config(project, flags):
    project.write("other.cu", project.faulty("other"))
    project.commit()
    project.write("new.cu", project.sound("new"))
    project.git("add", "--all")
    assert project.report("--staged", *flags)["summary"]["files"] == 1
