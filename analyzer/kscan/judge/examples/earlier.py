"""What could stop an input before it gets to a fault."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from kscan.judge.evidence import Question
from kscan.symbolic import grids, terms
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Launch
from kscan.symbolic.terms import Term

_HARMFUL = ("address", "length", "launch", "bound", "argument")
_SHARED_BYTES = terms.const(48 * 1024)  # that a block gets without asking for more


def limits(question: Question, launches: Sequence[Launch]) -> dict[Term, Location]:
    """That no value on the host has wrapped, and no launch was refused, with the place of each."""
    origin, own, found = question.origin, question.launch, {}
    for fact in origin.since():
        hazard = fact.hazard
        if hazard and any(use.kind in _HARMFUL for use, _ in hazard.uses):
            found[fact.condition] = hazard.site
    in_its_launch = own is not None and origin.is_within(own.path)
    for launch in takewhile(lambda launch: launch is not own, launches):
        if launch.site and (in_its_launch or origin.is_within(launch.path)):
            for _, size, most in grids.limits(launch, question.seen.platforms[0]):
                found.setdefault(terms.at_most(size, terms.const(most)), launch.site)
    return {condition: place for condition, place in found.items() if condition.mask and not condition.varying}


def soundness(question: Question, launches: Sequence[Launch]) -> list[Term]:
    """That no launch is empty, short of shared memory or refused for another reason, and that no divisor is zero."""
    seen = [launch for launch in launches if launch.site]
    sizes = [size for launch in seen for size in (*launch.grid, *launch.block)]
    parts = (part for term in (question.term, *sizes) if term.mask for part in _unconditional_parts(term))
    divisors = [part.args[1] for part in parts if part.op in ("/", "%")]
    found = [terms.less(terms.ZERO, size) for size in (*sizes, *divisors) if size.args]
    found += [terms.at_most(launch.shared_bytes, _SHARED_BYTES) for launch in seen if launch.shared_bytes]
    own = grids.limits(question.launch, "cuda") if question.launch and question.launch.site else ()
    found += [terms.at_most(size, terms.const(most)) for _, size, most in own if not size.mask & question.term.mask]
    return [condition for condition in dict.fromkeys(found) if condition.mask and not condition.varying]


def _unconditional_parts(term: Term) -> list[Term]:
    found = {term: None}
    pending = [term]
    for part in pending:
        fresh = [arg for arg in part.args if arg.args and arg not in found] if part.op != "select" else []
        found |= dict.fromkeys(fresh)
        pending += fresh
    return pending
