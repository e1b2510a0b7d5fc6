"""Tell a count of all the items, which may be as large as memory allows, from an absurdly long axis."""

from __future__ import annotations

from kscan.judge.evidence import Evidence
from kscan.solve.repair import Repairer
from kscan.symbolic import terms
from kscan.symbolic.observations import Launch
from kscan.symbolic.terms import Symbol, Term

_LARGEST_COUNT = 1 << 33


def _addends(term: Term) -> list[Term]:
    return [inner for part in term.args for inner in _addends(part)] if term.op == "+" else [term]


def _is_shared_out(size: Symbol, launch: Launch) -> bool:
    """It is divided among the blocks of a flat grid, whatever its name suggests."""
    dividends = (part.args[0] for part in terms.parts(launch.grid[0]) if part.op == "/")
    is_flat = not (launch.grid[1].mask or launch.grid[2].mask)
    return is_flat and "[" not in size.name and any(size in _addends(part) for part in dividends)


def flat_count(evidence: Evidence) -> Symbol | None:
    """The one size that is extreme, if the grid shares it out or it is where a row's items start."""
    question, launch = evidence.question, evidence.question.launch
    rounds_up = question.marginal and not question.term.varying  # which fails only within a hair of the limit
    if launch is None or launch.site is None or rounds_up:
        return None
    usual, point = Repairer(question.seen, extreme=False), evidence.point
    extreme = [symbol for symbol, value in point.assigned.items() if value > usual.cap(symbol, point)]
    if len(extreme) != 1 or extreme[0].kind == "extent" or point.value(size := extreme[0]) > _LARGEST_COUNT:
        return None
    starts_a_row = size.kind == "loaded" and question.term.varying and question.term.op == "*" and question.access
    return size if starts_a_row or _is_shared_out(size, launch) else None
