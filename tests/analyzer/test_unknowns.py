"""An unknown is judged by its role, and a caller by what it could check."""

import pytest

ROWS = "__global__ void fill(float* out, int cols) { int row = blockIdx.x; out[row * cols + threadIdx.x] = 0; }\n"
LAUNCHER = "void launch(at::Tensor x) { fill<<<x.size(0), 128>>>(x.data_ptr<float>(), x.size(1)); }\n"
REGISTRY = """
    struct Slot { Slot(void (*)(at::Tensor)); };
    #define ENTER(name) struct name##_entry { name##_entry() { Slot slot(name); } };
"""


def brief(findings):
    return [(finding.rule, finding.confidence) for finding in findings]


CALLERS = {
    "an autograd function": (
        """
        struct Op : torch::autograd::Function<Op> { static void forward(at::Tensor x) { launch(x); } };
        void op(at::Tensor x) { Op::apply(x); }
        """,
        "high",
    ),
    "a registry": (REGISTRY + "ENTER(launch)", "high"),
    "a table behind a check": (
        "void op(at::Tensor x) { if (x.numel() < 4096) outside_table(&launch)(x); }",
        "medium",
    ),
}


@pytest.mark.parametrize(("caller", "confidence"), CALLERS.values(), ids=CALLERS)
def test_a_caller_that_was_not_followed_counts_if_it_could_bound_a_size(scan_files, caller, confidence):
    assert brief(scan_files({"k.cu": ROWS + LAUNCHER + caller})) == [("index-overflow", confidence)]


WAYS_IN = {
    "none declared": ({}, "high"),
    "bound": ({"m.cpp": 'void launch(at::Tensor);\nPYBIND11_MODULE(m, m) { m.def("f", &launch); }'}, "high"),
    "another is bound": ({"m.cpp": 'void other();\nPYBIND11_MODULE(m, m) { m.def("f", &other); }'}, "low"),
    "in a public header": (
        {"include/k.h": "void launch(at::Tensor x);", "m.cpp": 'PYBIND11_MODULE(m, m) { m.def("f", &other); }'},
        "high",
    ),
    "a namesake is used": (
        {
            "k.h": "void launch(at::Tensor x);",
            "k.cu": '#include "k.h"\n' + ROWS + LAUNCHER,
            "copy/k.h": "void launch(at::Tensor x);",
            "copy/m.cpp": '#include "k.h"\nPYBIND11_MODULE(m, m) { m.def("f", &launch); }',
        },
        "low",
    ),
    "a program": ({"tool.cpp": "int main() { return 0; }"}, "medium"),
    "a test's main": ({"tests/run.cpp": "int main() { return 0; }"}, "high"),
}


@pytest.mark.parametrize(("files", "confidence"), WAYS_IN.values(), ids=WAYS_IN)
def test_code_that_no_declared_way_in_reaches_is_at_most_medium(scan_files, files, confidence):
    found = brief(scan_files({"k.cu": ROWS + LAUNCHER, **files}, min_confidence="low"))
    assert [level for rule, level in found if rule == "index-overflow"] == [confidence]


def test_a_program_passes_its_own_constants_to_its_own_templates(scan_files):
    code = "template <class T> void run(T* out, int rows, int cols) { fill<<<rows, 128>>>(out, cols); }\n"
    assert scan_files({"k.cu": ROWS + code + "int main() { run<float>(nullptr, 64, 64); }"}) == ()


FOUND = {
    "a count from a method of another library": (
        """
        __global__ void clear(size_t n, char* x) { HERE i = HERE(blockIdx.x) * blockDim.x; if (i < n) x[i] = 0; }
        void run(const Region& region, char* x) { size_t n = region.area(); clear<<<(n + 127) / 128, 128>>>(n, x); }
        """,
        "medium",
    ),
    "a count under any name": (
        """
        __global__ void clear(float* out, int64_t length) {
          for (HERE i = threadIdx.x; i < length; i += 256) out[i] = 0;
        }
        void f(float* out, int64_t length) { clear<<<1, 256>>>(out, length); }
        """,
        "high",
    ),
    "a bound whose type is not known": (
        """
        __global__ void clear(float* out, outside_t n) { for (HERE i = threadIdx.x; i < n; i += 256) out[i] = 0; }
        void f(float* out, outside_t n) { clear<<<1, 256>>>(out, n); }
        """,
        "medium",
    ),
    "a product for a 64-bit parameter": (
        "float* lease(size_t items);\nvoid f(int h, int w, cudaStream_t s) { lease(HERE(h) * w); }",
        "medium",
    ),
    "a sum of two counts that each fit": (
        """
        __global__ void append(float* out, int a, int b) { HERE i = blockIdx.x; if (i < b) out[a + i] = 0; }
        void f(at::Tensor a, at::Tensor b) {
          TORCH_CHECK(a.numel() <= INT_MAX && b.numel() <= INT_MAX);
          auto out = at::empty({a.numel() + b.numel()}, a.options());
          append<<<b.numel(), 1>>>(out.data_ptr<float>(), a.numel(), b.numel());
        }
        """,
        "medium",
    ),
    "the end of the last tile": (
        """
        __global__ void walk(char* x, int count) { for (HERE at = 0; at + 8192 <= count; at += 8192) x[at] = 0; }
        void f(char* x, int count) { walk<<<1, 1>>>(x, count); }
        """,
        "medium",
    ),
    "a value from the previous trip": (
        """
        __global__ void shift(float* out, int rows, int cols) {
          HERE last = -1;
          for (int r = 0; r < rows; ++r) { if (last >= 0) out[last * cols] = 0; last = r; }
        }
        void f(float* out, int rows, int cols) { shift<<<1, 1>>>(out, rows, cols); }
        """,
        "high",
    ),
    "a count with a remainder": (
        """
        __global__ void tail(float* v, int64_t from) { v[from + threadIdx.x] = 0; }
        void f(at::Tensor t) {
          HERE n = t.numel();
          if (n / 4 * 4 < n) tail<<<1, 3>>>(t.data_ptr<float>(), n / 4 * 4);
        }
        """,
        "high",
    ),
    "a body that runs before its condition": (
        """
        __global__ void once(float* out, int cols) { HERE r = blockIdx.x; do out[r * cols] = 0; while (cols < 0); }
        void f(float* out, int rows, int cols) { once<<<rows, 1>>>(out, cols); }
        """,
        "high",
    ),
    **{
        name: (
            f"__global__ void k(float* out, int cols) {{ HERE row = blockIdx.x; {body} }}\n"
            "void f(float* out, int rows, int cols) { k<<<rows, 32>>>(out, cols); }",
            "high",
        )
        for name, body in {
            "an aligned offset": "out[(row * cols) & ~3] = 0;",
            "a wide shift": "out[row << 16] = 0;",
            "a large constant stride": "out[row * 67108864] = 0;",
            "a shuffled row": "out[__shfl_sync(~0u, row, 0) * cols] = 0;",
        }.items()
    },
}


@pytest.mark.parametrize(("code", "confidence"), FOUND.values(), ids=FOUND)
def test_the_fault_is_found_and_its_wide_twin_is_not(scan_files, code, confidence):
    assert {finding.confidence for finding in scan_files({"k.cu": code.replace("HERE", "int")})} == {confidence}
    assert scan_files({"k.cu": code.replace("HERE", "int64_t")}) == ()


def test_an_index_is_followed_into_a_helper_in_a_header(scan_files):
    kernel = "__global__ void fill(float* x, int cols) { int row = blockIdx.x; x[0] = get(x, row * cols); }\n"
    files = {"get.cuh": "__device__ float get(const float* in, int at) { return in[at]; }"}
    assert brief(scan_files({**files, "k.cu": '#include "get.cuh"\n' + kernel + LAUNCHER})) == [
        ("index-overflow", "high")
    ]


def test_the_first_extent_of_a_tensor_grows_whatever_it_is_called(scan_files):
    host = "void f(at::Tensor x) { int kh = x.size(0), kw = x.size(1); fill<<<kh, 32>>>(x.data_ptr<float>(), kw); }"
    assert brief(scan_files({"k.cu": ROWS + host})) == [("index-overflow", "high")]


def test_a_launch_that_is_refused_first_is_the_fault(scan_files):
    code = """
        __global__ void k(float* x) { x[blockIdx.y] = 0; }
        void f(float* x, int layers, int side) { int strips = layers * side; k<<<dim3(1, strips), 1>>>(x); }
    """
    assert brief(scan_files({"k.cu": code})) == [("grid-limit", "high")]


def test_a_constant_block_past_the_limit(scan_files):
    code = "__global__ void k(float* x) { x[0] = 0; }\nvoid f(float* x) { k<<<1, dim3(64, 64)>>>(x); }"
    assert brief(scan_files({"k.cu": code})) == [("grid-limit", "medium")]


def test_a_grid_inside_a_struct_belongs_to_the_caller_of_the_launch_helper(scan_files):
    header = """
        struct Shape { dim3 grid, block; };
        template <class K> void start(K kernel, const Shape& s, float* x) { kernel<<<s.grid, s.block>>>(x); }
    """
    code = """
        #include "start.cuh"
        __global__ void k(float* x) { x[blockIdx.y] = 0; }
        void f(float* x, int planes) { start(k, Shape{dim3(1, planes), dim3(64)}, x); }
    """
    assert ("k.cu", "grid-limit") in [(f.path, f.rule) for f in scan_files({"start.cuh": header, "k.cu": code})]


@pytest.mark.parametrize(("parameter", "found"), [("uint32_t", 0), ("int", 1)])
def test_a_round_trip_through_int_keeps_32_unsigned_bits(scan_files, parameter, found):
    code = f"""
        __global__ void k(int8_t* x, {parameter} stride) {{ x[uint64_t(blockIdx.x) * stride] = 1; }}
        void f(at::Tensor x) {{
          TORCH_CHECK(x.dim() == 3 && x.stride(0) <= 4294967295LL);
          int stride = x.stride(0);
          k<<<x.size(0), 1>>>(x.data_ptr<int8_t>(), stride);
        }}
    """
    assert len(scan_files({"k.cu": code})) == found


def test_a_helper_that_fills_in_a_kernels_grid_launches_nothing(scan_files):
    code = """
        template <class K> void shape(K kernel, int rows, dim3& grid, dim3& block, float* out, int unused) {
          block = dim3(32);
        }
        void f(float* out, int rows) { dim3 grid(rows), block; shape(fill, rows, grid, block, out, rows); }
    """
    assert [finding.doubt for finding in scan_files({"k.cu": ROWS + code}) if "taken to launch" in finding.doubt] == []


def test_every_caller_is_followed_of_a_launcher_that_defines_its_own_macro(scan_files):
    launcher = "void launch(float* x, int rows, int cols) {\n#define GO fill<<<rows, 32>>>(x, cols)\n  GO;\n}\n"
    calls = [f"void call{n}(float* x, int r, int c) {{ if (r < 99 && c < 99) launch(x, r, c); }}" for n in range(4)]
    host = "\n".join(
        ["void launch(float*, int, int);", *calls, "void last(float* x, int r, int c) { launch(x, r, c); }"]
    )
    assert [finding.entry for finding in scan_files({"k.cu": ROWS + launcher, "host.cpp": host})] == ["last"]


def test_an_example_gives_the_size_of_an_output_that_no_check_ties_to_the_input(scan_files):
    code = """
        __global__ void copy(const float* in, float* out, int cols) {
          int row = blockIdx.x;
          out[int64_t(row) * cols] = in[row * cols];
        }
        void f(at::Tensor x, at::Tensor out) {
          copy<<<x.size(0), 1>>>(x.data_ptr<float>(), out.data_ptr<float>(), x.size(1));
        }
    """
    [finding] = scan_files({"k.cu": code})
    assert finding.witness.lengths["out"] > finding.witness.limit
