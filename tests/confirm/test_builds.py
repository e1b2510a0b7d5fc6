"""Device code, built by the real compilers. Nothing here runs on a GPU."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from kscan.options import Options
from kscan.trace import Argument, Run
from kscan_validate.source.plan import Plan

needs_hipcc = pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")

HEADER = """
#pragma once
#include <cuda_bf16.h>
#include <absent_library.h>
namespace lib {
struct Context { absent_handle_t handle; int device; };
enum class Mode { kPlain, kScaled };
template <typename T> struct Traits { using type = T; static constexpr int kLanes = 4; };
struct Params { const void* x; __nv_bfloat162* y; const int64_t* ids; int cols; Mode mode; float eps; long dims[2]; };
inline int needs_the_library() { return absent_version(); }
}
"""
KERNEL = """
#include <lib/params.h>
#include <pybind11/pybind11.h>
namespace lib { namespace {
template <typename Config, int Threads>
__global__ void __launch_bounds__(Threads) gather(const Params p) {
  extern __shared__ float tile[];
  int row = p.ids[blockIdx.x];
  tile[threadIdx.x] = static_cast<const typename Config::type*>(p.x)[row * p.cols + threadIdx.x];
  p.y[threadIdx.x] = __float2bfloat162_rn(tile[threadIdx.x] + p.eps);
}
}
template <typename T>
void launch(const Context& context, const Params& p, cudaStream_t stream) {
  if (context.device < 0) needs_the_library();
  gather<Traits<T>, 128><<<p.dims[0], 128, 512, stream>>>(p);
}
}
PYBIND11_MODULE(lib, m) { m.def("launch", &lib::launch<float>); }
"""
SIMPLE = """
__global__ void scale(float* data, int cols) {
  int row = blockIdx.x;
  data[row * cols] *= 2;
}
void launch(float* data, int rows, int cols) { scale<<<rows, 1>>>(data, cols); (void)cudaGetLastError(); }
"""


def plan_of(repro):
    assert not repro.problem
    return msgspec.convert(repro.plan, Plan)


def libraries(project, repro):
    return sorted(path.name for path in (project.bundle / repro.name).glob("*/*.so"))


def prepare_simple(project, name="a.cu", source=SIMPLE, **fields):
    project.write(name, source)
    calls = (project.call(name, "launch", data=[n * n], rows=n, cols=n) for n in (50_000, 10))
    return project.prepare(project.finding(name, "row * cols", **fields), *calls)


@pytest.mark.parametrize(("setting", "dtype"), [({}, "float32"), ({"dtype": "int16"}, "int16")])
def test_a_buffer_has_the_element_that_was_built_unless_the_config_gives_one(project, setting, dtype):
    project.write("a.cu", SIMPLE)
    project.config["functions"] = {"launch": {"arguments": {"data": setting}}}
    data = Argument(name="data", type="", kind="pointer", element="half", length=100)
    call = project.call("a.cu", "launch", data=data, rows=10, cols=10)
    buffer = plan_of(project.prepare(project.finding("a.cu", "row * cols"), call, call)).entries[0].witness["data"]
    assert (buffer.dtype, buffer.length) == (dtype, 100)


def test_a_real_signature_builds_without_its_missing_libraries(project):
    project.write("include/lib/params.h", HEADER)
    project.write("src/gather.cu", KERNEL)
    ids = Argument(name="ids", type="", kind="pointer", length=1, contents=40_000)
    p = {"x": [2**31], "y": [128], "ids": ids, "cols": 65536, "mode": 1, "dims": {"0": 1}}
    launcher = project.call("src/gather.cu", "launch", template={"T": None}, p=p)
    kernel = project.call("src/gather.cu", "gather", "kernel", {"Config": "Traits<float>", "Threads": "128"}, p=p)
    finding = project.finding("src/gather.cu", "row * p.cols")
    kernel = msgspec.structs.replace(kernel, end_line=finding.line + 2)
    run = Run(calls=(launcher, kernel), grid=(1, 1, 1), block=(128, 1, 1))

    repro = project.prepare(finding, run, run)
    outer, inner = plan_of(repro).entries
    assert (outer.function, outer.watched, inner.function, inner.is_kernel) == ("launch", 0, "gather", True)
    assert (outer.witness["p.y"].dtype, outer.witness["p.y"].length) == ("bfloat16", 256)
    assert (outer.witness["p.ids"].dtype, outer.witness["p.ids"].fill) == ("int64", 40_000)
    assert outer.witness["p.x"].fill == "any"
    assert inner.witness["shared bytes"] > 0
    assert libraries(project, repro) == ["probed.so"] * 2 + ["untouched.so"] * 2 + ["widened.so"] * 2


def test_a_file_as_people_save_it_builds_and_its_text_stays_text(project):
    name = "dé jà $(x)/it's.cu"
    source = b"\xef\xbb\xbf// caf\xe9\r\n" + SIMPLE.replace("\n", "\r\n").replace("  ", "\t").encode()
    repro = prepare_simple(project, name, source, message='"""\nraise SystemExit\r\\')
    assert plan_of(repro).entries[0].watched == 0
    (script,) = (project.bundle / repro.name).glob("test_*.py")
    assert not any(isinstance(node, ast.Raise) for node in ast.parse(script.read_text()).body)
    if shutil.which("ruff"):
        subprocess.run(["ruff", "check", "--isolated", "--select=F,E,B", "--line-length=120", script], check=True)


def test_a_script_skips_where_there_is_no_gpu_and_builds_are_cached(project):
    pytest.importorskip("torch")
    repro = prepare_simple(project)
    built = set(project.cache.rglob("*"))
    assert prepare_simple(project).plan == repro.plan and set(project.cache.rglob("*")) == built
    command = [sys.executable, "-m", "pytest", "-rs", "-p", "no:cacheprovider", repro.name]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=project.bundle, env=environment, capture_output=True, text=True)
    assert "needs a GPU" in done.stdout and "1 skipped" in done.stdout


def test_an_error_in_the_kernel_is_reported_with_its_line(project):
    repro = prepare_simple(project, source=SIMPLE.replace("*= 2", "*= FACTOR"))
    assert 'a.cu:4: identifier "FACTOR" is undefined' in repro.problem
    assert "-D" in repro.help


def test_macros_come_from_the_compilation_database(project):
    command = {"directory": str(project.root), "file": "a.cu", "command": "nvcc -DFACTOR=3 -c a.cu"}
    project.write("compile_commands.json", json.dumps([command]))
    project.options = Options(build_dir=project.root)
    repro = prepare_simple(project, source=SIMPLE.replace("*= 2", "*= FACTOR"))
    assert "#define FACTOR 3" in project.built_text(repro, "entry.cu")


def test_opencl_builds_with_each_cases_macros(project):
    project.write(
        "sum.cl",
        """#if SINGLE == 1
        #define REAL float
        #endif
        #if VARIANT == 2
        __attribute__((reqd_work_group_size(GROUP, 1, 1)))
        __kernel void sum(const __global REAL* restrict in,
        #if WITH_BIAS
                          __constant REAL* bias,
        #endif
                          global REAL* out) {
          local REAL part[GROUP];
          uint at = get_group_id(0);
          part[get_local_id(0)] = mad(vload4(0, in + at * AREA).x, 2.0f, 1.0f);
          barrier(CLK_LOCAL_MEM_FENCE);
          out[at] = part[0];
        }
        #endif""",
    )
    call = project.call("sum.cl", "sum", "kernel", **{"in": [2**32], "out": [9]})
    runs = (Run(calls=(call,), grid=(9, 1, 1), defines={"AREA": area}) for area in (2**29, 64))
    repro = project.prepare(project.finding("sum.cl", "at * AREA", type="unsigned int"), *runs)
    (entry,) = plan_of(repro).entries
    assert (entry.witness["bias"], entry.witness["block.x"], entry.watched) == (None, 256, 0)
    assert "at * 536870912" in project.built_text(repro, "entry.cu")
    assert "untouched-control.so" in libraries(project, repro)


@needs_hipcc
def test_a_repro_builds_for_rocm(project):
    project.config["platform"] = "rocm"
    repro = prepare_simple(project, source="#include <cuda_runtime.h>\n" + SIMPLE)
    assert plan_of(repro).compiler.startswith("hipcc") and plan_of(repro).entries[0].watched == 0
    assert b"gfx" in next((project.bundle / repro.name).glob("*/probed.so")).read_bytes()


def test_a_global_that_main_reads_from_the_device_is_set_before_the_call(project):
    source = "int processors = 0;\n" + SIMPLE.replace("<<<rows,", "<<<rows * processors,")
    source += "int main() {\n  cudaDeviceProp device;\n  processors = device.multiProcessorCount;\n}\n"
    repro = prepare_simple(project, source=source)
    entry = (project.bundle / repro.name / plan_of(repro).entries[0].function / "entry.cu").read_text()
    assert "::processors = read.multiProcessorCount;" in entry


def test_the_reference_builds_where_widening_leaves_min_with_mixed_operands(project):
    source = SIMPLE.replace("data[row * cols] *= 2;", "int at = row * cols;\n  data[min(at, cols)] *= 2;")
    assert "widened.so" in libraries(project, prepare_simple(project, source=source))


@pytest.mark.parametrize(("folder", "line"), [("narrowing/counts.cu", 104), ("defines_hip/planes.cpp", 30)])
def test_a_holder_that_no_fix_may_widen_is_widened_for_the_reference(build_cache, tmp_path, folder, line):
    source = Path(__file__).parents[2] / "fixtures" / folder
    shutil.copy(source, tmp_path)
    (tmp_path / "kscan.toml").write_text('[confirm]\narch = "sm_80"\n')
    command = [sys.executable, "-m", "kscan", "repro", f"{source.name}:{line}", "--no-cache", "-o", "bundle"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 of 1 findings have a repro" in done.stderr, done.stderr
    assert "int64_t" in next(tmp_path.glob("bundle/*/*/widened*.diff")).read_text()
