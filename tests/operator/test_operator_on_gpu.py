import os
from pathlib import Path

import msgspec
import pytest

from kscan.errors import KscanError
from kscan_validate.bundle import Repro
from kscan_validate.isolation import isolated
from kscan_validate.machine import visible_gpus
from kscan_validate.operator import OperatorRoute
from kscan_validate.operator.cases import Case, Experiment, Input
from kscan_validate.operator.plan import Plan, Site, Target
from kscan_validate.operator.script import Size
from kscan_validate.rocm import blocks_run_on_rocm
from kscan_validate.route import Session

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def nvidia_gpu(torch):
    try:
        visible_gpus()
    except KscanError as error:
        pytest.skip(str(error))
    if torch.version.hip:
        pytest.skip("the verdicts under test are those given on NVIDIA")


def test_the_wrapped_grid_leaves_layer_norm_wrong_from_the_row_that_was_reported_on_rocm():
    from kscan_validate.operator.simulation import simulate_rocm
    from kscan_validate.operator.tiling import with_reference

    x = Input(name="x", shape=(1, 1, 1, 5247, 267), dtype="bfloat16", low=-1, high=1)
    case = Case(function="torch.nn.functional.layer_norm", arguments="{x}, (267,)", inputs=(x,))
    size = Size(copies=2048, control_copies=2, bytes=13 * 2**30, result_bytes=0)
    draft = Experiment(case=case, axis=(("x", 2),))
    attempt = isolated(lambda: simulate_rocm(with_reference(draft, "cuda"), size), 120)
    print(attempt.value, blocks_run_on_rocm((2048 * 5247, 1, 1), (512, 1, 1)))
    assert "the first wrong element is out[0, 0, 449, 1345, 0]" in attempt.value, attempt


def test_layer_norm_with_an_odd_row_passes_the_rocm_launch_limit(finding, tmp_path):
    target = Target(
        kernels=("RowwiseMomentsCUDAKernel",),
        operators=("native_layer_norm",),
        goal="threads",
        limit=2**32 - 1,
        shapes=((2**23 + 1, 267),),
    )
    plan = Plan(target=target, site=Site(path="layer_norm_kernel.cu", line=1, function="launch", source=""))
    repro = Repro(name="layer_norm", finding=finding, route="operator", plan=msgspec.to_builtins(plan))
    cache = Path(os.environ.get("KSCAN_GPU_TEST_CACHE") or tmp_path)  # a kept one saves mapping the kernels again
    session = Session(bundle=tmp_path, timeout=120, cache=cache, status=print)
    route = OperatorRoute()
    route.warm_up([repro], session)
    verdict = route.run(repro, session)
    print(verdict.summary, verdict.evidence)
    assert verdict.outcome == "needs-rocm"
    assert ", 267) float16" in verdict.evidence["input"]
    blocks, _, threads = verdict.summary.partition("launches ")[2].partition(" blocks of ")
    assert int(blocks.replace(",", "")) > 2**23
    assert threads.startswith("512 threads")
    assert "the first wrong element is" in verdict.evidence["simulation"]
