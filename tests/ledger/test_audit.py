"""What `--audit` and the summary say, and that nothing is dropped without a word."""

import json
import textwrap

import pytest
from click.testing import CliRunner

import kscan
from kscan.cli.scan import scan

ROWS = """
__global__ void rows_kernel(float* out, int cols) {
  int row = blockIdx.x;
  out[row * cols] = 0;
}
"""
GUARDED = """
void guarded(float* out, int rows, int cols) {
  if (int64_t(rows) * cols > 2147483647) return;
  rows_kernel<<<rows, 1>>>(out, cols);
}
"""
UNGUARDED = "void unguarded(float* out, int rows, int cols) { rows_kernel<<<rows, 1>>>(out, cols); }\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KSCAN_DEBUG", "1")
    monkeypatch.setenv("KSCAN_CACHE_DIR", str(tmp_path / ".cache"))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())

    return write


def audit(**options):
    return kscan.scan(".", audit=True, min_confidence="low", options=kscan.Options(**{"cache": False, **options}))


def site_of(code):
    (site,) = [site for site in audit().sites if site.code == code]
    return site


def kernels():
    summary = audit().summary
    return summary.kernels_safe, summary.kernels_faulty, summary.kernels_undecided


def test_a_safe_site_names_its_bound(write):
    write({"a.cu": ROWS + GUARDED})
    site = site_of("row * cols")
    assert (site.outcome, site.function, site.line) == ("safe", "rows_kernel", 4)
    assert "at line 8" in site.reason
    assert [(note.role, note.line) for note in site.related] == [("guard", 8)]
    assert kernels() == (1, 0, 0)


def test_one_unguarded_way_in_makes_a_fault(write):
    write({"a.cu": ROWS + GUARDED + UNGUARDED})
    (finding,) = audit()
    assert (site_of("row * cols").outcome, site_of("row * cols").finding) == ("fault", finding.id)
    assert kernels() == (0, 1, 0)


@pytest.mark.parametrize("apart", [False, True])
def test_the_unguarded_one_of_twenty_callers_is_never_safe(write, apart):
    launcher = "void launch(float* out, int rows, int cols)"
    check = "if (int64_t(rows) * cols > 2147483647) return;"
    callers = {
        f"caller{n:02}.cpp": f'#include "a.h"\nvoid call{n}(float* out, int rows, int cols) {{\n'
        f"  {'' if n == 13 else check} launch(out, rows, cols);\n}}\n"
        for n in range(20)
    }
    kernel = ROWS + launcher + " { rows_kernel<<<rows, 1>>>(out, cols); }\n"
    files = {"a.cu": kernel, **callers} if apart else {"a.cu": kernel + "".join(callers.values())}
    write({"a.h": launcher + ";\n", **files})
    assert [(finding.entry, finding.confidence) for finding in audit()] == [("call13", "high")]


@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        ("void run(float* out) { rows_kernel<<<1024, 1>>>(out, outside::lanes); }", "value"),
        ("void run(float* out, short rows) { assert(rows < 8); rows_kernel<<<rows, 1>>>(out, 1 << 20); }", "search"),
    ],
)
def test_a_guess_makes_nothing_safe(write, launcher, cause):
    write({"a.cu": ROWS.replace("row * cols", "(row + threadIdx.x) * cols") + launcher.replace("::lanes", "_lanes")})
    site = site_of("(row + threadIdx.x) * cols")
    assert (site.outcome, site.cause) == ("undecided", cause)


def test_a_name_makes_nothing_safe(write):
    write({"a.cu": (ROWS + UNGUARDED).replace("rows,", "num_heads,").replace("cols", "head_dim")})
    assert site_of("row * head_dim").outcome == "fault"


def test_a_branch_that_no_launch_takes_is_listed(write):
    kernel = "template <bool WIDE> __global__ void k(float* x, int n) { if (WIDE) x[blockIdx.x * n] = 0; }\n"
    write({"a.cu": kernel + "void run(float* x, int rows, int n) { k<false><<<rows, 1>>>(x, n); }"})
    site = site_of("blockIdx.x * n")
    assert (site.outcome, site.cause) == ("undecided", "unreached")


@pytest.mark.parametrize(("depth", "outcome"), [(30, "fault"), (90, "undecided")])
def test_a_deep_chain_of_device_calls_is_not_dropped(write, depth, outcome):
    chain = "__device__ void f0(float* x, int row, int cols) { x[row * cols] = 0; }\n" + "".join(
        f"__device__ void f{n + 1}(float* x, int row, int cols) {{ f{n}(x, row, cols); }}\n" for n in range(depth)
    )
    kernel = f"__global__ void rows_kernel(float* x, int cols) {{ f{depth}(x, blockIdx.x, cols); }}\n"
    write({"a.cu": chain + kernel + UNGUARDED})
    assert site_of("row * cols").outcome in {outcome, "fault"}
    assert kernels()[0] == 0


def test_a_helper_in_another_file_keeps_its_kernel_from_being_safe(write):
    write(
        {
            "at.cuh": "__device__ inline int at(int row, int cols) { return row * cols; }",
            "a.cu": '#include "at.cuh"\n' + ROWS.replace("row * cols", "at(row, cols)") + UNGUARDED,
        }
    )
    summary = kscan.scan("a.cu", options=kscan.Options(cache=False)).summary
    assert (summary.kernels_safe, summary.kernels_undecided) == (0, 1)


def test_a_launch_in_another_file_counts_for_its_kernel(write):
    write(
        {
            "k.cuh": "__global__ void fill(float* x) { x[threadIdx.x] = 0; }",
            "a.cu": '#include "k.cuh"\nvoid run(float* x, int rows) { fill<<<dim3(1, rows), 32>>>(x); }',
        }
    )
    assert kernels() == (0, 1, 0)


def test_sites_come_with_an_audit_only_and_from_the_cache_alike(write):
    write({"a.cu": ROWS + GUARDED})
    assert kscan.scan(".").sites == ()
    assert audit(cache=True).sites == audit().sites != ()


def test_the_command_line_lists_sites_and_counts_causes(write):
    write({"a.cu": ROWS + "void run(float* out) { rows_kernel<<<1024, 1>>>(out, outside_lanes); }"})
    text = CliRunner().invoke(scan, ["--audit"]).stdout
    assert "a.cu:4:7: undecided: `row * cols` in rows_kernel: the value of `outside_lanes` is not known" in text
    assert "1  a value is not known (value)" in text
    assert "Scanned 1 file with 1 kernel: 0 safe, 0 faulty, 1 undecided." in text
    report = json.loads(CliRunner().invoke(scan, ["--audit", "--format", "json"]).stdout)
    assert [site["outcome"] for site in report["sites"] if site["line"] == 4] == ["undecided"]
    assert report["summary"]["undecided_by_cause"] == {"value": 1, "type": 1}
    assert "sites" not in json.loads(CliRunner().invoke(scan, ["--format", "json"]).stdout)


def test_a_jinja_kernel_is_listed_by_its_place_and_trips_the_flag(write):
    write({"a.cu": "\n__global__ void\n{%- if dense %}\n{{ name }}_kernel(\n{%- endif %}\nfloat* x) { x[0] = 0; }\n"})
    (kernel,) = audit().summary.not_analyzed
    assert (kernel.function, "Jinja" in kernel.reason) == ("a.cu:2", True)
    assert kernels() == (0, 0, 1)
    assert CliRunner().invoke(scan, []).exit_code == 0
    assert "1 kernel could not be analyzed" in str(CliRunner().invoke(scan, ["--fail-on-skipped"]).exception)


def test_a_header_that_cannot_be_read_is_named(write):
    write({"types.h": "typedef int index_t;\n".encode("utf-16"), "a.cu": '#include "types.h"\n' + ROWS + GUARDED})
    (warning,) = audit().summary.warnings
    assert (warning.path, "UTF-16" in warning.reason) == ("types.h", True)


def test_a_scan_of_nothing_that_it_reads_says_so(write):
    write({"add.metal": "kernel void add() {}", "mul.metal": "kernel void mul() {}", "config.h.in": "#define A 1"})
    result = CliRunner().invoke(scan, [])
    assert result.exit_code == 0
    assert "add.metal: kscan does not read kernels in Metal, here and in 1 more" in result.stderr
    assert "no file in it was analyzed" in result.stderr
    assert "config.h.in" not in result.stderr


def test_a_launcher_in_another_file_stands_in_for_its_own_callers(tmp_path):
    (tmp_path / "clear.cuh").write_text("__global__ void clear(float* x) { x[blockIdx.x * blockDim.x] = 0; }\n")
    launcher = "void launch(float* x, int rows) { clear<<<min(rows, 4096), 256>>>(x); }\n"
    (tmp_path / "launch.cu").write_text('#include "clear.cuh"\n' + launcher)
    for number in range(30):
        caller = f"void launch(float*, int);\nvoid caller{number}(float* x, int n) {{ launch(x, n + {number + 1}); }}\n"
        (tmp_path / f"caller{number}.cpp").write_text(caller)
    sites = kscan.scan(tmp_path / "clear.cuh", audit=True, options=kscan.Options(root=tmp_path, cache=False)).sites
    assert [site.outcome for site in sites] == ["safe"]


def test_a_macro_that_numbers_threads_in_32_bits_is_listed_in_its_header(write):
    narrow = "#define EACH(i, n) \\\n  for (long i = blockIdx.x * blockDim.x; i < n; ++i)\n"
    write({"loops.cuh": narrow + narrow.replace("EACH", "WIDE").replace("blockIdx.x", "(long)blockIdx.x")})
    assert [(site.line, site.outcome, site.code) for site in audit().sites] == [
        (2, "undecided", "blockIdx.x * blockDim.x")
    ]


@pytest.mark.parametrize(("check", "outcome"), [("", "fault"), ("if (long(rows) * cols > 1000000) return;", "safe")])
def test_a_launch_in_a_macro_of_the_kernels_header_is_followed(write, check, outcome):
    header = ROWS + "#define CLEAR(out, rows, cols) rows_kernel<<<rows, 1>>>(out, cols)\n"
    caller = f'#include "k.cuh"\nvoid clear(float* out, int rows, int cols) {{ {check} CLEAR(out, rows, cols); }}\n'
    write({"k.cuh": header, "a.cu": caller})
    assert site_of("row * cols").outcome == outcome
    assert {finding.confidence for finding in audit()} <= {"high"}
