"""Turn a witness into an input that someone might run: 524,289 tokens of width 4,096, not 8 million rows of width 1.

Every size is set to a typical value. Then those that grow in practice are grown until the fault shows, and the others
only if that is not enough. Each step is mended against the witness's own conditions, so the result is as valid as it.
"""

from __future__ import annotations

import re
from functools import reduce
from math import isqrt
from operator import or_
from typing import NamedTuple

from msgspec.structs import replace

from kscan.findings import Rarity, Witness
from kscan.judge import axes, thresholds
from kscan.judge.axes import Axis
from kscan.judge.evidence import Evidence
from kscan.solve.point import Point
from kscan.solve.search import Search
from kscan.symbolic import shapes
from kscan.symbolic.terms import Symbol, Term

_EVERYDAY_MEMORY = 40 * 2**30
_SIZES = ("extent", "scalar", "total", "external")
_MOST_SIZES = 24
_GROWTH_STEPS = 8
_STEPS_TO_THE_EDGE = 20
_LIKE_THE_INPUT = re.compile(r"(?i)(?:grad_?|d)?(?:out(?:put)?|in(?:put)?|result|self|[xyo])_?")


class Example(NamedTuple):
    point: Point
    rarity: Rarity | None


def chosen(evidence: Evidence) -> Example:
    if evidence.confidence == "low":
        return Example(evidence.point, None)
    if evidence.natural is None:
        found = Example(evidence.point, "unusual") if evidence.at_the_edge else _Growth(evidence).run()
        evidence.natural = found or Example(evidence.point, "odd")
    return Example(*evidence.natural)


def witnesses(evidence: Evidence) -> tuple[Witness, Witness | None]:
    """The one to show, and the smallest one if that is another."""
    point, rarity = chosen(evidence)
    smallest = evidence.witness
    if rarity is None:
        return smallest, None
    shown = smallest if point is evidence.point else evidence.witness_at(point, evidence.touched_at(point))
    threshold = thresholds.at(evidence.search, point)
    words = (
        threshold.failing(axes.names_at(evidence.question.seen, point, evidence.search.uniform)) if threshold else ""
    )
    return replace(shown, threshold=words, rarity=rarity), None if shown == smallest else smallest


def _is_stretched(point: Point, sizes: dict[Symbol, Axis], free: dict[Symbol, Axis]) -> bool:
    """One size is past its everyday values, two are at their end, or one that is not understood had to grow."""
    ends = {symbol: axis.typical if axis is axes.UNKNOWN else axis.large for symbol, axis in sizes.items()}
    at_the_end = sum(point.value(symbol) >= axis.large for symbol, axis in free.items())
    return at_the_end > 1 or any(point.value(symbol) > end for symbol, end in ends.items())


class _Growth:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.seen, self.goal = evidence, evidence.question.seen, evidence.search.goal
        self.search = Search(self.seen, self.goal, evidence.search.start, extreme=False)
        self.search.repairer.lengths = evidence.search.repairer.lengths
        self.conditions = self.search.uniform
        self.names = axes.names_at(self.seen, evidence.point, self.conditions)
        self.memory = min(self.goal.most_memory, max(_EVERYDAY_MEMORY, evidence.witness.bytes * 5 // 4))

    def run(self) -> Example | None:
        small = self._small()
        sizes = axes.axes_of(self.seen, self._sizes(small), small, self.names)
        # Less of what grows, and then of everything, leaves room for the one axis that a launch limit needs.
        for modesty in range(3):
            point, free = self._typical(small, sizes, modesty)
            if grown := self._grown(point, free):
                unusual = (
                    modesty == 2 or self.goal.memory(grown) > _EVERYDAY_MEMORY or _is_stretched(grown, sizes, free)
                )
                return Example(grown, "unusual" if unusual else "ordinary")
        return None

    def _small(self) -> Point:
        """On the witness's path, with its sizes put back."""
        witness, start = self.evidence.point, self.search.start
        reset = {symbol: start.value(symbol) for symbol in witness.assigned if self._is_a_size(symbol)}
        repair = self.search.repairer.repair
        small = repair(Point(witness.assigned | reset), self.conditions, -1) or witness
        for likeness in self._likenesses(small):
            if alike := repair(small, [likeness, *self.conditions], -1, attempts=8):
                small, self.conditions = alike, [*self.conditions, likeness]
                self.names = axes.names_at(self.seen, small, self.conditions)
        return small

    def _is_a_size(self, symbol: Symbol) -> bool:
        """A number that stays small, and whose name says nothing, may as well choose a mode."""
        if symbol.kind not in _SIZES:
            return symbol.kind == "loaded" and self.evidence.question.bounded_index
        return symbol.kind != "scalar" or self.evidence.point.value(symbol) > 2 or bool(axes.named_axis(symbol, {}))

    def _likenesses(self, point: Point) -> list[Term]:
        """An output has the shape of the input, even where no check says so."""
        checked = reduce(or_, (condition.mask for condition in self.conditions), 0)
        places = filter(None, map(self.seen.shapes.get, (*self._sizes(point), *self.seen.symbols_in(checked))))
        alike = list({shape: None for name, shape, _ in places if _LIKE_THE_INPUT.fullmatch(name)})
        unread = [shape for shape in alike[1:] if self.names.keys().isdisjoint(shape.dims)]
        return [shapes.same_shape(alike[0], shape) for shape in unread]

    def _sizes(self, point: Point) -> list[Symbol]:
        """Those that the fault needs, the launch's others that say what they are, and the rest of their tensors."""
        launch, symbols = self.evidence.question.launch, self.search.repairer.symbols
        needed = self.search.mask
        around = 0
        offsets = (use.offset for use in launch.accesses if use.offset) if launch else ()
        for term in (*launch.grid, *offsets) if launch and launch.site else ():
            around |= term.mask
        needed |= sum(size.mask for size in symbols(around & ~needed, point) if axes.named_axis(size, self.names))
        for _, shape, _ in filter(None, map(self.seen.shapes.get, symbols(needed, point))):
            needed |= shape.numel.mask
        return [symbol for symbol in symbols(needed, point) if self._is_a_size(symbol)][:_MOST_SIZES]

    def _move(self, point: Point, symbol: Symbol, value: int) -> Point | None:
        self.search.repairer.spent = 0  # the number of moves is bounded here
        return self.search.move(point, symbol, value, self.conditions)

    def _typical(self, point: Point, sizes: dict[Symbol, Axis], modesty: int) -> tuple[Point, dict[Symbol, Axis]]:
        """And the sizes that do not merely follow another."""
        free, tied = {}, set[Symbol]()
        for symbol, axis in sizes.items():
            if symbol in tied:
                continue
            free[symbol] = axis
            value = axis.least if modesty > (not axis.grows) else axis.typical
            if point.value(symbol) > axis.large and not axis.grows:  # a branch for large inputs has grown it
                point = self._move(point, symbol, axis.typical) or point
            for wanted in (value, value // 4, value // 32):
                if wanted <= point.value(symbol):
                    break
                if moved := self._move(point, symbol, wanted):
                    tied.update(moved.differences(point))
                    point = moved
                    break
        return point, free

    def _grown(self, point: Point, free: dict[Symbol, Axis]) -> Point | None:
        depths = {symbol: self.seen.shapes[symbol][2] for symbol in free if symbol in self.seen.shapes}
        order = sorted(free.items(), key=lambda s: (not s[1].grows, s[1] is not axes.BATCH, depths.get(s[0], 0)))
        for stretched in (False, True):
            for symbol, axis in order:
                if self.goal.progress(point) < 1:
                    point = self._towards_the_fault(point, symbol, axis.largest if stretched else axis.large)
            if self.goal.progress(point) >= 1:
                within = all(point.value(symbol) <= axis.largest for symbol, axis in free.items())
                return point if within and self._is_valid(point) else None
        return None

    def _towards_the_fault(self, point: Point, symbol: Symbol, most: int) -> Point:
        """Offsets are close to linear in each size, so a few secant steps find the first value that fails."""
        progress = self.goal.progress
        for _ in range(_GROWTH_STEPS):
            now = max(point.value(symbol), 1)
            wanted = min(most, 1 << int(now / progress(point)).bit_length())
            values = dict.fromkeys(value for value in (wanted, wanted // 2, wanted // 16, now * 2) if value > now)
            moves = filter(None, (self._move(point, symbol, value) for value in values))
            moved = next((m for m in moves if progress(m) >= 1 or self.goal.memory(m) <= self.memory), None)
            if moved is None or progress(moved) <= progress(point) * 1.02 ** (progress(moved) < 1):
                break
            if progress(moved) >= 1:
                return self._first_failing(point, moved, symbol)
            point = moved
        return point

    def _first_failing(self, passing: Point, failing: Point, symbol: Symbol) -> Point:
        goal, base = self.goal, passing
        for step in range(_STEPS_TO_THE_EDGE):
            low, high = passing.value(symbol), failing.value(symbol)
            below, above = goal.value(passing), goal.value(failing)
            if below <= goal.limit < above and (step < 3 or step % 2):
                guess = min(low - (high - low) * (below - goal.limit - 1) // (above - below), high - 1)
            else:  # in case it curves
                guess = max(isqrt(low * high), low + 1) if high - low > 1 else low
            moved = self._move(base, symbol, guess) if low < guess else None
            if moved is None or moved.value(symbol) >= high:
                break
            passing, failing = (passing, moved) if goal.progress(moved) >= 1 else (moved, failing)
        return failing

    def _is_valid(self, point: Point) -> bool:
        evidence = self.evidence
        if self.goal.memory(point) > self.memory or not self.search.within_caps(point):
            return False
        holds = self.search.repairer.repair(point, self.goal.conditions, -1, attempts=0) is not None
        return holds and evidence.touched_at(point) <= max(self.memory, evidence.touched * 5 // 4)
