"""Where the failing inputs begin, as a product of sizes: `batch * dim * seqlen > 2^32`.

It is measured at a witness, by lowering each size in turn, so it holds for shapes like that one and to within the
lesser terms of the sum.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import reduce
from math import log, prod
from typing import NamedTuple

from kscan.judge.examples.axes import Names, equations
from kscan.solve.point import Point
from kscan.solve.search import Search
from kscan.symbolic import terms
from kscan.symbolic.terms import Symbol, Term
from kscan.symbolic.values import Shape

_NEARLY = 1.07
_WELL_BELOW = 2.5
_SMALLEST = 256
_LARGEST_PRODUCT = 1 << 41
_LARGEST_DIVISOR = 1 << 24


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
    fixed: list[Symbol]  # it holds for their values at the point: they divide the term, or add much to it

    @property
    def is_borne_out(self) -> bool:
        """The example is past it, and with the largest size cut to come well below it, nothing fails."""
        point, goal = self.point, self.search.goal
        product, largest = prod(map(point.value, self.sizes)), max(self.sizes, key=point.value)
        share = (self.most / product / _WELL_BELOW) ** (1 / self.sizes.count(largest))
        smaller = _with_size(self.search, _ties(self.search), point, largest, int(point.value(largest) * share))
        return self.most < min(product * _NEARLY, _LARGEST_PRODUCT) and goal.value(smaller) <= goal.limit

    def failing(self, names: Names, name_of: Callable[[Symbol], str]) -> str:
        """In the code's own names, if it has one for every extent. Other sizes are called as in the example."""
        own = [names.get(size, [""])[0] if size.kind == "extent" else name_of(size) for size in self.sizes]
        is_clear = all(own) and len(set(own)) == len(set(self.sizes))
        product = " * ".join(own if is_clear else [factor.name for factor in self.factors(self._has_its_rank)])
        power = 1 << self.most.bit_length() - 1
        most = power if self.most - power < power >> 16 else self.most
        edge = f">= {number(most + 1)}" if (most + 1).bit_count() == 1 and most > 1 << 16 else f"> {number(most)}"
        fixed = " and ".join(f"{size.name} = {self.point.value(size)}" for size in self.fixed)
        return f"{product} {edge}" + f", for {fixed}" * bool(fixed)

    def _has_its_rank(self, shape: Shape) -> bool:
        """Else the code reads some extents of a tensor that may have more."""
        first, rank = shape.dims[0], shape.rank
        is_counted = isinstance(first, Symbol) and first.counted
        return is_counted or not rank.mask or any(each.mask & rank.mask for each in equations(self.search.uniform))

    def factors(self, is_whole: Callable[[Shape], bool] = lambda _: True) -> list[Factor]:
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
                if all(map(left.get, rest)) and axis == 0 and is_whole(shape):
                    factor, parts = Factor(shape.numel, f"{name}.numel()"), rest
                elif all(map(left.get, rest)) and axis and (len(rest) > 1 or self._is_read_as_a_stride(whole)):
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
    sizes = search.sizes(point)
    found = _among(sizes, search, point)
    if found and found.most > search.goal.limit * _LARGEST_DIVISOR:  # a buffer's length that only clamps the term
        return _among([size for size in sizes if size.mask & search.goal.term.mask], search, point)
    return found


def _ties(search: Search) -> list[Term]:
    return [condition for condition in search.uniform if condition.op in ("==", "and", "or") and equations([condition])]


def _with_size(search: Search, ties: list[Term], point: Point, size: Symbol, value: int) -> Point:
    """And with the sizes that are tied to it."""
    moved = point.moved(size, value)
    return search.repairer.repair(moved, ties, size.mask, size.mask, 4) or moved


def _exponent(before: int, after: int, ratio: float) -> float:
    return log(max(after, 1) / max(before, 1)) / log(ratio)


def _among(candidates: list[Symbol], search: Search, point: Point) -> Threshold | None:
    goal = search.goal
    reached, sizes, leading, tied = goal.value(point), [], 0, set[Symbol]()
    fixed: list[Symbol] = []
    lowered = point  # in all the sizes so far
    ties = _ties(search)
    for symbol in candidates:
        now = point.value(symbol)
        if symbol in tied or now < 1 or not symbol.name:
            continue
        # A power of two less leaves its remainders alone, on which branches and quotients turn.
        other = now - (1 << now.bit_length() - 2) if now >= 4 else now * 2
        moved = _with_size(search, ties, point, symbol, other)
        value = goal.value(moved)
        growth = _exponent(reached, value, other / now)
        if not 0.6 <= growth <= 3.5:  # more is a step, as where a quotient falls to zero
            fixed += [symbol] * (growth < -0.6 or 0.25 < growth < 0.6)
            continue
        if (
            now >= 4
            and moved.changed == symbol.mask
            and 0 < goal.value(lowered) == goal.value(lowered.moved(symbol, other))
        ):
            continue  # it only clamps the term, as an earlier size does
        lowered = lowered.moved(symbol, other) if now >= 4 else lowered
        tied.update(moved.differences(point))
        if now < 8:  # what is added to so small a size hides its power
            growth = _exponent(goal.value(point.moved(symbol, 16)), goal.value(point.moved(symbol, 32)), 2)
        power = max(round(growth), 1)
        sizes += [symbol] * power
        # The slope tells the product apart from what is added to it or taken off it.
        leading = max(leading, (reached - value) * now // (now - other) if power == 1 else reached)
    if not sizes or not leading:
        return None
    product = prod(map(point.value, sizes))
    if len(sizes) == 1 and goal.value(point.moved(sizes[0], product - 1)) <= goal.limit:
        most = product - 1
    elif leading == reached and reached % product == 0:  # a bare product, whose edge is exact
        most = goal.limit * product // reached
    else:
        most = _rounded((goal.limit + 1) * product // leading)
    # So small a bound means that the sizes which matter were not seen to.
    return Threshold(search, point, sizes, most, fixed) if most >= min(goal.limit >> 6 or 1, _SMALLEST) else None


def _rounded(value: int) -> int:
    power = 1 << round(log(max(value, 1), 2))
    return power if power / _NEARLY <= value <= power * _NEARLY else round(value, 2 - len(str(value)))
