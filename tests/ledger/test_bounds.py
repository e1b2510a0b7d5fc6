"""A bound that the prover gives is never below what some input gives, by trying every input of a small range."""

import itertools
import operator
import os
import random

from kscan.solve.bounds import Prover
from kscan.symbolic import terms
from kscan.symbolic.observations import Observations
from kscan.symbolic.paths import Path
from kscan.symbolic.values import Shape

SEEDS = range(*map(int, os.environ.get("KSCAN_SEEDS", "0:120").split(":")))
LARGEST = 4
OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "min": min,
    "max": max,
    "<": operator.lt,
    "==": operator.eq,
    "and": min,
    "or": max,
}


def _value(term, values):
    """Raises ArithmeticError outside what a proof speaks of: for a negative operand, or a division by zero."""
    if term.op == "const" or term in values:
        return values.get(term, term.low)
    first, *rest = (_value(arg, values) for arg in term.args)
    if term.op not in ("+", "-", "<", "==") and min([first, *rest]) < 0:
        raise ArithmeticError
    if term.op == "not":
        return not first
    if term.op == "select":
        return rest[0] if first else rest[1]
    if term.op == "pick":
        return rest[min(first, len(rest) - 1)]
    if term.op == "extents":
        return [1, *itertools.accumulate(rest[1:][first : rest[0]], operator.mul)][-1]
    return OPERATORS[term.op](first, rest[0])


class Case:
    """Over the extents of one tensor, a scalar and two threads."""

    def __init__(self, seed):
        self.random, self.seen = random.Random(seed), Observations("")
        dims = tuple(self.symbol("extent", 1, LARGEST) for _ in range(3))
        rank, scalar = self.symbol("rank", 1, 3), self.symbol("scalar", 1, LARGEST)
        self.shape = Shape(rank, dims)
        self.seen.shapes.update({dim: ("x", self.shape, axis) for axis, dim in enumerate(dims)})
        last = terms.sub(rank, terms.ONE)
        self.pool = [*dims, scalar, scalar, terms.const(2), terms.const(3), self.shape.numel, terms.pick(last, dims)]
        self.pool += [terms.extents(terms.ZERO, last, dims), terms.extents(terms.ONE, rank, dims)]
        self.threads = [terms.below(terms.binary("min", self.term(1), terms.const(3))) for _ in range(2)]
        self.pool += self.threads * 2
        self.pool += [self.term(2) for _ in range(3)] * 2
        self.facts = [self.condition() for _ in range(self.random.randint(1, 4))]

    def symbol(self, kind, low, high):
        self.seen.symbols.append(terms.Symbol(len(self.seen.symbols) + 1, kind, kind, low, high, low))
        self.seen.sizes |= self.seen.symbols[-1].mask
        return self.seen.symbols[-1]

    def term(self, depth):
        if not depth:
            return self.random.choice(self.pool)
        op = self.random.choice([*"+++***--//%&|^", "<<", ">>", "min", "max", "select", "round"])
        a, b = self.term(depth - 1), self.term(self.random.randrange(depth))
        if op == "select":
            return terms.select(self.condition(), a, b)
        if op == "round":
            return terms.mul(terms.ceil_div(a, b), b)
        return terms.binary(op, a, terms.ONE if op in ("<<", ">>") else b)

    def condition(self):
        if self.random.random() < 0.15:
            return terms.either(self.condition(), self.condition())
        bound = self.random.choice([self.term(0), terms.const(self.random.randint(1, 12))])
        return terms.apply(self.random.choice(["<", "<", "<=", "<=", ">", "==", "!="]), self.term(1), bound)

    def inputs(self):
        for numbers in itertools.product(*(range(symbol.low, symbol.high + 1) for symbol in self.seen.symbols)):
            values = dict(zip(self.seen.symbols, numbers, strict=True))
            if any(values[dim] > 1 for dim in self.shape.dims[values[self.shape.rank] :]):
                continue  # extents past the rank do not count
            threads = [thread for thread in self.threads if thread.op == "below"]
            for chosen in itertools.product(range(3), repeat=len(threads)):
                point = values | dict(zip(threads, chosen, strict=True))
                try:
                    if all(point[t] < _value(t.args[0], point) for t in threads) and all(
                        _value(fact, point) for fact in self.facts
                    ):
                        yield point
                except ArithmeticError:
                    continue


def _most(term, points):
    found = []
    for point in points:
        try:
            found.append(_value(term, point))
        except ArithmeticError:
            continue
    return max(found, default=None)


def test_no_input_passes_a_bound():
    asked = tight = 0
    for seed in SEEDS:
        case, path = Case(seed), Path(None, terms.TRUE, "check")
        for fact in case.facts:
            path = Path(path, fact, "check")
        points, prover = list(case.inputs()), Prover(case.seen, LARGEST**3)
        for term in [case.term(depth) for depth in (0, 1, 1, 2, 2)]:
            if (most := _most(term, points)) is None:
                continue
            known = prover.assumptions(path)
            for limit in (most - 1, most, 2 * abs(most) + 2):
                bound = prover.bound(known, term, limit)
                assert bound is None or most <= bound.most <= limit, (seed, term, case.facts)
            asked += term.high > most
            tight += term.high > most and prover.bound(known, term, most) is not None
    assert tight > asked / 10, (tight, asked)
