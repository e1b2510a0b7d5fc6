"""Close a file's ledger: add what was never evaluated, and give each kernel its outcome."""

from __future__ import annotations

import os
from collections.abc import Iterable

from msgspec import Struct

from kscan.findings import OUTCOME_RANK, Cause, Outcome
from kscan.judge.entries import Entry
from kscan.judge.proofs import Proofs
from kscan.judge.survey import Kernel, Survey
from kscan.symbolic.locations import Location, SourceUnit, Span
from kscan.symbolic.observations import Hazard

_NOT_EVALUATED = {
    "syntax": "its kernel could not be parsed",
    "launch": "it is in a macro, and is judged in each kernel that uses that",
    "budget": "the budget for evaluation ran out before it",
    "unreached": "no way in that was evaluated reaches it",
}


def _holds(outer: Span, inner: Span) -> bool:
    return outer.lo <= inner.lo and inner.hi <= outer.hi


def _undecided(site: Location, cause: Cause, reason: str) -> Entry:
    return Entry(site, "undecided", cause=cause, reason=reason)


def _in_other_files(survey: Survey, proofs: Proofs, kernel: Kernel) -> Hazard | None:
    """An operation of a helper that the kernel calls or is fed by. Its own file may be judged for other callers."""
    for seen in survey.runs:
        for launch in seen.launches if seen.only_within is None else ():
            for hazard in (*launch.hazards, *launch.feeds) if launch.kernel == kernel.name else ():
                if (
                    hazard.site.unit.path != survey.unit.path
                    and proofs.reach(hazard).uses
                    and proofs.of(seen, hazard) is None
                ):
                    return hazard
    return None


class Ledger:
    def __init__(self, survey: Survey, entries: list[Entry], proofs: Proofs) -> None:
        self._survey = survey
        self.entries = list(entries)
        for entry in entries:
            gap = next((gap for gap in survey.gaps if _holds(gap.span, entry.site.node)), None)
            in_local_memory = entry.proof is not None and entry.proof.access is not None and entry.proof.bound is None
            if gap and entry.outcome == "safe" and not in_local_memory:
                entry.outcome, entry.cause, entry.reason = "undecided", gap.cause, gap.reason
        last: Span | None = None
        for site, cause in sorted(survey.unevaluated, key=lambda item: (item.site.node.lo, -item.site.node.hi)):
            if last is None or not _holds(last, site.node):
                self.entries.append(_undecided(site, cause, _NOT_EVALUATED[cause]))
                last = site.node
        self.kernels = [(kernel.name, self._outcome(kernel, proofs)) for kernel in survey.kernels]
        # Of kernels in other files, as far as their launches, arguments and helpers here go.
        self.other_kernels: dict[str, Outcome] = {}
        own = {kernel.name for kernel in survey.kernels}
        for entry in self.entries:
            for name in sorted(entry.kernels - own) if entry.outcome != "safe" else ():
                self.other_kernels[name] = worst([entry.outcome, self.other_kernels.get(name, "safe")])

    def _outcome(self, kernel: Kernel, proofs: Proofs) -> Outcome:
        survey = self._survey
        namesakes = sum(other.name == kernel.name for other in survey.kernels) > 1
        others = [other for other in survey.kernels if other is not kernel] if namesakes else []
        outcomes = [
            entry.outcome
            for entry in self.entries
            if _holds(kernel, entry.site.node)
            or (kernel.name in entry.kernels and not any(_holds(other, entry.site.node) for other in others))
        ]
        outcome = worst(outcomes)
        head = Location(survey.unit, _head(survey.unit, kernel), kernel)
        gap = next((gap for gap in survey.gaps if _holds(gap.span, kernel)), None)
        if kernel.problem:
            self.entries.append(_undecided(head, "syntax" if "pars" in kernel.problem else "budget", kernel.problem))
        elif outcome != "safe":
            return outcome
        elif gap:
            self.entries.append(_undecided(head, gap.cause, gap.reason))
        elif hazard := _in_other_files(survey, proofs, kernel):
            helper = hazard.site.function.name if hazard.site.function else "a helper"
            reason = (
                f"`{helper}` in {os.path.basename(hazard.site.unit.path)} computes in 32 bits, and no bound was found"
            )
            self.entries.append(_undecided(head, "outside", reason))
        else:
            return outcome
        return worst([outcome, "undecided"])


class _Head(Struct, eq=False):
    lo: int
    hi: int


def _head(unit: SourceUnit, kernel: Kernel) -> Span:
    """Its name, or else its first character."""
    start = unit.code.find(kernel.name, kernel.lo, kernel.hi) if kernel.name else -1
    return _Head(start, start + len(kernel.name)) if start >= 0 else _Head(kernel.lo, kernel.lo + 1)


def worst(outcomes: Iterable[Outcome]) -> Outcome:
    return max(outcomes, key=OUTCOME_RANK.__getitem__, default="safe")
