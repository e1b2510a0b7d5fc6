"""Grow an input that someone might run: 524,289 tokens of width 4,096, not 8 million rows of width 1.

Every size is set to a typical value. Then those that grow in practice are grown until the fault shows, and the others
only if that is not enough. Each step is mended against the witness's own conditions and the ties between sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from math import isqrt, prod
from operator import or_
from typing import NamedTuple

from kscan.findings import RARITIES, Rarity
from kscan.judge.evidence import Evidence
from kscan.judge.examples import axes, earlier, likeness, ties
from kscan.judge.examples.axes import Axis
from kscan.judge.examples.footprint import Footprint
from kscan.judge.examples.ties import Tie
from kscan.solve.point import Point
from kscan.solve.search import Goal, Search
from kscan.symbolic.terms import GROWING, HUGE, Symbol

_EVERYDAY_MEMORY = 40 * 2**30
_EVERYDAY_ITEMS = 1 << 28  # tokens, pixels or pairs in one call
_LONG_AXIS = 1 << 27  # that leaves no room for typical values of the others
_OVERSHOOT = 8
_TILE = 256
_NEARLY_ZERO = 64
_MOST_SIZES = 24
_GROWTH_STEPS = 6
_STEPS_TO_THE_EDGE = 20
_ROUNDS_OF_TIES = 3


class Grown(NamedTuple):
    point: Point
    rarity: Rarity
    memory: int


def _ladder(axis: Axis) -> tuple[int, ...]:
    """The most for a size in each round of growth. Those that the model fixes wait for the others."""
    if not axis.grows:
        return 0, 0, axis.large, 0, axis.largest, HUGE
    return 1 << isqrt(axis.typical * axis.large).bit_length() - 1, axis.large, 0, axis.largest, 0, HUGE


def _oddness(example: Grown) -> tuple[bool, int, bool]:
    return example.memory > 2 * _EVERYDAY_MEMORY, RARITIES.index(example.rarity), example.memory > _EVERYDAY_MEMORY


class Growth:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, question, goal = evidence, evidence.question, evidence.search.goal
        seen, witness = question.seen, evidence.point
        conditions = [c for c in goal.conditions if not (question.bounded_index and c in question.conditions)]
        footprint = Footprint(question, conditions, witness)
        self._witness, alike = likeness.assumed(footprint, evidence.search, witness)
        if alike:
            witness, conditions = self._witness, [*conditions, *alike]
            footprint = Footprint(question, conditions, witness)
        self.footprint = footprint
        self.earlier = earlier.limits(question, footprint.launches)
        spans = [span for span in goal.spans if not footprint.is_free(span[0])]
        self._goal = Goal(goal.term, goal.limit, conditions, spans, goal.memory, bounds=goal.bounds)
        self._search = Search(seen, self._goal, evidence.search.start, extreme=True)
        self._most_memory = min(goal.most_memory, max(evidence.witness.bytes * 2, 4 * _EVERYDAY_MEMORY))
        self.names = axes.names_at(seen, witness, self._search.uniform, footprint.read)
        around = self._search.repairer.symbols(footprint.read, witness)
        around.sort(key=lambda symbol: not symbol.mask & goal.term.mask)
        idle = {dim for tensor in footprint.tensors.values() if tensor.is_flat for dim in tensor.dims[1:]}
        sizes = [symbol for symbol in around if symbol not in idle and self._is_a_size(symbol)][:_MOST_SIZES]
        self.axes = axes.axes_of(sizes, self.names, footprint.tensors.values(), goal.term)
        self._ties: list[Tie] = []
        self._leasts: dict[object, int] = {}
        self._ties_to_keep: list[Tie] = []  # after each move, since the fault depends on them

    def _is_a_size(self, symbol: Symbol) -> bool:
        """A number that stays small, and that neither its name nor its use shows to be a size, may choose a mode."""
        if symbol.kind not in GROWING:
            return False
        if self._evidence.point.value(symbol) > 2 and symbol.mask & self.footprint.at_work:
            return True
        if symbol.kind == "loaded":
            return False
        if not symbol.mask & self.footprint.at_work and symbol.mask & self.footprint.seen.external:
            return False
        at_work = self.footprint.at_work
        if symbol.kind == "scalar":
            at_work = self.footprint.factors & (self._goal.term.mask | self.footprint.in_grids)
        return bool(symbol.mask & at_work or axes.named_axis(symbol, self.names))

    def memory(self, point: Point) -> int:
        """Where the kernel was not read, at least a byte for each thread."""
        launch = self._evidence.question.launch
        is_unread = launch and launch.site and not launch.accesses
        threads = (
            prod(self._evidence.value(size, point) for size in (*launch.grid, *launch.block))
            if launch and is_unread
            else 0
        )
        return max(self._goal.memory(point), self.footprint.memory(point), threads)

    def run(self) -> Grown:
        """With nothing that fails earlier, if that can be."""
        checks = [condition for condition in self._search.uniform if condition not in self.earlier]
        avoidable = list(filter(self._evidence.point.value, self.earlier))
        small = self._small()
        for conditions in ([*checks, *avoidable], checks)[not avoidable :]:
            self._search.uniform = conditions
            if found := list(self._attempts(small)):
                return min(found, key=_oddness)
        return self._as_found()

    def _attempts(self, small: Point) -> Iterator[Grown]:
        """Less of what the fault does not need, and then of everything, leaves room for what it does."""
        last, witness = None, self._evidence.point
        has_a_long_axis = any(
            witness.value(size) > max(axis.largest, _LONG_AXIS)
            for size, axis in self.axes.items()
            if size.mask & self._goal.term.mask
        )
        for modesty in (0, 2, 3) if has_a_long_axis else range(4):
            point, free = self._typical(small, modesty)
            if (last and not point.differences(last)) or (has_a_long_axis and not modesty):
                continue
            if modesty < 3 and self._goal.value(point) > _OVERSHOOT * self._goal.limit:
                continue
            self._search.blockers.clear()
            last, grown = point, self._grown(point, free)
            if grown and (memory := self.memory(grown)) <= self._most_memory and self._is_valid(grown):
                is_odd = self._evidence.at_the_edge or modesty == 3
                rarity = "odd" if is_odd else self._rarity(grown, free)
                is_everyday = modesty < 2 and memory <= _EVERYDAY_MEMORY
                yield Grown(grown, "unusual" if rarity == "ordinary" and not is_everyday else rarity, memory)
                if memory <= _EVERYDAY_MEMORY * (2 if modesty else 1):
                    return
            elif modesty and not grown and not self._search.blockers.isdisjoint(self.earlier):
                return

    def _rarity(self, point: Point, free: dict[Symbol, Axis]) -> Rarity:
        """Unusual if a size is past its everyday values, or all that grow are together, or one sample has to fail."""
        following = {size: axis for size, axis in self.axes.items() if size.mask & self._goal.term.mask and axis.grows}
        values = [(point.value(size), axis) for size, axis in (following | free).items()]
        if any(value > axis.largest for value, axis in values):
            return "odd"
        needed = self._bearing_on_the_fault()
        counts = [point.value(size) for size, axis in free.items() if axis.grows and size.mask & needed]
        items = prod(counts) if len(counts) > 1 else 1
        batches = sum(size.mask for size, axis in free.items() if axis is axes.BATCH)
        in_one_sample = batches and not batches & needed
        is_past = any(value > axis.large for value, axis in values)
        return "unusual" if is_past or items > _EVERYDAY_ITEMS or in_one_sample else "ordinary"

    def _as_found(self) -> Grown:
        witness = self._evidence.point
        tied = self._tied(self._witness, self._ties)
        point = tied if tied and self._goal.progress(tied) >= 1 and self._is_valid(tied) else witness
        memory = self.memory(point)
        if memory > self._evidence.search.goal.most_memory:  # the kernel's reach is overrated
            point, memory = witness, self._evidence.witness.bytes
        return Grown(point, "odd", memory)

    def _small(self) -> Point:
        """On the witness's path, with its sizes put back."""
        witness, start = self._witness, self._search.start
        reset = {
            symbol: start.value(symbol)
            for symbol in witness.assigned
            if symbol in self.axes or symbol.kind == "extent" or not symbol.mask & self.footprint.read
        }
        reset = {symbol: value for symbol, value in reset.items() if symbol.kind in GROWING}
        return self._search.repairer.repair(Point(witness.assigned | reset), self._search.uniform, -1) or witness

    def _set(self, point: Point, size: Symbol, value: int) -> Point | None:
        self._search.repairer.spent = 0  # the number of moves is bounded here
        return self._search.move(point, size, min(value, size.usual))

    def _tied(self, point: Point | None, kept: list[Tie]) -> Point | None:
        """With each size raised to what the kernels need of it."""
        for _ in range(_ROUNDS_OF_TIES):
            before = point
            for tie in kept:
                if point and (least := self._least(tie, point)) > point.value(tie.size):
                    point = self._set(point, tie.size, least)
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

    def _move(self, point: Point, size: Symbol, value: int) -> Point | None:
        return self._tied(self._set(point, size, value), self._ties_to_keep)

    def _typical(self, point: Point, modesty: int) -> tuple[Point, dict[Symbol, Axis]]:
        """And the sizes that do not merely follow another."""
        free, checked = {}, set[Symbol]()
        for size, axis in self.axes.items():
            if size in checked:
                continue
            free[size] = axis
            is_needed = bool(size.mask & self._goal.term.mask)
            value = 1 if modesty == 3 else axis.least if modesty > (is_needed or not axis.grows) else axis.typical
            if point.value(size) > axis.large and not axis.grows:  # a branch for large inputs has grown it
                point = self._set(point, size, axis.typical) or point
            for wanted in (value, value // 4, value // 32):
                if wanted <= point.value(size):
                    break
                if moved := self._set(point, size, wanted):
                    checked.update(moved.differences(point))
                    point = moved
                    break
        point = self._with_ties(point, self._ties if modesty else ties.at(self.footprint, self.axes, point))
        followers = {tie.size for tie in self._ties if tie.is_exact}
        return point, {size: axis for size, axis in free.items() if size not in followers}

    def _with_ties(self, point: Point, candidates: list[Tie]) -> Point:
        """With each size that follows from others at just its value. A tie that cannot be kept was misread."""
        self._ties = []
        for tie in candidates:
            least, now = tie.least(point), point.value(tie.size)
            wanted = max(least, 1 if tie.is_exact else now)
            self._ties.append(tie)
            moved = point if wanted == now else self._tied(self._set(point, tie.size, wanted), self._ties)
            point = moved or point
            if moved is None and least > now:
                self._ties.pop()
            elif point.value(tie.size) > max(least, 1):
                self._ties[-1] = tie._replace(is_exact=False)
        return point

    def _rounds(self, free: dict[Symbol, Axis]) -> Iterator[tuple[Symbol, int]]:
        shapes = self._search.seen.shapes
        order = sorted(free, key=lambda s: (not free[s].grows, free[s] is not axes.BATCH, shapes.get(s, (0, 0, 0))[2]))
        for round_ in zip(*(_ladder(free[size]) for size in order), strict=True):
            yield from zip(order, round_, strict=True)
        yield from ((size, HUGE) for size in self.axes if size not in free)

    def _bearing_on_the_fault(self) -> int:
        """The sizes in the faulty term, and those that a check or a tie sets them from."""
        equal = [equation.mask for condition in self._search.uniform for equation in axes.equations(condition)]
        mask = self._search.mask
        for _ in range(2):
            mask = reduce(or_, (tie.reach.mask for tie in self._ties if tie.size.mask & mask), mask)
            mask = reduce(or_, (other for other in equal if other & mask), mask)
        return mask

    def _grown(self, point: Point, free: dict[Symbol, Axis]) -> Point | None:
        progress, useful = self._goal.progress, self._bearing_on_the_fault()
        self._ties_to_keep = [tie for tie in self._ties if tie.size.mask & useful]
        grown = None  # the last size to have grown, of those that do in practice
        for size, most in self._rounds(free):
            if progress(point) >= 1:
                break
            if size.mask & useful and most > point.value(size):
                before, point = point, self._towards_the_fault(point, size, most, grown)
                grown = size if self.axes[size].grows and point is not before else grown
                # A factor is of no use while the other factor is still zero.
                useful &= ~size.mask if point is before and self._goal.value(point) > _NEARLY_ZERO else -1
        tied = self._tied(point, self._ties) if progress(point) >= 1 else None
        return tied if tied and progress(tied) >= 1 else None

    def _towards_the_fault(self, point: Point, size: Symbol, most: int, grown: Symbol | None) -> Point:
        """Offsets are close to linear in each size, so a few secant steps find the first value that fails."""
        progress = self._goal.progress
        for _ in range(_GROWTH_STEPS):
            now = max(point.value(size), 1)
            wanted = min(most, 1 << int(now / progress(point)).bit_length())
            just_below = (wanted - 1, wanted // 2 - 1) if self._evidence.at_the_edge else ()
            values = dict.fromkeys(
                v for v in (wanted, *just_below, wanted // 2, wanted // 16, now * 2) if now < v <= most
            )
            moved = next(filter(None, (self._move(point, size, value) for value in values)), None)
            if moved is None or progress(moved) <= progress(point) * 1.02 ** (progress(moved) < 1):
                break
            if progress(moved) >= 1:
                return self._just_failing(point, moved, size, grown)
            point = moved
        return point

    def _just_failing(self, passing: Point, failing: Point, size: Symbol, grown: Symbol | None) -> Point:
        """A size that the model fixes stays a round number, as kernels often need. One that grows gives way instead."""
        progress = self._goal.progress
        if self.axes[size].grows:
            return self._first_failing(passing, failing, size)
        if grown and (fewer := self._move(failing, grown, failing.value(grown) // 4 or 1)) and progress(fewer) < 1:
            return self._first_failing(fewer, failing, grown)
        failing = self._first_failing(passing, failing, size)
        value = failing.value(size)
        rounded = self._move(passing, size, value + -value % _TILE) if value > 16 * _TILE else None
        return rounded if rounded and progress(rounded) >= 1 else failing

    def _first_failing(self, passing: Point, failing: Point, size: Symbol) -> Point:
        goal, base = self._goal, passing
        for step in range(_STEPS_TO_THE_EDGE):
            low, high = passing.value(size), failing.value(size)
            if high - low <= (not self.axes[size].grows) * min(high >> 6, _TILE // 2):
                break
            below, above = goal.value(passing), goal.value(failing)
            if below <= goal.limit < above and (step < 3 or step % 2):
                guess = min(low - (high - low) * (below - goal.limit - 1) // (above - below), high - 1)
            else:  # in case it curves
                guess = max(isqrt(low * high), low + 1) if high - low > 1 else low
            moved = self._move(base, size, guess) if low < guess else None
            if moved is None or moved.value(size) >= high:
                break
            passing, failing = (passing, moved) if goal.progress(moved) >= 1 else (moved, failing)
        return failing

    def _is_valid(self, point: Point) -> bool:
        witness = self._evidence.point
        if any(value > max(symbol.usual, witness.value(symbol)) for symbol, value in point.assigned.items()):
            return False
        guards = [condition for condition in self._goal.conditions if condition.varying]
        return self._search.repairer.repair(point, [*self._search.uniform, *guards], -1, attempts=0) is not None
