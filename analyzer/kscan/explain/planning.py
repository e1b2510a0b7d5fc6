"""Give faults their edits: a widening, or in its place a check that refuses the input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax
from kscan.findings import Edit
from kscan.judge.launches import Excess
from kscan.judge.survey import Survey
from kscan.judge.wraps import Wrap


@runtime_checkable
class Guarding(Protocol):
    """A `Syntax` that can also write checks."""

    def guards(self, subjects: Sequence[Wrap | Excess], survey: Survey) -> list[tuple[Edit, ...] | str]:
        """For each, its edits or the reason that it has none. They are asked for together, since they share checks."""


def widen(faults: Sequence[Fault], syntax: Syntax, *, also_low: bool) -> None:
    """A fault that is passed over keeps its `advice`, and has no help."""
    for fault in faults:
        if fault.advice and isinstance(wrap := fault.subject, Wrap) and (also_low or wrap.evidence.confidence != "low"):
            fault.widening = syntax.widen(wrap.hazard, [*wrap.twins, *wrap.dependents])
            fault.help, fault.advice = fault.advice(fault.widening), None


def guard(faults: Sequence[Fault], syntax: object, survey: Survey) -> None:
    wanted = [(fault, fault.subject) for fault in faults if fault.subject]
    if isinstance(syntax, Guarding):
        answers = syntax.guards([subject for _, subject in wanted], survey)
    else:
        answers = ["kscan writes no checks in this language"] * len(wanted)
    for (fault, _), answer in zip(wanted, answers, strict=True):
        fault.widening = None
        fault.fix, fault.withheld = ((), answer) if isinstance(answer, str) else (answer, "")
