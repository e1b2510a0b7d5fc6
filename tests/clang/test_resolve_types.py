import json
import shutil

import pytest

from kscan.cpp.clang import ClangError, resolve_types
from kscan.options import Options

pytest.importorskip("clang.cindex")

LIBRARY = """
namespace vendor {
#ifdef WIDE
using index_t = long long;
#else
using index_t = int;
#endif
typedef unsigned short code_t;
using real_t = float;
struct Handle {};
}
"""
KERNELS = """
#include <vendor.h>

template <typename Size> struct Extent { Size rows; };
struct Small { using offset = unsigned; };

template <typename IdxT, typename Traits, int Unroll, typename OnlyCast>
__global__ void kernel(const IdxT* __restrict__ ids, vendor::real_t* out, Extent<long> extent) {
  typename Traits::offset start = blockIdx.x;
  out[start + (OnlyCast)ids[0] + extent.rows] = static_cast<vendor::code_t>(1);
}

template <typename Never> __global__ void idle(Never n) {}

template <typename Count> struct Functor {
  __device__ void operator()() const { Count counts[2] = {}; }
};
template <typename F> __global__ void run(F f) { f(); }

void launch(const vendor::index_t rows, vendor::Handle handle, float* out) {
  kernel<long, Small, 4, short><<<rows, 1>>>(nullptr, out, {});
  kernel<int, Small, 4, short><<<rows, 1>>>(nullptr, out, {});
  run<<<1, 1>>>(Functor<unsigned long>{});
}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A source and a library outside its tree, on a machine with no toolkit."""
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "absent"))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "absent"))
    (tmp_path / "vendor.h").write_text(LIBRARY)
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree/a.cu", Options(clang=True, include_dirs=(tmp_path,))


@pytest.mark.parametrize("suffix", [".cu", ".hip"])
def test_aliases_and_instantiations(project, suffix):
    file = project[0].with_suffix(suffix)
    file.write_text(KERNELS)
    expected = {
        "vendor::index_t": "int",
        "vendor::code_t": "unsigned short",
        "vendor::real_t": "float",
        "IdxT": "int",
        "typename Traits::offset": "unsigned int",
        "Traits::offset": "unsigned int",
        "OnlyCast": "short",
        "Count": "unsigned long",
        "Size": "long",
    }
    assert resolve_types(file, [*expected, "Never", "Traits", "vendor::Handle", "absent_t"], project[1]) == expected


def test_a_header_takes_its_flags_and_instantiations_from_the_build(project):
    file, _ = project
    header = file.with_name("kernel.cuh")
    header.write_text("#include <vendor.h>\ntemplate <typename T> __global__ void kernel(T n, vendor::index_t m) {}")
    file.write_text('#include "kernel.cuh"\nvoid launch() { kernel<<<1, 1>>>(1u, 2); }')
    entry = {
        "directory": str(file.parent),
        "file": "a.cu",
        "arguments": ["nvcc", "-I..", "-DWIDE", "-arch=sm_90", "a.cu"],
    }
    file.with_name("compile_commands.json").write_text(json.dumps([entry]))
    resolved = resolve_types(header, ["T", "vendor::index_t"], Options(build_dir=file.parent))
    assert resolved == {"T": "unsigned int", "vendor::index_t": "long long"}


def test_staged_contents_replace_the_disks(project):
    file, _ = project
    file.write_text("typedef long index_t; index_t n;")
    options = Options(overlay={file: b"\xef\xbb\xbftypedef int index_t; // caf\xe9\r\nindex_t n;"})
    assert resolve_types(file, ["index_t"], options) == {"index_t": "int"}


def test_opencl(project):
    file = project[0].with_suffix(".cl")
    file.write_text("typedef INDEX index_t; kernel void k(global index_t* out) { out[get_global_id(0)] = 0; }")
    assert resolve_types(file, ["index_t"], Options(defines={"INDEX": "uint"})) == {"index_t": "unsigned int"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("#include <absent.h>", "a.cu:1: 'absent.h' file not found"),
        ("typedef unknown_t index_t; index_t n;", "unknown type name 'unknown_t'"),
        (None, "could not start on a.cu"),
    ],
)
def test_clangs_guesses_are_never_answers(project, text, reason):
    file, options = project
    if text:
        file.write_text(text)
    with pytest.raises(ClangError, match=reason):
        resolve_types(file, ["index_t"], options)


def test_a_call_that_only_nvcc_accepts_is_no_obstacle(project):
    file, options = project
    file.write_text("typedef int index_t; int host(int); __global__ void k(index_t n) { host(n); }")
    assert resolve_types(file, ["index_t"], options) == {"index_t": "int"}


@pytest.mark.parametrize(
    ("compiler", "name", "header"), [("nvcc", "a.cu", "cuda_fp16.h"), ("hipcc", "a.hip", "hip/hip_runtime.h")]
)
def test_with_the_toolkits_own_headers(tmp_path, compiler, name, header):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    (tmp_path / name).write_text(
        f"#include <{header}>\n#include <cstdint>\n"
        "template <typename T> __global__ void k(T n) {}\nvoid f(std::int64_t n) { k<<<1, 1>>>(n); }"
    )
    assert resolve_types(tmp_path / name, ["T", "std::int64_t"], Options()) == {"T": "long", "std::int64_t": "long"}


def test_a_member_of_a_template_argument_outlives_a_body_that_clang_drops(project):
    file, options = project
    file.write_text("""
        template <int Size> struct Traits { using index_t = unsigned; using Tile = char; };
        template <typename Tile> __device__ void use() {}
        template <typename T> __global__ void k() { typename T::index_t offset = 0; use<T::Tile>(); }
        void launch() { k<Traits<4>><<<1, 1>>>(); }
    """)
    assert resolve_types(file, ["T::index_t", "T::absent_t"], options) == {"T::index_t": "unsigned int"}


def test_host_code_may_use_openmp(project):
    file, options = project
    file.write_text("#include <omp.h>\nusing index_t = decltype(omp_get_max_threads()); index_t n; omp_lock_t lock;")
    assert resolve_types(file, ["index_t"], options) == {"index_t": "int"}
