"""Cutting a file down, and rewriting an expression in it. These need no compiler."""

import pytest

from kscan.findings import Finding
from kscan_validate.source.fault import locate
from kscan_validate.source.opencl import to_cuda
from kscan_validate.source.probe import probe
from kscan_validate.source.unguarded import without_checks
from kscan_validate.source.unit.conditions import defines_for
from kscan_validate.source.unit.cut import Cut, apply
from kscan_validate.source.unit.signature import signature
from kscan_validate.source.unit.tree import Tree
from kscan_validate.source.widen import widen


@pytest.fixture
def cut_down(tmp_path):
    def cut_down(source, root="entry"):
        path = tmp_path.resolve() / "file.cu"
        path.write_text(source)
        cut = Cut(Tree(path.parent))
        cut.add_unit(path)
        cut.require([root])
        return cut, cut.files[path]

    return cut_down


@pytest.mark.parametrize(
    "declarations",
    [
        "struct needed { int a; };\nstruct UNUSED { int a; };",
        "typedef struct { int a; } needed, *other;\ntypedef int UNUSED;",
        "typedef void (*needed)(int);\ntypedef void (*UNUSED)(int);",
        "enum Mode { first, needed = 1 << 2 };\nenum Other { UNUSED };",
        "template <int N = (1 > 2)> using needed = A<B<N>>;\nconstexpr int UNUSED[] = {1, 2};",
        "namespace a::b { namespace { int needed; int UNUSED; } }",
        'extern "C" {\nvoid needed(void);\nvoid UNUSED(void);\n}',
        "__global__ void __launch_bounds__(256) needed() {}\n__global__ void __launch_bounds__(256) UNUSED() {}",
        "struct __align__(8) needed {};\nUNUSED::UNUSED() : a{1}, b(2) {}",
        "#define API\nAPI struct S needed();\nAPI struct S UNUSED();",
        "#define MAKE(n) int n##ed() { return 1; }\nMAKE(need)\nMAKE(UNUSED)",
        "#define OPEN(n) int n[] = {\n#define SHUT() };\nOPEN(needed) 1, 2 SHUT()\nOPEN(UNUSED) 3 SHUT()",
        "#if A\nvoid needed(int) {\n#else\nvoid needed(long) {\n#endif\n}\nvoid UNUSED() {}",
        'REGISTER_SOMETHING(UNUSED, 1);\nPYBIND11_MODULE(x, m) { m.def("UNUSED}{"); }\nint needed;',
    ],
)
def test_only_what_the_entry_needs_is_kept(cut_down, declarations):
    source = f"{declarations}\nvoid entry() {{ needed; }}\n"
    cut, file = cut_down(source)
    text = cut.text(file, (), {})
    assert "UNUSED" not in text
    assert text.count("need") == source.count("need")
    assert text.count("\n") == source.count("\n")
    assert text.count("{") - text.count("}") == source.count("{") - source.count("}")


def test_directives_inside_a_dropped_function_stay(cut_down):
    cut, file = cut_down("void other() {\n#define SIZE 4\n#if A\n  f();\n#endif\n}\nint entry() { return SIZE; }")
    assert " ".join(cut.text(file, (), {}).split()) == "#define SIZE 4 #if A #endif int entry() { return SIZE; }"


def test_an_operator_follows_its_type(cut_down):
    cut, file = cut_down("struct A {}; struct B {};\nA operator+(A, A);\nB operator-(B, B);\nvoid entry(A a);")
    assert "operator+" in cut.text(file, (), {}) and "operator-" not in cut.text(file, (), {})


def test_parameters_keep_their_branches(cut_down):
    cut, file = cut_down("void entry(const T<1, 2>* x, int n[4],\n#if A\n float a\n#else\n long b = 1\n#endif\n) {}")
    found = signature(cut.tree.function(file.path, "entry", 1), file.directives)
    assert [(p.name, p.directives) for p in found.parameters] == [
        ("x", ()),
        ("n", ()),
        ("a", ("#if A",)),
        ("b", ("#else",)),
    ]
    assert (found.parameters[3].declaration, found.closing_directives) == ("long b", ("#endif",))


@pytest.mark.parametrize(
    ("conditions", "defines"),
    [
        ({"(VARIANT == 0)": False, "(VARIANT == 2)": True}, {"VARIANT": "2"}),
        ({"!NHWC && AREA >= 4096": True}, {"AREA": "4096"}),
        ({"defined(A) || defined(B)": True, "defined(GUARD_H)": False}, {"A": "1"}),
        ({"defined(__CUDA_ARCH__) && GIVEN": True}, {}),
    ],
)
def test_macros_are_chosen_to_reach_a_branch(conditions, defines):
    assert defines_for(conditions, {"GIVEN"}) == defines


def finding_at(file, text, rule):
    line, column = file.source.position(file.source.text.rindex(text))
    span = {"line": line, "column": column, "end_line": line, "end_column": column + len(text)}
    return Finding(
        id="", rule=rule, confidence="high", message="", path=str(file.path), function="", type="int", **span
    )


@pytest.mark.parametrize(
    ("body", "text", "rule", "shape", "expression"),
    [
        ("x[(T)(a) * b + c];", "(T)(a) * b + c", "index-overflow", "arithmetic", "(T)(a)*b+c"),
        ("at += n * 2;", "at += n * 2", "index-overflow", "update", "at+=n*2"),
        ("for (int i = 0; i < n; ++i, p++) {}", "i < n", "loop-overflow", "step", "++i"),
        ("while (i < n) { x[i] = 0; i += a * b; }", "i < n", "loop-overflow", "step", "i+=a*b"),
        ("EACH(i, n) {}", "EACH(i, n)", "loop-overflow", "step", "i+=4"),
        ("x[AT(r, c)];", "AT(r, c)", "index-overflow", "arithmetic", "((r)*cols+(c))"),
        ("f(static_cast<int>(a * b));", "static_cast<int>(a * b)", "size-narrowing", "conversion", "a*b"),
        ("f((int)x.size(0));", "(int)x.size(0)", "size-narrowing", "conversion", "x.size(0)"),
        ("int count = f(a, b), other;", "count", "size-narrowing", "conversion", "f(a,b)"),
    ],
)
def test_the_expression_is_found(cut_down, body, text, rule, shape, expression):
    macros = "#define AT(r, c) ((r) * cols + (c))\n#define EACH(i, n) for (int i = 0; i < n; i += 4)\n"
    cut, file = cut_down(f"{macros}void entry() {{ {body} }}")
    fault = locate(cut, finding_at(file, text, rule))
    assert (fault.shape, "".join(token.text for token in fault.expression)) == (shape, expression)


def test_a_probe_checks_each_step_that_can_overflow(cut_down):
    cut, file = cut_down("void entry() { x[(a - 1) * *p + c / 2]; }")
    finding = finding_at(file, "(a - 1) * *p + c / 2", "index-overflow")
    probed = apply(file.source.text, probe(locate(cut, finding), finding, 3, file.source.text))
    assert "binary<'+', int32_t>(3, (kscan::binary<'*'>(3, ((a) - (1)), (*p))), ((c) / (2)))" in probed


def test_without_a_fix_the_expression_and_its_holder_are_widened(cut_down):
    cut, file = cut_down("void entry() { unsigned at = 0; float v; at = a * b; v = x[c * d]; }")
    splices = widen(cut, [finding_at(file, text, "index-overflow") for text in ("a * b", "c * d")])
    assert apply(file.source.text, splices[file.path]) == (
        "void entry() { int64_t at = 0; float v; at = (kscan::wide((a)) * (b)); v = x[(kscan::wide((c)) * (d))]; }"
    )


def test_opencl_memory_and_vectors_are_respelled():
    text = to_cuda("void f(local int* p) {}\nkernel void k(global float4* x) { local int t[4]; *x = (float4)(1); }")
    assert " ".join(text.split()) == (
        "__device__ void f( int* p) {} __global__ void k( kscan_cl::Vector<float, 4>* x) "
        "{ __shared__ int t[4]; *x = kscan_cl::Vector<float, 4>(1); }"
    )


def test_forcing_hides_only_the_hosts_checks(tmp_path):
    source = """__global__ void k(int n) { if (n > 9) return; }
    void host(int n) { MY_CHECK(n < 5); if (n > 7) { throw 1; } if (n > 3) k<<<1, 1>>>(n); }"""
    (tmp_path / "a.cu").write_text(source)
    (text,) = without_checks(tmp_path.resolve() / "a.cu").values()
    assert len(text) == len(source)
    assert b"MY_CHECK" not in text and b"throw" not in text and b"return" in text and b"<<<" in text
