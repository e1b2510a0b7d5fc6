"""Call a backward operator by itself, for when its forward fails first at the same size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace
from torch.utils._python_dispatch import TorchDispatchMode

from kscan_validate.operator.capture import Indescribable, describe
from kscan_validate.operator.cases import Case, Experiment
from kscan_validate.operator.observations import Launch
from kscan_validate.operator.profiling import attempt
from kscan_validate.operator.script import load_run
from kscan_validate.operator.tiling import with_reference


class _OperatorRecorder(TorchDispatchMode):
    def __init__(self, operators: Sequence[str]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operators = operators
        self.case: Case | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = func.overloadpacket.__name__
        if name in self.operators and "backward" in name:
            try:
                self.case = describe(f"torch.ops.aten.{name}", func, args, kwargs or {})
            except Indescribable:
                self.case = None
        return func(*args, **(kwargs or {}))


def direct_backward(experiment: Experiment, launch: Launch, device: str) -> Experiment | None:
    """The aten call in which autograd made `launch`, tiled to match."""
    if not experiment.wrt or not launch.backward or not launch.operators:
        return None
    small, large = (_record(experiment, launch, copies, device) for copies in (1, 2))
    if small is None or large is None or small.arguments != large.arguments:
        return None
    doubled = large.sizes()
    axis = tuple(slot for slot, size in small.sizes().items() if doubled.get(slot) != size)
    if any(doubled.get(slot) != 2 * small.sizes()[slot] for slot in axis):
        return None
    # Saved indices keep their range and lose their order.
    small = replace(small, inputs=tuple(replace(item, values=()) for item in small.inputs))
    draft = Experiment(case=small, axis=axis, without_cudnn=experiment.without_cudnn)
    return with_reference(draft, device) or with_reference(replace(draft, constant=True), device)


def _record(experiment: Experiment, launch: Launch, copies: int, device: str) -> Case | None:
    with _OperatorRecorder(launch.operators) as recorder:
        attempt(lambda: load_run(experiment, device)(copies), device)
    case: Case | None = recorder.case
    return case
