"""From a target to the samples that are worth growing."""

from __future__ import annotations

import functools
import mmap
import re
from collections import Counter
from pathlib import Path

import torch
import yaml
from msgspec import Struct
from msgspec.structs import replace

from kscan_validate.operator.cases import Axis, Case
from kscan_validate.operator.journal import each_isolated
from kscan_validate.operator.kernel_map import KernelMap, Reach, cached, digest
from kscan_validate.operator.plan import Target
from kscan_validate.operator.tiling import find_axes

_MOST_FUNCTIONS = 3
_MOST_CASES = 10  # of one function
_PREFERS_CUDNN = re.compile(r"convolution|batch_norm|grid_sampler|ctc_loss|affine_grid")


class Lead(Struct, frozen=True, kw_only=True):
    case: Case
    axes: tuple[Axis, ...]  # empty where the CPU cannot run the case, which leaves it to the GPU
    backward: bool
    channels_last: bool  # which format to try first
    without_cudnn: bool
    rank: float  # lower is likelier


def find_leads(target: Target, kernel_map: KernelMap, cache: Path) -> list[Lead]:
    seen = [reach for reach in kernel_map.reaches if target.covers(reach.kernel, reach.operators)]
    # The samples may be too small, or of the wrong kind, for the kernel that an operator of the target can run.
    nearby = [reach for reach in kernel_map.reaches if not set(target.operators).isdisjoint(reach.operators)]
    reaches = seen or nearby or _through_derivatives(target, kernel_map)
    breadth = Counter(reach.function for reach in kernel_map.reaches)

    def directness(function: str) -> tuple[bool, bool, int, int, str]:
        own = [reach.operators for reach in reaches if reach.function == function]
        is_internal = bool(re.search(r"\._|native_|\.ops\.|_with_indices", function))
        # A function is named much like its own operator, and unlike one that it merely uses.
        stem = function.rpartition(".")[2].strip("_")
        is_named = any(stem in operator for operators in own for operator in operators[-1:])
        return is_internal, not is_named, min(map(len, own)), breadth[function], function

    functions = sorted({reach.function for reach in reaches}, key=directness)[:_MOST_FUNCTIONS]
    leads = []
    for position, function in enumerate(functions):
        own = [reach for reach in reaches if reach.function == function]
        leads += _function_leads(kernel_map.cases[function], own, 2 * position, cache)
    return leads


def _through_derivatives(target: Target, kernel_map: KernelMap) -> list[Reach]:
    """The forward operators whose derivatives call one of the target's, as if their backward had been seen."""
    path = Path(torch.__file__).parent.parent / "torchgen/packaged/autograd/derivatives.yaml"
    entries = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if path.is_file() else []
    called = {name for operator in target.operators for name in (operator, f"{operator}_symint")}
    forward = {
        re.split(r"[.(]", entry["name"])[0].rstrip("_") for entry in entries if not called.isdisjoint(_calls(entry))
    }
    return [replace(reach, backward=True) for reach in kernel_map.reaches if not forward.isdisjoint(reach.operators)]


def _calls(entry: dict[str, object]) -> list[str]:
    return [name for key, formula in entry.items() if key != "name" for name in re.findall(r"(\w+)\(", str(formula))]


def _function_leads(cases: list[Case], reaches: list[Reach], penalty: int, cache: Path) -> list[Lead]:
    reaching = {number for reach in reaches for number in reach.cases}
    numbers = sorted(range(len(cases)), key=lambda number: number not in reaching)[: 3 * _MOST_CASES]
    found = _axes([cases[number] for number in numbers], cache)
    axes = {number: each or () for number, each in zip(numbers, found, strict=True)}
    numbers.sort(key=lambda n: (n not in reaching, -min(2, sum(axis.tiles for axis in axes[n])), -cases[n].rank))
    return [
        Lead(
            case=cases[number],
            axes=axes[number],
            backward=all(reach.backward for reach in reaches),
            channels_last=all(reach.channels_last for reach in reaches),
            without_cudnn=any(_PREFERS_CUDNN.search(name) for reach in reaches for name in reach.operators),
            rank=penalty + position,
        )
        for position, number in enumerate(numbers[:_MOST_CASES])
    ]


def _axes(cases: list[Case], cache: Path) -> list[tuple[Axis, ...] | None]:
    """Found on the CPU, where a shape that an operator fails to check costs less."""

    def compute() -> list[tuple[Axis, ...] | None]:
        found = each_isolated(_axes_on_cpu, cases, seconds_each=5, seconds=30)
        return found + [None] * (len(cases) - len(found))

    return cached(cache / "axes" / f"{digest(cases)}.json", list[tuple[Axis, ...] | None], compute)


def _axes_on_cpu(case: Case) -> tuple[Axis, ...]:
    torch.set_num_threads(1)
    return tuple(find_axes(case, "cpu"))


def is_installed(target: Target, kernel_map: KernelMap) -> bool:
    """Whether the installed torch has one of the target's kernels; True where that cannot be told."""
    if not target.kernels or any(reach.kernel in target.kernels for reach in kernel_map.reaches):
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
