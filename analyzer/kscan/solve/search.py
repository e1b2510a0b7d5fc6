"""Grow an input, within the checks on a path, until a term passes a limit.

Start from the smallest input that takes the path. Multiply each size in turn, by less and less,
mending the checks that this breaks and keeping the moves that bring the goal nearer. A size that
is guarded simply stops growing, so a failed search is the proof of safety, as far as there is one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from kscan.solve import sampling
from kscan.solve.point import Bounds, Point, Ranges
from kscan.solve.repair import Repairer
from kscan.symbolic import budgets, terms
from kscan.symbolic.observations import Observations
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import GROWING, Symbol, Term

_FACTORS = ((256, 1), (16, 1), (2, 1))
_FINE_FACTORS = ((3, 2), (9, 8))
_ORDINARY = 256
_STEPS_TOGETHER = 9
_SIDESTEPS = 2
_NEARLY_ZERO = 4096


@dataclass
class Goal:
    term: Term
    limit: int
    conditions: list[Term]
    spans: Sequence[tuple[Term, int]] = ()  # buffers, and the elements they must exceed
    memory: Callable[[Point], int] = lambda _: 0
    most_memory: int = 1 << 100
    marginal: bool = False  # it may pass the limit only for sizes at the very edge of the checks
    bounds: Bounds = field(default_factory=dict)  # that the conditions put on threads and iterations
    has_a_free_grid: bool = False  # the launch is not in the tree
    values: dict[Point, int] = field(default_factory=dict)

    def value(self, point: Point) -> int:
        if point not in self.values:
            self.values[point] = Ranges(point, self.bounds).of(self.term)[1]
        return self.values[point]

    def progress(self, point: Point) -> float:
        """1 once the goal is met."""
        share = min(max(self.value(point), 0) + 1, self.limit + 2) / (self.limit + 2)
        for span, needed in self.spans:
            share *= min(max(Ranges(point, {}).of(span)[1], 1), needed + 1) / (needed + 1)
        return share


@dataclass(frozen=True)
class Start:
    """The smallest input found for a path, with the conditions that it meets."""

    point: Point
    conditions: tuple[Term, ...]
    dropped: tuple[Term, ...] = ()  # checks that no input was found for


class Starts:
    """Each path's start is found from its parent's."""

    def __init__(self, seen: Observations) -> None:
        self.repairer = Repairer(seen, extreme=False)
        self.extreme_repairer = Repairer(seen, extreme=True)
        self.known: dict[Path | None, Start | None] = {None: Start(Point({}), ())}

    def of(self, path: Path) -> Start | None:
        pending = []
        fact: Path | None = path
        while fact is not None and fact not in self.known:
            pending.append(fact)
            fact = fact.parent
        start = self.known[fact]
        for fact in reversed(pending):
            if fact.kind in ("branch", "check", "implied"):
                for part in fact.parts:
                    start = start if start is None or part.varying else self.extend(start, part, fact.kind)
            self.known[fact] = start
        return start

    def extend(self, start: Start, condition: Term, kind: str) -> Start | None:
        conditions = (*start.conditions, condition)
        if kind == "check" and condition.op == "==" and self.compares_a_blind_guess(condition):
            return start  # as of a sum that a loop made with the total: it says nothing of the total
        if start.point.value(condition):
            return Start(start.point, conditions, start.dropped)
        # A deep search can use up its attempts on a bad first move, so a shallow one gets a turn too.
        for repairer, depth in ((self.repairer, 48), (self.repairer, 2), (self.extreme_repairer, 48)):
            if point := repairer.repair(start.point, conditions[::-1], condition.mask, attempts=24, depth=depth):
                return Start(Point(point.assigned), conditions, start.dropped)
        if kind == "implied":
            return start
        for guess in sampling.satisfying(self.repairer, start.point, condition):
            if point := self.repairer.repair(guess, conditions[::-1], -1, attempts=8):
                return Start(Point(point.assigned), conditions, start.dropped)
        # Failing to solve an equation says more about the search than about the code.
        if (kind == "check" and condition.op in ("==", "or")) or self.is_beyond_the_model(condition):
            return Start(start.point, start.conditions, (*start.dropped, condition))
        return None

    def is_beyond_the_model(self, condition: Term) -> bool:
        """It is about values that were not understood, or about a layout that is not contiguous."""
        kinds = {symbol.kind for symbol in self.repairer.seen.symbols_in(condition.mask)}
        of_strides = condition.op == "<" and all(side in self.repairer.seen.strides for side in condition.args)
        # A heuristic's choice among modes seldom hangs on sizes alone.
        is_a_mode = condition.op == "==" and condition.args[0].op == "select" and condition.args[1].op == "const"
        of_opaques = "opaque" in kinds and (is_a_mode or kinds.isdisjoint(GROWING))
        return of_strides or of_opaques or (kinds.isdisjoint(GROWING) and self.compares_a_blind_guess(condition))

    def compares_a_blind_guess(self, condition: Term) -> bool:
        """One side has changed in a way that was not modelled, and the value that stands for it is no size."""
        sides = (condition.args[0] if condition.op == "not" else condition).args
        return any(side.op == "estimate" and not side.mask & self.repairer.seen.sizes for side in sides)


def _runs_to_the_last_axis(term: Term) -> bool:
    return term.op == "extents" and term.args[1].op == "symbol"


class Search:
    def __init__(self, seen: Observations, goal: Goal, start: Point, extreme: bool) -> None:
        self.seen = seen
        self.goal = goal
        self.unmet: list[Term] = []  # guards in the kernel that no thread was shown to pass
        self.start = start
        self.repairer = Repairer(seen, extreme)
        self.repairer.marginal = goal.marginal
        self.uniform = [condition for condition in goal.conditions if not condition.varying]
        self.blockers: set[Term] = set()
        self.capped = False  # a size or the memory reached its usual limit
        self.went_to_the_edge = False
        self.came_close = False
        self.fell_short = False  # the term itself did not pass the limit
        self.mask = goal.term.mask
        for term, limits in goal.bounds.items():
            for upper, limit in limits:
                self.mask |= limit.mask if upper and term.mask & goal.term.mask == term.mask else 0
        for span, _ in goal.spans:
            self.repairer.lengths |= span.mask & ~self.mask
        self.mask |= self.repairer.lengths

    def move(self, point: Point, symbol: Symbol, value: int, conditions: Sequence[Term] | None = None) -> Point | None:
        now = point.value(symbol)
        if value > (cap := self.repairer.cap(symbol, point)):
            value = cap
            self.capped |= value < symbol.high
        if value == now or (value > now and self.repairer.spent > budgets.WORK_PER_SEARCH):
            return None
        upward = value > now and symbol.kind != "flag"
        moved = self.repairer.repair(
            point.moved(symbol, value), conditions or self.uniform, symbol.mask, symbol.mask, 4, upward
        )
        blocker = self.repairer.blocker
        if moved is None and blocker is not None:
            self.blockers.add(blocker)
            if (
                upward
                and value % 2 == 0
                and blocker.op == "<"
                and all(side.mask & symbol.mask for side in blocker.args)
            ):
                return (
                    self.move(point, symbol, value + 1, conditions) if value < cap else None
                )  # it may want a remainder
        return moved

    def affordable(self, point: Point) -> bool:
        fits = self.goal.memory(point) <= self.goal.most_memory
        self.capped |= not fits
        return fits

    def within_caps(self, point: Point) -> bool:
        return all(value <= self.repairer.cap(symbol, point) for symbol, value in point.assigned.items())

    def sizes(self, point: Point) -> list[Symbol]:
        mask = self.mask if self.goal.spans else self.mask & ~self.repairer.lengths
        return [symbol for symbol in self.repairer.symbols(mask, point) if symbol.kind in GROWING]

    def climb(
        self, point: Point, progress: float, factors: Sequence[tuple[int, int]], greedy: bool = False
    ) -> tuple[Point, float]:
        useless: dict[Symbol, int] = {}  # with the value of the goal when it did not help
        for numerator, denominator in factors:
            sizes = self.sizes(point)
            active = [symbol for symbol in sizes if symbol not in useless]
            while active and progress < 1:
                symbol = active.pop(0)
                moved = self.move(point, symbol, max(point.value(symbol), 1) * numerator // denominator)
                gained = self.goal.progress(moved) if moved else 0
                if moved and gained > progress * 1.02 ** (progress < 0.9) and self.affordable(moved):
                    # A factor is of no use while the other factor is still zero.
                    revived = [other for other, level in useless.items() if level < _NEARLY_ZERO]
                    active += revived
                    useless.update(dict.fromkeys(revived, _NEARLY_ZERO))
                    point, progress = moved, gained
                    active.insert(0 if greedy else len(active), symbol)
                    useless.pop(symbol, None)
                elif moved is None and numerator > 16 and point.value(symbol) < 4 and self.stuck(point, symbol):
                    useless[symbol] = _NEARLY_ZERO
                elif moved and gained <= progress:
                    useless.setdefault(symbol, self.goal.value(point))
        return point, progress

    def stuck(self, point: Point, symbol: Symbol) -> bool:
        """The checks fix it, whatever the other sizes are."""
        return self.move(point, symbol, max(point.value(symbol), 1) * 2) is None

    def climb_together(self, point: Point, progress: float) -> Point | None:
        """A guard ties a thread's number to a count, so where the grid is free, neither helps without the other."""
        sizes, best = self.sizes(point) if self.goal.has_a_free_grid else [], None
        for _ in range(_STEPS_TOGETHER if len(sizes) > 1 else 0):
            for symbol in sizes:
                point = self.move(point, symbol, max(point.value(symbol), 1) * 16) or point
            if progress >= 1 or not self.affordable(point):
                break
            if (gained := self.goal.progress(point)) > progress:
                best, progress = point, gained
        return best

    def sidestep(self, point: Point, progress: float) -> Point | None:
        """Off a plateau: sizes that only help together, a flag that picks the larger of two, or another axis."""
        start = point
        for symbol in self.repairer.symbols(self.mask, point):
            now = point.value(symbol)
            if symbol.kind in GROWING and now < 1 << 20:
                values = [max(now, 1) * 256, now + 1] if symbol.kind == "scalar" and now < 4 else [max(now, 1) * 256]
            elif symbol.kind == "rank":
                values = [now + 1] if self.goal.value(point) <= 2 else []
            else:
                values = [1 - now] if symbol.kind == "flag" and symbol.high == 1 else []
            for value in values:
                if moved := self.move(point, symbol, value):
                    gained = self.goal.progress(moved)
                    if (gained > progress if symbol.kind == "flag" else gained >= progress) and self.affordable(moved):
                        point, progress = moved, gained
                    break
        return None if point is start else point

    def edge(self, point: Point, progress: float) -> tuple[Point, float]:
        """Push each size as far as the checks allow. An addend may close the gap in one move, however small it was."""
        gap = self.goal.limit + 2 - self.goal.value(point)
        for symbol in self.sizes(point) if self.goal.term.op == "+" and gap > 0 else ():
            moved = self.move(point, symbol, point.value(symbol) + gap)
            if moved and (gained := self.goal.progress(moved)) >= 1 and self.affordable(moved):
                return moved, gained
        for symbol in sorted(self.sizes(point), key=point.value, reverse=True)[:2]:
            step = point.value(symbol)
            while step and progress < 1:
                moved = self.move(point, symbol, point.value(symbol) + step)
                if moved and (gained := self.goal.progress(moved)) >= progress and self.affordable(moved):
                    point, progress = moved, gained
                step //= 2
        return point, progress

    def run(self) -> Point | None:
        point = self.repairer.repair(self.start, self.uniform, -1)
        if point is None or not self.within_caps(point):
            self.capped = True
            self.blockers.update(filter(None, [self.repairer.blocker]))
            return None
        # The term first: a buffer can grow along axes that use up memory and do nothing for it.
        whole, self.goal = self.goal, replace(self.goal, spans=()) if self.goal.spans else self.goal
        point, progress = self.grow(point)
        self.goal = whole
        self.came_close, self.fell_short = progress >= 0.2, progress < 1
        if progress >= 1 and whole.spans:
            point, progress = self.grow(point)
        if progress < 1:
            return None
        reached = self.repairer.repair(point, whole.conditions, -1)
        if reached is None or whole.progress(reached) < 1 or not self.affordable(reached):
            # Intervals cannot tell whether some thread passes these guards; most often one does.
            self.unmet = [c for c in whole.conditions if c.varying and not Ranges(point, {}).of(c)[1]]
            whole.conditions = [condition for condition in whole.conditions if condition not in self.unmet]
            if not self.unmet or any(not condition.mask & self.seen.sizes for condition in self.unmet):
                return None
            reached = point
        return self.trim(reached, reached.differences(self.start), self.start.value)

    def grow(self, point: Point) -> tuple[Point, float]:
        progress = self.goal.progress(point)
        for _ in range(_SIDESTEPS + 1):
            point, progress = self.climb(point, progress, _FACTORS, self.goal.marginal)
            if progress >= 0.2:
                point, progress = self.climb(point, progress, _FINE_FACTORS)
                if self.goal.marginal and progress < 1:
                    self.went_to_the_edge = True
                    point, progress = self.edge(point, progress)
                if progress < 1 and self.capped:
                    point, progress = self.add_an_axis(point, progress)
                break
            if (aside := self.climb_together(point, progress) or self.sidestep(point, progress)) is None:
                break
            point, progress = aside, self.goal.progress(aside)
        return point, progress

    def add_an_axis(self, point: Point, progress: float) -> tuple[Point, float]:
        """The product of all the inner extents can pass the limit although each stays ordinary."""
        term = self.goal.term
        is_product = term.op in ("*", "extents") and not term.varying and term not in self.seen.strides
        if not is_product or not any(map(_runs_to_the_last_axis, terms.parts(term))):
            return point, progress
        shorter = point
        for symbol in self.sizes(point):
            shorter = self.move(shorter, symbol, min(point.value(symbol), _ORDINARY)) or shorter
        for symbol in self.repairer.symbols(term.mask, point):
            moved = self.move(shorter, symbol, point.value(symbol) + 1) if symbol.kind == "rank" else None
            if moved and (grown := self.climb(moved, self.goal.progress(moved), _FACTORS))[1] >= 1:
                self.went_to_the_edge = False
                return grown
        return point, progress

    def dooms(self, goal: Goal) -> bool:
        """Whether all that held this search back also stands in the way of another, for the same term."""
        guards = (c for c in self.goal.conditions if c.varying and c.mask & goal.term.mask)
        return self.fell_short and {*self.blockers, *guards} <= {*goal.conditions}

    def adopt(self, points: list[Point]) -> Point | None:
        """An input that triggered a neighbouring fault often triggers this one."""
        for point in reversed(points):
            reaches = self.goal.progress(point) >= 1 and self.goal.memory(point) <= self.goal.most_memory
            if (
                reaches
                and self.within_caps(point)
                and self.repairer.repair(point, self.goal.conditions, -1, attempts=0)
            ):
                return self.trim(point, point.differences(self.start), self.start.value)
        return None

    def keeps(self, point: Point, symbol: Symbol, value: int) -> Point | None:
        if self.goal.progress(point.moved(symbol, value)) < 1:
            return None
        moved = self.move(point, symbol, value, self.goal.conditions)
        kept = moved and self.goal.progress(moved) >= 1 and self.goal.memory(moved) <= self.goal.memory(point)
        return moved if kept else None

    def trim(self, point: Point, symbols: list[Symbol], smallest: Callable[[Symbol], int]) -> Point:
        """Put back the sizes that the goal does not need."""
        for symbol in sorted(symbols, key=lambda symbol: (symbol.kind != "loaded", point.value(symbol))):
            if symbol.kind in GROWING and point.value(symbol) > smallest(symbol):
                point = self.keeps(point, symbol, smallest(symbol)) or point
        return point
