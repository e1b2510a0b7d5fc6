"""Each model against what its library does: a faulty use beside the nearest one that is right."""

import pytest

import kscan

FILL = "__global__ void fill(float* out, int64_t n) { for (int64_t i = threadIdx.x; i < n; i += 256) out[i] = 0; }\n"
SMALL = "TORCH_CHECK(x.dim() == 2 && x.size(0) <= 100000 && x.size(1) <= 100000);"


def rules(findings):
    return [finding.rule for finding in findings]


def brief(findings):
    return [(finding.rule, finding.confidence) for finding in findings]


def with_count(statements):
    """A launcher whose statements leave a count in `n`."""
    return {"k.cu": FILL + f"void run(at::Tensor x) {{ {statements} fill<<<1, 256>>>(x.data_ptr<float>(), n); }}"}


@pytest.mark.parametrize(
    ("arguments", "narrows"),
    [
        ("s.begin(), s.end(), 1, std::multiplies<int64_t>()", True),
        ("s.begin(), s.end(), 1, std::multiplies<>{}", True),
        ("s.begin(), s.end(), 1LL, std::multiplies<int>()", True),
        ("s.begin(), s.end(), 1, [](int64_t a, int64_t b) { return a * b; }", True),
        ("s.begin(), s.end(), 1LL, std::multiplies<int64_t>()", False),
        ("s.begin(), s.end(), 1LL, [](auto a, auto b) { return a * b; }", False),
        ("s.begin() + 1, s.end(), 1, std::multiplies<int>()", False),
        ("s.begin(), s.end(), 0", False),
    ],
)
@pytest.mark.parametrize("sizes", ["x.sizes()", "x.sizes().vec()"])
def test_accumulate_works_in_the_type_of_its_initial_value(scan_files, sizes, arguments, narrows):
    found = scan_files(with_count(f"{SMALL} auto s = {sizes}; int64_t n = std::accumulate({arguments});"))
    assert rules(found) == ["size-narrowing"] * narrows


def test_widening_the_result_of_accumulate_is_not_offered_as_a_fix(scan_files):
    statements = "auto s = x.sizes(); int n = std::accumulate(s.begin(), s.end(), 1, std::multiplies<>());"
    [finding] = scan_files(with_count(statements))
    assert finding.fix == ()


@pytest.mark.parametrize(
    ("statements", "rule"),
    [
        ("std::vector<T> d(x.sizes().begin(), x.sizes().end()); int64_t n = d[0] * d[1];", "index-overflow"),
        ("std::vector<T> d(2, x.size(0)); int64_t n = d[0] * d[1];", "index-overflow"),
        ("std::vector<T> d{x.size(0), x.size(1)}; int64_t n = d[0] * d[1];", "index-overflow"),
        ("std::array<T, 2> d; d.at(1) = x.numel(); int64_t n = d.back();", "size-narrowing"),
        ("T d[6]; std::copy(x.sizes().begin(), x.sizes().end(), d); int64_t n = d[0] * d[1];", "index-overflow"),
        ("std::pair<T, T> d(x.size(0), x.size(1)); int64_t n = d.first * d.second;", "index-overflow"),
        ("std::vector<Box> d; d.push_back({x.size(0), x.size(1)}); int64_t n = d[0].a * d[0].b;", "index-overflow"),
        ("std::vector<Box> d; d.emplace_back(x.size(0), x.size(1)); int64_t n = d[0].a * d[0].b;", "index-overflow"),
        ("Box d[] = {{1, 1}, {x.size(0), x.size(1)}}; int64_t n = d[1].a * d[1].b;", "index-overflow"),
        ("std::common_type_t<T, int> c = x.numel(); int64_t n = c;", "size-narrowing"),
        ("int64_t n = gsl::narrow_cast<T>(x.numel());", "size-narrowing"),
    ],
)
def test_a_size_takes_the_type_of_its_container(scan_files, statements, rule):
    for type_, expected in (("int", [rule]), ("int64_t", [])):
        declarations = f"using T = {type_}; struct Box {{ T a, b; }};"
        assert rules(scan_files(with_count(f"{SMALL} {declarations} {statements}"))) == expected


@pytest.mark.parametrize(
    ("count", "fits"),
    [
        ("x.squeeze(0).size(0) * x.size(0)", False),  # the axis stays
        ("x.permute({1, 0}).size(1)", True),
        ("x.expand({2, -1, -1}).size(2) * x.size(0)", False),
        ("at::arange(0, x.numel()).size(0)", False),
        ("at::arange(0, x.numel(), 8).size(0)", True),
        ("c10::numelements_from_dim(0, x.sizes())", False),
        ("c10::numelements_from_dim(1, x.sizes())", True),
        ("c10::sum_integers(x.sizes())", True),
    ],
)
def test_views_and_helpers_have_torchs_sizes(scan_files, count, fits):
    assert rules(scan_files(with_count(f"{SMALL} int n = {count};"))) == ["size-narrowing"] * (not fits)


@pytest.mark.parametrize(
    ("count", "fits"),
    [
        ("x.shape().Product()", False),
        ("x.shape().dims()", True),
        ("x.dim_size(x.dims() - 1)", True),
        ("x.dim_size(x.dims() - 1) * x.dim_size(x.dims() - 2)", False),
        ("x.Shape().Slice(0, 2).Size()", False),
        ("x.Shape().Slice(1).Size()", True),
        ("x.Shape().Slice(1, 1).Size() * x.size(0)", True),
    ],
)
def test_a_shape_counts_its_elements_and_its_axes(scan_files, count, fits):
    assert rules(scan_files(with_count(f"{SMALL} int n = {count};"))) == ["size-narrowing"] * (not fits)


@pytest.mark.parametrize(
    ("function", "overflows"), [("max", True), ("umax", True), ("llmax", False), ("ullmax", False)]
)
def test_a_typed_maximum_converts_its_arguments(scan_files, function, overflows):
    source = f"""
        __global__ void k(float* out, int cols) {{ int row = blockIdx.x; out[{function}(row, 1) * cols] = 0; }}
        void run(float* out, int rows, int cols) {{ k<<<rows, 1>>>(out, cols); }}
    """
    assert rules(scan_files({"k.cu": source})) == ["index-overflow"] * overflows


@pytest.mark.parametrize("call", ["cuMemsetD32(p, 0, N)", "cuMemcpyDtoD(p, q, N)", "hipMemcpyPeer(p, 0, q, 1, N)"])
def test_a_length_of_device_memory(scan_files, call):
    source = f"void run(CUdeviceptr p, CUdeviceptr q, T rows, T cols) {{ {call.replace('N', 'rows * cols')}; }}"
    assert rules(scan_files({"k.cu": source.replace("T ", "int ")})) == ["index-overflow"]
    assert scan_files({"k.cu": source.replace("T ", "size_t ")}) == ()


@pytest.mark.parametrize(
    ("kernel", "body"),
    [
        ("RAFT_KERNEL", "int i = blockIdx.x; out[i * cols] = 0;"),
        ("CUDF_KERNEL void", "int i = blockIdx.x; out[i * cols] = 0;"),
        ("__global__ void", "GPU_1D_KERNEL_LOOP(i, rows) out[i * cols] = 0;"),
    ],
)
def test_a_frameworks_macros_are_known_without_its_headers(scan_files, kernel, body):
    source = f"""
        {kernel} k(float* out, int rows, int cols) {{ {body} }}
        void run(float* out, int rows, int cols) {{ k<<<rows, 1>>>(out, rows, cols); }}
    """
    assert ("index-overflow", "high") in brief(scan_files({"k.cu": source}))


@pytest.mark.parametrize(
    ("check", "safe"),
    [
        ("CUDA_KERNEL_ASSERT(f < 1000)", True),
        ("CUDA_KERNEL_ASSERT2(f < 1000)", False),
        ("CUDA_KERNEL_ASSERT_VERBOSE(f < 1000, f)", True),
        ('TVM_FFI_ICHECK(f < 1000) << "too large"', True),
        ('if (f >= 1000) TVM_FFI_THROW(ValueError) << "too large"', True),
        ("OP_REQUIRES_ASYNC(context, f < 1000, status, done)", True),
    ],
)
def test_a_proof_rests_only_on_checks_that_a_release_build_keeps(tmp_path, check, safe):
    (tmp_path / "k.cu").write_text(f"""
        __global__ void k(float* out, unsigned f) {{ out[f * 1000] = 0; }}
        void run(float* out, unsigned f) {{ {check}; k<<<1, 1>>>(out, f); }}
    """)
    result = kscan.scan([tmp_path], options=kscan.Options(cache=False, audit=True))
    [site] = [site for site in result.sites if site.function == "k"]
    assert (site.outcome == "safe") == safe


@pytest.mark.parametrize(("name", "overflows"), [("k.cu", False), ("k.hip", True)])
def test_a_rank_in_the_grid_has_32_bits_under_hip(scan_files, name, overflows):
    source = """
        __global__ void k(float* out, int cols) { out[cooperative_groups::this_grid().thread_rank() * cols] = 0; }
        void run(float* out, int blocks, int cols) { if (blocks < 100000) k<<<blocks, 256>>>(out, cols); }
    """
    assert rules(scan_files({name: source})) == ["index-overflow"] * overflows


def test_a_vector_of_data_may_be_long(scan_files):
    source = FILL + "void run(float* p, const std::vector<T>& v) { int n = v.size(); fill<<<1, 256>>>(p, n); }"
    assert rules(scan_files({"k.cu": source.replace("<T>", "<float>")})) == ["size-narrowing"]
    assert scan_files({"k.cu": source.replace("<T>", "<at::Tensor>")}) == ()


@pytest.mark.parametrize("blocks", ["at::cuda::detail::GET_BLOCKS", "GET_BLOCKS"])
def test_get_blocks_covers_the_count(scan_files, blocks):
    source = f"""
        __global__ void k(float* x, int64_t n) {{ CUDA_KERNEL_LOOP(i, n) x[i] += 1; }}
        void run(at::Tensor x) {{ k<<<{blocks}(x.numel()), CUDA_NUM_THREADS>>>(x.data_ptr<float>(), x.numel()); }}
    """
    found = scan_files({"k.cu": source})
    assert ("size-narrowing", "high") in brief(found)
    assert not any("$" in finding.message + finding.help for finding in found)
    assert scan_files({"k.cu": source.replace("{ k<<<", "{ TORCH_CHECK(x.numel() < INT_MAX); k<<<")}) == ()


@pytest.mark.parametrize(
    ("call", "narrows"),
    [
        ("cublasSscal(h, N, &by, p, 1)", True),
        ("hipblasSscal(h, N, &by, p, 1)", True),
        ("rocblas_sscal(h, N, &by, p, 1)", True),
        ("cublasSscal_64(h, N, &by, p, 1)", False),
        ("cublasSgemmStridedBatched(h, op, op, N, 1, 1, &by, p, 1, 1, p, 1, 1, &by, p, 1, 1, 1)", True),
        ("cublasSgemmStridedBatched(h, op, op, 1, 1, 1, &by, p, 1, 1, p, 1, N, &by, p, 1, 1, 1)", False),
        ("cusparseXcoo2csr(h, p, N, 1, p, base)", True),
        ("cusparseCreateDnVec(&d, N, p, type)", False),
        ("cusparseSpruneCsr2csr(h, 1, 1, N)", True),
        ("cusolverDnDSgesv(h, N, 1, p, 1, p, p, 1, p, 1, p, 1, p, p)", True),
        ("cusolverDnDSgesv(h, 1, 1, p, 1, p, p, 1, p, 1, p, N, p, p)", False),
        ("hipsolverSpotrf(h, fill, N, p, 1, p, 1, p)", True),
        ("rocsolver_spotrf(h, fill, N, p, 1, p)", True),
        ("rocblas_scal_ex(h, N, &by, type, p, type, 1, type)", True),
        ("rocblas_sgemv_strided_batched(h, op, N, 1, &by, p, 1, 1, p, 1, 1, &by, p, 1, 1, 1)", True),
        ("rocblas_sgemv_strided_batched(h, op, 1, 1, &by, p, 1, N, p, 1, 1, &by, p, 1, 1, 1)", False),
        ("rocblas_device_malloc_alloc(h, &d, 1, N)", False),
        ("MPI_Sendrecv(p, 1, type, 0, 0, p, N, type, 0, 0, world, &status)", True),
        ("MPI_Iallreduce(p, p, N, type, op, world, &request)", True),
        ("MPI_Allreduce_c(p, p, N, type, op, world)", False),
        ("cufftEstimate1d(2, type, N, &bytes)", True),
        ("cufftPlan1d(&d, 2, type, N)", True),
        ("cudnnSetTensor4dDescriptor(d, format, type, 1, 1, 1, N)", True),
        ("cub::DeviceSegmentedRadixSort::SortKeys(p, bytes, p, p, N, 1, p, p)", True),
        ("hipcub::DeviceRunLengthEncode::Encode(p, bytes, p, p, p, p, N)", True),
        ("cub::DeviceRadixSort::SortKeys(p, bytes, p, p, N)", False),
        ("thrust::fill_n(thrust::device, p, N, by)", False),
    ],
)
def test_a_count_that_goes_to_a_library(scan_files, call, narrows):
    source = f"""
        void of_tensor(at::Tensor x, float* p, float by) {{ {call.replace("N", "x.numel()")}; }}
        void of_sides(float* p, float by, int rows, int cols) {{ {call.replace("N", "rows * cols")}; }}
        void checked(at::Tensor x, float* p) {{ if (x.numel() <= INT_MAX) {call.replace("N", "x.numel()")}; }}
    """
    found = [(finding.function, finding.confidence) for finding in scan_files({"k.cu": source})]
    assert sorted(found) == [("of_sides", "high")] + [("of_tensor", "high")] * narrows


def test_a_project_describes_its_own_library_and_may_define_a_known_name(scan_files):
    source = """
        void cublasChunked(float* p, int64_t n) {}
        void run(at::Tensor x) { cublasChunked(x.data_ptr<float>(), x.numel()); blur(x.data_ptr<float>(), x.numel()); }
    """
    assert scan_files({"k.cu": source}) == ()
    [finding] = scan_files({}, models={"counted_calls": {"blur": {"only": [1]}}})
    assert "`blur`" in finding.label


@pytest.mark.parametrize(
    ("declaration", "cols", "transfer"),
    [
        ("__constant__ int stride;", "stride", "cudaMemcpyToSymbol(stride, &cols, 4); k<<<G>>>(out, 0);"),
        ("__device__ int stride;", "stride", "hipMemcpyToSymbol(HIP_SYMBOL(stride), &cols, 4); k<<<G>>>(out, 0);"),
        ("__constant__ Box box;", "box.cols", "Box b{rows, cols}; cudaMemcpyToSymbol(box, &b, 8); k<<<G>>>(out, 0);"),
        ("__constant__ int d[2];", "d[1]", "int s[] = {rows, cols}; cudaMemcpyToSymbol(d, s, 8); k<<<G>>>(out, 0);"),
        ("", "there->cols", "Box b{rows, cols}; cudaMemcpy(spare, &b, 8, kind); k<<<G>>>(out, spare);"),
        ("", "given.cols", "k<<<G>>>(out, 0, {rows, cols});"),
        ("", "given.cols", "k<<<G>>>(out, 0, {.cols = cols});"),
        ("", "nested.box.cols", "k<<<G>>>(out, 0, {}, {1, {rows, cols}});"),
    ],
)
def test_a_size_travels_to_the_kernel(scan_files, declaration, cols, transfer):
    source = f"""
        struct Box {{ int rows, cols; }};
        struct Nested {{ int tag; Box box; }};
        {declaration}
        __global__ void k(float* out, Box* there, Box given = {{}}, Nested nested = {{}}) {{
          int row = blockIdx.x;
          out[row * {cols}] = 0;
        }}
        void run(float* out, Box* spare, int rows, int cols) {{ CHECKS {transfer.replace("G", "rows, 1")} }}
    """
    [finding] = scan_files({"k.cu": source.replace("CHECKS", "")})
    assert (finding.confidence, set(finding.witness.values)) == ("high", {"rows", "cols"})
    assert scan_files({"k.cu": source.replace("CHECKS", "if (rows > 1000 || cols > 1000) return;")}) == ()


def test_constant_memory_that_is_set_elsewhere_holds_sizes(scan_files):
    source = """
        __constant__ int3 box;
        __global__ void k(float* out) { int z = blockIdx.x; out[z * box.x * box.y] = 0; }
        void run(float* out, int depth) { if (depth <= 4096) k<<<depth, 1>>>(out); }
    """
    [finding] = scan_files({"k.cu": source})
    assert (finding.confidence, "box." in finding.doubt) == ("medium", True)


@pytest.mark.parametrize(
    ("parameter", "rows", "cols", "data"),
    [
        ("DLTensor* t", "t->shape[0]", "t->shape[1]", "t->data"),
        ("DLManagedTensor* t", "t->dl_tensor.shape[0]", "t->dl_tensor.strides[0]", "t->dl_tensor.data"),
        ("const tensorflow::Tensor& t", "t.dim_size(0)", "t.shape().dim_size(1)", "t.data()"),
        ("const onnxruntime::Tensor* t", "t->Shape()[0]", "t->Shape().SizeFromDimension(1)", "t->data()"),
        ("float* p, off_t a, Eigen::Index b", "a", "b", "p"),
    ],
)
def test_the_tensors_and_typedefs_of_other_libraries(scan_files, parameter, rows, cols, data):
    source = f"""
        __global__ void k(float* out, int cols) {{ int row = blockIdx.x; out[row * cols] = 0; }}
        void run({parameter}) {{ k<<<{rows}, 1>>>((float*){data}, {cols}); }}
    """
    assert ("index-overflow", "high") in brief(scan_files({"k.cu": source}))


@pytest.mark.parametrize(
    ("test", "stride"),
    [
        ("x.dim() == 3 && x.stride(1) == 1 && x.stride(2) > 1", 2),
        ("x.dim() == 2 && x.stride(0) == 1", 1),
        ("x.dim() == 3 && x.stride(-2) == 1", -1),
        ("x.dim() == 4 && x.is_contiguous(at::MemoryFormat::ChannelsLast)", 3),
    ],
)
def test_a_layout_that_the_host_tests_for_is_an_input(scan_files, test, stride):
    source = f"""
        __global__ void k(float* x, int step) {{ int at = blockIdx.x; x[at * step] = 0; }}
        void run(at::Tensor x) {{
          int64_t step = x.stride({stride});
          if ({test} && step < 1000000) k<<<x.size({stride}), 1>>>(x.data_ptr<float>(), step);
        }}
    """
    assert brief(scan_files({"k.cu": source})) == [("index-overflow", "high")]
    assert scan_files({"k.cu": source.replace(test, f"x.dim() == {max(stride + 1, 2)}")}) == ()


@pytest.mark.parametrize(
    ("before", "factor", "safe"),
    [
        ("", "__popc(blockIdx.x)", True),
        ("", "safe_downcast<int16_t>(wide)", True),
        ("", "checked_cast<int16_t>(wide)", False),  # known only by its name
        ("__shared__ int next; next = 1;", "atomicAdd(&next, 1)", False),
    ],
)
def test_a_proof_rests_on_no_guess(tmp_path, before, factor, safe):
    (tmp_path / "k.cu").write_text(f"""
        __global__ void k(float* out, int64_t wide) {{ {before} int f = {factor}; out[f * 1000] = 0; }}
        void run(float* out, int64_t wide, int blocks) {{ k<<<blocks, 1>>>(out, wide); }}
    """)
    result = kscan.scan([tmp_path], options=kscan.Options(cache=False, audit=True))
    [site] = [site for site in result.sites if site.function == "k"]
    assert (site.outcome == "safe") == safe


@pytest.mark.parametrize(
    ("call", "is_shown"),
    [
        ("thrust::inclusive_scan(policy, narrow.begin(), narrow.end(), wide.begin() + 1)", True),
        ("thrust::exclusive_scan(wide.begin(), wide.end(), wide.begin(), 0)", True),
        ("thrust::reduce(policy, wide.begin(), wide.end(), 0)", True),
        ("thrust::exclusive_scan(narrow.begin(), narrow.end(), wide.begin(), int64_t{0})", False),
        ("thrust::inclusive_scan(policy, narrow.begin(), narrow.end(), narrow.begin())", False),
        ("thrust::inclusive_scan(policy, wide.begin(), wide.end(), wide.begin())", False),
    ],
)
def test_thrust_adds_in_the_type_of_the_initial_value_or_of_the_input(scan_files, call, is_shown):
    source = f"void offsets(thrust::device_vector<int>& narrow, thrust::device_vector<int64_t>& wide) {{ {call}; }}"
    assert [finding.rule for finding in scan_files({"k.cu": source})] == ["size-narrowing"] * is_shown
