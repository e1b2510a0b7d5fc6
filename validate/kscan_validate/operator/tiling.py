"""Which sizes of a call go together, and which results follow a tiled input. All learned by trying."""

from __future__ import annotations

import itertools
import math
import re
from typing import Any

import torch
from msgspec.structs import replace

from kscan_validate.operator.cases import GRADIENT, INTEGER, Axis, Case, Experiment, Input, Result, Slot
from kscan_validate.operator.observations import is_device_fault
from kscan_validate.operator.script import TOLERANCE, load_run

_FOLD = 3
_MOST_GROUPS = 48  # tried for one size
Tensors = dict[str, torch.Tensor]


class DeviceLost(Exception):
    """A small call faulted, and this process cannot use the device again."""


def find_axes(case: Case, device: str) -> list[Axis]:
    """Split the sizes of a case into axes. A size that cannot change is in none."""
    small = _results(Experiment(case=case), 1, device)
    if not small:
        return []
    free = case.sizes()
    leading = {INTEGER, *(item.name for item in case.inputs[:1])}
    # Offsets and lengths stop being valid when they are redrawn, though few operators check.
    ordered = {item.name for item in case.inputs if re.search("offset|length", item.name)}
    axes = []
    for tiles in (True, False):
        for seed in list(free):
            # A lone 1 in a later argument is there to broadcast.
            is_open = seed in free and (tiles or free[seed] > 1 or seed[0] in leading)
            groups = _groups(seed, free, case) if is_open else []
            groups = [slots for slots in groups if tiles or ordered.isdisjoint(owner for owner, _ in slots)]
            # Without a result to compare, the largest group is the safe one.
            for slots in groups if tiles else sorted(groups, key=len, reverse=True):
                large = _results(Experiment(case=case, axis=slots), _FOLD, device)
                if large and (not tiles or _repeated(small, large)):
                    axes.append(Axis(slots, tiles))
                    free = {slot: size for slot, size in free.items() if slot not in slots}
                    break
    return axes


def _groups(seed: Slot, sizes: dict[Slot, int], case: Case) -> list[tuple[Slot, ...]]:
    """`seed` with sizes of other arguments that equal it, likeliest first."""
    others = [slot for slot, size in sizes.items() if size == sizes[seed] and slot[0] != seed[0]]
    others.sort(key=lambda slot: slot[1] != seed[1])
    groups = (
        (seed, *chosen)
        for count in range(len(others) + 1)
        for chosen in itertools.combinations(others[:10], count)
        if len({owner for owner, _ in chosen}) == count
    )
    # Some operators check no shapes, and write out of bounds if one of two matching tensors grows alone.
    ranks = {item.name: len(item.shape) for item in case.inputs}
    matching = (seed, *(slot for slot in others if slot[1] == seed[1] and ranks.get(slot[0]) == ranks.get(seed[0])))
    return list(dict.fromkeys([matching, *itertools.islice(groups, _MOST_GROUPS)]))


def with_reference(draft: Experiment, device: str) -> Experiment | None:
    """Fill in the gradient, and the results that a three-fold tiling repeats. None if there are none."""
    if draft.wrt:
        completed = _with_gradient(draft, device)
        if completed is None:
            return None
        draft = completed
    small = _results(draft, 1, device)
    large = _results(draft, _FOLD, device) if small else {}
    results = _same_range(small, large) if draft.constant else _repeated(small, large)
    if not any(result.expression.endswith(".grad") == bool(draft.wrt) for result in results):
        return None
    return replace(draft, results=tuple(results))


def first_result_dtype(draft: Experiment, device: str) -> str:
    """Empty if torch refuses the call."""
    return next((_dtype_name(item) for item in _results(draft, 1, device).values()), "")


def _with_gradient(draft: Experiment, device: str) -> Experiment | None:
    forward = replace(draft, wrt=())
    small = _results(forward, 1, device)
    expression = next((name for name, item in small.items() if item.is_floating_point()), None)
    if expression is None:
        return None
    if draft.constant:
        return replace(draft, gradient_of=expression)
    want, got = small[expression], _results(forward, _FOLD, device).get(expression)
    if got is None or got.dim() != want.dim():
        return None
    gradient = Input(
        name=GRADIENT,
        shape=tuple(want.shape),
        dtype=_dtype_name(want),
        low=-1,
        high=1,
        channels_last=draft.case.inputs[0].channels_last and want.dim() in (4, 5),
    )
    grown = [(GRADIENT, dim) for dim in range(want.dim()) if got.size(dim) != want.size(dim)]
    return replace(draft, axis=(*draft.axis, *grown), gradient=gradient, gradient_of=expression)


def _dtype_name(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _results(experiment: Experiment, copies: int, device: str) -> Tensors:
    """The tensors that a run gives, by the expression that names each. Empty if torch refuses."""
    try:
        out, *gradients = load_run(experiment, device)(copies)
        named: dict[str, Any] = {"out": out}
        if isinstance(out, (tuple, list)):
            named = {f"out[{position}]": item for position, item in enumerate(out[:3])}
        named |= {f"{name}.grad": item for name, item in zip(experiment.wrt, gradients, strict=True)}
        if device != "cpu":
            torch.cuda.synchronize()
    except Exception as error:
        if is_device_fault(str(error)):
            raise DeviceLost(str(error)) from error
        return {}
    return {
        name: item.detach()
        for name, item in named.items()
        if isinstance(item, torch.Tensor) and item.layout is torch.strided and item.numel() and not item.is_complex()
    }


def _repeated(small: Tensors, large: Tensors) -> list[Result]:
    results = []
    for expression, want in small.items():
        got = large.get(expression)
        if got is None or got.dim() != want.dim() or got.numel() != _FOLD * want.numel():
            continue
        dim = next(dim for dim in range(want.dim()) if got.size(dim) != want.size(dim))
        if got.size(dim) == _FOLD * want.size(dim) and _agree(
            torch.unflatten(got, dim, (_FOLD, -1)).movedim(dim, 0), want
        ):
            results.append(Result(expression, dim, tuple(want.shape), want.element_size()))
    return results


def _same_range(small: Tensors, large: Tensors) -> list[Result]:
    return [
        Result(expression, 0, tuple(want.shape), want.element_size())
        for expression, want in small.items()
        if expression in large
        if _agree(torch.stack(large[expression].aminmax()), torch.stack(want.aminmax()))
    ]


def _agree(got: torch.Tensor, want: torch.Tensor) -> bool:
    error, largest = torch.stack([(got.float() - want.float()).abs().max(), want.float().abs().max()]).tolist()
    # Stricter than the script, so that rounding alone cannot fail a large run. A result of zeros proves nothing.
    return bool(0 < largest < math.inf and error <= (TOLERANCE / 4 * largest if want.is_floating_point() else 0))
