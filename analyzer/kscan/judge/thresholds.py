"""Where the failing inputs begin, as a product of sizes: `batch * dim * seqlen > 2^32`.

It is measured at a witness, by halving each size in turn, so it holds for shapes like that one and to within the
lesser terms of the sum.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce
from math import log, prod
from typing import NamedTuple

from kscan.judge.axes import equations
from kscan.solve.point import Point
from kscan.solve.search import Search
from kscan.symbolic import terms
from kscan.symbolic.terms import Symbol, Term

_NEARLY = 1.07


class Factor(NamedTuple):
    term: Term
    name: str  # in the terms of the entry's arguments


def number(value: int) -> str:
    """As a power of two where it is one, or one less."""
    for power in (value, value + 1):
        if power > 1 << 16 and power.bit_count() == 1:
            return f"2^{power.bit_length() - 1}{' - 1' * (power > value)}"
    return str(value)


class Threshold(NamedTuple):
    search: Search
    point: Point
    sizes: list[Symbol]  # a size that counts twice is listed twice
    most: int

    def failing(self, names: dict[Symbol, str]) -> str:
        """In the code's own names, if it has one for every extent."""
        own = [names.get(size, "") if size.kind == "extent" else size.name for size in self.sizes]
        is_clear = all(own) and len(set(own)) == len(set(self.sizes))
        product = " * ".join(own if is_clear else [factor.name for factor in self.factors()])
        first = number(self.most + 1)
        return f"{product} >= {first}" if first.startswith("2^") else f"{product} > {number(self.most)}"

    def factors(self) -> list[Factor]:
        """With the extents that make up a whole tensor, or its rows at any rank, taken together."""
        left, found = Counter(self.sizes), []
        for size in self.sizes:
            if not left[size]:
                continue
            factor, parts = Factor(size, size.name), [size]
            if place := self.search.seen.shapes.get(size):
                name, shape, axis = place
                rest = [dim for dim in shape.dims[axis : self.point.value(shape.rank)] if isinstance(dim, Symbol)]
                whole = terms.extents(terms.const(axis), shape.rank, shape.dims)
                if all(map(left.get, rest)) and axis == 0:
                    factor, parts = Factor(shape.numel, f"{name}.numel()"), rest
                elif all(map(left.get, rest)) and (len(rest) > 1 or self._is_read_as_a_stride(whole)):
                    factor, parts = Factor(whole, f"{name}.stride({axis - 1})"), rest
            left.subtract(parts)
            found.append(factor)
        return found

    def _is_read_as_a_stride(self, extents: Term) -> bool:
        return extents in self.search.seen.strides and extents in terms.parts(self.search.goal.term)

    @property
    def product(self) -> Term:
        return reduce(terms.mul, (factor.term for factor in self.factors()))


def at(search: Search, point: Point) -> Threshold | None:
    goal = search.goal
    reached, sizes, leading, tied = goal.value(point), [], 0, set[Symbol]()
    ties = [condition for condition in search.uniform if equations(condition)]
    for symbol in search.sizes(point):
        now = point.value(symbol)
        if symbol in tied or now < 1 or not symbol.name:
            continue
        other = now // 2 if now >= 4 else now * 2
        moved = point.moved(symbol, other)
        moved = search.repairer.repair(moved, ties, symbol.mask, symbol.mask, 4) or moved
        value = goal.value(moved)
        growth = log(max(value, 1) / max(reached, 1)) / log(other / now)
        if growth < 0.6:
            continue
        tied.update(moved.differences(point))
        power = round(growth) if now >= 8 else 1
        sizes += [symbol] * power
        # The slope tells the product apart from what is added to it or taken off it.
        leading = max(leading, (reached - value) * now // (now - other) if power == 1 else reached)
    if not sizes or not leading:
        return None
    product = prod(map(point.value, sizes))
    if len(sizes) == 1 and goal.value(point.moved(sizes[0], product - 1)) <= goal.limit:
        return Threshold(search, point, sizes, product - 1)
    if leading == reached and reached % product == 0:  # a bare product, whose edge is exact
        return Threshold(search, point, sizes, goal.limit * product // reached)
    return Threshold(search, point, sizes, _rounded((goal.limit + 1) * product // leading))


def _rounded(value: int) -> int:
    power = 1 << round(log(max(value, 1), 2))
    return power if power / _NEARLY <= value <= power * _NEARLY else round(value, 2 - len(str(value)))
