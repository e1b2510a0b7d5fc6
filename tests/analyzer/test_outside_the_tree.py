"""Launch wrappers, tensor classes and helpers whose definitions are not in the tree."""

import pytest

ROWS = """
    __global__ void scale(float* out, int cols) {
      int row = blockIdx.x;
      out[row * cols + threadIdx.x] *= 2;
    }
"""


def brief(findings):
    return [(finding.rule, finding.confidence) for finding in findings]


@pytest.mark.parametrize(
    "call",
    [
        "queue.enqueue(scale, rows, 256, out, cols)",
        "launch_on(stream, scale, dim3(rows), dim3(256), 0, out, cols)",
        "submit(dim3(rows), dim3(256), stream, scale, out, cols)",
    ],
)
def test_a_call_that_gets_a_kernel_and_a_grid_launches_it(scan_files, call):
    host = f"void run(Queue& queue, Stream stream, float* out, int rows, int cols) {{ {call}; }}"
    [finding] = scan_files({"k.cu": ROWS + host})
    assert "is taken to launch" in finding.doubt
    assert set(finding.witness.values) == {"rows", "cols"}
    guarded = host.replace("{ ", "{ assert(int64_t(rows) * cols < INT_MAX / 2); ", 1)
    assert scan_files({"k.cu": ROWS + guarded}) == ()


def test_a_query_about_a_kernel_is_no_launch(scan_files):
    host = "void tune(int* blocks, int threads) { occupancy_of(blocks, scale, threads, 0); }"
    [finding] = scan_files({"k.cu": ROWS + host})
    assert finding.doubt == "the launch is not in the tree"


@pytest.mark.parametrize(("grid", "expected"), [("1, rows", [("grid-limit", "medium")]), ("rows, 1", [])])
def test_a_grid_that_goes_to_another_library_has_limits(scan_files, grid, expected):
    host = f"void run(float* out, int rows) {{ dim3 grid({grid}), block(32); blur_rows(grid, block, out); }}"
    assert brief(scan_files({"k.cu": host})) == expected


@pytest.mark.parametrize(
    ("rows", "found"),
    [("m.num_rows()", True), ("m.getSize(0)", True), ("DivUp(m.rows(), 4)", True), ("m.num_threads()", False)],
)
def test_an_accessor_that_is_named_for_a_size_gives_one(scan_files, rows, found):
    code = f"""
        __global__ void clear(float* out) {{ out[blockIdx.y] = 0; }}
        void run(float* out) {{ auto m = current_matrix(); clear<<<dim3(1, {rows}), 1>>>(out); }}
    """
    assert brief(scan_files({"k.cu": code})) == [("grid-limit", "medium")] * found


def test_an_unknown_value_that_sizes_a_grid_is_a_size(scan_files):
    host = """
        void launch(float* out, int rows, int cols) { scale<<<rows, 256>>>(out, cols); }
        void run(float* out) { launch(out, first_setting(), second_setting()); }
    """
    [finding] = scan_files({"k.cu": ROWS + host})
    assert (finding.confidence, finding.entry) == ("medium", "run")


@pytest.mark.parametrize(
    "statement",
    [
        "rmm::device_uvector<float> scratch(SIZE, stream);",
        "auto strides = make_stride(1, SIZE);",
        "if (SIZE * sizeof(float) > budget) split(stream);",
    ],
)
def test_a_product_on_the_host_that_sizes_or_steers_device_work(scan_files, statement):
    code = f"void plan(int rows, int cols, size_t budget, cudaStream_t stream) {{ {statement} }}"
    assert [f.rule for f in scan_files({"k.cu": code.replace("SIZE", "rows * cols")})] == ["index-overflow"]
    assert scan_files({"k.cu": code.replace("SIZE", "size_t(rows) * cols")}) == ()


def test_an_axis_of_a_size_list_implies_the_rank(scan_files):
    host = "void run(const at::Tensor& x) { scale<<<x.sizes()[2], 256>>>(x.data_ptr<float>(), x.sizes()[3]); }"
    [finding] = scan_files({"k.cu": ROWS + host})
    assert finding.confidence == "high"
    assert len(finding.smallest.shapes["x"]) == 4


def test_a_dispatch_stub_is_followed_when_it_is_passed_on(scan_files):
    device = """
        void scale_cuda(const at::Tensor& x) { scale<<<x.size(0), 256>>>(x.data_ptr<float>(), x.size(1)); }
        REGISTER_DISPATCH(scale_stub, &scale_cuda);
    """
    host = """
        template <class Stub> void apply(const at::Tensor& x, Stub& stub) { CHECKS; stub(x.device().type(), x); }
        void scale_op(const at::Tensor& x) { apply(x, scale_stub); }
    """
    [finding] = scan_files({"k.cu": ROWS + device, "op.cpp": host.replace("CHECKS", "")})
    assert (finding.confidence, finding.entry) == ("high", "scale_op")
    assert scan_files({"op.cpp": host.replace("CHECKS", "TORCH_CHECK(x.numel() < INT_MAX / 2)")}) == ()


def test_a_launch_in_a_shared_wrapper_is_reported_at_its_caller(scan_files):
    header = """
        template <class Kernel, class... Args>
        void start(Kernel kernel, dim3 grid, dim3 block, Args... args) { kernel<<<grid, block>>>(args...); }
    """
    code = """
        #include "start.cuh"
        __global__ void clear(float* out) { out[blockIdx.y] = 0; }
        void run(float* out, int rows) {
          dim3 grid(static_cast<unsigned>(1), static_cast<unsigned>(rows));
          start(clear, grid, dim3(1), out);
        }
    """
    [finding] = scan_files({"start.cuh": header, "k.cu": code})
    assert (finding.path, finding.line, finding.rule, finding.confidence) == ("k.cu", 6, "grid-limit", "high")


@pytest.mark.parametrize(("grid", "found"), [("1, 1, rows", True), ("rows, 1, 1", False)])
def test_a_grid_that_is_returned_to_a_library(scan_files, grid, found):
    code = f"dim3 get_grid_shape(int rows) {{ return dim3({grid}); }}"
    assert brief(scan_files({"k.cu": code})) == [("grid-limit", "medium")] * found


@pytest.mark.parametrize("check", ["CHECK_LT(rows, 1000) << 'x'", "CUDF_EXPECTS(rows < 1000, 0)"])
def test_a_check_from_another_library_is_a_guard(scan_files, check):
    code = "__global__ void nothing() {} void run(int rows) { CHECK; nothing<<<dim3(1, rows), 1>>>(); }"
    assert brief(scan_files({"k.cu": code.replace("CHECK", "")})) == [("grid-limit", "high")]
    assert scan_files({"k.cu": code.replace("CHECK", check)}) == ()


def test_a_pointer_to_a_modelled_type_of_unknown_origin(scan_files):
    code = (
        "void run(cudaStream_t stream) { std::tuple<int, int>* pair = find(); int rows = pair->rows; use(rows * 2); }"
    )
    assert scan_files({"k.cu": code + "__global__ void nothing() {}"}) == ()


@pytest.mark.parametrize(("most", "found"), [(128, True), (64, False)])
def test_a_block_is_at_most_64_deep(scan_files, most, found):
    code = f"__global__ void nothing() {{}} void run(int n) {{ nothing<<<1, dim3(1, 1, min(n, {most}))>>>(); }}"
    assert ["block.z" in finding.message for finding in scan_files({"k.cu": code})] == [True] * found


def test_sizes_that_travel_in_a_vector(scan_files):
    code = """
        __global__ void nothing() {}
        void run(int rows, int cols) {
          int2 shape = make_int2(cols, min(rows, MOST));
          nothing<<<dim3(1, shape.y), 1>>>();
        }
    """
    assert brief(scan_files({"k.cu": code.replace("MOST", "100000")})) == [("grid-limit", "high")]
    assert scan_files({"k.cu": code.replace("MOST", "1000")}) == ()


@pytest.mark.parametrize(
    "row",
    [
        "cg::this_thread_block().group_index().x",
        "cg::this_grid().block_index().x",
        "cg::this_grid().thread_rank() / 256",
    ],
)
def test_cooperative_groups_give_a_position_in_the_grid(scan_files, row):
    source = f"""
        namespace cg = cooperative_groups;
        __global__ void fill(float* out, int cols) {{
          int row = {row};
          out[row * cols] = 0;
        }}
        void run(float* out, int rows, int cols) {{ fill<<<rows, 256>>>(out, cols); }}
    """
    assert brief(scan_files({"k.cu": source})) == [("index-overflow", "high")]
    assert scan_files({"k.cu": source.replace("row * cols", "size_t(row) * cols")}) == ()


def test_a_rank_within_the_block_is_small(scan_files):
    source = """
        __global__ void fill(float* out) { out[cooperative_groups::this_thread_block().thread_rank() * 4096] = 0; }
        void run(float* out, int rows) { fill<<<rows, 256>>>(out); }
    """
    assert scan_files({"k.cu": source}, "low") == ()


@pytest.mark.parametrize(("name", "faults"), [("int32", 1), ("rocblas_int", 1), ("cl_uint", 1), ("int64", 0)])
def test_integer_names_of_common_libraries_are_known(scan_files, name, faults):
    host = "void run(float* out, int rows, int cols) { scale<<<rows, 256>>>(out, cols); }"
    assert len(scan_files({"k.cu": ROWS.replace("int ", f"{name} ") + host})) == faults


def test_an_extent_can_be_asked_of_shape(scan_files):
    host = "void run(at::Tensor x) { scale<<<x.shape(0), 256>>>(x.data_ptr<float>(), x.shape(1)); }"
    assert brief(scan_files({"k.cu": ROWS + host})) == [("index-overflow", "high")]


def test_whatever_has_numel_is_a_tensor(scan_files):
    source = """
        __global__ void clear(float* out, int count) {
          for (long i = threadIdx.x; i < count; i += blockDim.x) out[i] = 0;
        }
        void run(const Blob* blob, float* out) { clear<<<1, 256>>>(out, blob->numel()); }
    """
    assert [finding.rule for finding in scan_files({"k.cu": source})] == ["size-narrowing"]


@pytest.mark.parametrize(
    "loop",
    [
        "for_each(policy, thrust::make_counting_iterator(0), thrust::make_counting_iterator(rows), BODY)",
        "for_each_n(policy, thrust::counting_iterator<int>(0), rows, BODY)",
        "transform(thrust::make_counting_iterator<int>(0), thrust::make_counting_iterator<int>(rows), sums, BODY)",
    ],
)
def test_a_device_lambda_gets_each_number_of_a_counting_iterator(scan_files, loop):
    loop = loop.replace("BODY", "[=] __device__(auto row) { return out[row * cols] = 0; }")
    host = f"void clear(float* out, float* sums, int rows, int cols) {{ GUARD thrust::{loop}; }}"
    [finding] = scan_files({"k.cu": host.replace("GUARD", "")})
    assert (finding.rule, set(finding.witness.values)) == ("index-overflow", {"rows", "cols"})
    assert scan_files({"k.cu": host.replace("GUARD", "assert(int64_t(rows) * cols < INT_MAX);")}) == ()


def test_a_stride_type_from_outside_the_tree_holds_a_layout(scan_files):
    host = "Arguments describe(float* a, int rows, int cols) { return Arguments{a, StrideA{cols, 1, rows * cols}}; }"
    assert brief(scan_files({"k.cu": host})) == [("index-overflow", "medium")]


TENSOR_CLASS = """
    struct Array {
      const std::vector<size_t>& size() const;
      size_t size(int axis) const;
      size_t numel() const;
      float* data() const;
      std::vector<size_t> shape;
    };
"""


@pytest.mark.parametrize(
    ("check", "expected"),
    [("a.size(0) > 99 || a.size(1) > 99", []), ("b.size(0) > 99 || b.size(1) > 99", [("index-overflow", "medium")])],
)
def test_each_object_has_its_own_sizes_though_their_accessor_is_only_declared(scan_files, check, expected):
    host = f"void f(Array a, Array b) {{ if ({check}) return; scale<<<a.size(0), 1>>>(a.data(), a.size(1)); }}"
    assert brief(scan_files({"k.cu": TENSOR_CLASS + ROWS + host})) == expected


def test_a_method_with_a_common_name_is_found_in_the_file_that_is_named_after_its_header(scan_files):
    host = "void f(Array a) { scale<<<a.size(0), 1>>>(a.data(), a.size(1)); }"
    files = {
        "array.h": TENSOR_CLASS,
        "array.cpp": '#include "array.h"\nsize_t Array::size(int axis) const { return shape[axis]; }',
        "k.cu": '#include "array.h"\n' + ROWS + host,
        **{f"other{number}.cpp": "int size;" for number in range(200)},
    }
    [finding] = scan_files(files)
    assert (finding.confidence, set(finding.witness.values)) == ("high", {"a.size(0)", "a.size(1)"})
