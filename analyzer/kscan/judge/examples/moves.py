"""Change one size of an example, and mend the conditions and ties that this breaks."""

from __future__ import annotations

from functools import reduce
from operator import or_

from kscan.judge.examples import axes, likeness
from kscan.judge.examples.scene import Scene
from kscan.judge.examples.ties import Tie
from kscan.solve.point import Point
from kscan.symbolic.terms import Symbol, Term

_ROUNDS_OF_TIES = 3


class Mover:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._search = scene, scene.search
        self.equals: dict[Symbol, list[Symbol]] = {}
        self.ties: list[Tie] = []
        self.bearing = 0  # the sizes in the faulty term, and those that a check or a tie sets them from
        self._equations: list[int] = []
        self._leasts: dict[object, int] = {}

    def require(self, conditions: list[Term]) -> None:
        self._search.uniform = conditions
        self.equals = likeness.classes(conditions, self._scene.small)
        self._equations = [equation.mask for equation in axes.equations(conditions)]
        self._note_bearing()

    def _note_bearing(self) -> None:
        mask = self._search.mask
        for _ in range(2):
            mask = reduce(or_, (tie.reach.mask for tie in self.ties if tie.size.mask & mask), mask)
            mask = reduce(or_, (other for other in self._equations if other & mask), mask)
        self.bearing = mask

    def with_equals(self, mask: int) -> int:
        return reduce(or_, (each.mask for size, all_ in self.equals.items() if size.mask & mask for each in all_), mask)

    def set(self, point: Point, size: Symbol, value: int) -> Point | None:
        """Within the conditions alone."""
        search, equals = self._search, self.equals.get(size)
        search.repairer.spent = 0  # the number of moves is bounded by the callers
        if not equals:
            return search.move(point, size, min(value, size.usual))
        value, mask = min(value, *(each.usual for each in equals)), sum(each.mask for each in equals)
        if value == point.value(size):
            return None
        moved = Point(point.assigned | dict.fromkeys(equals, value), point, mask)
        mended = search.repairer.repair(moved, search.uniform, mask, mask, 4, value > point.value(size))
        search.blockers.update(filter(None, [None if mended else search.repairer.blocker]))
        return mended

    def move(self, point: Point, size: Symbol, value: int) -> Point | None:
        """And within the ties that the fault depends on."""
        return self.tied(self.set(point, size, value), self.bearing)

    def tied(self, point: Point | None, mask: int = -1) -> Point | None:
        """With each size of the mask raised to what the kernels need of it."""
        for _ in range(_ROUNDS_OF_TIES):
            before = point
            for tie in self.ties:
                if point and tie.size.mask & mask and (least := self._least(tie, point)) > point.value(tie.size):
                    point = self.set(point, tie.size, least)
            if point is before:
                return point
        return None

    def _least(self, tie: Tie, point: Point) -> int:
        """Most moves leave a tie as it was."""
        mask = reduce(or_, (extent.mask for extent in tie.inner), tie.reach.mask) & ~tie.size.mask
        key = tie, frozenset([item for item in point.assigned.items() if item[0].mask & mask])
        if key not in self._leasts:
            self._leasts[key] = tie.least(point)
        return self._leasts[key]

    def adopt(self, candidates: list[Tie], point: Point) -> Point:
        """With each size that follows from others at just its value. A tie that cannot be kept was misread."""
        self.ties = []
        for candidate in candidates:
            least, now = self._least(candidate, point), point.value(candidate.size)
            tie = candidate._replace(is_exact=False) if self._is_only_a_floor(candidate, least, now) else candidate
            wanted = max(least, 1 if tie.is_exact else now)
            self.ties.append(tie)
            moved = point if wanted == now else self.tied(self.set(point, tie.size, wanted))
            point = moved or point
            if moved is None and least > now:
                self.ties.pop()
            elif point.value(tie.size) > max(least, 1):
                self.ties[-1] = tie._replace(is_exact=False)
        self._note_bearing()
        return point

    def _is_only_a_floor(self, tie: Tie, least: int, now: int) -> bool:
        """A check sets the size, or it is like a cache, which is longer than the part of it that is in use."""
        size, all_ = tie.size, self._scene.axes
        if size.mask & self._scene.in_checked_equations or self.with_equals(size.mask) & ~size.mask & tie.reach.mask:
            return True
        if size not in all_ or not all_[size].grows:
            return False
        follows_a_count = any(axis.grows and other.mask & tie.reach.mask & ~size.mask for other, axis in all_.items())
        return least < all_[size].least <= now or (size.mask & self._scene.goal.term.mask > 0 and not follows_a_count)

    def verified(self, point: Point | None) -> Point | None:
        """With all its ties, if it then meets every condition and still fails."""
        scene, search = self._scene, self._search
        point = self.tied(point)
        point = point and search.repairer.repair(point, [*search.uniform, *scene.guards], -1, search.mask, attempts=2)
        if point is None or scene.goal.progress(point) < 1:
            return None
        witness = scene.evidence.point
        is_usual = all(value <= max(symbol.usual, witness.value(symbol)) for symbol, value in point.assigned.items())
        return point if is_usual else None
