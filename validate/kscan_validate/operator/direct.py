"""Call a backward function by itself, for when its forward fails first at the same size."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

from msgspec.structs import replace
from torch.autograd.function import BackwardCFunction
from torch.utils._python_dispatch import TorchDispatchMode

from kscan_validate.operator.capture import Indescribable, describe, describe_backward
from kscan_validate.operator.cases import Case, Experiment, Input
from kscan_validate.operator.observations import Launch
from kscan_validate.operator.profiling import attempt
from kscan_validate.operator.script import load_run
from kscan_validate.operator.tiling import with_best_reference, with_written


def direct_backward(experiment: Experiment, launch: Launch, device: str) -> Experiment | None:
    """The call in which autograd made `launch`, tiled to match."""
    if not experiment.wrt or not launch.backward:
        return None
    small, large = (_record(experiment, launch, copies, device) for copies in (1, 2))
    if small is None or large is None or small.arguments != large.arguments:
        return None
    small, large = _with_surplus(small, large), _with_surplus(large, small)
    doubled = large.sizes()
    axis = tuple(slot for slot, size in small.sizes().items() if doubled.get(slot) != size)
    if not axis or any(doubled.get(slot) != 2 * small.sizes()[slot] for slot in axis):
        return None
    # Saved indices keep their range and lose their order.
    case = replace(small, inputs=tuple(replace(item, values=()) for item in small.inputs))
    if case.is_recorded and not attempt(lambda: with_written(case, device), device):
        case = with_written(case, device)
    return with_best_reference(Experiment(case=case, axis=axis, without_cudnn=experiment.without_cudnn), device)


def _with_surplus(case: Case, other: Case) -> Case:
    """Mark the dimensions that are one longer than what doubles between the two."""

    def marked(item: Input, twin: Input) -> Input:
        pairs = enumerate(map(sorted, zip(item.shape, twin.shape, strict=False)))
        return replace(item, surplus=tuple(dim for dim, (less, more) in pairs if less < more == 2 * less - 1))

    return replace(case, inputs=tuple(map(marked, case.inputs, other.inputs)))


def _record(experiment: Experiment, launch: Launch, copies: int, device: str) -> Case | None:
    cases: list[Case] = []
    with _OperatorRecorder(experiment.case, launch, cases) if launch.operators else _autograd_functions(cases):
        attempt(lambda: load_run(experiment, device)(copies), device)
    return cases[-1] if cases else None


class _OperatorRecorder(TorchDispatchMode):
    def __init__(self, forward: Case, launch: Launch, cases: list[Case]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._forward, self._operators, self._cases = forward, launch.operators, cases

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it would import it, which takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        function = f"torch.ops.{func.namespace}.{name}"
        with contextlib.suppress(Indescribable):
            if f"{func.namespace}::{name}" in self._operators:
                case = describe_backward(function, [item.name for item in func._schema.arguments], args, kwargs)
                self._cases.append(replace(case, module=self._forward.module, library=self._forward.library))
            elif name in self._operators and "backward" in name:
                self._cases.append(describe(function, func, args, kwargs))
        return func(*args, **kwargs)


@contextlib.contextmanager
def _autograd_functions(cases: list[Case]) -> Iterator[None]:
    """Describe each `backward` that is written in Python, with a plain object in the place of its `ctx`."""
    apply: Any = BackwardCFunction.apply

    def applying(context: Any, *gradients: Any) -> Any:
        owner = context._forward_cls
        kept = {"saved_tensors": context.saved_tensors, "needs_input_grad": context.needs_input_grad}
        name, arguments = f"{owner.__module__}.{owner.__qualname__}.backward", SimpleNamespace(**kept | vars(context))
        with contextlib.suppress(Indescribable):
            case = describe_backward(name, ["", *["grad"] * len(gradients)], [arguments, *gradients], {})
            cases.extend([replace(case, module=owner.__module__)] if "<locals>" not in name else [])
        return apply(context, *gradients)

    with mock.patch.object(BackwardCFunction, "apply", applying):
        yield
