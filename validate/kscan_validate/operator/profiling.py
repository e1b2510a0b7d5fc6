"""What ran on the device, from torch's profiler."""

from __future__ import annotations

import functools
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec import Struct

from kscan_validate.operator.observations import Launch, Profile, is_device_fault

MODULE_MARKER = "kscan module "
_MARKER = "kscan step "
_OPERATOR_ID = "External id"
_HOST_EVENTS = ("cpu_op", "cuda_runtime", "cuda_driver")
_BACKWARD = "autograd::engine::evaluate_function"


class _Event(Struct):
    name: str = ""
    cat: str = ""
    ts: float = 0.0
    dur: float = 0.0
    args: dict[str, Any] = {}

    def holds(self, other: _Event) -> bool:
        return self.ts <= other.ts <= self.ts + self.dur


class _Trace(Struct):
    events: list[_Event] = msgspec.field(name="traceEvents")


def profile_each(steps: Sequence[Callable[[], object]], device: str) -> list[Profile]:
    """Run the steps in one session of the profiler. A device fault ends the list early.

    On the CPU, each operator counts as a kernel.
    """
    errors: list[str] = []
    autograd: Any = torch.autograd
    use_device = None if device == "cpu" else device
    autograd.profiler.profile(use_device=use_device, use_kineto=True, profile_memory=True).__enter__()
    for number, step in enumerate(steps):
        with torch.autograd.profiler.record_function(f"{_MARKER}{number}"):
            errors.append(attempt(step, device))
        if is_device_fault(errors[-1]):
            break
    # Leaving the profiler the usual way synchronises, which raises after a fault and loses the trace.
    result = autograd._disable_profiler()
    autograd.profiler._run_on_profiler_stop()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trace.json"
        result.save(str(path))
        return read_trace(path.read_bytes(), errors, device)


def attempt(step: Callable[[], object], device: str) -> str:
    """The error that a step raises, in one line, or nothing."""
    try:
        step()
        if device != "cpu":
            torch.cuda.synchronize()
    except Exception as error:
        return error_text(error)
    return ""


def device_is_lost() -> bool:
    return bool(torch.cuda.is_initialized() and attempt(bool, "cuda"))  # type: ignore[no-untyped-call]


def error_text(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def read_trace(data: bytes, errors: Sequence[str], device: str) -> list[Profile]:
    events = sorted(msgspec.json.decode(data, type=_Trace).events, key=lambda event: (event.ts, -event.dur))
    kernels = {event.args.get("correlation"): event for event in events if event.cat == "kernel"}
    steps: list[list[_Event]] = []
    for event in events:
        if event.cat == "user_annotation" and event.name.startswith(_MARKER):
            steps.append([])
        elif steps:
            steps[-1].append(event)
    steps += [[]] * (len(errors) - len(steps))
    return [_read_step(step, kernels, error, device) for step, error in zip(steps, errors, strict=False)]


def _read_step(events: list[_Event], kernels: dict[Any, _Event], error: str, device: str) -> Profile:
    stack: list[_Event] = []
    running: dict[Any, list[str]] = {}  # by an operator's id, its name and its callers'
    launched: list[tuple[_Event, _Event, list[str]]] = []
    live = peak = largest = 0
    for event in events:
        stack = [operator for operator in stack if operator.holds(event)] if event.cat in _HOST_EVENTS else stack
        if event.name == "[memory]" and (event.args["Device Type"] == 0) == (device == "cpu"):
            live += event.args["Bytes"]
            peak, largest = max(peak, live), max(largest, event.args["Bytes"])
        elif event.cat == "cpu_op":
            stack.append(event)
            running[event.args.get(_OPERATOR_ID)] = [operator.name for operator in stack]
            if device == "cpu" and not event.name.startswith(_BACKWARD):
                launched.append((event, _Event(name=event.name), []))
        elif event.cat in _HOST_EVENTS and "Launch" in event.name:
            kernel = kernels.get(event.args.get("correlation"), _Event())
            launched.append((event, kernel, [operator.name for operator in stack]))
    # The device's clock and the host's differ a little, so the id is surer than the time.
    launches = (_launch(kernel, running.get(call.args.get(_OPERATOR_ID), names)) for call, kernel, names in launched)
    called = frozenset(_operator_names([names[-1] for names in running.values()]))
    return Profile(
        launches=tuple(launches),
        operators=called,
        is_backward=any(event.name.startswith(_BACKWARD) for event in events),
        error=error,
        peak_bytes=peak,
        largest_bytes=largest,
    )


def _operator_names(events: list[str]) -> tuple[str, ...]:
    """aten's without their namespace."""
    operators = (name for name in events if re.fullmatch(r"\w+::\w+", name))
    return tuple(name.removeprefix("aten::").rstrip("_") if name.startswith("aten::") else name for name in operators)


def _launch(kernel: _Event, running: list[str]) -> Launch:
    return Launch(
        kernel=kernel_name(kernel.name),
        operators=_operator_names(running),
        backward=any(name.startswith(_BACKWARD) for name in running),
        grid=tuple(kernel.args.get("grid", (1, 1, 1))),
        block=tuple(kernel.args.get("block", (1, 1, 1))),
        seconds=kernel.dur / 1e6,
        template=template_arguments(kernel.name),
        module=next((name.removeprefix(MODULE_MARKER) for name in running if name.startswith(MODULE_MARKER)), ""),
    )


@functools.cache
def template_arguments(signature: str) -> tuple[str, ...]:
    """`void f<pair<int, int>, true>(int)` has `pair<int, int>` and `true`."""
    arguments, depth = [""], 1
    for character in signature.partition(f"{kernel_name(signature)}<")[2]:
        depth += (character in "<({") - (character in ">)}")
        if not depth:
            return tuple(argument.strip() for argument in arguments)
        if character == "," and depth == 1:
            arguments.append("")
        else:
            arguments[-1] += character
    return ()


@functools.cache
def kernel_name(signature: str) -> str:
    """`void at::(anonymous namespace)::f<float>(int)` is `f`."""
    if mangled := re.match(r"_ZN?L?(?=\d)", signature):
        name, position = "", mangled.end()
        while length := re.compile(r"L?(\d+)").match(signature, position):
            position = length.end() + int(length[1])
            name = signature[length.end() : position]
        return name
    text = signature.replace("(anonymous namespace)", "")
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return re.split(r"\W+", text.partition("(")[0].partition("<")[0].strip())[-1]
