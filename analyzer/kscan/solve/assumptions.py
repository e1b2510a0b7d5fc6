"""What certainly holds on a path, and the intervals that follow from it for every input.

Unlike the search, this trusts no convention, estimate or check that is known only by its name.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

from kscan.symbolic import terms
from kscan.symbolic.intervals import OVER, Interval, hull
from kscan.symbolic.observations import Observations
from kscan.symbolic.paths import Path, conjuncts
from kscan.symbolic.terms import Symbol, Term

_PROPAGATION_DEPTH = 4
_VAST = 1 << 130


class Limit(NamedTuple):
    """`term <= bound`, because of `fact`."""

    term: Term
    bound: Term
    fact: Path | None


class Assumptions:
    def __init__(self, seen: Observations, memory: int) -> None:
        self.seen = seen
        self.memory = memory  # in bytes, so no tensor has more elements
        self.truths: dict[Term, bool] = {}
        self.upper: dict[Term, tuple[Limit, ...]] = {}
        self.lower: dict[Term, tuple[Term, ...]] = {}
        self.same: dict[Term, Term] = {}  # symbols that equal an older term
        self.limits: tuple[Limit, ...] = ()  # on uniform terms, as the code states them
        self.alternatives: tuple[tuple[Term, Term, Path | None], ...] = ()  # one of each pair holds
        self.contradictory = False
        self.uniform = self  # the part that no thread or iteration has a say in, which many paths share
        self._intervals: dict[Term, Interval] = {}
        self.reasons: dict[Term, Path | None] = {}  # the fact that cut a term's interval down

    def extended(self, facts: Sequence[tuple[Term, Path | None]]) -> Assumptions:
        uniform = [pair for pair in facts if not pair[0].varying]
        varying = [pair for pair in facts if pair[0].varying]
        more = self._with(uniform) if uniform else self
        if uniform:
            more._resolve_alternatives()
        return more._with(varying) if varying else more

    def _with(self, facts: Sequence[tuple[Term, Path | None]]) -> Assumptions:
        more = Assumptions(self.seen, self.memory)
        more.truths, more.upper, more.lower, more.same = {**self.truths}, {**self.upper}, {**self.lower}, {**self.same}
        more.limits, more.alternatives, more.contradictory = self.limits, self.alternatives, self.contradictory
        more.uniform = self.uniform if facts[0][0].varying else more
        for condition, fact in facts:
            more._add(condition, fact)
        return more

    def _add(self, condition: Term, fact: Path | None) -> None:
        for part in conjuncts(condition):
            holds = part.op != "not"
            atom = part if holds else part.args[0]
            if atom in self.seen.compared and self._may_be_fooled(atom):
                continue
            if self.truths.setdefault(atom, holds) != holds:
                self.contradictory = True
            if atom in self.seen.implied_by:
                self._add(self.seen.implied_by[atom][holds], fact)
            elif atom.op == "<":
                a, b = atom.args
                self._order(*((a, terms.sub(b, terms.ONE)) if holds else (b, a)), fact)
                if holds and (b.varying or not a.varying):
                    self.lower[b] = (*self.lower.get(b, ()), terms.add(a, terms.ONE))
            elif atom.op == "==" and holds:
                self._equate(atom.args[0], atom.args[1], fact)
            elif atom.op == ("or" if holds else "and") and not atom.varying:
                a, b = atom.args if holds else map(terms.negate, atom.args)
                if self._is_past_the_rank(a, b):
                    self._add(b, fact)
                else:
                    self.alternatives += ((a, b, fact),)

    def _may_be_fooled(self, comparison: Term) -> bool:
        """An operand may have wrapped, and goes nowhere else, so no site of the kernel would say so."""
        operands = self.seen.compared[comparison]
        unlisted = [hazard for hazard in operands if all(use.kind == "decision" for use, _ in hazard.uses)]
        fooled = any(self.interval(hazard.term)[1] > hazard.limit for hazard in unlisted)
        self._intervals, self.reasons = {}, {}
        return fooled

    def _is_past_the_rank(self, excuse: Term, condition: Term) -> bool:
        """`rank <= 3 || a.size(3) == b.size(3)`: an extent that does not count may as well be equal."""
        extents = [side for side in condition.args if isinstance(side, Symbol)] if condition.op == "==" else []
        places = filter(None, map(self.seen.shapes.get, extents))
        return any(excuse is terms.at_most(shape.rank, terms.const(axis)) for _, shape, axis in places)

    def _equate(self, a: Term, b: Term, fact: Path | None) -> None:
        self._order(a, b, fact)
        self._order(b, a, fact)
        for newer, older in ((a, b), (b, a)):
            if newer.op == "symbol" and older.mask < newer.mask and not older.varying:
                self.same.setdefault(newer, older)

    def _order(self, small: Term, large: Term, fact: Path | None) -> None:
        if small.varying or not large.varying:
            self._cap(small, large, fact, _PROPAGATION_DEPTH)
        if not small.varying and not large.varying and small.op != "const":
            self.limits += (Limit(small, large, fact),)
        if large.op != "const" and (large.varying or not small.varying):
            self.lower[large] = (*self.lower.get(large, ()), small)

    def _cap(self, term: Term, bound: Term, fact: Path | None, depth: int) -> None:
        """Note a bound, and what follows for the term's parts."""
        if term.op == "const":
            return
        self.upper[term] = (*self.upper.get(term, ()), Limit(term, bound, fact))
        below = (
            [(dim, bound) for dim in self._multiplied_in(term)] if term.op == "extents" else _parts_below(term, bound)
        )
        for part, limit in below if depth else ():
            if part.varying == term.varying and (part.varying or not limit.varying):
                self._cap(part, limit, fact, depth - 1)

    def runs_to_the_rank(self, extents: Term) -> bool:
        """Extents past a tensor's rank do not count, so they may as well be 1."""
        last = extents.args[-1]
        place = self.seen.shapes.get(last) if isinstance(last, Symbol) else None
        return place is not None and place[1].rank is extents.args[1]

    def _multiplied_in(self, extents: Term) -> tuple[Term, ...]:
        start, stop, dims = extents.args[0], extents.args[1], extents.args[2:]
        end = len(dims) if self.runs_to_the_rank(extents) else max(stop.low, 0)
        return dims[max(start.high, 0) : end] if all(map(is_positive, dims)) else ()

    def _resolve_alternatives(self) -> None:
        """A check inside a branch holds once the branch is known to have been taken."""
        while True:
            pending, self.alternatives, settled = self.alternatives, (), []
            for a, b, fact in pending:
                verdicts = self.decides(a), self.decides(b)
                if verdicts == (None, None):
                    self.alternatives += ((a, b, fact),)
                elif True not in verdicts:
                    self.contradictory |= verdicts == (False, False)
                    settled.append((b if verdicts[0] is False else a, fact))
            if not settled:
                return
            for condition, fact in settled:
                self._add(condition, fact)
            self._intervals, self.reasons = {}, {}

    def decides(self, condition: Term) -> bool | None:
        low, high = self.interval(condition)
        return bool(low) if low == high else None

    def is_exact(self, estimate: Term) -> bool:
        return any(map(self.decides, self.seen.exact_if.get(estimate, ())))

    def interval(self, term: Term) -> Interval:
        if term.op == "const":
            return term.low, term.low
        if not term.varying and self.uniform is not self:
            return self.uniform.interval(term)
        found = self._intervals.get(term)
        if found is not None:
            return found
        if term in self.truths:
            return (1, 1) if self.truths[term] else (0, 0)
        self._intervals[term] = term.low, term.high  # bounds can lead back to the term
        low, high = self._from_parts(term)
        low, high = self._intervals[term] = max(low, term.low, -_VAST), min(high, term.high, _VAST)
        for limit in self.upper.get(term, ()):
            if (most := self.interval(limit.bound)[1]) < high:
                high, self.reasons[term] = most, limit.fact
        for bound in self.lower.get(term, ()):
            low = max(low, self.interval(bound)[0])
        found = self._intervals[term] = min(low, high), high
        return found

    def _from_parts(self, term: Term) -> Interval:
        op, args, of = term.op, term.args, self.interval
        if over := OVER.get(op):
            return over(of(args[0]), of(args[1]))
        if isinstance(term, Symbol):
            return term.low, self.memory if term.kind == "extent" else term.high
        if op == "estimate":
            return of(args[0]) if self.is_exact(term) else (term.low, term.high)
        low, high = of(args[0])
        if op == "below":
            return 0, max(high - 1, 0)
        if op == "not":
            return 1 - high, 1 - low
        if op == "select":
            return of(args[1]) if low else of(args[2]) if not high else hull(of(args[1]), of(args[2]))
        if op == "pick":
            last = len(args) - 1
            return reduce(hull, map(of, args[min(max(low + 1, 1), last) : min(max(high + 1, 1), last) + 1]))
        dims = args[2 + max(low, 0) : 2 + max(of(args[1])[1], 0)]
        most = prod(max(of(dim)[1], 1) for dim in dims)
        surely = args[2 + max(high, 0) : 2 + max(of(args[1])[0], 0)]
        least = prod(of(dim)[0] for dim in surely) if term.low > 0 else term.low
        return least, min(most, self.memory) if all(dim in self.seen.shapes for dim in dims) else most

    def reason_for(self, term: Term) -> Path | None:
        """A fact that cut down the interval of the term or of a part of it; a check, if there is one."""
        order, met, branch = [term], {term}, None
        for part in order:
            fact = (self if part.varying else self.uniform).reasons.get(part)
            if fact is not None and fact.kind == "check":
                return fact
            branch = branch or fact
            further = [limit.bound for limit in self.upper.get(part, ()) if limit.fact is fact] if fact else part.args
            order += [other for other in further if other not in met]
            met.update(further)
        return branch


def is_positive(term: Term) -> bool:
    """Sizes are taken to be: an empty input does no work."""
    if term.is_extent:
        return True
    if isinstance(term, Symbol):
        return term.low > 0 or term.kind in ("scalar", "total", "external")
    of_sizes = term.op in ("*", "pick", "select") and term.height <= terms.MAX_RANK + 2
    return term.low > 0 or (of_sizes and all(map(is_positive, term.args[term.op != "*" :])))


def _parts_below(term: Term, bound: Term) -> list[tuple[Term, Term]]:
    op, args = term.op, term.args
    if len(args) != 2:
        return []
    a, b = args
    if op == "+":
        return [(a, terms.sub(bound, b)), (b, terms.sub(bound, a))]
    if op == "-":
        return [(a, terms.add(bound, b))]
    if op == "*":
        return [(part, terms.binary("/", bound, other)) for part, other in ((a, b), (b, a)) if is_positive(other)]
    if op == "/" and is_positive(b):
        return [(a, terms.sub(terms.mul(terms.add(bound, terms.ONE), b), terms.ONE))]
    return [(a, bound), (b, bound)] if op == "max" else []
