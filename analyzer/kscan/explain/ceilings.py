"""The largest value that a kernel gives a term, as a formula in what its launcher can name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from kscan.solve.point import Point, Ranges, bounds_from
from kscan.symbolic.intervals import EXACT
from kscan.symbolic.locations import Span
from kscan.symbolic.observations import Hazard, Launch, Observations
from kscan.symbolic.terms import Term

_MOST_STEPS = 400
_SMALL = 4096  # a loop or a branch that needs only so many elements is taken by every input that can overflow


@dataclass(frozen=True)
class Named:
    text: str
    bits: int
    node: Span = field(compare=False)  # the expression that it is written in


@dataclass(frozen=True)
class Operation:
    op: str
    left: Formula
    right: Formula


Formula = Named | Operation | int
_Sum = Counter[tuple[Formula, ...]]  # each product with its coefficient


@dataclass(frozen=True)
class Limit:
    """`value <= most`, unless one of the comparisons in `unless` holds."""

    value: Formula
    most: int
    unless: tuple[Operation, ...] = ()

    @property
    def names(self) -> list[Named]:
        return [leaf for formula in (self.value, *self.unless) for leaf in leaves(formula) if isinstance(leaf, Named)]

    def renamed(self, rename: Callable[[Named], Formula]) -> Limit:
        def within(formula: Formula) -> Formula:
            if isinstance(formula, Operation):
                return combine(formula.op, within(formula.left), within(formula.right))
            return rename(formula) if isinstance(formula, Named) else formula

        unless = (Operation(case.op, within(case.left), within(case.right)) for case in self.unless)
        return Limit(within(self.value), self.most, tuple(unless))


class Unnamed(Exception):
    """The launcher has no name for a part of the term."""


def _constant_apart(formula: Formula) -> tuple[Formula, int]:
    if isinstance(formula, Operation) and formula.op in "+-" and isinstance(formula.right, int):
        return formula.left, formula.right if formula.op == "+" else -formula.right
    return formula, 0


def combine(op: str, left: Formula, right: Formula) -> Formula:
    if isinstance(left, int) and isinstance(right, int):
        return EXACT[op](left, right)
    if op == "*" and 0 in (left, right):
        return 0
    if right == (1 if op in "*/" else 0) and op in "+-*/":
        return left
    if op in "+-" and isinstance(right, int):
        left, added = _constant_apart(left)
        added += right if op == "+" else -right
        return Operation("+" if added > 0 else "-", left, abs(added)) if added else left
    return right if (op, left) in (("+", 0), ("*", 1)) else Operation(op, left, right)


def leaves(formula: Formula) -> Iterator[Named | int]:
    if isinstance(formula, Operation):
        yield from leaves(formula.left)
        yield from leaves(formula.right)
    else:
        yield formula


def _expanded(formula: Formula) -> _Sum:
    if not isinstance(formula, Operation) or formula.op not in "+-*":
        return Counter({(): formula} if isinstance(formula, int) else {(formula,): 1})
    left, right, total = _expanded(formula.left), _expanded(formula.right), _Sum()
    if formula.op == "*":
        for ours, x in left.items():
            for theirs, y in right.items():
                factors = ours + theirs
                total[next((known for known in total if Counter(known) == Counter(factors)), factors)] += x * y
        return total
    for factors, coefficient in right.items():
        same = next((known for known in left if Counter(known) == Counter(factors)), factors)
        left[same] += coefficient if formula.op == "+" else -coefficient
    return left


def _simplest(limit: Limit) -> Limit:
    """`(rows - 1) * cols + cols - 1 <= most` is `rows * cols <= most + 1`."""
    products = _expanded(limit.value)
    constant = products.pop((), 0)
    total: Formula = 0
    for factors, coefficient in sorted(products.items(), key=lambda item: (item[1] < 0, -len(item[0]))):
        product: Formula = 1
        for factor in (*factors, abs(coefficient)):
            product = combine("*", product, factor)
        total = combine("+" if coefficient > 0 else "-", total, product)
    value, added = _constant_apart(limit.value)
    is_shorter = len([*leaves(total)]) < len([*leaves(value)])
    return Limit(total if is_shorter else value, limit.most - (constant if is_shorter else added), limit.unless)


class _Ceiling:
    """Where several bounds hold, the lowest on the example is taken."""

    def __init__(self, hazard: Hazard, names: Mapping[Term, Named], example: Point) -> None:
        self.names = names
        self.bounds = bounds_from(part for fact in hazard.path.since() for part in fact.parts if part.varying)
        self.ranges = Ranges(example, self.bounds)
        self.steps = 0
        self.open: set[Term] = set()

    def exactly(self, term: Term) -> Formula:
        if term.op == "const":
            return term.low
        if term in self.names:
            return self.names[term]
        if term.op == "min" and term.args[1].op == "const" and term.args[0] in self.names:
            return self.names[term.args[0]]  # the extent of a launch, which fails past that limit
        if term.varying or term.op not in ("+", "-", "*", "/", "%"):
            raise Unnamed
        return combine(term.op, *map(self.exactly, term.args))

    def above(self, term: Term) -> Formula:
        self.steps += 1
        if self.steps > _MOST_STEPS or term in self.open:
            raise Unnamed
        if term.op == "const" or term in self.names:
            return self.exactly(term)
        self.open.add(term)
        try:
            return self._lowest(term)
        finally:
            self.open.remove(term)

    def _lowest(self, term: Term) -> Formula:
        limits = [limit for is_upper, limit in self.bounds.get(term, ()) if is_upper and not limit.varying]
        limits += term.args if term.op in ("min", "&") else ()
        own = Ranges(self.ranges.point, {key: value for key, value in self.bounds.items() if key is not term})
        options = [(self.ranges.of(limit)[1], 0, limit) for limit in limits] + [(own.of(term)[1], 1, term)]
        for _, _, option in sorted(options, key=lambda option: option[:2]):
            try:
                return self._by_parts(term) if option is term else self.above(option)
            except Unnamed:
                continue
        raise Unnamed

    def _by_parts(self, term: Term) -> Formula:
        op, args = term.op, term.args
        if op in ("+", "*"):
            return combine(op, *map(self.above, args))
        if op == "below" or (op == "%" and term.varying):
            return combine("-", self.above(args[-1]), 1)
        if op == "-":
            return combine(op, self.above(args[0]), max(args[1].low, 0) if args[1].varying else self.exactly(args[1]))
        if op == "/":
            return combine(op, self.above(args[0]), self.exactly(args[1]))
        if op in ("<<", ">>") and args[1].op == "const":
            return combine("*" if op == "<<" else "/", self.above(args[0]), 1 << args[1].low)
        if term.high <= _SMALL:
            return term.high
        return self.exactly(term)

    def exemptions(self, hazard: Hazard, launch: Launch) -> Iterator[Operation]:
        """The inputs on which the kernel branches round the hazard."""
        for fact in hazard.path.since(launch.path):
            for part in fact.parts if fact.kind == "branch" else ():
                holds = part.op != "not"
                test = part if holds else part.args[0]
                if part.varying or part.op == "const" or (test.op == "<" and self._needs_little(test, holds)):
                    continue
                if test.op in ("<", "=="):
                    op = {"<": ">=", "==": "!="}[test.op] if holds else test.op
                    yield Operation(op, *map(self.exactly, test.args))
                else:
                    yield Operation("==" if holds else "!=", self.exactly(test), 0)

    def _needs_little(self, test: Term, holds: bool) -> bool:
        smaller = test.args[0 if holds else 1]
        return smaller.high <= _SMALL


def _holds(whole: Term, part: Term, depth: int = 8) -> bool:
    inner = whole.args if whole.op in ("+", "*") else whole.args[:1] if whole.op == "-" else ()
    return whole is part or (depth > 0 and any(_holds(each, part, depth - 1) for each in inner))


def whole_offset(hazard: Hazard, seen: Observations) -> Hazard:
    """The last 32-bit sum that a product is part of on the same path, which wraps a little sooner."""
    whole = hazard
    for other in seen.hazards if hazard.kind == "product" else ():
        is_sum = other.kind == "operation" and other.type.bits == 32 and other.activation is hazard.activation
        if is_sum and other.path.last_branch() is hazard.path.last_branch() and _holds(other.term, whole.term):
            whole = other
    return whole


def limit_for(hazard: Hazard, seen: Observations, names: Mapping[Term, Named], example: Point) -> Limit:
    """Of a hazard in a kernel. Raises Unnamed."""
    assert hazard.activation and hazard.activation.launch
    whole = whole_offset(hazard, seen)
    ceiling = _Ceiling(whole, names, example)
    unless = tuple(dict.fromkeys(ceiling.exemptions(whole, hazard.activation.launch)))
    return _simplest(Limit(ceiling.above(whole.term), min(whole.limit, hazard.limit), unless))
