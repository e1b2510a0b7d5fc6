import json

import pytest
from msgspec.structs import replace

from kscan_validate.operator.cases import Case, Experiment, Input, Result
from kscan_validate.operator.growth import Candidate, Probe, plan_steps
from kscan_validate.operator.observations import Launch, Profile
from kscan_validate.operator.plan import Target
from kscan_validate.operator.reading import read_trial, unless_unsteady

FAULT = "AcceleratorError: CUDA error: an illegal memory access was encountered"
NO_LAUNCH = "AcceleratorError: CUDA error: invalid configuration argument"
X = Input(name="x", shape=(3, 1000), dtype="float16", low=-1, high=1)
EXPERIMENT = Experiment(
    case=Case(function="torch.f", arguments="{x}", inputs=(X,)),
    axis=(("x", 0),),
    results=(Result("out", 0, (3, 100), 2, growth=3),),
)
FLAGGED = Launch(kernel="flagged", operators=("f",))
OTHER = Launch(kernel="other", operators=("f",))
UNFINISHED = Launch(kernel="", operators=("f",))


def target(goal="offset", limit=2**31 - 1):
    return Target(kernels=("flagged",), operators=("f",), goal=goal, limit=limit)


def steps(wanted, grid=lambda rows: (1, 1, 1), buffer=6000):
    def probe(copies):
        launch = replace(FLAGGED, grid=grid(3 * copies), block=(512, 1, 1))
        return Probe(copies, Profile(launches=(launch,), peak_bytes=6600 * copies, largest_bytes=buffer * copies))

    return plan_steps([Candidate(experiment=EXPERIMENT, probes=(probe(100), probe(200)))], wanted)


def test_each_tensor_gets_a_step_just_past_the_limit_cheapest_first():
    first, second = steps(target(limit=2**32 - 1))
    assert (first.passed, second.passed) == ({"elements of x"}, {"elements of x", "elements of out"})
    assert 2**32 < first.size.copies * 3000 < 1.1 * 2**32
    assert all(step.size.control_copies * 3000 < 2**31 for step in (first, second))
    assert first.size.bytes > 6600 * first.size.copies


def test_a_temporary_buffer_larger_than_any_tensor_is_grown_too():
    assert steps(target(), buffer=600_000)[0].quantity == "a temporary buffer"


def test_a_loop_is_first_tried_with_a_count_that_still_fits():
    assert 2**31 - 3000 < steps(target("count"))[0].size.copies * 3000 < 2**31


def test_a_grid_is_grown_only_along_a_dimension_with_that_limit():
    (step,) = steps(target("grid", 65_535), grid=lambda rows: (1, 1, rows))
    assert 3 * step.size.control_copies < 65_535 < 3 * step.size.copies < 70_000
    assert not steps(target("grid", 65_535), grid=lambda rows: (rows, 1, 1))


def test_a_hip_launch_needs_rocm_only_if_the_real_launch_passed_the_limit():
    wanted = target("threads", 2**32 - 1)
    (step,) = steps(wanted, grid=lambda rows: (rows, 1, 1))
    assert 3 * step.size.copies > 2**23
    wide = Profile(launches=(replace(FLAGGED, grid=(2**23 + 1, 1, 1), block=(512, 1, 1)),))
    small = Profile(launches=(FLAGGED,))
    assert read_trial(step, small, wide, wanted, is_rocm=False).reading == "needs-rocm"
    assert read_trial(step, small, small, wanted, is_rocm=False).reading == "bypassed"
    wrong = replace(wide, error="AssertionError: out is wrong in copy 7")
    assert read_trial(step, small, wrong, wanted, is_rocm=True).reading == "failed"


@pytest.mark.parametrize(
    ("launches", "error", "goal", "reading"),
    [
        ((OTHER, UNFINISHED), FAULT, "offset", "failed"),
        ((UNFINISHED,), FAULT, "offset", "failed-elsewhere"),
        ((OTHER, UNFINISHED), NO_LAUNCH, "offset", "failed-elsewhere"),
        ((OTHER, UNFINISHED), NO_LAUNCH, "grid", "failed"),
        ((OTHER, UNFINISHED), FAULT, "grid", "failed-elsewhere"),
        ((OTHER,), "AssertionError: out is wrong in copy 7", "offset", "failed-elsewhere"),
        ((OTHER,), "", "offset", "bypassed"),
        ((), "OutOfMemoryError: CUDA out of memory", "offset", "out-of-memory"),
        ((), "RuntimeError: input tensor must fit into 32-bit index math", "offset", "refused"),
        ((), "RuntimeError: CUBLAS_STATUS_NOT_SUPPORTED", "offset", "unclear"),
        ((), "Ended: no result within the time limit", "offset", "unclear"),
    ],
)
def test_only_a_failure_of_the_flagged_kernel_counts(launches, error, goal, reading):
    control, witness = Profile(launches=(OTHER, FLAGGED)), Profile(launches=launches, error=error)
    assert read_trial(steps(target())[0], control, witness, target(goal), is_rocm=False).reading == reading


def test_a_fault_in_the_forward_pass_says_nothing_of_the_backward_kernel():
    step = replace(steps(target())[0], experiment=replace(EXPERIMENT, wrt=("x",)))
    control = Profile(launches=(OTHER, replace(FLAGGED, backward=True)))
    witness = Profile(launches=(UNFINISHED,), error=FAULT)
    assert read_trial(step, control, witness, target(), is_rocm=False).reading == "forward-failed"


def test_a_trace_gives_each_launch_its_kernel_and_operators(torch):
    from kscan_validate.operator.profiling import read_trace

    def event(cat, name, ts, dur, **args):
        return {"cat": cat, "name": name, "ts": ts, "dur": dur, "args": args}

    name = "void at::native::(anonymous namespace)::scale<float, at::Op<int> >(float*, int)"
    events = [
        event("user_annotation", "kscan step 0", 0, 100),
        event("cpu_op", "aten::outer", 1, 50, **{"External id": 1}),
        event("cpu_op", "aten::inner_", 2, 20, **{"External id": 2}),
        event("cuda_runtime", "cudaLaunchKernel", 3, 1, correlation=9, **{"External id": 2}),
        event("kernel", name, 60, 5, correlation=9, grid=[7, 1, 1], block=[512, 1, 1]),
        event("cuda_runtime", "cudaLaunchKernel", 30, 1, correlation=10),
    ]
    (profile,) = read_trace(json.dumps({"traceEvents": events}).encode(), [FAULT], "cuda")
    assert [(item.kernel, item.operators, item.widest) for item in profile.launches] == [
        ("scale", ("outer", "inner"), 3584),
        ("", ("outer",), 1),
    ]


@pytest.mark.parametrize(("module", "reading"), [("", "failed"), ("ops.attention", "failed-elsewhere")])
def test_a_fault_is_laid_on_an_earlier_launch_only_if_nothing_checked_that_one(module, reading):
    flagged, other, lost = (Launch(kernel=name, module=module) for name in ("flagged", "other", ""))
    control, witness = Profile(launches=(flagged, other)), Profile(launches=(lost, lost), error=FAULT)
    wanted = replace(target(), name_is_enough=True)
    assert read_trial(steps(target())[0], control, witness, wanted, is_rocm=False).reading == reading


def test_a_result_that_another_control_got_wrong_confirms_nothing():
    step, right = steps(target())[0], Profile(launches=(FLAGGED,))
    wrong = replace(right, error="AssertionError: out is wrong in copy 0, by up to 0.1")
    failed, bad = (read_trial(step, control, wrong, target(), is_rocm=False) for control in (right, wrong))
    assert [unless_unsteady(failed, earlier).reading for earlier in ([], [bad])] == ["failed", "unclear"]
