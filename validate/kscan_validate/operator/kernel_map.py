"""Which public function reaches which kernel in the installed torch: its samples, run under the profiler."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import msgspec
import torch
from msgspec import Struct
from msgspec.structs import replace

from kscan.errors import KscanError
from kscan_validate.bundle import write_json
from kscan_validate.isolation import isolated
from kscan_validate.operator import samples
from kscan_validate.operator.cases import Case, Experiment
from kscan_validate.operator.drafts import channels_last
from kscan_validate.operator.journal import each_isolated
from kscan_validate.operator.profiling import device_is_lost, profile_each
from kscan_validate.operator.script import load_run

Item = TypeVar("Item")
T = TypeVar("T")

FORMAT_VERSION = 1  # part of each cache file's name, so another version's files are never read
_MOST_WORKERS = 14
_SECONDS_EACH = 30
_SECONDS = 1800


class Reach(Struct, frozen=True, kw_only=True, array_like=True):
    """One way from a public function to a kernel."""

    function: str
    kernel: str
    operators: tuple[str, ...]
    backward: bool
    channels_last: bool
    cases: tuple[int, ...] = ()


class KernelMap(Struct, frozen=True, kw_only=True):
    cases: dict[str, list[Case]]  # by function
    reaches: list[Reach]


def cache_folder(cache: Path) -> Path:
    build = re.sub(r"[^\w.]+", "-", f"{torch.__version__}-{torch.version.git_version[:12]}")
    return cache / "operator" / f"v{FORMAT_VERSION}-torch-{build}"


def cached(path: Path, kind: type[T], compute: Callable[[], T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.MsgspecError):
        value = compute()
    write_json(path, value)
    return value


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]


def load_map(cache: Path, device: str, card: str, status: Callable[[str], None]) -> KernelMap:
    def collect() -> dict[str, list[Case]]:
        status(f"reading the operator samples of torch {torch.__version__}, once")
        return collect_cases()

    def survey() -> list[Reach]:
        status(f"profiling {len(cases)} functions of torch {torch.__version__}, once")
        return survey_kernels(cases, device)

    cases = cached(cache_folder(cache) / "samples.json", dict[str, list[Case]], collect)
    reaches = cached(cache_folder(cache) / f"kernels-{digest([card, cases])}.json", list[Reach], survey)
    return KernelMap(cases=cases, reaches=reaches)


def collect_cases() -> dict[str, list[Case]]:
    def collect() -> list[list[Case]]:
        return _in_parallel(samples.sample_cases, range(samples.count_sources()))

    attempt = isolated(collect, _SECONDS)
    if attempt.value is None:
        raise KscanError(f"cannot read torch's OpInfo samples, which need numpy and expecttest: {attempt.error}")
    by_function: dict[str, dict[Case, None]] = defaultdict(dict)
    for cases in attempt.value:
        for case in cases:
            by_function[case.function][case] = None
    return {function: list(cases) for function, cases in sorted(by_function.items())}


def survey_kernels(cases: dict[str, list[Case]], device: str) -> list[Reach]:
    surveyed = _in_parallel(functools.partial(_survey_function, device=device), list(cases.values()), device_is_lost)
    reaches = sorted((reach for reaches in surveyed for reach in reaches), key=msgspec.structs.astuple)
    if not reaches:
        raise KscanError("torch's profiler saw no kernel on this GPU; is another profiler running?")
    return reaches


def _survey_function(cases: list[Case], device: str) -> list[Reach]:
    torch.set_num_threads(1)
    runs = []
    for number, case in enumerate(cases):
        wrt = tuple(item.name for item in case.inputs if item.differentiable)
        for variant in dict.fromkeys([case, channels_last(case)]):
            runs.append((number, variant != case, Experiment(case=variant, wrt=wrt, without_cudnn=True)))
    profiles = profile_each([functools.partial(_run_both_ways, run, device) for _, _, run in runs], device)
    found: dict[Reach, dict[int, None]] = defaultdict(dict)
    for (number, is_variant, run), profile in zip(runs, profiles, strict=False):
        for launch in profile.launches:
            reach = Reach(
                function=run.case.function,
                kernel=launch.kernel,
                operators=launch.operators,
                backward=launch.backward,
                channels_last=is_variant,
            )
            found[reach][number] = None
    return [replace(reach, cases=tuple(numbers)) for reach, numbers in found.items() if reach.kernel]


def _run_both_ways(experiment: Experiment, device: str) -> None:
    if experiment.wrt:
        out = load_run(replace(experiment, wrt=()), device)(1)[0]
        experiment = replace(experiment, gradient_of="out[0]" if isinstance(out, (tuple, list)) else "out")
    load_run(experiment, device)(1)


def _in_parallel(work: Callable[[Item], T], items: Sequence[Item], is_spent: Callable[[], bool] = bool) -> list[T]:
    """The results, in order, of the items that gave one."""
    workers = min(_MOST_WORKERS, len(items), os.cpu_count() or 1)

    def share(first: int) -> list[T | None]:
        return each_isolated(
            work, items[first::workers], seconds_each=_SECONDS_EACH, seconds=_SECONDS, is_spent=is_spent
        )

    with ThreadPoolExecutor(workers) as pool:
        shares = list(pool.map(share, range(workers)))
    ordered = (results[turn] for turn in range(max(map(len, shares))) for results in shares if turn < len(results))
    return [result for result in ordered if result is not None]
