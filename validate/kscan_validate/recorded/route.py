"""The route as the planner and the runner see it. Planning imports no torch."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from kscan.findings import Finding
from kscan.project.root import PYTHON_SUFFIX
from kscan.trace import Trace
from kscan.verdict import Verdict
from kscan_validate.bundle import Repro, write_json
from kscan_validate.operator.plan import Plan, Target
from kscan_validate.operator.preparing import bare_target, can_grow_into, with_plans
from kscan_validate.operator.ways_in import WaysIn
from kscan_validate.recorded.command import record
from kscan_validate.recorded.recording import RECORDING, Recording, Request, read_recording
from kscan_validate.route import Answer, Declined, Session, Workspace, root_of

if TYPE_CHECKING:
    from kscan_validate.operator.confirming import Confirmer
    from kscan_validate.operator.kernel_map import KernelMap

_BY_SOURCE = "confirm it without --run, which builds its source"


class RecordedRoute:
    name = "recorded"

    def __init__(self, device: str = "cuda") -> None:
        self._device = device
        self._ready: tuple[Recording, KernelMap, Confirmer] | None = None
        self._added_roots: list[str] = []

    def accepts(self, finding: Finding, trace: Trace | None) -> bool:
        return True

    def prepare(self, repros: Sequence[Repro], workspace: Workspace) -> Iterator[Repro]:
        graph = functools.cache(functools.partial(WaysIn, options=workspace.options))
        aims, parameters = [], {}
        for repro in repros:
            if not can_grow_into(repro.finding):
                yield replace(repro, problem="no larger copy of a test's call can show this fault", help=_BY_SOURCE)
                continue
            root = root_of(repro.finding, workspace).resolve()
            is_cpp = not repro.finding.path.endswith(PYTHON_SUFFIX)
            target = _target(repro, graph(root) if is_cpp else None, workspace.neighbours)
            parameters[repro.name] = _parameters(repro, graph(root)) if is_cpp else ()
            if target.kernels:
                aims.append((repro, root, target))
            else:
                yield replace(repro, problem="the analysis found no kernel that this value goes to", help=_BY_SOURCE)
        for repro in with_plans(aims, workspace.neighbours):
            yield replace(repro, plan=repro.plan | {"parameters": list(parameters[repro.name])})

    def record(self, repros: Sequence[Repro], bundle: Path, command: str, seconds: float) -> Recording:
        """Run the command, and save in the bundle the calls that these prepared repros can use."""
        plans = [msgspec.convert(repro.plan, Plan) for repro in repros if repro.route == self.name and repro.plan]
        plans.sort(key=lambda plan: len(plan.parameters))  # so that one which knows them has the last word
        request = Request(
            device=self._device,
            kernels=frozenset(kernel for plan in plans for kernel in plan.target.kernels),
            entries={name: plan.parameters for plan in plans for name in plan.target.entered},
        )
        recording = record(command, request, seconds)
        write_json(bundle / RECORDING, recording)
        return recording

    def warm_up(self, repros: Sequence[Repro], session: Session) -> None:
        from kscan_validate.operator.confirming import Confirmer, describe_machine
        from kscan_validate.recorded.replay import map_kernels

        recording, machine = read_recording(session.bundle), describe_machine(self._device)
        self._added_roots += [root for root in recording.roots if root not in sys.path]
        kernel_map = map_kernels(recording, self._device)
        self._ready = recording, kernel_map, Confirmer(session, machine, kernel_map)

    def run(self, repro: Repro, session: Session) -> Answer:
        assert self._ready is not None
        (recording, kernel_map, confirmer), plan = self._ready, msgspec.convert(repro.plan, Plan)
        unreached, hint = _unreached(plan, recording, kernel_map)
        answer = confirmer.confirm(repro, plan, session.is_shared, unreached)
        if isinstance(answer, Declined):
            return Verdict(
                outcome="inconclusive", summary=answer.reason, help=hint if answer.reason == unreached else _BY_SOURCE
            )
        if isinstance(answer, Verdict) and answer.script and self._added_roots:
            return replace(answer, evidence=answer.evidence | {"script's PYTHONPATH": ":".join(self._added_roots)})
        return answer


def _target(repro: Repro, graph: WaysIn | None, neighbours: Sequence[Finding]) -> Target:
    finding, target = repro.finding, bare_target(repro, graph)
    calls = repro.trace.witness.calls if repro.trace else ()
    # A value that the host narrows goes to the kernels that its entry launches.
    fed = {call.function for call in calls if call.kind == "kernel"}
    fed = fed or {name for other in neighbours if other.entry == finding.entry != "" for name in other.kernels}
    kernels = target.kernels or tuple(sorted({name.replace("::", ".").rpartition(".")[2] for name in fed}))
    if graph is None:  # in Python, a method is reached through its class
        entered, has_namesake = {(finding.entry or finding.function).partition(".")[0]}, False
    else:
        place = (calls[0].path, calls[0].end_line) if calls else (finding.path, finding.line)
        entered = graph.operators(Path(place[0]), place[1])
        has_namesake = any(graph.kernels_named(kernel) > 1 for kernel in kernels)
    needs_entry = bool(entered) and (has_namesake or not target.kernels)
    return replace(
        target, kernels=kernels, name_is_enough=True, entered=tuple(sorted(entered)), needs_entry=needs_entry
    )


def _parameters(repro: Repro, graph: WaysIn) -> tuple[str, ...]:
    """Those of the entry, if it is what Python calls."""
    entries = repro.trace.witness.calls[:1] if repro.trace else ()
    bound = (call for call in entries if graph.is_called_from_python(Path(call.path), call.end_line))
    return tuple(argument.name for call in bound for argument in call.arguments)


def _unreached(plan: Plan, recording: Recording, kernel_map: KernelMap) -> tuple[str, str]:
    """What to say if no recorded call leads to the finding, and what would help."""
    target, kernel = plan.target, f"`{plan.target.kernels[0]}`"
    names = " or ".join(f"`{name}`" for name in target.entered[:4] or [plan.example.entry if plan.example else "it"])

    def is_own(function: str) -> bool:
        return not set(target.entered).isdisjoint(function.split(".")[-2:])

    if (any(map(is_own, kernel_map.cases)) and not target.owner) or any(map(target.covers, kernel_map.reaches)):
        return f"no size of the tests' calls that lead to {kernel} can be changed", _BY_SOURCE
    for function, problem in kernel_map.failures.items():
        if is_own(function):
            return f"the tests call `{function}`, but kscan cannot repeat that: {problem}", _BY_SOURCE
    ending = f", and the command {recording.failure}" if recording.failure else ""
    return f"no test reached {kernel}{ending}", f"have the command call {names} on a small input"
