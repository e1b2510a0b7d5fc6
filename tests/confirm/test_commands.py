"""`kscan repro` and `kscan confirm`, from the scan to the report."""

import json
import os
import shutil
import subprocess
import sys

import pytest

CLAMP = """#include <ATen/core/Tensor.h>
#ifdef USE_ROCM
#endif
__global__ void clear(float* data) { data[threadIdx.x] = 0; }
void launch(at::Tensor& x) {
  const int64_t total = x.numel();
  clear<<<1, std::min(total, (int64_t)128)>>>(x.data_ptr<float>());
}
"""
ROWS = """__global__ void scale(float* data, int cols) {
  int row = blockIdx.x;
  data[row * cols + threadIdx.x] *= 2;
}
void launch(float* data, int rows, int cols) {
  // guard
  scale<<<rows, 32>>>(data, cols);
}
"""
needs_hipcc = pytest.mark.skipif(not shutil.which("hipcc"), reason="needs hipcc")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture
def kscan(tmp_path, monkeypatch):
    (tmp_path / "kscan.toml").touch()
    (tmp_path / "clamp.cu").write_text(CLAMP)
    (tmp_path / "rows.cu").write_text(ROWS)
    monkeypatch.chdir(tmp_path)
    hidden = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "", "KSCAN_CACHE_DIR": str(tmp_path / ".cache")}

    def kscan(*arguments):
        command = [sys.executable, "-m", "kscan", *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | hidden)

    return kscan


@needs_hipcc
def test_min_is_confirmed_on_the_host_and_passes_after_the_fix(kscan, tmp_path):
    assert kscan("repro", "clamp.cu:7", "--select", "hip-minmax", "-o", "made").returncode == 0
    (tmp_path / "made").rename(tmp_path / "moved")
    done = kscan("confirm", "moved", "--format", "json")
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, finding["verdict"]) == (1, "confirmed-in-kernel")
    assert finding["confirmation"]["evidence"]["expression"] == "::min(total, (int64_t)128)"
    script = [sys.executable, finding["confirmation"]["script"]]
    assert "should give 128" in subprocess.run(script, capture_output=True, text=True).stderr

    (tmp_path / "clamp.cu").write_text("\n" + CLAMP.replace("std::min(", "std::min<int64_t>("))
    assert kscan("repro", "--rebuild", "-o", "moved").returncode == 0
    done = kscan("confirm", "moved")
    assert (done.returncode, "not-reproduced" in done.stdout) == (0, True)
    assert subprocess.run(script).returncode == 0


def test_without_a_gpu_one_line_says_so(kscan):
    done = kscan("confirm", "rows.cu:3")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "running a repro needs" in done.stderr


def test_without_a_compiler_one_line_says_so(kscan, monkeypatch):
    if os.path.exists("/opt/rocm/bin/hipcc"):
        pytest.skip("hipcc is in its usual place")
    for variable in ("PATH", "ROCM_PATH", "HIP_PATH"):
        monkeypatch.setenv(variable, "")
    done = kscan("confirm", "clamp.cu", "--select", "hip-minmax")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "needs hipcc" in done.stderr


@needs_nvcc
def test_force_builds_the_guarded_source_for_an_input_that_ignores_the_guard(kscan, tmp_path):
    (tmp_path / "rows.cu").write_text(ROWS.replace("// guard", "if (1LL * rows * cols > 1000000) throw 1;"))
    assert "no finding here" in kscan("repro", "rows.cu:3", "-o", "bundle").stderr
    assert "1 of 1 findings have a repro" in kscan("repro", "rows.cu:3", "--force", "-o", "bundle").stderr
    assert "throw 1" in next(tmp_path.glob("bundle/*/launch/source/rows.cu")).read_text()


@needs_nvcc
def test_macros_that_size_the_group_and_its_local_memory_are_fit_to_launch(kscan, tmp_path):
    (tmp_path / "sum.cl").write_text(
        "__attribute__((reqd_work_group_size(SPAN, 1, 1))) __kernel void fill(__global float* out) {\n"
        "  uint row = get_group_id(0);\n"
        "  out[row * SPAN + get_local_id(0)] = 1.0f;\n"
        "  __local float partial[SLOTS];\n"
        "  partial[get_local_id(0)] = 0.0f;\n"
        "}\n"
    )
    assert "1 of 1 findings have a repro" in kscan("repro", "sum.cl:3", "-o", "bundle").stderr
    built = next(tmp_path.glob("bundle/*/fill/entry.cu")).read_text()
    assert "row * 256 +" in built and "partial[256]" in built
    assert '"block.x": 256,' in next(tmp_path.glob("bundle/*/test_*.py")).read_text()


def test_nothing_to_confirm_is_success(kscan):
    assert kscan("repro", "rows.cu", "--select", "amax-precision", "-o", "bundle").returncode == 0
    assert kscan("confirm", "bundle").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.cu:3"], "absent.cu: no such file"),
        (["rows.cu:1"], "the nearest is at line 3"),
        ([".:3"], "a line needs a file"),
        (["rows.cu", "--shard", "3/2"], "expected I/N"),
        (["rows.cu", "--force"], "--force needs a line"),
    ],
)
def test_a_bad_request_names_its_cause(kscan, arguments, message):
    done = kscan("confirm", *arguments)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("gird = [1]", "`gird` - at `functions.launch`"),
        ('arguments = { rows = 8, data = { length = "many" } }', "`functions.launch.arguments.data.length`"),
    ],
)
def test_a_bad_config_names_the_key(kscan, tmp_path, setting, named):
    (tmp_path / "kscan.toml").write_text(f"[confirm.functions.scale]\n[confirm.functions.launch]\n{setting}\n")
    done = kscan("repro", "rows.cu", "-o", "bundle")
    assert done.returncode == 2 and "kscan.toml" in done.stderr and named in done.stderr
