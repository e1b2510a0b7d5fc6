import os
from pathlib import Path

import msgspec
import pytest

from kscan.errors import KscanError
from kscan_validate.bundle import Repro
from kscan_validate.machine import visible_gpus
from kscan_validate.operator import OperatorRoute
from kscan_validate.operator.plan import Plan, Site, Target
from kscan_validate.route import Session

pytestmark = pytest.mark.gpu


def test_layer_norm_with_an_odd_row_passes_the_rocm_launch_limit(finding, tmp_path, torch):
    try:
        visible_gpus()
    except KscanError as error:
        pytest.skip(str(error))
    if torch.version.hip:
        pytest.skip("the verdict under test is the one given on NVIDIA")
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
