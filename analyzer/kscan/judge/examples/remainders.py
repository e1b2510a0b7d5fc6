"""Sizes that the code divides without rounding up. It takes them for whole multiples, and seldom checks that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from kscan.judge.examples.axes import symbol_behind
from kscan.solve.point import Point
from kscan.symbolic import terms
from kscan.symbolic.terms import GROWING, Symbol, Term


class Quotient(NamedTuple):
    size: Symbol  # the last factor of the dividend
    dividend: Term
    divisor: Term

    def without_remainder(self, point: Point) -> int:
        """The least value of the size, from its present one on."""
        value, divisor = point.value(self.size), point.value(self.divisor)
        return value + -value % divisor if divisor > 1 and point.value(self.dividend) % divisor else value


def _factors(term: Term, point: Point) -> Iterator[Symbol]:
    if term.op == "*":
        for factor in term.args:
            yield from _factors(factor, point)
    elif (size := symbol_behind(term, point)) and size.kind in GROWING and size.kind != "loaded":
        yield size


def quotients(within: Iterable[Term], point: Point) -> list[Quotient]:
    found: dict[Term, Quotient] = {}
    for part in (part for term in within if term.mask for part in terms.parts(term)):
        if part.op in ("/", ">>") and not part.varying and (factors := list(_factors(part.args[0], point))):
            divisor = part.args[1] if part.op == "/" else terms.binary("<<", terms.ONE, part.args[1])
            if not any(divisor.mask & size.mask for size in factors):
                found[part] = Quotient(factors[-1], part.args[0], divisor)
    return list(found.values())
