"""A bundle loads where it is run, or says why not before anything runs."""

import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.trace import Run
from kscan_validate.bundle import read_manifest, write_manifest
from kscan_validate.machine import Gpu
from kscan_validate.route import Session
from kscan_validate.runner import run_bundle
from kscan_validate.source.fitness import loads_on, mismatch
from kscan_validate.source.plan import Entry, Glue
from kscan_validate.source.toolchain import Toolchain, torch_uses_cxx11_abi
from kscan_validate.source.unit.conditions import defines_for, pinned_sizes

BUNDLE = Path(__file__).parent / "bundle_of_0.1.0"


@pytest.mark.parametrize(
    ("built", "gpu", "loads"),
    [
        ("sm_80", "sm_75", False),
        ("sm_80", "sm_120", True),
        ("sm_90a", "sm_90", True),
        ("sm_90a", "sm_100", False),
        ("sm_100f", "sm_103", True),
        ("sm_100f", "sm_120", False),
        ("gfx90a", "gfx942", False),
        ("gfx942:xnack-", "gfx942", True),
    ],
)
def test_which_code_loads_on_which_gpu(built, gpu, loads):
    assert loads_on(built, gpu) == loads


@pytest.mark.skipif(not shutil.which("nvcc") or shutil.which("nvidia-smi"), reason="needs nvcc, and no GPU")
def test_without_a_gpu_a_build_also_loads_on_a_t4(tmp_path):
    assert any(loads_on(arch, "sm_75") for arch in Toolchain("cuda", tmp_path).archs)


def test_the_abi_is_the_installed_torchs_and_another_is_named():
    torch = pytest.importorskip("torch")
    assert torch_uses_cxx11_abi() == torch.compiled_with_cxx11_abi()
    fields = {"function": "f", "call": 0, "is_kernel": False, "library": "", "digest": "", "control": {}, "witness": {}}
    entry = Entry(**fields, glue=Glue(inputs=(), statements={}), cxx11_abi=torch_uses_cxx11_abi())
    assert mismatch(entry, "sm_90") is None
    assert "_GLIBCXX_USE_CXX11_ABI" in mismatch(replace(entry, cxx11_abi=not entry.cxx11_abi), "sm_90")[0]


def test_a_bundle_for_another_gpu_is_refused_before_anything_runs(tmp_path):
    pytest.importorskip("torch")
    manifest = read_manifest(BUNDLE)
    (repro,) = (repro for repro in manifest.repros if repro.route == "source")
    plan = repro.plan | {"entries": [entry | {"archs": ["sm_80"]} for entry in repro.plan["entries"]]}
    write_manifest(tmp_path, replace(manifest, repros=(replace(repro, plan=plan),)))
    with pytest.raises(KscanError, match=r'built for sm_80, .* `arch = "sm_75"`'):
        run_bundle(Session(tmp_path, 20, tmp_path, print), find_gpus=lambda: [Gpu("", "", {}, 0, "sm_75")])


def test_the_branch_of_the_fault_decides_a_macro_and_the_least_size():
    conditions = {"!PACKED": False, "!PACKED && WIDTH >= 4096": True}
    assert defines_for(conditions, ["WIDTH"]) == {}
    assert pinned_sizes(Run(calls=(), conditions=conditions, defines={"WIDTH": 1, "ROWS": 7})) == {"WIDTH": 4096}
    assert pinned_sizes(Run(calls=(), conditions=conditions, defines={"WIDTH": 8192})) == {}
