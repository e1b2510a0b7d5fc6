import subprocess
import sys

import msgspec
import pytest
from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.findings import Witness
from kscan.options import Options
from kscan_validate.bundle import Repro
from kscan_validate.operator import ROUTE
from kscan_validate.operator.observations import Launch
from kscan_validate.operator.plan import Plan
from kscan_validate.operator.preparing import prepare_plans
from kscan_validate.operator.ways_in import WaysIn

FILES = {
    "native_functions.yaml": """
- func: blur.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
  dispatch: {CPU: blur_cpu, CUDA: blur_out_cuda}
- func: tint_(Tensor(a!) self) -> Tensor(a!)
  dispatch: {"CPU, CUDA": tint_impl}
- func: smear(Tensor self) -> Tensor
  dispatch: {CUDA: smear_cuda}
""",
    "cuda/Blur.cu": """namespace {
__global__ void frame(float* out, int n) { out[blockIdx.x * n] = 0; }
__global__ void tint_kernel(float* out, int n) { out[blockIdx.x * n] = 1; }
__global__ void unused(float* out, int n) { out[blockIdx.x * n] = 2; }
#define LAUNCH(x) frame<<<1, 1>>>(x, 1)
void tint_launcher(float* x) { tint_kernel<<<1, 1>>>(x, 1); }  // not unused
}
TORCH_IMPL_FUNC(blur_out_cuda)(float* x) { LAUNCH(x); }
REGISTER_DISPATCH(tint_stub, &tint_launcher);
""",
    "cuda/Smear.cu": "__global__ void frame(float* out) {}\nvoid smear_cuda(float* x) { frame<<<1, 1>>>(x); }\n",
    "Tint.cpp": "void tint_impl(float* x) { tint_stub(kCUDA, x); }\n",
}


@pytest.fixture
def native(tmp_path):
    folder = tmp_path / "aten/src/ATen/native"
    (folder / "cuda").mkdir(parents=True)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    (tmp_path / "version.txt").write_text("2.4.0a0\n")
    return folder


@pytest.fixture
def at(native, finding):
    def make(line, kernel, **details):
        path = str(native / "cuda/Blur.cu")
        return replace(
            finding, id=f"{kernel}{line}", path=path, line=line, function=kernel, kernels=(kernel,), **details
        )

    return make


def plans(*findings):
    return list(prepare_plans([Repro(name=item.id, finding=item) for item in findings], findings, Options()))


@pytest.mark.parametrize(("line", "operators"), [(2, {"blur"}), (3, {"tint"}), (4, set())])
def test_the_call_graph_follows_macros_and_stubs_but_not_namesakes_or_comments(native, tmp_path, line, operators):
    assert WaysIn(tmp_path, Options()).operators(native / "cuda/Blur.cu", line) == operators


def test_a_kernel_with_a_namesake_must_be_seen_under_its_own_operator(at):
    target = msgspec.convert(plans(at(2, "frame"))[0].plan, Plan).target
    assert target.covers(Launch(kernel="frame", operators=("blur",)))
    assert not target.covers(Launch(kernel="frame", operators=("smear",)))


def test_a_plan_names_the_version_the_limit_and_the_siblings(at):
    witness = Witness(values={}, bytes=1, shapes={"x": (70_000, 65_536)}, limit=2**32 - 1)
    plan = msgspec.convert(plans(at(2, "frame", witness=witness), at(3, "tint_kernel"))[0].plan, Plan)
    assert (plan.version, plan.target.limit, plan.target.shapes) == ("2.4.0a0", 2**32 - 1, ((70_000, 65_536),))
    assert [str(site) for site in plan.siblings] == ["aten/src/ATen/native/cuda/Blur.cu:3"]


def test_findings_in_one_kernel_share_a_target_and_suspect_each_other(at):
    first, second = (msgspec.convert(repro.plan, Plan) for repro in plans(at(3, "tint_kernel"), at(6, "tint_kernel")))
    assert first.target == second.target
    assert ([site.line for site in first.suspects], [site.line for site in second.suspects]) == ([6], [3])


def test_only_rules_that_an_operator_can_show_are_accepted_and_only_in_aten(at, finding):
    assert ROUTE.accepts(at(2, "frame"), None)
    assert not ROUTE.accepts(at(2, "frame", rule="hip-minmax"), None)
    assert not ROUTE.accepts(finding, None)


def test_a_damaged_operator_list_is_named(at, native):
    (native / "native_functions.yaml").write_text("- [unclosed")
    with pytest.raises(KscanError, match=r"native_functions\.yaml"):
        plans(at(2, "frame"))


def test_planning_does_not_import_torch():
    code = "import sys, kscan_validate.operator; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
