"""From a target to the samples that are worth growing."""

from __future__ import annotations

import functools
import mmap
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
import yaml
from msgspec import Struct
from msgspec.structs import replace

from kscan_validate.operator.cases import Axis, Case
from kscan_validate.operator.journal import each_isolated
from kscan_validate.operator.kernel_map import KernelMap, Reach, cached, digest
from kscan_validate.operator.plan import Target
from kscan_validate.operator.sharing import exclusively
from kscan_validate.operator.tiling import find_axes

_MOST_FUNCTIONS, _MOST_RECORDED_FUNCTIONS = 3, 2
_MOST_CASES, _MOST_RECORDED_CASES = 12, 4  # of one function
_MODEST_CASE = 2**20  # elements
_PREFERS_CUDNN = re.compile(r"convolution|batch_norm|grid_sampler|ctc_loss|affine_grid")


class Lead(Struct, frozen=True, kw_only=True):
    case: Case
    axes: tuple[Axis, ...]  # empty where the CPU cannot run the case, which leaves it to the GPU
    backward: bool
    channels_last: bool  # which format to try first
    without_cudnn: bool
    rank: float  # lower is likelier


def find_leads(target: Target, kernel_map: KernelMap, cache: Path, device: str) -> list[Lead]:
    def is_entered(reach: Reach) -> bool:
        return not kernel_map.cases[reach.function][0].entered(reach.operators).isdisjoint(target.entered)

    usable = [reach for reach in kernel_map.reaches if not target.needs_entry or is_entered(reach)]
    seen = [reach for reach in usable if target.covers(reach)]
    # The samples may be too small, or of the wrong kind, for the kernel that an operator of the target can run.
    running = {reach.function for reach in seen}
    own = list(filter(is_entered, seen))
    own = own or [reach for reach in usable if is_entered(reach) and reach.function not in running]
    own = own or _through_derivatives(target.entered, [reach for reach in usable if reach.function not in running])
    nearby = [reach for reach in usable if not set(target.operators).isdisjoint(reach.operators)]
    functions = {reach.function for reach in own}
    others = seen or ([] if own else nearby or _through_derivatives(target.operators, usable))
    reaches = own + [reach for reach in others if reach.function not in functions]
    breadth = Counter(reach.function for reach in kernel_map.reaches)

    def directness(function: str) -> tuple[object, ...]:
        mine = [reach for reach in reaches if reach.function == function]
        is_other, is_unseen = function not in functions, function not in running
        if kernel_map.cases[function][0].is_recorded:
            size = min(_bytes_for_each(kernel_map.cases[function][number]) for reach in mine for number in reach.cases)
            is_indirect, is_internal = all(reach.backward for reach in mine), function.startswith("torch.ops.")
            return is_unseen, is_indirect, is_other, size, breadth[function], is_internal, function
        is_internal = bool(re.search(r"\._|native_|\.ops\.|_with_indices", function))
        # A function is named much like its own operator, and unlike one that it merely uses.
        stem = function.rpartition(".")[2].strip("_")
        is_named = any(stem in operator for reach in mine for operator in reach.operators[-1:])
        depth = min(len(reach.operators) for reach in mine)
        return is_other, is_unseen, is_internal, not is_named, depth, breadth[function], function

    ordered = sorted({reach.function for reach in reaches}, key=directness)
    # One that is known to run the kernel stays in, in case none of the entry's own does.
    # So does one that needs no forward pass, which may fail first.
    unaided = {reach.function for reach in seen if not reach.backward}
    surest = [each for group in (unaided, running) for each in ordered if each in group][:1]
    chosen = dict.fromkeys([*ordered[: _MOST_FUNCTIONS - 1], *surest, *ordered])
    leads = []
    for position, function in enumerate(list(chosen)[:_MOST_FUNCTIONS]):
        mine = [reach for reach in reaches if reach.function == function]
        cases = kernel_map.cases[function]
        if not cases[0].is_recorded:
            leads += _sample_leads(cases, mine, 2 * position, cache)
        elif position < _MOST_RECORDED_FUNCTIONS:
            leads += _recorded_leads(cases, mine, 2 * position, cache, device)
    return leads


def _through_derivatives(operators: Sequence[str], reaches: Sequence[Reach]) -> list[Reach]:
    """The forward operators whose derivatives call one of these, as if their backward had been seen."""
    if not any(reach.operators for reach in reaches) or not any("backward" in name for name in operators):
        return []
    path = Path(torch.__file__).parent.parent / "torchgen/packaged/autograd/derivatives.yaml"
    entries = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if path.is_file() else []
    called = {name for operator in operators for name in (operator, f"{operator}_symint")}
    forward = {
        re.split(r"[.(]", entry["name"])[0].rstrip("_") for entry in entries if not called.isdisjoint(_calls(entry))
    }
    return [replace(reach, backward=True) for reach in reaches if not forward.isdisjoint(reach.operators)]


def _calls(entry: dict[str, object]) -> list[str]:
    return [name for key, formula in entry.items() if key != "name" for name in re.findall(r"(\w+)\(", str(formula))]


def _sample_leads(cases: list[Case], reaches: list[Reach], penalty: int, cache: Path) -> list[Lead]:
    reaching = {number for reach in reaches for number in reach.cases}
    numbers = sorted(range(len(cases)), key=lambda n: (n not in reaching, not cases[n].ties))[: 2 * _MOST_CASES]
    # Found on the CPU, where a shape that an operator fails to check costs less.
    axes = dict(zip(numbers, _axes([cases[number] for number in numbers], cache, "cpu"), strict=True))
    tiling = {
        number: 3 if cases[number].ties else min(2, sum(axis.tiles for axis in axes[number])) for number in numbers
    }
    numbers.sort(key=lambda number: (number not in reaching, -tiling[number], -cases[number].rank))
    return [_lead(cases[n], axes[n], reaches, penalty + position) for position, n in enumerate(numbers[:_MOST_CASES])]


def _recorded_leads(cases: list[Case], reaches: list[Reach], penalty: int, cache: Path, device: str) -> list[Lead]:
    """The leanest call of each form, with sizes that differ so that its axes can be told apart."""

    def fitness(case: Case) -> tuple[object, ...]:
        shapes = [item.shape for item in case.inputs]
        coincidences = sum(len(shape) - len(set(shape) - {1}) for shape in shapes)
        return _bytes_for_each(case), case.elements > _MODEST_CASE, coincidences, len(shapes), case.elements

    forms: dict[object, Case] = {}
    for case in sorted((cases[number] for reach in reaches for number in reach.cases), key=fitness):
        forms.setdefault(tuple((len(x.shape), x.order, x.expanded) for x in case.inputs[:2]), case)
    chosen = list(forms.values())[:_MOST_RECORDED_CASES]
    found = zip(chosen, _axes(chosen, cache, device), strict=True)
    ranked = sorted(found, key=lambda pair: -min(2, sum(axis.tiles for axis in pair[1])))
    return [_lead(case, axes, reaches, penalty + 2 * n) for n, (case, axes) in enumerate(ranked) if axes]


def _bytes_for_each(case: Case) -> int:
    """For each element of its first tensor, which is usually the large one."""
    return int(getattr(torch, case.inputs[0].dtype).itemsize) if case.inputs else 0


def _lead(case: Case, axes: tuple[Axis, ...], reaches: list[Reach], rank: float) -> Lead:
    return Lead(
        case=case,
        axes=axes,
        backward=all(reach.backward for reach in reaches),
        channels_last=all(reach.channels_last for reach in reaches),
        without_cudnn=any(_PREFERS_CUDNN.search(name) for reach in reaches for name in reach.operators),
        rank=rank,
    )


def _axes(cases: list[Case], cache: Path, device: str) -> list[tuple[Axis, ...]]:
    def axes_of(case: Case) -> tuple[Axis, ...]:
        torch.set_num_threads(1)
        return tuple(find_axes(case, device))

    def compute() -> list[tuple[Axis, ...]]:
        # A project's kernels may be compiled as they are called.
        found = each_isolated(axes_of, cases, seconds_each=20 if cases[0].is_recorded else 5, seconds=30)
        return [each or () for each in found] + [()] * (len(cases) - len(found))

    path = cache / "axes" / f"{digest(cases)}.json"
    with exclusively(path.with_suffix(".lock")):
        return cached(path, list[tuple[Axis, ...]], compute)


def is_installed(target: Target, kernel_map: KernelMap) -> bool:
    """Whether the installed torch has one of the target's kernels; True where that cannot be told."""
    if any(target.is_named(reach.kernel) for reach in kernel_map.reaches):
        return True
    libraries = _device_libraries()
    names = [f"{len(kernel)}{kernel}".encode() for kernel in target.kernels]
    return not libraries or any(library.find(name) >= 0 for name in names for library in libraries)


@functools.cache
def _device_libraries() -> list[mmap.mmap]:
    libraries = []
    for name in ("libtorch_cuda.so", "libtorch_hip.so"):
        path = Path(torch.__file__).parent / "lib" / name
        if path.exists():
            with path.open("rb") as file:
                libraries.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return libraries
