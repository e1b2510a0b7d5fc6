"""One concrete input, and the values that terms take on it."""

from __future__ import annotations

from collections.abc import Iterable

from kscan.symbolic import terms
from kscan.symbolic.intervals import EXACT, OVER, Interval, hull
from kscan.symbolic.terms import Symbol, Term

_LONGEST_CHAIN = 6
_ENORMOUS = 1 << 200
Bounds = dict[Term, list[tuple[bool, Term]]]  # for a varying term: whether each bound is an upper one


class Point:
    """Differs from its parent in the symbols of `changed`, and asks it for all other terms."""

    __slots__ = ("assigned", "chain", "changed", "memo", "neighbours", "parent")

    def __init__(self, assigned: dict[Symbol, int], parent: Point | None = None, changed: int = 0) -> None:
        self.assigned = assigned
        self.parent = parent
        self.changed = changed
        self.chain: int = parent.chain + 1 if parent else 0
        self.memo: dict[Term, int] = {}
        self.neighbours: dict[tuple[Symbol, int], Point] = {}  # searches for different faults make the same moves

    def moved(self, symbol: Symbol, value: int) -> Point:
        found = self.neighbours.get((symbol, value))
        if found is None:
            assigned = {**self.assigned, symbol: value}
            if self.chain >= _LONGEST_CHAIN and self.parent is not None:
                found = Point(assigned, self.parent, self.changed | symbol.mask)
            else:
                found = Point(assigned, self, symbol.mask)
            self.neighbours[symbol, value] = found
        return found

    def value(self, term: Term) -> int:
        """Of a uniform term."""
        found = self.memo.get(term)
        if found is not None:
            return found
        args = term.args
        if not args:
            return self.assigned.get(term, term.default)  # type: ignore[call-overload,no-any-return]
        op = term.op
        if self.parent is not None and not term.mask & self.changed:
            found = self.parent.value(term)
        elif op == "not":
            found = 0 if self.value(args[0]) else 1
        elif op == "or":
            found = self.value(args[0]) or self.value(args[1])
        elif op == "and":
            found = self.value(args[0]) and self.value(args[1])
        elif op in EXACT:
            left, right = args
            found = EXACT[op](self.value(left), self.value(right) if right.mask else right.low)
            if op == "*" and not -_ENORMOUS < found < _ENORMOUS:
                found = _ENORMOUS if found > 0 else -_ENORMOUS
        elif op == "estimate":
            found = self.value(args[0])
        elif op == "select":
            found = self.value(args[1] if self.value(args[0]) else args[2])
        elif op == "pick":
            found = self.value(args[min(max(self.value(args[0]) + 1, 1), len(args) - 1)])
        else:
            found = 1
            for dim in args[2 + max(self.value(args[0]), 0) : 2 + max(self.value(args[1]), 0)]:
                found *= self.value(dim)
        self.memo[term] = found
        return found

    def differences(self, other: Point) -> list[Symbol]:
        return [s for s in {**self.assigned, **other.assigned} if self.value(s) != other.value(s)]


class Ranges:
    """The intervals of varying terms at a point, over all threads and iterations that the guards let through."""

    __slots__ = ("bounds", "memo", "point")

    def __init__(self, point: Point, bounds: Bounds) -> None:
        self.point = point
        self.bounds = bounds
        self.memo: dict[Term, Interval] = {}

    def of(self, term: Term) -> Interval:
        memo = self.memo
        found = memo.get(term)
        if found is not None:
            return found
        if not term.varying:
            value = self.point.value(term) if term.mask else term.low
            found = memo[term] = value, value
            return found
        op = term.op
        if op in OVER:
            left, right = term.args
            a, b = memo.get(left) or self.of(left), memo.get(right) or self.of(right)
            if op == "+":  # by far the commonest, so written out
                found = a[0] + b[0], a[1] + b[1]
            else:
                found = OVER[op](a, b)
                if found[1] > _ENORMOUS or found[0] < -_ENORMOUS:
                    found = max(found[0], -_ENORMOUS), min(found[1], _ENORMOUS)
        else:
            found = self._other(term)
        memo[term] = found
        if term in self.bounds:
            low, high = found
            for upper, limit in self.bounds[term]:
                least, most = memo.get(limit) or self.of(limit)
                if upper and most < high:
                    high = most
                elif not upper and least > low:
                    low = least
            found = memo[term] = low if low < high else high, high
        return found

    def _either(self, condition: Term, then: Term, otherwise: Term) -> Interval:
        """`left > most ? most : left / n` is a clamp, which the two arms alone do not show."""
        if condition.op != "<" or otherwise.op != "/" or then.varying:
            return hull(self.of(then), self.of(otherwise))
        bounds = {**self.bounds}
        for term, limits in bounds_from([terms.negate(condition)]).items():
            bounds[term] = [*bounds.get(term, ()), *limits]
        return hull(self.of(then), Ranges(self.point, bounds).of(otherwise))

    def _other(self, term: Term) -> Interval:
        op, args, of = term.op, term.args, self.of
        low, high = of(args[0])
        if op == "estimate":
            return low, high
        if op == "below":
            return 0, max(high - 1, 0)
        if op == "not":
            return 1 - high, 1 - low
        if op == "select":
            return of(args[1]) if low else of(args[2]) if not high else self._either(*args)
        if op == "pick":
            last = len(args) - 1
            options = [of(item) for item in args[min(max(low + 1, 1), last) : min(max(high + 1, 1), last) + 1]]
            return min(option[0] for option in options), max(option[1] for option in options)
        product = 1
        for dim in args[2 + max(low, 0) : 2 + max(of(args[1])[1], 0)]:
            product *= of(dim)[1]
        return 1, max(product, 1)


def bounds_from(conditions: Iterable[Term]) -> Bounds:
    bounds: Bounds = {}
    for condition in conditions:
        holds = condition.op != "not"
        comparison = condition if holds else condition.args[0]
        if comparison.op == "<" or (comparison.op == "==" and holds):
            a, b = comparison.args
            slack = terms.const(holds and comparison.op == "<")
            for small, large in [(a, b), (b, a)] if comparison.op == "==" else [(a, b) if holds else (b, a)]:
                _cap(bounds, small, terms.sub(large, slack), 4)
                if large.varying:
                    bounds.setdefault(large, []).append((False, terms.add(small, slack)))
    return bounds


def _cap(bounds: Bounds, term: Term, limit: Term, depth: int) -> None:
    """Note that `term <= limit`, and what follows for its parts."""
    if not term.varying:
        return
    bounds.setdefault(term, []).append((True, limit))
    if term.op == "estimate":
        _cap(bounds, term.args[0], limit, depth)
    if not depth or term.op not in ("+", "-", "*", "/"):
        return
    a, b = term.args
    if term.op == "-":
        _cap(bounds, a, terms.add(limit, b), depth - 1)
    elif term.op == "/":
        _cap(bounds, a, terms.sub(terms.mul(terms.add(limit, terms.ONE), b), terms.ONE), depth - 1)
    else:
        for part, other in ((a, b), (b, a)):
            if part.varying and (term.op == "+" or other.high > 0):
                _cap(bounds, part, terms.binary("-" if term.op == "+" else "/", limit, other), depth - 1)
