"""What depends on the GPU's vendor, or on the system that the code is built on."""

import pytest


def rules(findings):
    return [finding.rule for finding in findings]


@pytest.mark.parametrize(
    ("offset", "wraps"),
    [
        ("(long)row * cols", True),
        ("1L * row * cols", True),
        ("static_cast<unsigned long>(row) * cols", True),
        ("(long long)row * cols", False),
        ("1LL * row * cols", False),
        ("(int64_t)row * cols", False),
        ("(size_t)row * cols", False),
    ],
)
def test_long_has_32_bits_on_windows(scan_files, offset, wraps):
    source = f"""
        __global__ void k(float* out, int cols) {{ int row = blockIdx.x; out[{offset}] = 1; }}
        void run(float* out, int rows, int cols) {{ k<<<rows, 1>>>(out, cols); }}
    """
    assert scan_files({"k.cu": source}) == ()
    assert rules(scan_files({}, windows=True)) == ["index-overflow"] * wraps


def test_windows_takes_its_own_branch(scan_files):
    source = """
        #ifdef _WIN32
        typedef long long offset_t;
        #else
        typedef long offset_t;
        #endif
        __global__ void k(float* out, int cols) { out[(offset_t)blockIdx.x * cols] = 1; }
        void run(float* out, int rows, int cols) { k<<<rows, 1>>>(out, cols); }
    """
    assert scan_files({"k.cu": source}, windows=True) == ()
    assert rules(scan_files({"k.cu": source.replace("_WIN32", "__linux__")}, windows=True)) == ["index-overflow"]


def test_opencl_keeps_its_long_on_windows(scan_files):
    source = "__kernel void k(__global float* out, int cols) { int row = get_global_id(0); out[(long)row * cols] = 1; }"
    assert scan_files({"k.cl": source}, windows=True) == ()
    assert rules(scan_files({"k.cl": source.replace("(long)", "")}, windows=True)) == ["index-overflow"]


@pytest.mark.parametrize("lanes", ["at::cuda::warp_size()", "C10_WARP_SIZE", "device.warpSize"])
def test_a_wavefront_has_64_lanes(scan_files, lanes):
    source = f"""
        __global__ void k(float* out) {{ out[blockIdx.x] = 0; }}
        void run(float* out, int64_t rows, hipDeviceProp_t device) {{
          if (rows <= MOST) k<<<rows, {lanes}>>>(out);
        }}
    """
    assert rules(scan_files({"k.cu": source.replace("MOST", "100000000")}, target="both")) == ["hip-launch-overflow"]
    assert scan_files({"k.cu": source.replace("MOST", "60000000")}, target="both") == ()


def test_a_tall_grid_runs_on_rocm_and_is_refused_on_cuda(scan_files):
    source = """
        __global__ void k(float* out) { int row = blockIdx.y; out[row * 4096 + threadIdx.x] = 0; }
        void run(float* out, int rows) { k<<<dim3(1, rows), 256>>>(out); }
    """
    assert rules(scan_files({"k.cu": source}, target="cuda")) == ["grid-limit"]
    assert "index-overflow" in rules(scan_files({}, target="rocm"))


@pytest.mark.parametrize(("languages", "is_for_rocm"), [("CXX CUDA", False), ("CXX CUDA HIP", True)])
def test_rocm_macros_do_not_count_in_a_build_for_cuda_alone(scan_files, languages, is_for_rocm):
    source = """
        #ifdef USE_ROCM
        #endif
        __global__ void clear(char* x) { x[size_t(blockIdx.x) * 1024 + threadIdx.x] = 0; }
        void launch(char* x, int rows) { clear<<<rows, 1024>>>(x); }
    """
    findings = scan_files({"k.cu": source, "CMakeLists.txt": f"project(shipping LANGUAGES {languages})"})
    assert ("hip-launch-overflow" in rules(findings)) == is_for_rocm


@pytest.mark.parametrize(("guard", "is_for_rocm"), [("1", False), ("!defined(USE_ROCM)", True)])
def test_a_file_that_always_includes_cutlass_is_not_built_for_rocm(scan_files, guard, is_for_rocm):
    source = f"""
        #if {guard}
        #include <cutlass/array.h>
        #endif
        __global__ void clear(char* x) {{ x[size_t(blockIdx.x) * 1024 + threadIdx.x] = 0; }}
        void launch(char* x, int rows) {{ clear<<<rows, 1024>>>(x); }}
    """
    findings = scan_files({"k.cu": source, "portable.h": "#include <hip/hip_runtime.h>"})
    assert ("hip-launch-overflow" in rules(findings)) == is_for_rocm
