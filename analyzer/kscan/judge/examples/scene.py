"""All that an example for one fault has to meet, and the sizes that it can choose."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from math import prod
from operator import or_

from kscan.judge.evidence import Evidence
from kscan.judge.examples import axes, earlier, likeness
from kscan.judge.examples.footprint import Footprint
from kscan.solve.point import Point
from kscan.solve.repair import Repairer
from kscan.solve.search import Goal, Search
from kscan.symbolic.terms import GROWING, Symbol, Term

_MOST_SIZES = 24


def _is_a_size(symbol: Symbol, evidence: Evidence, footprint: Footprint, names: axes.Names) -> bool:
    """A number that stays small, and that neither its name nor its use shows to be a size, may choose a mode."""
    if symbol.kind not in GROWING:
        return False
    if symbol.name.startswith("gridDim") and not symbol.mask & evidence.search.mask:  # of a launch that was not seen
        return False
    at_work = footprint.at_work
    if evidence.point.value(symbol) > 2 and symbol.mask & at_work:
        return True
    if symbol.kind == "loaded" or (not symbol.mask & at_work and symbol.mask & footprint.seen.external):
        return False
    if symbol.kind == "scalar":
        at_work = footprint.factors & (evidence.question.term.mask | footprint.in_grids)
    return bool(symbol.mask & at_work or axes.named_axis(symbol, names))


def _small(evidence: Evidence, footprint: Footprint, checks: list[Term], names: axes.Names) -> Point:
    """On the witness's path, with its sizes put back."""
    witness, start = evidence.point, evidence.search.start
    reset = {
        symbol: start.value(symbol)
        for symbol in witness.assigned
        if symbol.kind == "extent"
        or (symbol.kind in GROWING and not symbol.mask & footprint.read)
        or _is_a_size(symbol, evidence, footprint, names)
    }
    return Repairer(footprint.seen, extreme=True).repair(Point(witness.assigned | reset), checks, -1) or witness


class Scene:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, question, goal = evidence, evidence.question, evidence.search.goal
        seen, witness = question.seen, evidence.point
        conditions = [c for c in goal.conditions if not (question.bounded_index and c in question.conditions)]
        footprint = Footprint(question, conditions, witness)
        checks = [condition for condition in conditions if not condition.varying]
        self.names = axes.names_at(seen, witness, checks, footprint.read)
        self.in_checked_equations = reduce(or_, (check.mask for check in checks if check.op == "=="), 0)
        small = _small(evidence, footprint, checks, self.names)
        self.small, self.alike, self.guessed = likeness.assumed(footprint, checks, self.names, small)
        if self.alike or self.guessed:
            conditions, checks = [*conditions, *self.alike], [*checks, *self.alike]
            footprint = Footprint(question, conditions, self.small)
            self.names = axes.names_at(seen, self.small, checks, footprint.read)
        self.footprint = footprint
        self.earlier = earlier.limits(question, footprint.launches)
        self.checks = [condition for condition in checks if condition not in self.earlier]
        self.guards = [condition for condition in conditions if condition.varying]
        taken = (part for fact in question.facts() if fact.kind == "branch" for part in fact.parts)
        self.branches = dict.fromkeys(c for c in (*taken, *question.conditions) if c in checks)
        spans = [span for span in goal.spans if not footprint.is_free(span[0])]
        self.goal = Goal(goal.term, goal.limit, conditions, spans, goal.memory, bounds=goal.bounds)
        self.search = Search(seen, self.goal, evidence.search.start, extreme=True)
        self.sound = self._attainable(earlier.soundness(question, footprint.launches))
        self.axes = axes.axes_of(self._sizes(), self.names, footprint, goal.term)

    def _attainable(self, conditions: Iterable[Term]) -> list[Term]:
        """Those that the small input can be made to meet, which it then does."""
        kept: list[Term] = []
        for condition in conditions:
            others = [*kept, *self.checks, *self.guessed]
            if point := self.search.repairer.repair(self.small, [condition, *others], condition.mask, attempts=4):
                self.small = point
                kept.append(condition)
        return kept

    def _sizes(self) -> list[Symbol]:
        """Those of the fault come first."""
        footprint = self.footprint
        around = self.search.repairer.symbols(footprint.read, self.small)
        around.sort(key=lambda symbol: not symbol.mask & self.goal.term.mask)
        idle = {dim for tensor in footprint.tensors.values() if tensor.is_flat for dim in tensor.dims[1:]}
        sizes = [s for s in around if s not in idle and _is_a_size(s, self.evidence, footprint, self.names)]
        return sizes[:_MOST_SIZES]

    def memory(self, point: Point) -> int:
        """At least a byte for each thread of a kernel that was not read, and for each unit of a faulty length."""
        launch, access, least = self.evidence.question.launch, self.evidence.question.access, 0
        if access and access.kind == "length":
            least = self.goal.value(point)
        elif launch and launch.site and not launch.accesses:
            least = prod(self.evidence.value(size, point) for size in (*launch.grid, *launch.block))
        return max(self.goal.memory(point), self.footprint.memory(point), least)
