"""Small valid calls to torch's public functions, taken from the OpInfo samples that ship with torch."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from msgspec.structs import replace
from torch.overrides import TorchFunctionMode, resolve_name

from kscan_validate.operator.capture import Indescribable, describe
from kscan_validate.operator.cases import Case, Experiment
from kscan_validate.operator.extra_samples import EXTRA_SAMPLES, Calls, Sized
from kscan_validate.operator.profiling import attempt, error_text
from kscan_validate.operator.script import load_run

_MOST_SAMPLES = 400  # read from one OpInfo
_LARGEST_SAMPLE = 2**15  # elements; finding its axes takes dozens of runs
_MOST_CASES = 20  # kept from one OpInfo
# These families all run TensorIterator's loops, which `add` and `neg` reach too, and many compile at run time.
_ELEMENTWISE = ("UnaryUfuncInfo", "BinaryUfuncInfo", "SpectralFuncInfo")
_ELEMENTWISE_KEPT = ("add", "neg", "nn.functional.rrelu", "fft.rfft", "fft.fft")


class _Recorder(TorchFunctionMode):
    """Notes the last outermost call to torch, which OpInfo often wraps in a lambda."""

    def __init__(self) -> None:
        super().__init__()
        self.cases: list[Case] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name = _public_name(func)
        if name and not name.endswith(("__get__", "__set__", ".clone")):
            with contextlib.suppress(Indescribable):
                case = describe(name, func, args, kwargs or {})
                if case.inputs or "{device}" in case.arguments:
                    # The first dimension, the last and one between them often have a kernel each.
                    # A second input would have to change with it.
                    dims = (0, 1, -1) if case.rank > 1 and len(case.inputs) == 1 else ()
                    self.cases = [case, *(describe(name, func, args, kwargs or {}, dim) for dim in dims)]
        return func(*args, **(kwargs or {}))


def _public_name(function: Any) -> str:
    name: str = resolve_name(function) or ""
    if name.startswith("aten."):
        return f"torch.ops.{name.removesuffix('.default')}"
    short = getattr(function, "__name__", "")
    for owner in ("torch", "torch.nn.functional"):
        if _is_exported(owner, short, function):
            return f"{owner}.{short}"
    return name or (f"torch._C._nn.{short}" if _is_exported("torch._C._nn", short, function) else "")


def _is_exported(owner: str, name: str, function: object) -> bool:
    return vars(functools.reduce(getattr, owner.split(".")[1:], torch)).get(name) is function


@functools.cache
def _sources() -> dict[str, Callable[[], Calls]]:
    # Sampling needs no device, and importing OpInfo would otherwise take a context on it.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["HIP_VISIBLE_DEVICES"] = ""
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    from torch.testing._internal.common_methods_invocations import op_db

    kept = [info for info in op_db if type(info).__name__ not in _ELEMENTWISE or info.name in _ELEMENTWISE_KEPT]
    kept = [info for info in kept if "jiterator" not in info.name and not info.name.startswith("masked.")]
    extra = {source.__name__.strip("_"): source for source in EXTRA_SAMPLES}
    names = (".".join(filter(None, [info.name, info.variant_test_name])) for info in kept)
    return extra | {name: functools.partial(_opinfo_calls, info) for name, info in zip(names, kept, strict=True)}


def source_names() -> list[str]:
    return list(_sources())


def _opinfo_calls(info: Any) -> Iterator[Callable[[], object]]:
    dtypes = set(info.supported_dtypes("cuda")) | set(info.supported_dtypes("cpu"))
    dtype = next(item for item in (torch.float32, torch.int64, torch.float16, *dtypes) if item in dtypes)
    requires_grad = info.supports_autograd and dtype.is_floating_point
    for sample in info.sample_inputs("cpu", dtype, requires_grad=requires_grad):
        yield functools.partial(info.op, sample.input, *sample.args, **sample.kwargs)


def sample_cases(source: str) -> tuple[list[Case], str]:
    """Its cases, and the error if it could not make all of its samples. Some can be made only on a GPU."""
    calls, error = [], ""
    try:
        for call in itertools.islice(_sources()[source](), _MOST_SAMPLES):
            calls.append(call)
    except Exception as raised:
        error = error_text(raised)
    return cases_of(calls), error


def cases_of(calls: Iterable[Callable[[], object] | Sized]) -> list[Case]:
    """The most varied valid cases among these calls."""
    cases = list(dict.fromkeys(case for call in calls for case in _described(call)))
    tied = [case for case in cases if case.ties and _is_valid(case)]
    varied = filter(_is_valid, _most_varied_first([case for case in cases if not case.ties]))
    return list(map(_in_place, [*tied, *itertools.islice(varied, _MOST_CASES)]))


def _described(call: Callable[[], object] | Sized) -> list[Case]:
    if isinstance(call, Sized):
        least, *doubled = (_described(each)[0] for each in call.variants())
        ties = (tuple(slot for slot, size in least.sizes().items() if each.sizes()[slot] != size) for each in doubled)
        return [replace(least, ties=tuple(ties))]
    with _Recorder() as recorder, contextlib.suppress(Exception):  # the CPU may lack the operator
        call()
    return list(recorder.cases)


def _in_place(case: Case) -> Case:
    """An operator on lists of tensors may return none. By torch's convention, it then writes its first argument."""
    if not (case.function.endswith("_") and case.arguments.startswith("[")):
        return case
    return replace(case, inputs=(replace(case.inputs[0], is_written=True), *case.inputs[1:]))


def _is_valid(case: Case) -> bool:
    if case.elements > _LARGEST_SAMPLE:
        return False
    error = attempt(lambda: load_run(Experiment(case=case), "cpu")(1), "cpu")
    lacks_cpu_kernel = error.startswith("NotImplementedError: Could not run")
    return not error or lacks_cpu_kernel


def _most_varied_first(cases: list[Case]) -> Iterator[Case]:
    """Each next case brings the most options that no earlier one had at its rank."""
    features = {
        case: {(case.function, case.rank, text) for text in re.findall(r"\w+=[^,]+|\"\w+\"|[^ ,]+", case.arguments)}
        | {(case.function, case.rank, item.name, len(item.shape), item.differentiable) for item in case.inputs}
        for case in cases
    }
    seen: set[object] = set()
    while features:
        best = max(features, key=lambda case: (len(features[case] - seen), case.rank, case.elements))
        if features[best] <= seen:
            seen.clear()
        seen |= features.pop(best)
        yield best
