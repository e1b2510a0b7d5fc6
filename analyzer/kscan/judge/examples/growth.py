"""Choose an input that someone might run: 524,289 tokens of width 4,096, not 8 million rows of width 1.

Every size is set to a typical value and then grown until the fault shows. If that takes too much memory, or the checks
stop it, the sizes start smaller. If all of that fails, the search's own witness has to do.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from kscan.findings import RARITIES, Rarity
from kscan.judge.examples import decisive
from kscan.judge.examples.decisive import Decisive
from kscan.judge.examples.edge import Climb
from kscan.judge.examples.finish import Finish
from kscan.judge.examples.moves import Mover
from kscan.judge.examples.rarity import EVERYDAY_MEMORY, Rater
from kscan.judge.examples.scene import Scene
from kscan.judge.examples.starts import Start, Starts
from kscan.solve.point import Point
from kscan.symbolic.terms import HUGE, Term

_LONG_AXIS = 1 << 27  # that leaves no room for typical values of the others
_OVERSHOOT = 8
_MOST_MEMORY = 160 * 2**30


class Grown(NamedTuple):
    point: Point
    rarity: Rarity
    doublings: int
    memory: int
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
        self._starts, self._rater = Starts(scene, self.mover, self._finish), Rater(scene, self.mover)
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
        growing = sum(size.mask for size, axis in scene.axes.items() if axis.grows)
        of_rows = [guess for guess in scene.guessed if guess.mask & growing]  # surer than those of widths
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
        last, least, skipped_below = None, HUGE, Start.NONE
        for start in Start:
            if start < skipped_below:
                continue
            point, free = self._starts.at(start, least)
            if has_a_long_axis and start is Start.NONE:  # it has only served to show the ties
                skipped_below = Start.ALL
                continue
            if (last and not point.differences(last)) or (
                start < Start.ONES and goal.value(point) > _OVERSHOOT * goal.limit
            ):
                continue
            blockers.clear()
            last, grown = point, self._climb.to_the_fault(point, free)
            grown = grown and self._finish.of(grown)
            self._obstacles |= blockers
            if not grown:
                if start and not blockers.isdisjoint(scene.earlier):
                    return
                skipped_below = Start.ONES  # the checks mostly stop it again at a little less
                continue
            if (memory := scene.memory(grown)) <= most_memory:
                yield self._rated(grown, memory, start)
                if memory <= EVERYDAY_MEMORY or (start >= Start.SPARE and 4 * memory > 3 * least):
                    return
            least = min(least, memory)

    def _rated(self, point: Point, memory: int, start: Start) -> Grown:
        found = decisive.at(self._scene, self.mover, point, memory)
        is_everyday = start < Start.SPARE and memory <= EVERYDAY_MEMORY
        at_best: Rarity = "ordinary" if is_everyday else "odd" if start is Start.ONES else "unusual"
        return Grown(point, *self._rater.of_grown(point, found, at_best), memory, found, True)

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
        return Grown(point, *self._rater.of_found(point, found), memory, found, False)
