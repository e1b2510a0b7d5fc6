"""One line of the ledger, and why a site that has neither a bound nor a witness is undecided."""

from __future__ import annotations

from dataclasses import dataclass, field

from kscan.findings import Cause, Outcome
from kscan.judge.evidence import Evidence
from kscan.judge.proofs import Proof
from kscan.symbolic import terms
from kscan.symbolic.grids import MAX_THREADS
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Launch, Observations
from kscan.symbolic.terms import Term


@dataclass
class Entry:
    site: Location
    outcome: Outcome
    kernels: set[str] = field(default_factory=set)  # that run it, or are fed by it
    launches: list[Launch] = field(default_factory=list)  # set if the site is a launch
    proof: Proof | None = None
    evidence: Evidence | None = None  # of the finding that it is, or is a part of
    own_finding: bool = True
    cause: Cause | None = None
    reason: str = ""  # for an undecided site


def unknown_value(seen: Observations, term: Term) -> tuple[Cause, str] | None:
    estimates = [part for part in terms.parts(term) if part.op == "estimate"] if term.mask & terms.ESTIMATED else []
    for symbol in seen.symbols_in(term.mask):
        if symbol.kind in ("opaque", "setting") and symbol.high > MAX_THREADS:
            return "value", f"the value of {f'`{symbol.name}`' if symbol.name else 'an operand'} is not known"
    if any(estimate not in seen.exact_if for estimate in estimates):
        return "loop", "an operand changes in a loop, or in some other way that is not modelled"
    return ("layout", "nothing bounds the strides of a tensor that is not contiguous") if estimates else None


def why_undecided(seen: Observations, term: Term, launch: Launch | None, searched: bool) -> tuple[Cause, str]:
    if seen.only_within is not None:
        return "unreached", "no way in that was evaluated takes this branch, and nothing in it gives a bound"
    if seen.stands_in:
        return "caller", f"not every call of `{seen.entry}` was followed, and nothing in it gives a bound"
    if unknown := unknown_value(seen, term):
        return unknown
    if launch is not None and launch.site is None:
        return "launch", "no launch of it was found, and nothing in the kernel gives a bound"
    if not searched:
        return "budget", "no bound was found, and the file's budget for the search had run out"
    return "search", "neither a bound nor a failing input was found"
