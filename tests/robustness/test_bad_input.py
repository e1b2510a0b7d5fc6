"""One bad file never costs the findings of another, and is named with the reason."""

import os
import random

import pytest

from kscan.errors import KscanError


def kernel(body, before=""):
    launcher = "void f(float* out, int n) { k<<<n, 1>>>(out, n); }"
    return f"{before}\n__global__ void k(float* out, int n) {{ {body} }}\n{launcher}\n"


def doubling(first, step):
    return first + "".join(step.format(n + 1, n) for n in range(60))


BROKEN = {
    "unclosed-body": "__global__ void k(float* out, int n) {\n  if (n) {\n    out[blockIdx.x * n",
    "unclosed-parameters": "__global__ void k(float* out, int",
    "half-a-statement": kernel("int i = blockIdx.x * ; out[i * n +] = = 0;"),
    "unclosed-comment": "/* to do\n" + kernel("out[0] = 0;"),
    "conflict": kernel("\n<<<<<<< HEAD\nout[0] = 0;\n=======\nout[1] = 1;\n>>>>>>> topic\n"),
    "binary": random.Random(0).randbytes(20_000),
    "utf-16": kernel("out[blockIdx.x * n] = 0;").encode("utf-16"),
}
PAST_A_LIMIT = {
    "nested-parentheses": (lambda: kernel(f"out[{'(' * 10_000}n{')' * 10_000}] = 0;"), "nest"),
    "long-sum": (lambda: kernel(f"out[{' + '.join(['n'] * 50_000)}] = 0;"), "operators"),
    "unclosed-comments": (lambda: kernel("/* a\n" * 30_000), "comment"),
    "large-file": (lambda: kernel("out[0] = 0;\n" * 2_500_000), "larger|MB|MiB"),
    "nested-blocks": (lambda: kernel("{" * 10_000 + "}" * 10_000), "nest"),
    "nested-conditionals": (lambda: "#ifdef A\n" * 10_000 + kernel("") + "#endif\n" * 10_000, "nest"),
    "doubling-macros": (
        lambda: kernel("out[M60] = 0;", doubling("#define M0 n\n", "#define M{0} M{1} + M{1}\n")),
        "macro",
    ),
}
# Each of these may be analysed or refused, but it has to end.
ENDLESS = {
    "macro": kernel("out[A(n) * B] = 0;", "#define A(x) A(x) + B\n#define B A(B)"),
    "typedef": kernel("A i = n; out[i * n] = 0;", "typedef B A;\ntypedef A B;"),
    "constant": kernel("out[a * n] = 0;", "constexpr int a = b + 1;\nconstexpr int b = a + 1;"),
    "base-class": kernel("A a; out[a.size * n] = a.get();", "struct A : B { A inner; };\nstruct B : A {};"),
    "namespace": kernel("a::T i = n; out[i] = 0;", "namespace a { using namespace b; }\nnamespace b = a;"),
    "trait": kernel(
        "T<int>::type i = n; out[i * n] = 0;", "template <class U> struct T { using type = typename T<T<U>>::type; };"
    ),
    "template": kernel(
        "out[g<0>(n)] = 0;", "template <int N> __device__ int g(int n) { return g<N + 1>(n) * g<N + 2>(n); }"
    ),
    "function": kernel(
        "out[g(n)] = 0;",
        "__device__ int h(int n) { return g(n) * n; }\n__device__ int g(int n) { return h(n) + h(n + 1); }",
    ),
    "launch": kernel("k<<<n, 1>>>(out, n * 2);"),
    "loop": kernel("for (;;) { n *= n; out[n] = 0; } again: goto again;"),
    "squares": kernel("int a = n;" + "a = a * a;" * 200 + "out[a] = 0; out[1 << 4000000000] = 0;"),
    "doubling-calls": kernel(
        "out[g60(n)] = 0;",
        doubling(
            "__device__ int g0(int n) { return n; }\n",
            "__device__ int g{0}(int n) {{ return g{1}(n) + g{1}(n + 1); }}\n",
        ),
    ),
    "doubling-fields": kernel(
        "S60 s = {}; out[n] = sizeof(s);", doubling("struct S0 { int a; };\n", "struct S{0} {{ S{1} a, b; }};\n")
    ),
    "overloads": kernel(
        "out[at(n)] = 0;", "".join(f"__device__ int at(T{i} v) {{ return at(v.inner) * 2; }}\n" for i in range(200))
    ),
    "else-chain": kernel("".join(f"if (n == {i}) out[{i}] = 0; else " for i in range(5_000)) + ";"),
    "comma-chain": kernel(f"out[({', '.join(['n'] * 50_000)})] = 0;"),
    "assignment-chain": kernel(f"{'n = ' * 50_000}0;"),
    "nested-templates": kernel(f"{'A<' * 1_000}int{'>' * 1_000} a;"),
    "condition": f"#if {'(' * 10_000}1{')' * 10_000} && {'!' * 10_000}A\n" + kernel("") + "#endif\n",
    "long-word": kernel(f"out[{'9' * 100_000}] = {'a' * 1_000_000};"),
}


def problems_beside_a_good_file(project):
    project.write("good.cu", project.faulty)
    report = project.report("--no-cache")
    assert [f["line"] for f in report["findings"] if f["path"] == "good.cu"] == [9]
    summary = report["summary"]
    problems = {p["path"]: p["reason"] for p in summary["skipped"] + summary["not_analyzed"] + summary["warnings"]}
    assert not [reason for reason in problems.values() if "died" in reason]
    return problems


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_named(project, name):
    project.write("bad.cu", BROKEN[name])
    assert list(problems_beside_a_good_file(project)) == ["bad.cu"]


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(project, name):
    text, reason = PAST_A_LIMIT[name]
    project.write("bad.cu", text())
    problems = problems_beside_a_good_file(project)
    assert any(word in problems["bad.cu"] for word in reason.split("|")), problems


@pytest.mark.parametrize("name", ENDLESS)
def test_endless_definitions_end(project, name):
    project.write("bad.cu", ENDLESS[name])
    assert set(problems_beside_a_good_file(project)) <= {"bad.cu"}


def test_a_kernel_that_launches_itself_is_still_analysed(project):
    project.write("a.cu", project.faulty.replace("int row =", "fill_kernel<<<1, 1>>>(out, cols + 1); int row ="))
    assert [finding.line for finding in project.scan()] == [9]


def test_nesting_that_adds_up_over_calls_leaves_the_rest_of_the_file_analysed(project):
    chain = "__device__ int g{0}(int n) {{ return g{1}(n)" + " ^ n" * 300 + "; }}\n"
    project.write("a.cu", project.faulty + kernel("out[g60(n)] = 0;", doubling("", chain)))
    result = project.scan()
    assert ([finding.line for finding in result], result.summary.skipped) == ([9], ())


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_header_does_not_stop_the_file_that_includes_it(project, name):
    project.write("bad.h", BROKEN[name])
    project.write("a.cu", '#include "bad.h"\n' + project.faulty)
    assert [(f.path, f.line) for f in project.scan("a.cu")] == [("a.cu", 10)]


def test_a_half_written_kernel_does_not_hide_its_neighbour(project):
    project.write("a.cu", project.faulty + BROKEN["unclosed-body"])
    result = project.scan()
    assert ([f.line for f in result], [p.function for p in result.summary.not_analyzed]) == ([9], ["k"])


def test_an_empty_file_is_clean(project):
    project.write("empty.cu", "")
    assert problems_beside_a_good_file(project) == {}


def test_an_unreadable_file_is_named(project):
    project.write("bad.cu", project.faulty).chmod(0)
    if os.access("bad.cu", os.R_OK):
        pytest.skip("file modes do not bind this user")
    assert "denied" in problems_beside_a_good_file(project)["bad.cu"]


def test_links_that_lead_nowhere(project):
    (project.root / "loop").symlink_to(project.root)
    (project.root / "self.cu").symlink_to("self.cu")
    (project.root / "dangling.cu").symlink_to("gone.cu")
    assert sorted(problems_beside_a_good_file(project)) == ["dangling.cu", "self.cu"]


def test_a_pipe_is_not_waited_on(project):
    os.mkfifo(project.root / "pipe.cu")
    os.mkfifo(project.root / "pipe.h")
    project.write("a.cu", '#include "pipe.h"\n' + kernel("out[0] = 0;"))
    assert set(problems_beside_a_good_file(project)) <= {"pipe.cu", "pipe.h"}


def test_include_cycles(project):
    project.write("a.h", '#include "b.h"\n#include "a.h"\ntypedef b_t a_t;')
    project.write("b.h", '#include "a.h"\n#include "a.cu"\ntypedef int b_t;')
    project.write("a.cu", '#include "a.h"\n' + project.faulty.replace("int row =", "a_t row ="))
    assert [(f["path"], f["line"]) for f in project.report()["findings"]] == [("a.cu", 10)]


def test_a_missing_path_is_an_error(project):
    with pytest.raises(KscanError, match=r"gone\.cu"):
        project.scan("gone.cu")
