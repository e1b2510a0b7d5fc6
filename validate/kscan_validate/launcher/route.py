"""The route as the planner and the runner see it. Planning imports no torch.

An example's shapes are only as consistent as the host's checks make them, so a failure alone confirms nothing.
The same input must run cleanly once the file's values are widened, and fail while only this one is left narrow.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.findings import Finding
from kscan.project.root import PYTHON_SUFFIX
from kscan.trace import Trace
from kscan.verdict import Outcome, Verdict
from kscan_validate.bundle import Repro
from kscan_validate.isolation import Attempt, isolated
from kscan_validate.launcher import script, trial, twins
from kscan_validate.launcher.trial import Checksums
from kscan_validate.route import Answer, NeedsWholeGpu, Session, Workspace

_SCRIPT = "repro.py"
_WITH_REAL_CALLS = "edit the arguments in its script, or have kscan record the project's own calls with --run"
_REFUSED = re.compile(r"Triton Error.*invalid (?:argument|configuration)|^OverflowError")
_FAULTED = re.compile(r"illegal (?:memory access|address)|misaligned address|Memory access fault")


class Plan(Struct):
    package: str  # the project's own
    # The bundle's edited copies, by module: with every value widened, and with all but the finding's.
    widened: dict[str, str] = {}
    narrow: dict[str, str] = {}


def _prepared(repro: Repro, workspace: Workspace) -> Repro:
    finding, trace, folder = repro.finding, repro.trace, workspace.bundle / repro.name
    if trace is None:
        raise KscanError("CUDA in a string has no launcher that kscan can call")
    (folder / _SCRIPT).write_text(script.write(finding, trace), "utf-8")
    own = {*(finding.fix or trace.edits)}  # edits that may not compile are worth a try here
    if finding.rule == "hip-launch-overflow" or (finding.rule != "grid-limit" and not own):
        raise KscanError("there is no widened twin to compare the launcher with")
    others = {edit for other in workspace.neighbours for edit in other.fix if other.path.endswith(PYTHON_SUFFIX)}
    package = script.import_path(Path(trace.witness.calls[0].path))[1].partition(".")[0]
    narrow = others - own - twins.feeding(finding, others)
    plan = Plan(package, twins.copies(others | own, folder, "widened"), twins.copies(narrow, folder, "narrow"))
    memory = 2 * finding.witness.bytes if finding.witness else 0
    return replace(repro, plan=msgspec.to_builtins(plan), memory=memory)


def _failure(error: str) -> str:
    """Triton's compiler quotes the source first, and says last what is wrong with it."""
    lines = error.strip().splitlines() or [""]
    return (f"CompilationError: {lines[-1]}" if lines[0].startswith("CompilationError") else lines[0])[:200]


def _differences(a: list[float], b: list[float]) -> set[int]:
    return {at for at, (x, y) in enumerate(zip(a, b, strict=True)) if x != y}


class _Confirmer:
    def __init__(self, repro: Repro, session: Session) -> None:
        self._repro, self._session = repro, session
        self._plan = msgspec.convert(repro.plan, Plan)
        self.out_of_memory = False

    def _run(self, case: str, copies: dict[str, str]) -> Attempt[Checksums]:
        folder = self._session.bundle / self._repro.name
        edited = {module: folder / name for module, name in copies.items()}
        attempt = isolated(partial(trial.checksums, folder / _SCRIPT, case, edited), self._session.timeout)
        self.out_of_memory |= "out of memory" in attempt.error.lower()
        return attempt

    def _refusal(self) -> tuple[Outcome, str]:
        finding, path = self._repro.finding, self._session.bundle / self._repro.name / _SCRIPT
        attempt = isolated(partial(trial.failure, path), self._session.timeout)
        error, places = attempt.value or (attempt.error, [])
        self.out_of_memory |= "out of memory" in error.lower()
        if not _REFUSED.search(error) or _FAULTED.search(error):
            return "inconclusive", f"the example's launch is not refused: {_failure(error) or 'it runs'}"
        if not any(name == Path(finding.path).name and finding.line <= at <= finding.end_line for name, at in places):
            return "inconclusive", "another launch is refused before the example gets to this one"
        return "confirmed", f"the control runs, and the example's launch is refused: {_failure(error)}"

    def outcome(self) -> tuple[Outcome, str]:
        if (control := self._run("control", {})).error:
            return "inconclusive", f"the launcher fails on the control too: {_failure(control.error)}"
        if self._repro.finding.rule == "grid-limit":
            return self._refusal()
        if (widened := self._run("example", self._plan.widened)).error:
            return "inconclusive", f"the example fails even with the values widened: {_failure(widened.error)}"
        narrow = self._run("example", self._plan.narrow)
        if _FAULTED.search(narrow.error):
            return (
                "confirmed",
                f"the example runs once this value is widened, and else gives {_failure(narrow.error)}",
            )
        if narrow.value is None or widened.value is None:
            return "inconclusive", f"the example fails in another way: {_failure(narrow.error)}"
        if not (changed := _differences(narrow.value.case, widened.value.case)):
            return "inconclusive", "the example gives the same results with this value widened and without"
        # Atomic sums differ from run to run, and a kernel that is compiled anew may round in another order.
        changed -= _differences(narrow.value.control, widened.value.control)
        again = self._run("example", self._plan.widened).value if changed else None
        if again is None or changed <= _differences(again.case, widened.value.case):
            return "inconclusive", "the results that differ also do so on the control, or from run to run"
        return "confirmed", "the example gives other results, with no error, unless this value is widened"


class LauncherRoute:
    name = "launcher"

    def accepts(self, finding: Finding, trace: Trace | None) -> bool:
        return finding.path.endswith(PYTHON_SUFFIX)

    def prepare(self, repros: Sequence[Repro], workspace: Workspace) -> Iterator[Repro]:
        for repro in repros:
            try:
                yield _prepared(repro, workspace)
            except KscanError as error:
                yield replace(repro, problem=str(error), help="have kscan record the project's own calls with --run")

    def warm_up(self, repros: Sequence[Repro], session: Session) -> None:
        """Each run is a process of its own, and importing the libraries again would take most of its time."""
        importlib.import_module("torch")
        scripts = {msgspec.convert(r.plan, Plan).package: session.bundle / r.name / _SCRIPT for r in repros}
        for package, path in scripts.items():
            for name in isolated(partial(trial.libraries, path, package), session.timeout).value or ():
                with suppress(ImportError):  # one that only another module can set up
                    importlib.import_module(name)

    def run(self, repro: Repro, session: Session) -> Answer:
        confirmer = _Confirmer(repro, session)
        outcome, summary = confirmer.outcome()
        if confirmer.out_of_memory and session.is_shared:
            return NeedsWholeGpu()
        arguments = repro.trace.witness.calls[0].arguments if repro.trace else ()
        shapes = ", ".join(f"{each.name} of shape {each.shape}" for each in arguments if each.shape)
        return Verdict(
            outcome=outcome,
            summary=summary,
            route=self.name,
            evidence={"input": shapes} if shapes else {},
            help=_WITH_REAL_CALLS * (outcome == "inconclusive"),
            script=f"{repro.name}/{_SCRIPT}",
        )
