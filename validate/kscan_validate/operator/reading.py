"""What one control and one witness show about the flagged kernel."""

from __future__ import annotations

import re
from typing import Literal

from msgspec import Struct

from kscan_validate.operator.growth import Step
from kscan_validate.operator.observations import Launch, Profile, is_device_fault, is_launch_error
from kscan_validate.operator.plan import Target

Reading = Literal[
    "failed",  # in the flagged kernel, or with a wrong result after it ran
    "needs-rocm",
    "passed",
    "refused",
    "bypassed",  # the witness was right, but took another kernel or a capped launch
    "forward-failed",  # before the flagged backward kernel could run
    "failed-elsewhere",
    "bad-control",
    "out-of-memory",
    "unclear",
]
_WRONG = "AssertionError: "
_NO_REFUSAL = re.compile(r"^Ended: |CUDA error|HIP error|CUBLAS|CUDNN|CUSOLVER|CUSPARSE|cuFFT")
# torch's shared loops, which are split into 32-bit pieces and seldom to blame.
_SHARED_LOOP = re.compile(r"elementwise_kernel|^reduce_kernel$")


class Trial(Struct, frozen=True, kw_only=True):
    step: Step
    reading: Reading
    error: str = ""
    launch: Launch | None = None  # the flagged one in the witness, or else in the control
    launch_is_witness: bool = False
    culprit: str = ""  # the kernel that faulted or was refused, where the profiler shows it
    companions: tuple[str, ...] = ()  # other kernels that could have caused the failure


class Investigation(Struct, frozen=True, kw_only=True):
    trials: tuple[Trial, ...] = ()
    unaffordable: Step | None = None  # a likely step that needs too much memory or time
    obstacle: str = ""  # why no step could be planned


def read_trial(step: Step, control: Profile, witness: Profile | None, target: Target, is_rocm: bool) -> Trial:
    if witness is None or control.error:
        reading: Reading = "out-of-memory" if "out of memory" in control.error else "bad-control"
        return Trial(step=step, reading=reading, error=control.error)
    flagged = target.launches(witness)
    launch = max(flagged or target.launches(control), key=lambda launch: launch.widest, default=None)
    stopped = _stopped_launch(control, witness)
    companions = set()
    if stopped is None and launch is not None:
        companions = {
            other.kernel
            for other in (witness if flagged else control).launches
            if other.backward == launch.backward and (other.backward or other.operators[:1] == launch.operators[:1])
            if not target.covers(other.kernel, other.operators)
        }
    return Trial(
        step=step,
        reading=_read(step, witness, stopped, target, is_rocm),
        error=witness.error,
        launch=launch,
        launch_is_witness=bool(flagged),
        culprit=stopped.kernel if stopped else "",
        companions=tuple(sorted(name for name in companions if name and not _SHARED_LOOP.search(name))),
    )


def _read(step: Step, witness: Profile, stopped: Launch | None, target: Target, is_rocm: bool) -> Reading:
    error, flagged = witness.error, target.launches(witness)
    if target.goal == "threads" and not is_rocm and any(launch.widest > target.limit for launch in flagged):
        return "needs-rocm"
    if not error:
        return "passed" if flagged and (target.goal != "threads" or is_rocm) else "bypassed"
    if "out of memory" in error:
        return "out-of-memory"
    if error.startswith(_WRONG):
        reading = _read_wrong_result(step, error, flagged)
    elif is_device_fault(error) or is_launch_error(error):
        reading = _read_stop(step, error, stopped, target)
    else:
        return "unclear" if _NO_REFUSAL.search(error) else "refused"
    return "failed-elsewhere" if reading == "failed" and target.goal == "threads" and not is_rocm else reading


def _read_wrong_result(step: Step, error: str, flagged: list[Launch]) -> Reading:
    if step.experiment.wrt and error.removeprefix(_WRONG).startswith("out"):
        return "forward-failed"
    if step.experiment.constant:
        return "unclear"  # a sum of constants over a long axis drifts by itself
    return "failed" if flagged else "failed-elsewhere"


def _read_stop(step: Step, error: str, stopped: Launch | None, target: Target) -> Reading:
    if stopped is None:
        return "unclear"
    if step.experiment.wrt and not stopped.backward:
        return "forward-failed"
    if not target.covers(stopped.kernel, stopped.operators):
        return "failed-elsewhere"
    if is_launch_error(error):
        # The kernel never ran, so only a fault in the launch or in the host's arithmetic can be to blame.
        is_to_blame = target.goal in ("grid", "threads") or (target.on_host and not step.exceeds_grid)
    else:
        is_to_blame = target.goal != "grid"
    return "failed" if is_to_blame else "failed-elsewhere"


def _stopped_launch(control: Profile, witness: Profile) -> Launch | None:
    """The launch at which the witness stopped. It left no record of its own, so the control's twin names it."""
    if not witness.launches or not (is_device_fault(witness.error) or is_launch_error(witness.error)):
        return None
    position = next((n for n, launch in enumerate(witness.launches) if not launch.kernel), len(witness.launches) - 1)
    if not any(launch.kernel for launch in witness.launches):
        position = len(witness.launches) - 1  # the fault took every kernel's record with it
    last = witness.launches[position]
    if last.kernel:
        return last

    def alike(launches: tuple[Launch, ...]) -> list[Launch]:
        return [item for item in launches if (item.operators, item.backward) == (last.operators, last.backward)]

    twins, turn = alike(control.launches), len(alike(witness.launches[:position]))
    if turn < len(twins):
        return twins[turn]
    return twins[0] if len({twin.kernel for twin in twins}) == 1 else last
