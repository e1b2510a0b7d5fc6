"""Choose an input that someone might run: 524,289 tokens of width 4,096, not 8 million rows of width 1.

Every size is set to a typical value and then grown until the fault shows. If that takes too much memory, or the checks
stop it, the sizes start smaller. If all of that fails, the search's own witness has to do.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from kscan.findings import RARITIES, Rarity
from kscan.judge.examples import axes, decisive, rarity, ties
from kscan.judge.examples.axes import Axis
from kscan.judge.examples.decisive import Decisive
from kscan.judge.examples.edge import Climb
from kscan.judge.examples.finish import Finish
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.rarity import EVERYDAY_MEMORY
from kscan.judge.examples.scene import Scene
from kscan.solve.point import Point
from kscan.symbolic.terms import HUGE, Symbol, Term

_LONG_AXIS = 1 << 27  # that leaves no room for typical values of the others
_OVERSHOOT = 8
_MOST_MEMORY = 160 * 2**30


class _Start(IntEnum):
    """Which sizes start at their least, rather than at a typical value."""

    NONE = 0
    SPARE_COUNTS = 1  # those that grow, and that the fault does not need
    SPARE = 2  # and the others that it does not need start at a quarter
    ALL = 3
    ONES = 4  # and the least is 1


class Grown(NamedTuple):
    point: Point
    rarity: Rarity
    memory: int
    doublings: int
    decisive: Decisive
    is_natural: bool  # else only the sizes in the fault mean anything


def _oddness(example: Grown) -> tuple[bool, int, bool]:
    return example.memory > 2 * EVERYDAY_MEMORY, RARITIES.index(example.rarity), example.memory > EVERYDAY_MEMORY


def _is_for_32_bits(check: Term) -> bool:
    comparison = check.args[0] if check.op == "not" else check
    return comparison.op == "<" and any((side.constant or 0) >> 1 in (2**30 - 1, 2**30) for side in comparison.args)


class Growth:
    def __init__(self, scene: Scene) -> None:
        self._scene, self._evidence, self._goal = scene, scene.evidence, scene.goal
        self.mover = Mover(scene)
        self._climb, self._finish = Climb(scene, self.mover), Finish(scene, self.mover)
        self.is_refused = False  # once the tensors agree, a check for 32 bits stops the fault
        self._obstacles: set[Term] = set()  # the conditions that have held a size back

    def run(self) -> Grown:
        """With nothing that fails earlier, if that can be."""
        scene = self._scene
        avoidable = list(filter(self._evidence.point.value, scene.earlier))  # as the witness shows
        launches = {launch.site for launch in scene.footprint.launches}
        avoided = [
            c for c, place in scene.earlier.items() if c in avoidable or (place in launches and scene.small.value(c))
        ]
        likely = (*scene.sound, *scene.guessed)
        of_rows = [
            guess for guess in scene.guessed if any(a.grows and s.mask & guess.mask for s, a in scene.axes.items())
        ]
        wishes = (
            (*likely, *avoided),
            (*likely, *avoidable),
            (*scene.sound, *of_rows, *avoidable),
            (*scene.sound, *avoidable),
            (*scene.sound,),
            (),
        )
        last: tuple[Term, ...] | None = None
        for wished in wishes:
            if last is not None and ({*last} - {*wished}).isdisjoint([*self._obstacles, *scene.guessed]):
                continue
            self.mover.require([*scene.checks, *(last := wished)])
            if found := list(self._attempts()):
                best = min(found, key=_oddness)
                return best._replace(is_natural=all(map(best.point.value, of_rows)))
        return self._as_found()

    def _attempts(self) -> Iterator[Grown]:
        """Less of what the fault does not need, and then of everything, leaves room for what it does."""
        scene, goal, witness, blockers = self._scene, self._goal, self._evidence.point, self._scene.search.blockers
        most_memory = min(self._evidence.search.goal.most_memory, max(self._evidence.witness.bytes * 2, _MOST_MEMORY))
        of_fault = ((witness.value(size), axis) for size, axis in scene.axes.items() if size.mask & goal.term.mask)
        has_a_long_axis = any(value > max(axis.largest, _LONG_AXIS) for value, axis in of_fault)
        last, least, skipped_below = None, HUGE, _Start.NONE
        for start in _Start:
            if start < skipped_below:
                continue
            point, free = self._typical(start)
            if has_a_long_axis and start is _Start.NONE:  # it has only served to show the ties
                skipped_below = _Start.ALL
                continue
            if (last and not point.differences(last)) or (
                start < _Start.ONES and goal.value(point) > _OVERSHOOT * goal.limit
            ):
                continue
            blockers.clear()
            last, grown = point, self._climb.to_the_fault(point, free)
            grown = grown and self._finish.of(grown)
            self._obstacles |= blockers
            if not grown:
                if start and not blockers.isdisjoint(scene.earlier):
                    return
                skipped_below = _Start.ONES  # the checks mostly stop it again at a little less
            elif (memory := scene.memory(grown)) <= most_memory:
                yield self._rated(grown, memory, start)
                if memory <= EVERYDAY_MEMORY or (start >= _Start.SPARE and 4 * memory > 3 * least):
                    return
                least = min(least, memory)

    def _rated(self, point: Point, memory: int, start: _Start) -> Grown:
        found = decisive.at(self._scene, self.mover, point, memory)
        needed, stated = self._leading(found.of_fault), self._leading(found.mask)
        by_sizes = rarity.of(point, needed, stated)
        is_odd = self._evidence.at_the_edge or start is _Start.ONES
        is_everyday = start < _Start.SPARE and memory <= EVERYDAY_MEMORY
        is_everyday &= not rarity.is_in_one_part(self._scene, needed)
        verdict = "odd" if is_odd else "unusual" if by_sizes == "ordinary" and not is_everyday else by_sizes
        return Grown(point, verdict, memory, rarity.doublings(point, needed), found, True)

    def _leading(self, mask: int) -> dict[Symbol, Axis]:
        """One of each set of equal sizes, and in place of a stride, the sizes that it steps over."""
        mover, all_, found = self.mover, self._scene.axes, dict[Symbol, Axis]()
        for tie in reversed(mover.ties):
            if tie.is_exact and tie.size.mask & mask and all_.get(tie.size) is axes.STRIDE:
                mask = (mask | tie.reach.mask) & ~tie.size.mask
        mask = mover.with_equals(mask)
        for size, axis in all_.items():
            if size.mask & mask and found.keys().isdisjoint(mover.equals.get(size, ())):
                found[size] = axis
        return found

    def _typical(self, start: _Start) -> tuple[Point, dict[Symbol, Axis]]:
        """And the sizes that do not merely follow another."""
        scene, mover, point = self._scene, self.mover, self._scene.small
        free, checked, needed = {}, set[Symbol](), mover.with_equals(self._goal.term.mask)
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
            value = self._first_value(size, axis, bool(size.mask & needed), start)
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

    def _first_value(self, size: Symbol, axis: Axis, is_needed: bool, start: _Start) -> int:
        """A guess at a size that the fault does not need could only break a rule that the code leaves unsaid."""
        is_a_guess = (
            axis in (axes.UNKNOWN, axes.STRIDE)
            or not self.mover.with_equals(size.mask) & self._scene.footprint.measured
        )
        if start is _Start.ONES or (is_a_guess and not size.mask & self.mover.bearing):
            return 1
        if start >= (_Start.SPARE_COUNTS if axis.grows and not is_needed else _Start.ALL):
            return axis.least
        if start is _Start.SPARE and not is_needed:
            return max(axis.typical // 4, axis.least)
        return axes.ROWS.typical if axis is axes.ELEMENTS and not is_needed else axis.typical

    def _as_found(self) -> Grown:
        scene, mover, witness, term = self._scene, self.mover, self._evidence.point, self._goal.term
        checks = [fact for fact in self._evidence.question.facts() if fact.kind == "check"]
        is_held_back = any(part in self._obstacles and _is_for_32_bits(part) for f in checks for part in f.parts)
        of_fault = {size: witness.value(size) for size in scene.axes if size.mask & term.mask}
        sizes = {each: value for size, value in of_fault.items() for each in mover.equals.get(size, [size])}
        start = Point(scene.small.assigned | sizes if scene.alike else witness.assigned)
        point = None
        for conditions in dict.fromkeys([(*scene.checks, *scene.sound), (*scene.checks,)]):
            mover.require([*conditions])
            alike = scene.search.repairer.repair(start, conditions, -1, term.mask, attempts=16)
            if point := alike and self._finish.of(alike):
                break
        is_marginal = self._evidence.at_the_edge or self._evidence.question.marginal
        self.is_refused = is_held_back and not (point or is_marginal or all(map(witness.value, scene.alike)))
        point = point or witness
        memory = scene.memory(point)
        if memory > self._evidence.search.goal.most_memory:  # the kernel's reach is overrated
            point, memory = witness, self._evidence.witness.bytes
        found = decisive.at(scene, mover, point, None)
        needed = self._leading(found.of_fault)
        is_narrow = any(point.value(size) < axis.least for size, axis in needed.items())
        is_odd = is_marginal or is_narrow or not needed or rarity.of(point, needed, needed) == "odd"
        return Grown(point, "odd" if is_odd else "unusual", memory, rarity.doublings(point, needed), found, False)
