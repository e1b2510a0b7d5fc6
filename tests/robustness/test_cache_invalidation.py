"""After a change, the cache gives what a fresh scan gives, and keeps the reports that the change cannot reach."""

import random

import pytest
from msgspec.structs import replace

from kscan.explain import describe
from kscan.symbolic import budgets

KERNEL = """\
#include "sizes.h"
#include "launch.h"

__global__ void NAME_kernel(uint8_t* out, int cols) {
  row_t row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) out[row * cols + col] = 1;
}

void NAME(uint8_t* out, int rows, int cols) {
  if (rows > MOST_ROWS || !fits(cols)) return;
  NAME_kernel<<<rows, 256>>>(out, cols);
}
"""
HEADER_KERNEL = """\
__global__ void shared_kernel(uint8_t* out, int cols) {
  int row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) out[row * cols + col] = 2;
}"""
PASTING = """\
#define JOIN(a, b) a##b
__global__ void pasted_kernel(uint8_t* out, int cols) {
  int row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) out[row * cols + col] = 3;
}
void pasted(uint8_t* out, int rows, int cols) { JOIN(CHECK_, SMALL)(rows, cols);
  pasted_kernel<<<rows, 32>>>(out, cols); }
"""
CHECK = "#define CHECK_SMALL(a, b) if (a > 100 || b > 100) return"


def callers(name):
    entry = f"void use_{name}(uint8_t* out, int n, int m) {{ CHECK {name}(out, n, m); }}"
    return ["", *(entry.replace("CHECK", check) for check in ("", "if (n < 9 && m < 9)", "if (n < 70000)"))]


def launchers(name):
    entry = f"void {name}(uint8_t* out, int n, int m) {{ CHECK\n  shared_kernel<<<n, 64>>>(out, m); }}"
    return ["", *(entry.replace("CHECK", check) for check in ("", "if (n < 9 && m < 9)", "/* m is free */"))]


PADDING = ["", "// a remark", "\n\n", "int unrelated() { return 1; }", "int unrelated() { return 22; }"]
TYPES = [
    "typedef int row_t;",
    "typedef long row_t;",
    "#define row_t int",
    "#ifdef USE_ROCM\ntypedef int row_t;\n#endif",
]
FITS = [f"inline bool fits(int cols) {{ return cols <= {most}; }}" for most in (8, 1 << 20, 1 << 24)]
ROWS = ["", "#define MOST_ROWS 16", "#define MOST_ROWS 1000000", "constexpr int MOST_ROWS = 500000;"]
# Each file is a list of parts, and each part has alternatives.
PARTS = {
    "gpu/fill.cu": [PADDING, [KERNEL.replace("NAME", "fill")]],
    "gpu/wipe.cu": [[KERNEL.replace("NAME", "wipe")], callers("fill")],
    "gpu/pasted.cu": [[PASTING]],
    "gpu/shared.cuh": [PADDING, [HEADER_KERNEL]],
    "gpu/first.cu": [['#include "shared.cuh"', '#include "launch.h"'], PADDING, launchers("first"), PADDING],
    "gpu/second.cu": [['#include "launch.h"'], PADDING, launchers("second"), launchers("third")],
    "gpu/launch.h": [
        ["", '#include "shared.cuh"'],
        PADDING,
        FITS,
        ["", "void fill(uint8_t* out, int rows, int cols);"],
    ],
    "gpu/sizes.h": [PADDING, TYPES, ROWS],
    "include/sizes.h": [TYPES, PADDING, ROWS],
    "include/limits.h": [ROWS, ["", CHECK]],
    "include/checks.h": [["", CHECK], PADDING],
    "host/api.cpp": [PADDING, callers("fill"), callers("wipe"), callers("first")],
    "host/more.cpp": [["", "// USE_ROCM"], callers("fill"), PADDING, callers("second")],
}


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_additions_and_deletions(project, seed):
    rng = random.Random(seed)
    chosen = {name: [rng.choice(part) for part in parts] for name, parts in PARTS.items()}
    for name, parts in chosen.items():
        project.write(name, "\n".join(parts))
    outcomes = set()
    for _ in range(30):
        for name in rng.sample(sorted(PARTS), rng.choice((1, 1, 1, 2))):
            if rng.random() < 0.15:
                (project.root / name).unlink(missing_ok=True)
                continue
            part = rng.randrange(len(PARTS[name]))
            chosen[name][part] = rng.choice(PARTS[name][part])
            project.write(name, "\n".join(chosen[name]))
        fresh = project.scan(min_confidence="low")
        assert project.scan(min_confidence="low", cache=True) == fresh
        outcomes.add(repr(fresh.findings))
    assert len(outcomes) > 1


BASE = {
    "gpu/fill.cu": KERNEL.replace("NAME", "fill"),
    "gpu/pasted.cu": PASTING,
    "gpu/shared.cuh": HEADER_KERNEL,
    "gpu/first.cu": '#include "shared.cuh"\nint early() { return 1; }\n' + launchers("first")[1] + "\nint late();",
    "gpu/sizes.h": "typedef int row_t;\n#define MOST_ROWS 1000000\ninline int spare() { return 3; }",
    "gpu/launch.h": FITS[1],
    "host/api.cpp": f"{callers('fill')[1]}\nint other() {{ return 4; }}",
}
EDITS = {
    "unused function in a header": ("gpu/sizes.h", "return 3", "return 33", []),
    "used function in a header": ("gpu/launch.h", "1048576", "8", ["fill.cu"]),
    "macro in a header": ("gpu/sizes.h", "1000000", "16", ["fill.cu"]),
    "new macro in a header": ("gpu/sizes.h", "typedef", "#define NEW_LIMIT 1\ntypedef", ["fill.cu"]),
    "beside a caller": ("host/api.cpp", "return 4", "return\n44", []),
    "in a caller": ("host/api.cpp", "fill(out, n, m)", "fill(out, 2, 2)", ["fill.cu"]),
    "below a quoted launch": ("gpu/first.cu", "int late", "int\nlate", ["first.cu"]),
    "above a quoted launch": ("gpu/first.cu", "return 1", "return\n1", ["first.cu", "shared.cuh"]),
    "unrelated file added": ("host/new.cpp", "", "int fresh() { return 5; }", []),
    "unrelated header added": ("host/new.h", "", "#define NEW_H_\nint fresh();", []),
    "caller added": ("host/new.cpp", "", callers("fill")[2], ["fill.cu"]),
    "lender of a pasted macro added": ("host/new.h", "", CHECK, ["pasted.cu"]),
    "caller deleted": ("host/api.cpp", "", None, ["fill.cu"]),
    "header deleted": ("gpu/launch.h", "", None, ["fill.cu"]),
}


@pytest.mark.parametrize(("name", "old", "new", "expected"), EDITS.values(), ids=list(EDITS))
def test_only_what_a_change_reaches_is_analysed_again(project, analysed, name, old, new, expected):
    for path, text in BASE.items():
        project.write(path, text)
    project.scan(cache=True)
    if new is None:
        (project.root / name).unlink()
    else:
        project.write(name, BASE.get(name, "").replace(old, new))
    analysed.clear()
    cached = project.scan(cache=True)
    assert analysed == expected
    assert cached == project.scan()


def test_a_caller_beyond_those_that_were_followed_changes_nothing(project, analysed):
    project.write("gpu/fill.cu", project.faulty)
    for number in range(budgets.CALLERS_PER_LAUNCHER + 2):
        project.write(f"gpu/host/near{number}.cpp", callers("fill")[1].replace("use_", f"use{number}_"))
    project.scan(cache=True)
    project.write("far/away.cpp", callers("fill")[2])
    project.scan(cache=True)
    assert analysed == ["fill.cu"]
    project.write("gpu/host/a.cpp", callers("fill")[2])
    cached = project.scan(cache=True)
    assert analysed == ["fill.cu"] * 2
    assert cached == project.scan()


def test_reports_of_a_state_that_comes_back_stay_in_use(project, analysed):
    project.write("b.cpp", "int one();")
    for text in (project.faulty, project.faulty + "\n", project.faulty):
        project.write("a.cu", text)
        project.scan("a.cu", cache=True)
    project.write("b.cpp", "int two();")
    assert len(project.scan("a.cu", cache=True)) == 1
    assert analysed == ["a.cu"] * 2


@pytest.mark.parametrize(
    "text",
    ["<<<<<<< ours\n", "/* never closed", "#if " + "(" * 10_000 + "1" + ")" * 10_000 + "\n#endif\n", "\0"],
    ids=["conflict", "comment", "nesting", "binary"],
)
def test_a_header_that_breaks_and_is_mended(project, monkeypatch, text):
    monkeypatch.delenv("KSCAN_DEBUG")
    for path, content in BASE.items():
        project.write(path, content)
    for ending in ("", text, ""):
        project.write("gpu/sizes.h", f"{BASE['gpu/sizes.h']}\n{ending}")
        assert project.scan(cache=True) == project.scan()


def test_a_report_with_a_number_past_64_bits_is_kept(project, analysed, monkeypatch):
    describe_finding = describe.finding

    def with_a_vast_value(*arguments):
        finding = describe_finding(*arguments)
        return replace(finding, witness=replace(finding.witness, reaches=2**70))

    monkeypatch.setattr(describe, "finding", with_a_vast_value)
    project.write("a.cu", project.faulty)
    assert project.scan(cache=True) == project.scan(cache=True)
    assert analysed == ["a.cu"]
