"""Grow an input that someone might run: 524,289 tokens of width 4,096, not 8 million rows of width 1.

Every size is set to a typical value. Then those that grow in practice are grown until the fault shows, and the others
only if that is not enough. Each step is mended against the witness's own conditions and the ties between sizes.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from math import isqrt, log2, prod
from operator import or_
from typing import NamedTuple

from kscan.findings import RARITIES, Rarity
from kscan.judge.evidence import Evidence
from kscan.judge.examples import axes, earlier, likeness, reaches, remainders, ties
from kscan.judge.examples.axes import Axis
from kscan.judge.examples.footprint import Footprint
from kscan.judge.examples.ties import Tie
from kscan.solve.point import Point
from kscan.solve.repair import Repairer
from kscan.solve.search import Goal, Search
from kscan.symbolic.terms import GROWING, HUGE, Symbol, Term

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
    doublings: int = 0


def _ladder(axis: Axis) -> tuple[int, ...]:
    """The most for a size in each round of growth. Those that the model fixes wait for the others."""
    if not axis.grows:
        return 0, 0, axis.large, 0, axis.largest, HUGE
    return 1 << isqrt(axis.typical * axis.large).bit_length() - 1, axis.large, 0, axis.largest, 0, HUGE


def _oddness(example: Grown) -> tuple[bool, int, bool]:
    return example.memory > 2 * _EVERYDAY_MEMORY, RARITIES.index(example.rarity), example.memory > _EVERYDAY_MEMORY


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


def _is_for_32_bits(check: Term) -> bool:
    comparison = check.args[0] if check.op == "not" else check
    return comparison.op == "<" and any((side.constant or 0) >> 1 in (2**30 - 1, 2**30) for side in comparison.args)


class Growth:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence, question, goal = evidence, evidence.question, evidence.search.goal
        seen, witness = question.seen, evidence.point
        conditions = [c for c in goal.conditions if not (question.bounded_index and c in question.conditions)]
        footprint = Footprint(question, conditions, witness)
        checks = [condition for condition in conditions if not condition.varying]
        self.names = axes.names_at(seen, witness, checks, footprint.read)
        small = _small(evidence, footprint, checks, self.names)
        self._small, self._alike, self._guessed = likeness.assumed(footprint, checks, self.names, small)
        if self._alike or self._guessed:
            conditions = [*conditions, *self._alike]
            footprint = Footprint(question, conditions, self._small)
            self.names = axes.names_at(seen, self._small, [*checks, *self._alike], footprint.read)
        self.footprint = footprint
        self.earlier = earlier.limits(question, footprint.launches)
        spans = [span for span in goal.spans if not footprint.is_free(span[0])]
        self._goal = Goal(goal.term, goal.limit, conditions, spans, goal.memory, bounds=goal.bounds)
        self._search = Search(seen, self._goal, evidence.search.start, extreme=True)
        self.in_the_fault = self._search.mask
        self._most_memory = min(goal.most_memory, max(evidence.witness.bytes * 2, 4 * _EVERYDAY_MEMORY))
        around = self._search.repairer.symbols(footprint.read, self._small)
        around.sort(key=lambda symbol: not symbol.mask & goal.term.mask)
        idle = {dim for tensor in footprint.tensors.values() if tensor.is_flat for dim in tensor.dims[1:]}
        sizes = [
            symbol for symbol in around if symbol not in idle and _is_a_size(symbol, evidence, footprint, self.names)
        ][:_MOST_SIZES]
        self.axes = axes.axes_of(sizes, self.names, footprint, goal.term)
        own, access = question.launch, question.access
        grid = own.grid if own and own.site else ()
        self._quotients = remainders.quotients([*grid, goal.term, *(c for c in checks if c.op == "==")], self._small)
        is_indexed = own and access and access.kind == "address" and not goal.term.varying
        self._offsets = list(reaches.of_accesses(own, [access]).values()) if own and access and is_indexed else []
        self._is_bare = False  # the tensors could not be made alike, so only the sizes in the fault are known
        self.is_refused = False  # once the tensors agree, a check for 32 bits stops the fault
        self._ties: list[Tie] = []
        self._equals: dict[Symbol, list[Symbol]] = {}
        self._obstacles: set[Term] = set()  # the conditions that have held a size back
        self._leasts: dict[object, int] = {}
        self._ties_to_keep: list[Tie] = []  # after each move, since the fault depends on them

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
        avoidable = list(filter(self._evidence.point.value, self.earlier))  # as the witness shows
        launches = {launch.site for launch in self.footprint.launches}
        avoided = [
            c for c, place in self.earlier.items() if c in avoidable or (place in launches and self._small.value(c))
        ]
        wishes = ((*self._guessed, *avoided), (*self._guessed, *avoidable), (*avoidable,), ())
        last: tuple[Term, ...] | None = None
        for wished in wishes:
            if last is not None and ({*last} - {*wished}).isdisjoint([*self._obstacles, *self._guessed]):
                continue
            self._require([*checks, *(last := wished)])
            if found := list(self._attempts(self._small)):
                best = min(found, key=_oddness)
                self._is_bare = not all(map(best.point.value, self._guessed))
                return best
        self._require(checks)
        return self._as_found()

    def _require(self, conditions: list[Term]) -> None:
        self._search.uniform = conditions
        self._equals = likeness.classes(conditions, self._small)

    def _attempts(self, small: Point) -> Iterator[Grown]:
        """Less of what the fault does not need, and then of everything, leaves room for what it does."""
        last, witness, least = None, self._evidence.point, HUGE
        is_stuck = False  # the checks stopped the growth, and mostly stop it again at a little less
        has_a_long_axis = any(
            witness.value(size) > max(axis.largest, _LONG_AXIS)
            for size, axis in self.axes.items()
            if size.mask & self._goal.term.mask
        )
        for modesty in (0, 2, 3) if has_a_long_axis else range(4):
            if is_stuck and modesty < 3:
                continue
            point, free = self._typical(small, modesty)
            if (last and not point.differences(last)) or (has_a_long_axis and not modesty):
                continue
            if modesty < 3 and self._goal.value(point) > _OVERSHOOT * self._goal.limit:
                continue
            self._search.blockers.clear()
            last, grown = point, self._grown(point, free)
            grown = grown and self._completed(grown)
            self._obstacles |= self._search.blockers
            if grown and (memory := self.memory(grown)) <= self._most_memory and self._is_valid(grown):
                is_odd = self._evidence.at_the_edge or modesty == 3
                rarity = "odd" if is_odd else self._rarity(grown, free)
                is_everyday = modesty < 2 and memory <= _EVERYDAY_MEMORY
                rarity = "unusual" if rarity == "ordinary" and not is_everyday else rarity
                yield Grown(grown, rarity, memory, self._doublings(grown, free))
                if memory <= _EVERYDAY_MEMORY * (2 if modesty else 1) or (modesty > 1 and 4 * memory > 3 * least):
                    return
                least = min(least, memory)
            elif not grown:
                if modesty and not self._search.blockers.isdisjoint(self.earlier):
                    return
                is_stuck = True

    def _doublings(self, point: Point, free: dict[Symbol, Axis]) -> int:
        needed = self._bearing_on_the_fault()
        ratios = ((point.value(size) / axis.typical, axis) for size, axis in free.items() if size.mask & needed)
        return round(sum(log2(ratio) * (1 if axis.grows else 2) for ratio, axis in ratios if ratio > 1))

    def _without_remainders(self, point: Point) -> Point:
        for quotient in self._quotients:
            if (whole := quotient.without_remainder(point)) != point.value(quotient.size):
                less = whole - point.value(quotient.divisor)  # where a check fixes the quotient
                moves = (self._move(point, quotient.size, value) for value in (whole, less) if value > 0)
                point = next(
                    (p for p in moves if p and not p.value(quotient.dividend) % max(p.value(quotient.divisor), 1)),
                    point,
                )
        return point

    def _completed(self, point: Point) -> Point:
        """With whole tiles, and with a second row where the faulty value is only the step to it."""
        better = self._without_remainders(point)
        for offset in self._offsets:
            for size in self._search.repairer.symbols(offset.mask, better):
                if better.value(offset) < self._goal.limit >> 4 and size.kind in GROWING and better.value(size) == 1:
                    moved = self._move(better, size, 2)
                    better = moved if moved and moved.value(offset) > 16 * better.value(offset) else better
        tied = self._tied(better, self._ties) if better is not point else None
        return tied if tied and self._goal.progress(tied) >= 1 and self._is_valid(tied) else point

    def _rarity(self, point: Point, free: dict[Symbol, Axis]) -> Rarity:
        """Unusual if a size is past its everyday values, or all that grow are together, or one sample has to fail."""
        following = {
            size: axis
            for size, axis in self.axes.items()
            if size.mask & self._goal.term.mask and axis is not axes.STRIDE
        }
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
        checks = [fact for fact in self._evidence.question.facts() if fact.kind == "check"]
        is_held_back = any(part in self._obstacles and _is_for_32_bits(part) for f in checks for part in f.parts)
        of_fault = {size: witness.value(size) for size in self.axes if size.mask & self._goal.term.mask}
        sizes = {each: value for size, value in of_fault.items() for each in self._equals.get(size, [size])}
        start = Point(self._small.assigned | sizes if self._alike else witness.assigned)
        alike = self._search.repairer.repair(start, self._search.uniform, -1, self._goal.term.mask, attempts=16)
        tied = self._tied(alike, self._ties)
        is_valid = tied and self._goal.progress(tied) >= 1 and self._is_valid(tied)
        self._is_bare = True
        is_marginal = self._evidence.at_the_edge or self._evidence.question.marginal
        self.is_refused = is_held_back and not (is_valid or is_marginal or all(map(witness.value, self._alike)))
        point = self._completed(tied) if tied and is_valid else witness
        memory = self.memory(point)
        if memory > self._evidence.search.goal.most_memory:  # the kernel's reach is overrated
            point, memory = witness, self._evidence.witness.bytes
        return Grown(point, "odd", memory)

    def _set(self, point: Point, size: Symbol, value: int) -> Point | None:
        self._search.repairer.spent = 0  # the number of moves is bounded here
        search, equals = self._search, self._equals.get(size)
        if not equals:
            return search.move(point, size, min(value, size.usual))
        value, mask = min(value, *(each.usual for each in equals)), sum(each.mask for each in equals)
        if value == point.value(size):
            return None
        moved = Point(point.assigned | dict.fromkeys(equals, value), point, mask)
        mended = search.repairer.repair(moved, search.uniform, mask, mask, 4, value > point.value(size))
        search.blockers.update(filter(None, [None if mended else search.repairer.blocker]))
        return mended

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
        free, checked, needed = {}, set[Symbol](), self._goal.term.mask
        needed = reduce(
            or_, (size.mask for size, equals in self._equals.items() if any(e.mask & needed for e in equals)), needed
        )
        for size, axis in self.axes.items() if modesty else ():  # a branch may have grown one that only takes memory
            if axis.grows and point.value(size) > 2 and not size.mask & needed:
                point = self._set(point, size, 2) or point
        for size, axis in self.axes.items():
            if size in checked:
                continue
            free[size] = axis
            checked.update(self._equals.get(size, ()))
            is_needed = bool(size.mask & needed)
            value = 1 if modesty == 3 else axis.least if modesty > (is_needed or not axis.grows) else axis.typical
            value = min(value, axes.ROWS.typical) if axis is axes.ELEMENTS and not is_needed else value
            if point.value(size) > axis.large and not axis.grows:  # a branch for large inputs has grown it
                point = self._set(point, size, axis.typical) or point
            for wanted in (value, value // 4, value // 32):
                if wanted <= point.value(size):
                    break
                if moved := self._set(point, size, wanted):
                    checked.update(moved.differences(point))
                    point = moved
                    break
        point = self._without_remainders(point) if modesty else point
        point = self._with_ties(point, self._ties if modesty else ties.at(self.footprint, self.axes, point))
        followers = {tie.size for tie in self._ties if tie.is_exact}
        return point, {size: axis for size, axis in free.items() if size not in followers}

    def _with_ties(self, point: Point, candidates: list[Tie]) -> Point:
        """With each size that follows from others at just its value. A tie that cannot be kept was misread."""
        self._ties = []
        for candidate in candidates:
            least, now, axis = candidate.least(point), point.value(candidate.size), self.axes.get(candidate.size)
            # A cache is longer than the part of it that is in use.
            tie = candidate._replace(is_exact=False) if axis and axis.grows and least < axis.least <= now else candidate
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

    def known(self, point: Point) -> int:
        """The sizes that the fault needs, that the code reads one by one, or that must equal one of these."""
        if self._is_bare:
            return self._search.mask & ~self._search.repairer.lengths
        mask = self._bearing_on_the_fault() | self.footprint.measured | self.footprint.in_grids
        for equation in (each for condition in self._search.uniform for each in axes.equations(condition)):
            sides = [(axes.symbol_behind(side, point) or side).mask for side in equation.args]
            mask |= sides[0] | sides[1] if not all(sides) or (sides[0] | sides[1]) & mask else 0
        return mask

    def _grown(self, point: Point, free: dict[Symbol, Axis]) -> Point | None:
        """The term first: a buffer can grow along axes that use up memory and do nothing for it."""
        goal, spans = self._goal, self._goal.spans
        useful = self._bearing_on_the_fault()
        self._ties_to_keep = [tie for tie in self._ties if tie.size.mask & useful]
        goal.spans = ()
        point = self._until_it_fails(point, free)
        goal.spans = spans
        point = self._until_it_fails(point, free) if goal.value(point) > goal.limit else point
        tied = self._tied(point, self._ties) if goal.progress(point) >= 1 else None
        return tied if tied and goal.progress(tied) >= 1 else None

    def _until_it_fails(self, point: Point, free: dict[Symbol, Axis]) -> Point:
        progress, useful = self._goal.progress, self._bearing_on_the_fault()
        grown = None  # the first size to have grown, of those that do in practice
        for size, most in self._rounds(free):
            if progress(point) >= 1:
                break
            if size.mask & useful and most > point.value(size):
                before, point = point, self._towards_the_fault(point, size, most, grown)
                grown = grown or (size if self.axes[size].grows and point is not before else None)
                # A factor is of no use while the other factor is still zero.
                useful &= ~size.mask if point is before and self._goal.value(point) > _NEARLY_ZERO else -1
        return point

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
        """Inner sizes stay round numbers, as kernels often need. The outermost one that has grown gives way instead."""
        progress = self._goal.progress
        if grown and grown is not size:
            fewer = self._move(failing, grown, failing.value(grown) // 4 or 1)
            if fewer and progress(fewer) < 1:
                return self._first_failing(fewer, failing, grown)
        failing = self._first_failing(passing, failing, size)
        if self.axes[size].grows:
            return failing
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
