"""Make recorded calls again, in kscan's own processes, to see which kernels each one launches."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch

from kscan_validate.autotuning import skip_autotuning
from kscan_validate.isolation import isolated
from kscan_validate.operator.cases import Case
from kscan_validate.operator.kernel_map import KernelMap, in_parallel, survey_kernels
from kscan_validate.operator.observations import is_device_fault
from kscan_validate.operator.profiling import MODULE_MARKER, attempt, device_is_lost, error_text
from kscan_validate.operator.script import import_lines, load_script
from kscan_validate.operator.tiling import with_written
from kscan_validate.recorded.recording import Recording

_IMPORT_SECONDS = 300


def map_kernels(recording: Recording, device: str) -> KernelMap:
    sys.path[:0] = [root for root in recording.roots if root not in sys.path]
    _import_ahead(recording.cases, device)
    recorded: dict[str, list[Case]] = defaultdict(list)
    for case in recording.cases:
        recorded[case.function].append(case)
    replayed = in_parallel(functools.partial(_valid_cases, device=device), list(recorded.values()), device_is_lost)
    cases, failures = {}, dict(recording.problems)
    for function, outcome in zip(recorded, replayed, strict=True):
        valid, error = outcome or ([], "it crashed or did not end")
        if valid:
            cases[function] = valid
        else:
            failures[function] = f"with fresh values in tensors of the same shapes, {error}"
    return KernelMap(cases=cases, reaches=survey_kernels(cases, device), failures=failures)


def _valid_cases(cases: Sequence[Case], device: str) -> tuple[list[Case], str]:
    """Those that run again, with the inputs that they write marked; and the last error."""
    torch.set_num_threads(1)
    valid, error = [], ""
    for case in cases:
        try:
            valid.append(with_written(case, device))
        except Exception as raised:
            if is_device_fault(error := error_text(raised)):
                break
    return valid, error


def _import_ahead(cases: Sequence[Case], device: str) -> None:
    """Import the project once for all workers, unless that would take the GPU and leave forked processes none."""
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # so that asking whether there is a GPU does not
    imports = {"\n".join(import_lines(case)) for case in cases}

    def load() -> None:
        torch.set_num_threads(1)
        for text in imports:
            attempt(functools.partial(load_script, text), "cpu")  # a failure shows when its function is called

    def try_out() -> tuple[bool, bool]:
        load()
        forked = isolated(lambda: attempt(lambda: torch.zeros(1, device=device), device), _IMPORT_SECONDS)
        return forked.value == "", "triton" in sys.modules

    is_safe, uses_triton = isolated(try_out, _IMPORT_SECONDS).value or (False, False)
    if is_safe:
        load()
    if uses_triton:
        skip_autotuning()
        _mark_modules()
        _hash_the_compiler()


def _hash_the_compiler() -> None:
    """Triton reads all of itself before a process's first launch, which takes a second, and remembers the result."""
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        getattr(importlib.import_module(name), "triton_key", bool)()


def _mark_modules() -> None:
    """The profiler knows a Triton kernel only by its name, which a twin for another backend may share."""
    kernel: Any = importlib.import_module("triton.runtime.jit").JITFunction
    run = kernel.run

    def marked(self: Any, *args: Any, **kwargs: Any) -> Any:
        with torch._C._profiler._RecordFunctionFast(f"{MODULE_MARKER}{self.fn.__module__}"):
            return run(self, *args, **kwargs)

    kernel.run = marked
