import pytest

RUN = "void run(float* out, int rows, int cols, int last) { k<<<rows, 256>>>(out, cols, last); }\n"
OFFSET = "int row = blockIdx.x;\nint off = row * cols + threadIdx.x;\nout[off] = 1;\n"
COUNT = """
    #include <cstdint>
    __global__ void k(float* out, int64_t n) { for (int64_t i = threadIdx.x; i < n; i += blockDim.x) out[i] = 1; }
    void scale(float* data, int n);
    void run(float* out, int rows, int cols) {
      int n = rows * cols;
      k<<<1, 256>>>(out, n);
      USE
    }
"""


def kernel(body, before="#include <cstdint>\n"):
    return {"k.cu": f"{before}__global__ void k(float* out, int cols, int last) {{\n{body}\n}}\n{RUN}"}


@pytest.mark.parametrize(
    ("before", "use", "reason"),
    [
        ("__device__ void bump(int& v);\n", "bump(off);", "`off` is bound to a reference"),
        ("", "int* p = &off;", "`off` has its address taken"),
        ("", "decltype(off) other = 1;", "decides another type"),
        ("", 'asm("mov.b32 %0, %1;" : "=r"(row) : "r"(off));', "is an operand of `asm`"),
        ("", "#ifdef USE_ROCM\nstore(off);\n#endif", "where kscan cannot read it"),
        ("", "int at = off, small = 1; out[at] = 2; std::swap(small, last);", "`small` goes to `swap`"),
        ("", "int pair[2] = {off, 1};", "list of initializers"),
        ("", "cub::ThreadStore(off);", "`ThreadStore`, which is not in the tree"),
        ("__device__ void f(int); __device__ void f(long);\n", "f(off);", "overloads of `f`"),
        ("", "__shared__ int starts[256]; starts[threadIdx.x] = off;", "takes it in 32 bits"),
    ],
)
def test_a_use_that_a_wider_type_would_break_withholds_the_fix(fixed, before, use, reason):
    assert reason in fixed(kernel(OFFSET + use, before)).withheld


@pytest.mark.parametrize(
    ("use", "becomes"),
    [
        ('printf("%d", off);', 'printf("%d", static_cast<int>(off));'),
        ("out[min(off, last)] = 2;", "min(off, static_cast<int64_t>(last))"),
        ("out[0] = min(off % 7, last);", "min(static_cast<int>(off % 7), last)"),
        ("int half = off / 2; out[0] = min(half, last);", "int half = off / 2; out[0] = min(half, last);"),
        ("out[0] = (off * 2654435761u) >> 8;", "(static_cast<int>(off) * 2654435761u) >> 8"),
        ("if (off - 1 < blockDim.x) out[0] = 2;", "static_cast<uint64_t>(off - 1) < blockDim.x"),
        ("auto next = off + 1; int last_one = next; out[last_one] = 2;", "int64_t last_one = next"),
    ],
)
def test_other_uses_keep_their_meaning(fixed, use, becomes):
    code = fixed(kernel(OFFSET + use))["k.cu"]
    assert "int64_t off = static_cast<int64_t>(row) * cols" in code
    assert becomes in code


@pytest.mark.parametrize(
    ("body", "becomes"),
    [
        (
            "int up = (blockIdx.x - 1) * cols; if (up >= 0) out[up] = 1;",
            "(static_cast<int64_t>(blockIdx.x) - 1) * cols",
        ),
        ("out[blockIdx.x * cols + (threadIdx.x - 1)] = 1;", "(static_cast<int64_t>(threadIdx.x) - 1)"),
        ("unsigned up = (blockIdx.x - 1) * cols; if (up < last) out[0] = 1; out[up + cols] = 1;", "uint64_t up"),
    ],
)
def test_an_unsigned_number_below_zero_is_widened_from_its_start(fixed, body, becomes):
    assert becomes in fixed(kernel(body))["k.cu"]


def test_a_wrapped_number_that_a_wide_variable_compares_is_left(fixed):
    body = "size_t at = (blockIdx.x - 1) * cols; if (at + threadIdx.x < last) out[0] = 1; out[at] = 1;"
    assert "wrapping below zero" in fixed(kernel(body)).withheld


def test_a_hash_is_left_to_wrap(fixed):
    assert "meant to wrap" in fixed(kernel("out[blockIdx.x * cols % last] = 1;")).withheld


def test_a_template_that_also_serves_floats_is_not_retyped(fixed):
    helper = "template <class T> __device__ T smaller(T a, T b) { return a < b ? a : b; }\n"
    code = fixed(kernel(OFFSET + "out[smaller(off, last)] = smaller(out[0], 1.5f);", helper))["k.cu"]
    assert helper in code
    assert "smaller(off, static_cast<int64_t>(last))" in code


def test_std_max_gets_its_type_written(fixed):
    assert "std::max<int64_t>(n, 1)" in fixed({"k.cu": COUNT.replace("USE", "out[std::max(n, 1)] = 0;")})["k.cu"]


def test_a_value_that_a_library_would_narrow_again_is_not_widened(fixed):
    assert "not defined in the tree" in fixed({"k.cu": COUNT.replace("USE", "scale(out, n);")}).withheld


@pytest.mark.parametrize(
    ("head", "launch", "reason"),
    [
        ('extern "C" ', "k<<<1, 256>>>(x, n);", "is exported"),
        ("", "k<<<1, 256>>>(x, n); void (*p)(float*, int) = k;", "through a pointer"),
        ("", "k<<<1, 256>>>(x, n); int m = 1; void* a[] = {&x, &m}; cudaLaunchKernel((void*)k, 1, 1, a);", "packed"),
    ],
)
def test_a_signature_whose_other_side_is_not_seen_stays(fixed, head, launch, reason):
    source = f"""
        {head}__global__ void k(float* x, int n) {{ for (long i = threadIdx.x; i < n; i += blockDim.x) x[i] = 1; }}
        void run(at::Tensor t) {{ float* x = t.data_ptr<float>(); int64_t n = t.numel(); {launch} }}
    """
    assert reason in fixed({"k.cu": source}).withheld


def test_an_override_keeps_its_result(fixed):
    shapes = """
        struct B { virtual int count() const { return 0; } };
        struct D : B { int rows, cols; int count() const override { return rows * cols; } };
    """
    run = "void go(float* out, int r, int c) { D d; d.rows = r; d.cols = c; k<<<1, 256>>>(out, d.count()); }"
    assert "virtual" in fixed({"k.cu": COUNT.partition("void scale")[0] + shapes + run}).withheld


def test_a_parameter_is_widened_with_its_declarations(fixed):
    project = fixed(
        {
            "fill.h": "#pragma once\ntemplate <class T> void fill(T* x, int n);\n",
            "fill.cu": """
                #include "fill.h"
                template <class T> __global__ void k(T* x, int64_t n) { if (threadIdx.x < n) x[n - 1] = 1; }
                template <class T> void fill(T* x, int n) { k<<<1, 1>>>(x, n); }
                template void fill<float>(float*, int);
            """,
            "op.cpp": '#include "fill.h"\nvoid op(at::Tensor x) { fill(x.data_ptr<float>(), x.numel()); }\n',
        }
    )
    assert project["fill.h"] == "#pragma once\n\n#include <stdint.h>\ntemplate <class T> void fill(T* x, int64_t n);\n"
    assert "void fill(T* x, int64_t n) {" in project["fill.cu"]
    assert "fill<float>(float*, int64_t);" in project["fill.cu"]
    assert not project.scan().findings


STRIDES = {
    "params.h": "#include <cstdint>\nstruct Params { using index_t = uint32_t; index_t a, b; float* x; };\n",
    "k.cu": """
        #include "params.h"
        __global__ void k(Params p) { p.x[blockIdx.x * p.a + threadIdx.x * p.b] = 1; }
        void run(at::Tensor x) {
          Params p;
          p.a = x.stride(0), p.b = x.stride(1), p.x = x.data_ptr<float>();
          k<<<x.size(0), 32>>>(p);
        }
    """,
}


def test_one_typedef_cures_all_that_it_declares(fixed):
    project = fixed(STRIDES)
    assert {edit.path for finding in project.before for edit in finding.fix} == {"params.h"}
    assert "using index_t = uint64_t;" in project["params.h"]
    assert not project.scan().findings


COUNTED = """
    struct Params { using index_t = int; index_t n; float* x; MORE };
    __global__ void k(Params p) { for (long i = threadIdx.x; i < p.n; i += blockDim.x) p.x[i] = 1; }
    void run(at::Tensor x) {
      Params p;
      p.n = x.numel();
      k<<<1, 32>>>(p);
    }
"""


def test_a_typedef_that_is_also_the_type_of_data_stays(fixed):
    assert "using index_t = int; int64_t n;" in fixed({"k.cu": COUNTED.replace("MORE", "index_t* table;")})["k.cu"]


def test_a_struct_that_memory_is_laid_out_as_stays(fixed):
    source = COUNTED.replace("MORE", "") + "Params* at(char* memory) { return (Params*)memory; }"
    assert "laid out as `Params`" in fixed({"k.cu": source}).withheld


def test_a_value_is_followed_through_a_wrapper_that_forwards_it(fixed):
    source = """
        template <class K, class... A> void go(K kernel, int blocks, A... a) { kernel<<<blocks, 32>>>(a...); }
        __global__ void k(float* x, int n) { for (long i = threadIdx.x; i < n; i += blockDim.x) x[i] = 1; }
        void run(at::Tensor x) {
          int n = x.numel();
          go(k, 1, x.data_ptr<float>(), n);
        }
    """
    assert "void k(float* x, int64_t n)" in fixed({"k.cu": source})["k.cu"]


def test_two_fixes_never_each_cast_one_argument_of_a_call(fixed):
    body = "int row = blockIdx.x;\nint a = row * cols;\nint b = row * last;\nout[a] = out[b];\nout[min(a, b)] = 1;"
    project = fixed(kernel(body))
    claims = [[edit for edit in finding.fix if edit.line == 7] for finding in project.before]
    assert len(claims) == 2
    assert len({(edit.column, edit.end_column) for listed in claims for edit in listed}) == 1


def test_a_loop_macro_is_widened_for_all_its_users(fixed):
    each = (
        "#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)"
    )
    project = fixed(
        {
            "loop.h": f"#include <cstdint>\n{each}\n",
            "k.cu": """
                #include "loop.h"
                __global__ void k(float* out, int64_t n) { EACH(index, n) out[index] = 1; }
                void run(at::Tensor x) { k<<<4096, 512>>>(x.data_ptr<float>(), x.numel()); }
            """,
            "other.cu": '#include "loop.h"\n__device__ void f(int* out) { EACH(j, 9) out[j] = min(j, 3); }\n',
        }
    )
    assert "for (int64_t i = static_cast<int64_t>(blockIdx.x) * blockDim.x" in project["loop.h"]
    assert "min(static_cast<int>(j), 3)" in project["other.cu"]


@pytest.mark.parametrize(
    ("before", "becomes"),
    [
        ("long long twice(int n) { return (long long) n * 2; }\n", "long long off = (long long) row * cols"),
        ("int64_t twice(int n) { return int64_t(n) * 2; }\n", "int64_t off = int64_t(row) * cols"),
        ("// Fills.\n\n", "// Fills.\n\n#include <cstdint>\n\n__global__"),
        ('#include "own.h"\n#include <vector>\n', "#include <cstdint>\n#include <vector>"),
    ],
)
def test_the_edit_is_in_the_style_of_its_file(fixed, before, becomes):
    assert becomes in fixed(kernel(OFFSET, before))["k.cu"]


def test_a_cast_that_narrowed_a_size_is_dropped(fixed):
    run = "void go(at::Tensor x) { k<<<1, 256>>>(x.data_ptr<float>(), static_cast<int>(x.numel())); }"
    assert "(x.data_ptr<float>(), x.numel());" in fixed({"k.cu": COUNT.partition("void scale")[0] + run})["k.cu"]


def test_the_counter_is_widened_with_its_bound(fixed):
    source = """
        __global__ void k(float* out, int rows, int cols) {
          float sum = 0;
          for (int i = threadIdx.x; i < rows * cols; i += blockDim.x) sum += 1;
          out[0] = sum;
        }
        void run(float* out, int rows, int cols) { k<<<1, 256>>>(out, rows, cols); }
    """
    assert "for (int64_t i = threadIdx.x; i < static_cast<int64_t>(rows) * cols" in fixed({"k.cu": source})["k.cu"]


def test_a_specialization_changes_with_its_template(fixed):
    source = """
        template <class T> __device__ T load(const T* in, int at) { return in[at]; }
        template <> __device__ double load(const double* in, int at) { return in[at] + 1; }
        __global__ void k(float* out, int cols) { int row = blockIdx.x; out[0] = load(out, row * cols); }
        void run(float* out, int rows, int cols) { k<<<rows, 1>>>(out, cols); }
    """
    assert fixed({"k.cu": source})["k.cu"].count("int64_t at") == 2


def test_a_bounds_test_still_catches_a_stride_that_steps_backward(fixed):
    source = """
        __global__ void k(float* out, int pitch, unsigned n) {
          int row = blockIdx.x;
          int at = row * pitch;
          if (at < n) out[at] = 1;
          out[at + 8] = 2;
        }
        void run(float* out, int rows, int pitch, unsigned n) { k<<<rows, 1>>>(out, pitch, n); }
    """
    assert "if (static_cast<uint64_t>(at) < n)" in fixed({"k.cu": source})["k.cu"]


def test_an_unsigned_size_or_constant_is_not_widened_for_its_sign(fixed):
    source = """
        template <class Traits> __global__ void k(float* out, unsigned cols) {
          constexpr unsigned STEP = Traits::WARPS * 32;
          int row = blockIdx.x;
          unsigned at = row * cols + STEP;
          out[at] = threadIdx.x % cols + STEP / 2;
        }
        template <class Traits> void run(float* out, int rows, int cols, int pad) {
          k<Traits><<<rows, 32>>>(out, cols + pad);
        }
    """
    code = fixed({"k.cu": source})["k.cu"]
    assert "uint64_t at = static_cast<int64_t>(row) * cols + STEP" in code
    assert code.count("int64_t") == 2


@pytest.mark.parametrize(
    ("loop", "is_cast"),
    [("int i = 0; i < 4; ++i", False), ("int i = 0; i < last; ++i", True), ("int i = last; i < 4; ++i", True)],
)
def test_a_product_that_is_plainly_small_gets_no_cast(fixed, loop, is_cast):
    body = f"{OFFSET}for ({loop}) {{ int at = off + i * blockDim.x; out[at] = 1; }}"
    assert ("static_cast<int64_t>(i) *" in fixed(kernel(body))["k.cu"]) == is_cast


def test_a_product_in_a_check_is_not_taken_for_a_hash(fixed):
    use = "dim3 tile(4); TORCH_CHECK(n * tile.x < (1 << 30));"
    assert "(n * tile.x) < (1 << 30)" in fixed({"k.cu": COUNT.replace("USE", use)})["k.cu"]


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        ("int64_t at = (blockIdx.x - 1) * cols; at %= 16; out[at] = 1;", "= (blockIdx.x - 1) * cols"),
        ("size_t at = ((int64_t)blockIdx.x - 1) * cols; at /= 2; int half = at; out[half + 8] = 1;", "int half"),
        ("size_t at = ((int64_t)blockIdx.x - 1) * cols; int half = at >> 1; out[half + 8] = 1;", "int half"),
    ],
)
def test_a_wide_number_that_is_divided_after_it_wrapped_keeps_its_value(fixed, body, kept):
    assert kept in fixed(kernel(body))["k.cu"]


def test_an_unsigned_offset_that_is_divided_into_vectors_is_no_hash(fixed):
    source = """
        __global__ void k(float4* x, int cols) { int first = blockIdx.x * cols; x[first / 4] = float4{}; }
        void run(float4* x, unsigned rows, int cols) { k<<<rows, 1>>>(x, cols); }
    """
    assert "int64_t first = static_cast<int64_t>(blockIdx.x) * cols" in fixed({"k.cu": source})["k.cu"]


PLAIN_HELPER = {
    "buffer.h": "#include <cstdint>\nstruct Buffer { size_t n; float* data; int size() const { return n; } };\n",
    "k.cu": """
        #include "buffer.h"
        __global__ void clear(float* x, int64_t n) { for (int64_t i = threadIdx.x; i < n; i += 256) x[i] = 0; }
        void launch(Buffer buffer) {
          clear<<<1, 256>>>(buffer.data, buffer.size());
        }
    """,
}


def test_a_plain_headers_narrow_result_is_reported_at_its_call_and_widened_where_it_lies(fixed):
    project = fixed(PLAIN_HELPER)
    assert [(f.path, f.line, f.rule) for f in project.before] == [("k.cu", 4, "size-narrowing")]
    assert "int64_t size() const" in project["buffer.h"]
    assert not project.scan().findings


def test_no_guard_checks_a_result_that_is_already_cut_short(fixed):
    assert "before a check could see it" in fixed(PLAIN_HELPER, fix_with="guard").withheld
