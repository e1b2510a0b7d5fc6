"""Change an input until it passes a list of conditions.

A local search: for the first condition that fails, find a value of one symbol that makes it hold,
and go on from there. It is incomplete, and errs towards silence: no input, no finding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, pairwise
from operator import or_

from kscan.solve.point import Point, Ranges
from kscan.symbolic import terms
from kscan.symbolic.observations import Observations
from kscan.symbolic.terms import GROWING, Symbol, Term

_LARGEST_EXTENT = 2**30 - 1
_LARGEST_SCALAR = 2**27
_ORDER = {
    "flag": 0,
    "setting": 1,
    "opaque": 2,
    "loaded": 3,
    "rank": 6,
    "scalar": 5,
    "total": 5,
    "extent": 5,
    "external": 5,
}
_ROUND_NUMBERS = (2, 4, 8, 16, 32, 64, 128, 256, 1024, 0, 1, 3)
_WORK_PER_ATTEMPT = 20
_MOST_MOVES = 48
_STEPPING_STONE = 1 << 16


class Repairer:
    def __init__(self, seen: Observations, extreme: bool) -> None:
        self.seen = seen
        self.extreme = extreme  # any value that the types allow will do
        self.attempts = 0
        self.upward = False
        self.work = 0  # evaluations left for this repair
        self.spent = 0  # on all repairs
        self.marginal = False  # the goal lies within a hair of a limit, which takes one large size
        self.pinned = 0
        self.lengths = 0  # symbols that only say how long a buffer is
        self.blocker: Term | None = None

    def cap(self, symbol: Symbol, point: Point) -> int:
        if self.extreme:
            return symbol.high if symbol.kind in GROWING else symbol.usual
        place = self.seen.shapes.get(symbol) if symbol.counted or symbol.mask & self.lengths else None
        flat = place is not None and (point.value(place[1].rank) == 1 or (symbol.counted and not symbol.measured))
        if symbol.kind == "total" or flat:
            return symbol.usual
        return min(symbol.usual, _LARGEST_EXTENT if symbol.kind == "extent" or self.marginal else _LARGEST_SCALAR)

    def symbols(self, mask: int, point: Point) -> list[Symbol]:
        """The symbols of a mask, without the extents that lie past their tensor's rank."""
        found, shapes = [], self.seen.shapes
        for symbol in self.seen.symbols_in(mask):
            place = shapes.get(symbol)
            if place is None or place[2] < point.value(place[1].rank):
                found.append(symbol)
        return found

    def strides_in(self, term: Term) -> int:
        """The arguments that a term is divided by: a larger stride keeps a pooled output small."""
        if term not in self.seen.divided_by:
            divisors = [part.args[1].mask for part in terms.parts(term) if part.op == "/"] if term.args else []
            symbols = self.seen.symbols_in(reduce(or_, divisors, 0))
            self.seen.divided_by[term] = sum(symbol.mask for symbol in symbols if symbol.kind == "scalar")
        return self.seen.divided_by[term]

    def whole_shapes(self, extents: list[Symbol], point: Point) -> list[Symbol]:
        dims = (dim for extent in extents for dim in self.seen.shapes[extent][1].dims)
        return [dim for dim in dims if isinstance(dim, Symbol) and point.value(dim) == 1]

    def repair(
        self,
        point: Point,
        conditions: Sequence[Term],
        changed: int,
        frozen: int = 0,
        attempts: int = 12,
        upward: bool = False,
        depth: int = _MOST_MOVES,
    ) -> Point | None:
        """Only conditions on `changed` symbols are in doubt. `frozen` symbols move by a little at most."""
        self.attempts, self.upward, self.blocker, self.pinned = attempts, upward, None, frozen
        self.work = budget = _WORK_PER_ATTEMPT * attempts
        found = self._search(point, conditions, changed, frozen, set(), depth)
        self.spent += budget - self.work + 1
        return found

    def _search(
        self, point: Point, conditions: Sequence[Term], changed: int, frozen: int, tried: set[object], depth: int
    ) -> Point | None:
        for failing in conditions:
            if failing.mask & changed and not (
                _can_be(point, failing, True) if failing.varying else point.value(failing)
            ):
                break
        else:
            return point
        self.blocker = self.blocker or failing
        self.work -= 1
        if not depth or self.attempts <= 0 or self.work <= 0 or len(tried) > _MOST_MOVES:
            return None
        options = self._options(point, failing, True, frozen)
        if frozen != self.pinned:
            # As a last resort, move again a symbol that an earlier condition has moved.
            options = chain(options, self._options(point, failing, True, self.pinned))
        for option in options:
            moves = frozenset(
                move for move in option.assigned.items() - point.assigned.items() if move[1] != point.value(move[0])
            )
            if moves in tried:
                continue
            tried.add(moves)
            moved = sum(symbol.mask for symbol, _ in moves)
            found = self._search(option, conditions, changed | moved, frozen | moved, tried, depth - 1)
            if found is not None:
                return found
            self.attempts -= 1
            if self.attempts <= 0:
                break
        return None

    def _options(self, point: Point, condition: Term, want: bool, frozen: int) -> Iterator[Point]:
        op = condition.op
        if op == "not":
            yield from self._options(point, condition.args[0], not want, frozen)
        elif op == "estimate" and condition.args[0].op in ("and", "or", "not", "<", "==", "estimate"):
            yield from self._options(point, condition.args[0], want, frozen)
        elif op in ("and", "or"):
            wrong = [part for part in condition.args if not _can_be(point, part, want)]
            if (op == "or") == want:
                # The later part is the check, and the earlier one the branch that leads to it.
                for part in reversed(wrong):
                    yield from self._options(point, part, want, frozen)
            elif wrong:
                for option in self._options(point, wrong[0], want, frozen):
                    if _can_be(option, condition, want):
                        yield option
                    elif self.attempts > 0:
                        self.attempts -= 1
                        yield from self._options(option, condition, want, frozen | option.changed)
        else:
            yield from self._atom_options(point, condition, want, frozen)

    def _atom_options(self, point: Point, condition: Term, want: bool, frozen: int) -> Iterator[Point]:
        if condition.op in ("==", "<") and not condition.varying and (want or condition.op == "<"):
            for direct in self._direct(point, condition, want, frozen):
                yield direct
                if self.upward:
                    return
        mask = condition.mask
        if self.upward and condition.op == "<":
            # Growing helps only on the side that is too small.
            larger, smaller = condition.args[want], condition.args[not want]
            mask = larger.mask & ~(smaller.mask if smaller.op != "select" else 0) | self.strides_in(smaller)
            mask &= ~frozen
        elif condition.op == "<":
            mask &= ~frozen
        symbols = sorted(self.symbols(mask, point), key=lambda symbol: _ORDER[symbol.kind])
        free = [symbol for symbol in symbols if not symbol.mask & frozen]
        ordered = condition.op == "<" or (condition.op == "==" and want)
        periodic = condition.op != "<" and any(part.op in ("%", "&") for part in (condition, *condition.args))
        found = False
        for symbol in symbols if periodic else free:
            if self.work <= 0:
                return
            if ordered and not periodic and symbol.high > 8:
                option = self._solve(point, condition, want, symbol)
            else:
                option = self._guess(point, condition, want, symbol, symbol not in free)
            if option is not None:
                found = True
                yield option
        if found:
            return
        ones = [s for s in self.seen.symbols_in(mask & ~frozen) if s.kind == "extent" and point.value(s) == 1]
        if ones and not self.upward and self.attempts > 0:
            # Another axis, or another rank, changes nothing while every extent is 1.
            self.attempts -= 1
            roomy = Point({**point.assigned, **dict.fromkeys(self.whole_shapes(ones, point), 2)})
            if _can_be(roomy, condition, want):
                yield roomy
            else:
                yield from self._atom_options(roomy, condition, want, frozen)
        if condition.op == "<":
            # A large product needs two large factors.
            sizes = [symbol for symbol in free if symbol.kind in ("extent", "scalar", "external")][:8]
            for first, second in pairwise(sizes):
                if point.value(first) < _STEPPING_STONE <= self.cap(first, point):
                    option = self._solve(point.moved(first, _STEPPING_STONE), condition, want, second)
                    if option is not None:
                        yield option

    def _direct(self, point: Point, condition: Term, want: bool, frozen: int) -> Iterator[Point]:
        """Where one side is a symbol, it can simply be set."""
        for position in (1, 0):
            side, other = condition.args[position], condition.args[not position]
            while side.op in ("pick", "select", "estimate"):
                if side.op == "estimate":
                    side = side.args[0]
                    continue
                index = point.value(side.args[0])
                side = side.args[min(max(index + 1, 1), len(side.args) - 1) if side.op == "pick" else 2 - bool(index)]
            if isinstance(side, Symbol) and not side.mask & frozen:
                value = point.value(other) + (condition.op == "<" and want) * (1 if position else -1)
                floor = point.value(side) if self.upward and side.kind != "flag" else side.low
                if floor <= value <= self.cap(side, point) and _can_be(
                    option := point.moved(side, value), condition, want
                ):
                    yield option

    def _guess(self, point: Point, condition: Term, want: bool, symbol: Symbol, nudge: bool) -> Point | None:
        now = point.value(symbol)
        self.work -= 4
        values = [now + 1]
        for arg in condition.args:
            if arg.op in ("%", "&") and not arg.args[1].varying:
                period = max(point.value(arg.args[1]) + (arg.op == "&"), 1)
                values += [-(-now // period) * period] if nudge else [-(-now // period) * period, now * period]
        if not nudge:
            values.append(now * 2)
            values += range(symbol.high + 1) if symbol.high <= 8 else _ROUND_NUMBERS
        floor = now if self.upward and symbol.kind != "flag" else symbol.low
        for value in dict.fromkeys(values):
            if (
                value != now
                and floor <= value <= self.cap(symbol, point)
                and _can_be(option := point.moved(symbol, value), condition, want)
            ):
                return option
        return None

    def _solve(self, point: Point, condition: Term, want: bool, symbol: Symbol) -> Point | None:
        """The nearest value that closes the gap between the two sides, if the gap moves one way."""
        self.work -= 2
        now = point.value(symbol)
        gap = _gap(point, condition, want)
        sign = 1 if gap < 0 else -1
        lowest = symbol.low if symbol in condition.args else max(symbol.low, 0)  # -1 is a sentinel, not a size
        ends = [self.cap(symbol, point)] + (
            [] if self.upward and symbol.kind != "flag" else [min(now, max(symbol.low, 1)), lowest]
        )
        for far in ends:
            far_gap = sign * _gap(point.moved(symbol, far), condition, want) if far != now else -1
            if far_gap < 0:
                continue
            near, near_gap = now, sign * gap
            interpolate = True
            while abs(far - near) > 1 and far_gap:
                middle = near + (far - near) * -near_gap // (far_gap - near_gap) if interpolate else (near + far) // 2
                middle = min(max(middle, min(near, far) + 1), max(near, far) - 1)
                interpolate = not interpolate
                self.work -= 1
                middle_gap = sign * _gap(point.moved(symbol, middle), condition, want)
                if middle_gap < 0:
                    near, near_gap = middle, middle_gap
                else:
                    far, far_gap = middle, middle_gap
            option = point.moved(symbol, far)
            if _can_be(option, condition, want):
                return option
        return None


def _can_be(point: Point, condition: Term, want: bool) -> bool:
    if not condition.varying:
        return bool(point.value(condition)) == want
    low, high = Ranges(point, {}).of(condition)
    return bool(high) if want else not low


def _gap(point: Point, condition: Term, want: bool) -> int:
    """Zero or more where an inequality can hold; zero where an equality does."""
    if not condition.varying:
        excess = point.value(condition.args[0]) - point.value(condition.args[1])
        return -excess - 1 if want and condition.op == "<" else excess
    ranges = Ranges(point, {})
    a, b = ranges.of(condition.args[0]), ranges.of(condition.args[1])
    if condition.op == "==":
        return a[1] - b[1]
    return b[1] - a[0] - 1 if want else a[1] - b[0]
