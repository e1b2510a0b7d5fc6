"""Triton across files: imports, the cache, changes, suppressions, and Python that has nothing to do with kernels."""

import ast
import subprocess
import sys

import pytest

HELPER = """
    import triton
    import triton.language as tl

    @triton.jit
    def start_of(row, stride):
        return row * stride
"""
KERNEL = """
    import triton as tr
    from triton import language as lang

    from .helpers import start_of as start

    @tr.jit
    def clear_kernel(x_ptr, stride, BLOCK: lang.constexpr):
        lang.store(x_ptr + start(lang.program_id(0), stride) + lang.arange(0, BLOCK), 0.0)
"""
LAUNCHER = """
    from ops import kernels
    from ops.limits import check

    def clear(x):
        check(x)
        rows, cols = x.shape
        grid = (rows,)
        kernels.clear_kernel[grid](x, x.stride(0), cols)
"""
NO_CHECK, CHECK = "def check(x):\n    pass\n", "def check(x):\n    assert x.numel() < 2**31\n"
PROJECT = {
    "ops/__init__.py": "",
    "ops/helpers.py": HELPER,
    "ops/kernels.py": KERNEL,
    "ops/limits.py": NO_CHECK,
    "app.py": LAUNCHER,
}
CUDA = '''
    import cupy

    SOURCE = """
    extern "C" __global__ void scale(float* out, int cols) {
      int row = blockIdx.x;
      out[row * cols + threadIdx.x] *= 2;%s
    }
    """
    scale = cupy.RawKernel(SOURCE, "scale")
'''


def places(result):
    return [(finding.path, finding.line, finding.confidence) for finding in result]


def test_a_helper_is_judged_from_a_launch_two_files_away(scan):
    result = scan(PROJECT, "ops/helpers.py")
    assert places(result) == [("ops/helpers.py", 7, "high")]
    assert (result.findings[0].entry, result.findings[0].kernels) == ("clear", ("clear_kernel",))


CALLER = "from app import clear\n\ndef api(x):\n    {}\n"
CHECKED = CALLER.format("assert x.numel() < 2**31\n    clear(x)")


@pytest.mark.parametrize(
    ("files", "entries"),
    [
        ({"api.py": CHECKED}, []),
        ({"api.py": CALLER.format("if x.numel() <= 1 << 30:\n        clear(x)")}, []),
        ({"api.py": CALLER.format("for at in range(0, len(x), 64):\n        clear(x[at : at + 64])")}, []),
        (
            {
                "inner.py": CALLER.format("clear(x)").replace("api", "wipe"),
                "api.py": CHECKED.replace("app", "inner").replace("clear", "wipe"),
            },
            [],
        ),
        ({"api.py": CALLER.format("assert x.shape[1] <= 8192\n    clear(x)")}, ["api"]),
        ({"api.py": CALLER.format("clear(x)")}, ["clear"]),
        ({"api.py": CHECKED + "    clear(x.grad_of())\n"}, ["clear"]),
        ({"api.py": CHECKED, "other.py": CALLER.format("clear(x)")}, ["clear"]),
        ({"api.py": CHECKED, "__init__.py": "from app import clear\n"}, ["clear"]),
    ],
    ids=["assert", "branch", "slices", "two-files-up", "too-weak", "none", "one-call", "one-caller", "exported"],
)
def test_checks_in_other_files_count_if_every_way_in_has_one(files, entries, scan):
    assert [finding.entry for finding in scan(PROJECT | files)] == entries


def test_removing_a_callers_check_makes_a_cached_report_stale(scan, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KSCAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    assert not places(scan(PROJECT | {"api.py": CHECKED}, cache=True))
    assert places(scan({"api.py": CALLER.format("clear(x)")}, cache=True)) == [("ops/helpers.py", 7, "high")]


def test_a_check_in_yet_another_file_silences_it(scan):
    assert places(scan(PROJECT | {"ops/limits.py": CHECK})) == []


@pytest.mark.parametrize(
    "edit",
    [
        {"ops/limits.py": CHECK},
        {"app.py": LAUNCHER.replace("(rows,)", "(1,)")},
        {"app.py": "\n\n" + LAUNCHER},
        {"ops/kernels.py": KERNEL.replace("program_id(0)", "program_id(0).to(lang.int64)")},
        {"ops/helpers.py": HELPER.replace("row * stride", "row")},
        {"ops/limits/__init__.py": CHECK},
        {"a.py": LAUNCHER.replace("clear(", "sweep(")},
    ],
    ids=["check", "grid", "lines", "kernel", "helper", "shadowed-import", "new-launcher"],
)
def test_the_cache_gives_what_a_fresh_scan_does_after_an_edit(edit, scan, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KSCAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    before = scan(PROJECT, cache=True)
    after = scan(edit, cache=True)
    assert after == scan({})
    assert after != before


def test_removing_a_check_is_blamed_on_the_change(scan, tmp_path):
    scan(PROJECT | {"ops/limits.py": CHECK})
    for arguments in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm start"):
        subprocess.run(["git", *arguments.split()], check=True)
    (tmp_path / "ops/limits.py").write_text(NO_CHECK)
    command = [sys.executable, "-m", "kscan", "--diff", "HEAD", "--format", "concise", "--no-cache"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.partition(": ")[0]) == (1, "ops/helpers.py:7:12")


def test_tests_are_no_evidence_of_sizes(scan):
    small = LAUNCHER.replace("(rows,)", "(4,)")
    files = {name: text for name, text in PROJECT.items() if name != "app.py"} | {"tests/test_clear.py": small}
    assert places(scan(files, "ops")) == [("ops/helpers.py", 7, "medium")]


def test_python_without_kernels_is_never_parsed(scan, monkeypatch):
    monkeypatch.setattr(ast, "parse", None)
    files = {"broken.py": "def (:\n", "table.py": "handlers[grid](1, 2, 3)\n"}
    assert scan(files).summary.files == 0
    named = scan({}, ["broken.py"]).summary
    assert (named.files, named.skipped) == (1, ())


@pytest.mark.parametrize(
    ("tail", "reason"),
    [("def (:", "cannot parse line 9"), ("x = " + "(" * 300 + ")" * 300, "line 9"), ("x = 1" + "+1" * 90_000, "nests")],
    ids=["syntax", "brackets", "operators"],
)
def test_a_kernel_file_that_cannot_be_parsed_is_named(tail, reason, scan):
    (problem,) = scan({"a.py": f"{HELPER}\n    {tail}\n"}).summary.skipped
    assert problem.path == "a.py"
    assert reason in problem.reason


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("row * stride", "row * stride  # kscan: ignore[index-overflow] few rows"),
        ("return row", "# kscan: ignore[index-overflow] few rows\n        return row"),
        ("@triton.jit", "# kscan: ignore[index-overflow] few rows\n    @triton.jit"),
        ("row * stride", "(  # kscan: ignore[index-overflow] few rows\n            row * stride\n        )"),
    ],
    ids=["line", "above", "function", "statement"],
)
def test_a_comment_suppresses_a_finding(old, new, scan):
    assert places(scan(PROJECT | {"ops/helpers.py": HELPER.replace(old, new)})) == []


def test_a_string_suppresses_nothing(scan):
    quoted = HELPER.replace("row * stride", "row * stride; '# kscan: ignore[index-overflow]'")
    assert len(scan(PROJECT | {"ops/helpers.py": quoted})) == 1


def test_cuda_in_a_string_is_reported_at_its_place_in_the_file(scan):
    (finding,) = scan({"a.py": CUDA % ""})
    assert (finding.line, finding.column, finding.function, finding.type) == (7, 7, "scale", "int")
    assert places(scan({"a.py": CUDA % "  // kscan: ignore[index-overflow] few rows"})) == []


def test_an_extension_in_strings_is_followed_from_its_launcher(scan):
    source = '''
        from torch.utils.cpp_extension import load_inline

        KERNEL = "__global__ void fill(float* out, int n) { if (threadIdx.x < n) out[threadIdx.x] = 1; }\\n"
        load_inline("fill", "void run(at::Tensor);", cuda_sources=[KERNEL, r"""
        void run(at::Tensor out) { fill<<<dim3(1, out.size(0)), 32>>>(out.data_ptr<float>(), 32); }
        """])
    '''
    assert [(f.rule, f.line, f.confidence) for f in scan({"a.py": source})] == [("grid-limit", 6, "high")]


def test_kernels_that_cannot_be_read_are_named(scan):
    source = """
        import cupy
        from numba import cuda

        @cuda.jit
        def add(x):
            x[cuda.grid(1)] += 1

        def make(kind):
            return cupy.RawKernel(f"__global__ void f({kind}* x) {{}}", "f")
    """
    problems = scan({"a.py": source}).summary.not_analyzed
    assert sorted((problem.line, problem.function) for problem in problems) == [(6, "add"), (10, "RawKernel")]


def test_a_static_kernel_is_told_from_others_of_its_name(scan):
    kernel = """
        import triton
        import triton.language as tl

        class Op{0}:
            @staticmethod
            @triton.jit
            def forward(x_ptr, stride, BLOCK: tl.constexpr):
                tl.store(x_ptr + tl.program_id(0) * stride + tl.arange(0, BLOCK), 0.0)
    """
    launcher = "def run{0}(x):\n    kernels.Op{0}.forward[(len(x),)](x, x.stride(0), x.size(1))\n"
    files = {f"kernels/op{at}.py": kernel.format(at) for at in range(6)}
    files["kernels/__init__.py"] = "".join(f"from .op{at} import *\n" for at in range(6))
    files["app.py"] = "import kernels\n" + "".join(map(launcher.format, range(6)))
    found = sorted((finding.entry, *finding.kernels) for finding in scan(files))
    assert found == [(f"run{at}", f"Op{at}.forward") for at in range(6)]
