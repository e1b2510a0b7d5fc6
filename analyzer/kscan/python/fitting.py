"""Make an example fit to be run. A witness only has to reach its fault, but a call has to get to its end.

So it must pass the checks that come later too, and each tensor must hold what any of the kernels takes from it.
"""

from __future__ import annotations

from collections import Counter
from functools import reduce
from operator import or_

from kscan.python.device import layouts
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import Memory
from kscan.solve.point import Point, Ranges, bounds_from
from kscan.solve.repair import Repairer
from kscan.solve.search import Search
from kscan.symbolic.observations import Use
from kscan.symbolic.terms import Symbol, Term


def _needed_extents(m: Machine, use: Use, point: Point) -> Counter[Term]:
    shape = use.buffer.shape_seen if isinstance(use.buffer, Memory) else None
    if shape is None or use.offset is None or use.buffer is None or not (rank := point.value(shape.rank)):
        return Counter()
    ranges = Ranges(point, bounds_from(part for fact in use.path.since() for part in fact.parts if part.varying))
    size, strides = use.buffer.element.byte_size(), m.strides[shape]
    if not strides:  # the kernel computes its own, so only the first axis can be too short unnoticed
        row = max(point.value(shape.numel) // max(point.value(shape.dims[0]), 1), 1)
        return Counter({shape.dims[0]: ranges.of(use.offset)[1] // size // row + 1})
    reach = Counter[int]()
    for addend, stride in layouts.addends(use.offset, strides, set()):
        step = max(point.value(stride), 1) if stride else 1
        reach[(strides[stride] if stride else -1) % rank] += ranges.of(addend)[1] // size // step
    return Counter({shape.dims[axis]: last + 1 for axis, last in reach.items()})


class _Fitter:
    def __init__(self, m: Machine, search: Search, point: Point) -> None:
        self._m, self._goal, self.point = m, search.goal, point
        self._conditions = list(search.uniform)

    def _take(self, start: Point, conditions: list[Term], changed: int, frozen: int = 0) -> None:
        """Only if it stays on the same side of the limit."""
        goal, moved = self._goal, Repairer(self._m.seen, extreme=True).repair(start, conditions, changed, frozen)
        if moved and (goal.value(moved) > goal.limit) == (goal.value(self.point) > goal.limit):
            self.point, self._conditions = moved, conditions

    def pass_later_checks(self) -> None:
        facts = self._m.seen.end.since() if self._m.seen.end else ()
        for check in (part for fact in facts if fact.kind == "check" for part in fact.parts):
            if not check.varying and check not in self._conditions:
                self._take(self.point, [*self._conditions, check], check.mask)

    def lengthen_axes(self) -> None:
        """One that sizes a grid is as long as it has to be, whatever intervals say of the accesses."""
        launches = self._m.seen.launches
        settled = reduce(or_, (size.mask for launch in launches for size in launch.grid), 0)
        uses = (use for launch in launches for use in launch.accesses)
        needed = reduce(or_, (_needed_extents(self._m, use, self.point) for use in uses), Counter[Term]())
        for dim, least in needed.items():
            if isinstance(dim, Symbol) and not dim.mask & settled and self.point.value(dim) < least:
                self._take(self.point.moved(dim, least), self._conditions, dim.mask, dim.mask | settled)


def fitted(m: Machine, search: Search, point: Point) -> Point:
    fitter = _Fitter(m, search, point)
    fitter.pass_later_checks()
    fitter.lengthen_axes()
    return fitter.point
