"""Grow the sizes of an input, the likeliest first, until it just fails."""

from __future__ import annotations

from collections.abc import Iterator
from math import isqrt

from kscan.judge.examples import axes
from kscan.judge.examples.axes import Axis
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.scene import Scene
from kscan.solve.point import Point
from kscan.symbolic.terms import HUGE, Symbol

_NEARLY_ZERO = 64
_GROWTH_STEPS = 6
_STEPS_TO_THE_EDGE = 20


def _ladder(axis: Axis) -> tuple[int, ...]:
    """The most for a size in each round of growth. Those that the model fixes wait for the others."""
    if not axis.grows:
        return 0, 0, axis.large, 0, axis.largest, HUGE
    return 1 << isqrt(axis.typical * axis.large).bit_length() - 1, axis.large, 0, axis.largest, 0, HUGE


def roundness(value: int) -> int:
    """The step between round numbers of about this size, such as 5,120 and 6,144."""
    return 1 << max(value.bit_length() - 3, 0)


class Climb:
    def __init__(self, scene: Scene, mover: Mover) -> None:
        self._scene, self._goal, self._move = scene, scene.goal, mover.move
        self._mover = mover

    def to_the_fault(self, point: Point, free: dict[Symbol, Axis]) -> Point | None:
        """The term first: a buffer can grow along axes that use up memory and do nothing for it."""
        goal, spans = self._goal, self._goal.spans
        goal.spans = ()
        point = self._until_it_fails(point, free)
        goal.spans = spans
        point = self._until_it_fails(point, free) if goal.value(point) > goal.limit else point
        return point if goal.progress(point) >= 1 else None

    def _rounds(self, free: dict[Symbol, Axis]) -> Iterator[tuple[Symbol, int]]:
        shapes = self._scene.footprint.seen.shapes
        order = sorted(free, key=lambda s: (not free[s].grows, free[s] is not axes.BATCH, shapes.get(s, (0, 0, 0))[2]))
        # Growing the count of another tensor would leave it to a check which size follows.
        counts = {size for size in order if free[size] is axes.ELEMENTS and not size.mask & self._goal.term.mask}
        order.sort(key=lambda size: (not free[size].grows, size in counts))
        ladders = ((0, *_ladder(free[size])[1:]) if size in counts else _ladder(free[size]) for size in order)
        for round_ in zip(*ladders, strict=True):
            yield from zip(order, round_, strict=True)
        yield from ((size, HUGE) for size in self._scene.axes if size not in free)

    def _until_it_fails(self, point: Point, free: dict[Symbol, Axis]) -> Point:
        progress, useful = self._goal.progress, self._mover.bearing
        grown = None  # the first size to have grown, of those that do in practice
        for size, most in self._rounds(free):
            if progress(point) >= 1:
                break
            if size.mask & useful and most > point.value(size):
                before, point = point, self._towards_the_fault(point, size, most, grown)
                grown = grown or (size if self._scene.axes[size].grows and point is not before else None)
                # A factor is of no use while the other factor is still zero.
                useful &= ~size.mask if point is before and self._goal.value(point) > _NEARLY_ZERO else -1
        return point

    def _towards_the_fault(self, point: Point, size: Symbol, most: int, grown: Symbol | None) -> Point:
        """Offsets are close to linear in each size, so a few secant steps find the first value that fails."""
        progress, grows = self._goal.progress, self._scene.axes[size].grows
        for _ in range(_GROWTH_STEPS):
            now = max(point.value(size), 1)
            wanted = min(most, 1 << int(now / progress(point)).bit_length())
            just_below = (wanted - 1, wanted // 2 - 1) if self._scene.evidence.at_the_edge else ()
            last_allowed = (1 << now.bit_length()) - 1 if grows else 0  # as 65,535 is for a grid
            values = (wanted, *just_below, wanted // 2, wanted // 16, now * 2, last_allowed)
            moves = (self._move(point, size, value) for value in dict.fromkeys(values) if now < value <= most)
            moved = next(filter(None, moves), None)
            if moved is None or progress(moved) <= progress(point) * 1.02 ** (progress(moved) < 1):
                break
            if progress(moved) >= 1:
                return self._just_failing(point, moved, size, grown)
            point = moved
        return point

    def _just_failing(self, passing: Point, failing: Point, size: Symbol, grown: Symbol | None) -> Point:
        """Inner sizes stay round numbers, as kernels often need. The outermost one that has grown gives way instead."""
        if grown and grown is not size:
            fewer = self._move(failing, grown, failing.value(grown) // 4 or 1)
            if fewer and self._goal.progress(fewer) < 1:
                return self._first_failing(fewer, failing, grown)
        return self._first_failing(passing, failing, size)

    def _first_failing(self, passing: Point, failing: Point, size: Symbol) -> Point:
        goal, base, grows = self._goal, passing, self._scene.axes[size].grows
        for step in range(_STEPS_TO_THE_EDGE):
            low, high = passing.value(size), failing.value(size)
            below, above = goal.value(passing), goal.value(failing)
            if below <= goal.limit < above and (step < 3 or step % 2):
                guess = low - (high - low) * (below - goal.limit - 1) // (above - below)
            else:  # in case it curves
                guess = max(isqrt(low * high), low + 1)
            guess += 0 if grows else -guess % roundness(guess)
            guess = min(guess, high - (1 if grows else roundness(high - 1)))
            moved = self._move(base, size, guess) if low < guess else None
            if moved is None or moved.value(size) >= high:
                break
            passing, failing = (passing, moved) if goal.progress(moved) >= 1 else (moved, failing)
        return failing
