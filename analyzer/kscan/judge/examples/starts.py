"""The input that an example is grown from: typical sizes, or smaller ones where those leave no room."""

from __future__ import annotations

from enum import IntEnum

from kscan.judge.examples import axes, ties
from kscan.judge.examples.axes import Axis
from kscan.judge.examples.finish import Finish
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.rarity import EVERYDAY_MEMORY
from kscan.judge.examples.scene import Scene
from kscan.solve.point import Point
from kscan.symbolic.terms import Symbol


class Start(IntEnum):
    """Which sizes start at their least, rather than at a typical value."""

    NONE = 0
    SPARE_COUNTS = 1  # those that grow, and that the fault does not need
    SPARE = 2  # and the others that it does not need are narrowed to fit the memory
    ALL = 3
    ONES = 4  # and the least is 1


class Starts:
    def __init__(self, scene: Scene, mover: Mover, finish: Finish) -> None:
        self._scene, self._mover, self._finish = scene, mover, finish

    def at(self, start: Start, memory: int) -> tuple[Point, dict[Symbol, Axis]]:
        """With the sizes that do not merely follow another. `memory` is what the best attempt so far took."""
        scene, mover, point = self._scene, self._mover, self._scene.small
        free, checked, needed = {}, set[Symbol](), mover.with_equals(scene.goal.term.mask)
        for size, axis in scene.axes.items() if start else ():  # a branch may have grown one that only takes memory
            if axis.grows and point.value(size) > 2 and not size.mask & needed:
                point = mover.set(point, size, 2) or point
        for size, axis in scene.axes.items():
            if size in checked:
                continue
            free[size] = axis
            checked.update(mover.equals.get(size, ()))
            if point.value(size) > axis.large and not axis.grows:  # a branch for large inputs has grown it
                point = mover.set(point, size, axis.typical) or point
            value = self._first_value(size, axis, bool(size.mask & needed), start, memory)
            for wanted in (value, value // 4, value // 32):
                if wanted <= point.value(size):
                    break
                if moved := mover.set(point, size, wanted):
                    checked.update(moved.differences(point))
                    point = moved
                    break
        point = self._finish.without_remainders(point) if start else point
        point = mover.adopt(mover.ties if start else ties.at(scene.footprint, scene.axes, point), point)
        followers = {tie.size for tie in mover.ties if tie.is_exact}
        return point, {size: axis for size, axis in free.items() if size not in followers}

    def _first_value(self, size: Symbol, axis: Axis, is_needed: bool, start: Start, memory: int) -> int:
        """A guess at a size that the fault does not need could only break a rule that the code leaves unsaid."""
        is_a_guess = (
            axis in (axes.UNKNOWN, axes.STRIDE)
            or not self._mover.with_equals(size.mask) & self._scene.footprint.measured
        )
        if start is Start.ONES or (is_a_guess and not size.mask & self._mover.bearing):
            return 1
        if start >= (Start.SPARE_COUNTS if axis.grows and not is_needed else Start.ALL):
            return axis.least
        if start is Start.SPARE and not is_needed:
            return max(axis.typical >> (memory // EVERYDAY_MEMORY).bit_length() + 1, axis.least)
        return axes.ROWS.typical if axis is axes.ELEMENTS and not is_needed else axis.typical
