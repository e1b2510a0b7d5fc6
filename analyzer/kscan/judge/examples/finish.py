"""Touch up an input that fails, where the code would stumble on it or shrug it off."""

from __future__ import annotations

from kscan.judge.examples import axes, remainders
from kscan.judge.examples.edge import roundness
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.scene import Scene
from kscan.solve.point import Point
from kscan.symbolic import terms
from kscan.symbolic.integers import INT32
from kscan.symbolic.terms import GROWING

_MARGIN = 4096


class Finish:
    def __init__(self, scene: Scene, mover: Mover) -> None:
        self._scene, self._mover, self._goal = scene, mover, scene.goal
        question, term = scene.evidence.question, scene.goal.term
        own, access = question.launch, question.access
        grid = own.grid if own and own.site else ()
        self._quotients = remainders.quotients([*grid, term, *(c for c in scene.checks if c.op == "==")], scene.small)
        self._offset = access.offset if access and access.kind == "address" and not term.varying else None

    def of(self, point: Point) -> Point | None:
        """None unless the input, with these touches or without, is verified."""
        better = self._with_a_second_row(self.without_remainders(self._rounded(self._past_the_edge(point))))
        return self._mover.verified(better) or (self._mover.verified(point) if better is not point else None)

    def _rounded(self, point: Point) -> Point:
        """No model has a width of 16,385, and no tensor a prime number of elements."""
        tied = self._mover.with_equals(sum({tie.size.mask for tie in self._mover.ties}))
        for size, axis in self._scene.axes.items():
            value = point.value(size)
            step = _MARGIN if axis is axes.ELEMENTS and value > _MARGIN**2 else 1 if axis.grows else roundness(value)
            if size.mask & self._goal.term.mask & ~tied and value % step:
                moved = self._mover.move(point, size, wanted := value + -value % step)
                point = moved if moved and moved.value(size) == wanted and self._goal.progress(moved) >= 1 else point
        return point

    def _past_the_edge(self, point: Point) -> Point:
        """A count of exactly 2^31 wraps back in `(n - 1) / block + 1`, and a remainder may skip its last values."""
        goal, evidence = self._goal, self._scene.evidence
        value, wanted = goal.value(point), goal.limit + 1 + (goal.limit >> 10 if goal.term.varying else _MARGIN)
        is_exact = goal.term.varying and not any(part.op == "%" and part.varying for part in terms.parts(goal.term))
        if is_exact or goal.limit < INT32.maximum or not 0 < value < wanted or evidence.question.marginal:
            return point
        sizes = [size for size, axis in self._scene.axes.items() if axis.grows and size.mask & goal.term.mask]
        odd_first = sorted(sizes, key=lambda size: point.value(size).bit_count() == 1)
        for size in (size for size in odd_first if point.value(size) > 2):
            moved = self._mover.move(point, size, -(-point.value(size) * wanted // value))
            if moved and goal.value(moved) > value:
                return moved
        return point

    def without_remainders(self, point: Point) -> Point:
        for quotient in self._quotients:
            if (whole := quotient.without_remainder(point)) != point.value(quotient.size):
                less = whole - point.value(quotient.divisor)  # where a check fixes the quotient
                moves = (self._mover.move(point, quotient.size, value) for value in (whole, less) if value > 0)
                point = next(
                    (p for p in moves if p and not p.value(quotient.dividend) % max(p.value(quotient.divisor), 1)),
                    point,
                )
        return point

    def _with_a_second_row(self, point: Point) -> Point:
        """Where the faulty value is only the step to it."""
        offset, evidence = self._offset, self._scene.evidence
        if offset is None:
            return point
        for size in self._scene.search.repairer.symbols(offset.mask, point):
            if (end := evidence.value(offset, point)) >= self._goal.limit >> 4:
                break
            moved = self._mover.move(point, size, 2) if size.kind in GROWING and point.value(size) == 1 else None
            point = moved if moved and evidence.value(offset, moved) > 16 * end else point
        return point
