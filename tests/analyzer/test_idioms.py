"""Ways of writing host code that once hid a fault or raised a false alarm."""

import pytest

import kscan

KERNEL = """
    template <typename index_t> __global__ void rows(float* out, index_t cols) {
      index_t row = blockIdx.x;
      out[row * cols] = 0;
    }
"""
LAUNCH = "rows<int><<<x.size(0), 1>>>(x.data_ptr<float>(), x.size(1));"

FAULTY = {
    "nested dispatch macros": f"""
        #define EITHER(c, NAME, ...) [&] {{ if (c) {{ constexpr bool NAME = true; return __VA_ARGS__(); }} \\
                                            else {{ constexpr bool NAME = false; return __VA_ARGS__(); }} }}()
        void f(at::Tensor x, bool a, bool b) {{
          EITHER(a, A, [&] {{ EITHER(b, B, [&] {{ if (!A && !B) {LAUNCH} }}); }});
        }}
    """,
    "a thousand branches": "void f(at::Tensor x, int mode) { "
    + " else ".join(f"if (mode == {n}) {{ other({n}); }}" for n in range(1000))
    + f" {LAUNCH} }}",
    "a chain of shape checks": f"""
        void f(at::Tensor x, at::Tensor y, at::Tensor z) {{
          TORCH_CHECK(y.sizes() == x.sizes());
          TORCH_CHECK(z.sizes() == at::IntArrayRef({{y.size(0), y.size(1)}}));
          if (z.size(1) % 128 == 0) {LAUNCH}
        }}
    """,
    "an error code": f"""
        void must(cudaError_t error) {{ if (error != cudaSuccess) exit(1); }}
        void f(at::Tensor x) {{ must(cudaGetLastError()); {LAUNCH} }}
    """,
    "a struct named by its typedef": """
        typedef struct { float* data; int height; int width; } Image;
        void f(Image* image) { rows<int><<<image->height, 1>>>(image->data, image->width); }
    """,
    "a vector built in a loop": f"""
        void f(at::Tensor x, int n) {{
          std::vector<at::Tensor> all;
          for (int i = 0; i < n; i++) all.push_back(x);
          TORCH_CHECK(all.size() == 4);
          {LAUNCH}
        }}
    """,
    "a check of the narrowed value": f"""
        void f(at::Tensor x) {{ int n = x.numel(); TORCH_CHECK(n < INT_MAX); {LAUNCH} }}
    """,
}

SAFE = {
    "a flag set through iterators": f"""
        void f(std::vector<at::Tensor> all) {{
          bool large = false;
          for (auto it = all.begin(); it != all.end(); it++) if (it->numel() >= INT_MAX) {{ large = true; break; }}
          at::Tensor x = all[0];
          if (!large) {LAUNCH}
        }}
    """,
    "a set of allowed sizes": f"""
        const std::unordered_set<int> widths = {{64, 128}};
        void f(at::Tensor x) {{ TORCH_CHECK(widths.count(x.size(1)) && x.size(0) < 65536); {LAUNCH} }}
    """,
    "a count built in a loop": f"""
        void f(at::Tensor x) {{
          int64_t count = 1;
          for (int d = 0; d < x.dim(); d++) count *= x.size(d);
          TORCH_CHECK(count < INT_MAX);
          {LAUNCH}
        }}
    """,
}


@pytest.mark.parametrize("name", FAULTY)
def test_the_fault_is_found_through(name, scan_files):
    findings = scan_files({"rows.cu": KERNEL + FAULTY[name]})
    assert [(f.line, f.confidence) for f in findings if f.rule == "index-overflow"] == [(4, "high")]


@pytest.mark.parametrize("name", SAFE)
def test_the_guard_is_seen_through(name, scan_files):
    assert scan_files({"rows.cu": KERNEL + SAFE[name]}) == ()


def test_a_qualifier_macro_takes_its_gpu_definition(scan_files):
    macros = "#ifdef HAS_GPU\n#define KERNEL __global__ void\n#else\n#define KERNEL void\n#endif\n"
    kernel = "KERNEL k(float* out, int cols) { out[int(blockIdx.x) * cols] = 0; }\n"
    launch = "void f(float* out, int rows, int cols) { k<<<rows, 1>>>(out, cols); }"
    (finding,) = scan_files({"k.cu": macros + kernel + launch})
    assert finding.confidence == "high"


def test_a_tensor_class_of_the_projects_own_has_a_shape(scan_files):
    own = """
        struct View {
          void* start; int64_t extents[8], count;
          int64_t numel() const { return count; }
          int64_t size(int axis) const { return extents[axis]; }
          void* data_ptr() const { return start; }
        };
        void f(const View& x) { %s rows<int><<<x.size(0), 1>>>((float*)x.data_ptr(), x.size(1)); }
    """
    assert [f.rule for f in scan_files({"rows.cu": KERNEL + own % ""})] == ["index-overflow"]
    assert scan_files({"rows.cu": KERNEL + own % "assert(x.numel() < INT_MAX);"}) == ()


def test_dispatch_macros_that_spell_out_a_million_launches_are_abridged(scan_files):
    levels = [f"#define L{n} " + f"if (pick()) {{ L{n - 1}; }} " * 10 for n in range(1, 7)]
    source = "\n".join([KERNEL, f"#define L0 {LAUNCH}", *levels, "void f(at::Tensor x) { L6 }"])
    assert [(f.rule, f.confidence) for f in scan_files({"rows.cu": source})] == [("index-overflow", "high")]


def test_sizes_flow_through_the_constructor_of_a_base_class(scan_files):
    (finding,) = scan_files({
        "tile.cu": """
            struct Extents { int rows, cols; __device__ Extents(int r, int c) : rows(r), cols(c) {} };
            struct Tile : Extents {
              __device__ Tile(int r, int c) : Extents(r, c) {}
              __device__ void clear(float* out) { out[int(blockIdx.x) * this->cols] = 0; }
            };
            __global__ void k(float* out, int rows, int cols) { Tile tile(rows, cols); tile.clear(out); }
            void f(float* out, int rows, int cols) { k<<<rows, 1>>>(out, rows, cols); }
        """
    })  # fmt: skip
    assert (finding.line, finding.confidence, set(finding.witness.values)) == (5, "high", {"rows", "cols"})


def test_every_kernel_handed_to_a_shared_launcher_is_reached(tmp_path):
    kernels = "".join(f"__global__ void k{n}(float* out) {{ work(out); }}\n" for n in range(40))
    (tmp_path / "kernels.cu").write_text(kernels)
    (tmp_path / "launch.cu").write_text(
        "".join(f"__global__ void k{n}(float* out);\n" for n in range(40))
        + "void f(at::Tensor x) { auto start = [&](auto kernel) {"
        + "TORCH_CHECK(x.dim() > 0);" * 50
        + "kernel<<<1, 1>>>(x.data_ptr<float>()); };"
        + "".join(f"start(k{n});" for n in range(40))
        + "}"
    )
    summary = kscan.scan(tmp_path, options=kscan.Options(cache=False)).summary
    assert (summary.kernels, summary.kernels_launched) == (40, 40)


def test_a_caller_of_a_namesake_in_another_namespace_is_no_caller(scan_files):
    checked = "namespace one { void run(at::Tensor x); void op(at::Tensor x) { assert(x.numel() < 9); run(x); } }"
    other = "namespace two { void run(at::Tensor x); void op(at::Tensor x) { run(x); } }"
    files = {"rows.cu": KERNEL + f"namespace one {{ void run(at::Tensor x) {{ {LAUNCH} }} }}"}
    assert scan_files(files | {"one.cpp": checked, "two.cpp": other}) == ()


def test_a_product_inside_a_macro_gets_advice_and_no_edit(scan_files):
    source = """
        #define START (row * cols)
        __global__ void k(float* out, int cols) { int row = blockIdx.x; out[START] = 0; }
        void f(float* out, int rows, int cols) { k<<<rows, 1>>>(out, cols); }
    """
    (finding,) = scan_files({"k.cu": source})
    assert finding.fix == ()
    assert "static_cast<int64_t>(row) * cols" in finding.help


def test_a_type_that_also_declares_a_pointer_is_not_widened(scan_files):
    source = """
        __global__ void k(int* out, int cols) { int row = blockIdx.x; int *p = out, start = row * cols; p[start] = 0; }
        void f(int* out, int rows, int cols) { k<<<rows, 1>>>(out, cols); }
    """
    (finding,) = scan_files({"k.cu": source})
    assert finding.fix == ()


def test_a_witness_that_the_first_search_overshoots(scan_files):
    code = """
        __global__ void first_of_each(const float* in, float* out, int64_t count) {
          int i = blockDim.x * blockIdx.x + threadIdx.x;
          if (i < count) out[0] += in[i];
        }
        void run(const at::Tensor& x, float* out) {
          first_of_each<<<x.numel() / x.size(-1), 1024>>>(x.data_ptr<float>(), out, x.numel());
        }
    """
    [finding] = scan_files({"k.cu": code})
    assert finding.confidence == "high"
    assert finding.smallest.bytes < 10**10
