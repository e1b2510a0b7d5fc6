"""Look for a witness to a question."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from kscan.judge import confidence, counts
from kscan.judge.evidence import Evidence, Question
from kscan.solve.point import Point, Ranges, bounds_from
from kscan.solve.repair import Repairer
from kscan.solve.search import Goal, Search, Start, Starts
from kscan.symbolic import budgets, terms, types
from kscan.symbolic.observations import Hazard, Observations
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Symbol, Term

_RECENT = 6
_LONG_AXIS = 1 << 27


def _long_axes(evidence: Evidence) -> list[Symbol]:
    """The factors of a product that are nearly extreme by themselves. A flat count may be as large as it likes."""
    question, repairer = evidence.question, evidence.search.repairer
    if question.marginal or question.term.op != "*" or (question.launch and question.launch.site is None):
        return []
    sizes = [
        symbol for symbol in repairer.symbols(question.term.mask, evidence.point) if symbol.kind in ("extent", "scalar")
    ]
    return [s for s in sizes if evidence.point.value(s) >= _LONG_AXIS and repairer.cap(s, evidence.point) < 1 << 30]


def _clear_of(cause: Hazard) -> int:
    """A value below which a thread's earlier arithmetic surely has not wrapped."""
    return cause.limit * 3 // 4


class _Demands:
    """What a witness must meet, by how firmly."""

    def __init__(self, question: Question, facts: list[Path], start: Start) -> None:
        on_arrival = set(question.arrival.since())
        self.hard = [*start.conditions, *question.conditions]
        for fact in facts:
            if fact.kind in ("branch", "check", "implied"):
                self.hard += [part for part in fact.parts if part.varying or fact not in on_arrival]
        self.usual = [fact.condition for fact in facts if fact.kind == "usual"]
        self.fits = {fact.condition: fact.hazard for fact in facts if fact.kind == "fits" and fact.hazard}
        self.in_threads = {
            terms.at_most(cause.term, terms.const(_clear_of(cause))): cause
            for cause in question.causes
            if cause.term.varying and cause.term.high > cause.limit and cause.activation and cause.activation.launch
        }
        self.all = [*self.hard, *self.usual, *self.fits, *self.in_threads]


class WitnessFinder:
    def __init__(self, gpu_memory: int) -> None:
        self.gpu_memory = gpu_memory
        self._starts: dict[Observations, Starts] = {}
        self.spent = 0
        self._witnesses: dict[Observations, list[Point]] = {}
        self._found: defaultdict[Observations, list[Point]] = defaultdict(list)  # with the extreme ones
        self._reachable: dict[tuple[Path, Term, int], bool] = {}
        self._roomy: dict[Path, Point] = {}
        self._failures: defaultdict[object, list[Search]] = defaultdict(list)
        self._bounds = cache(bounds_from)

    @property
    def over_budget(self) -> bool:
        """Past this much work on one file, second opinions and low-confidence findings are done without."""
        return self.spent > budgets.WORK_PER_FILE

    def start(self, seen: Observations, path: Path) -> Start | None:
        if seen not in self._starts:
            self._starts[seen] = Starts(seen)
        return self._starts[seen].of(path)

    def feasible(self, seen: Observations, path: Path, conditions: Iterable[Term]) -> Point | None:
        start = self.start(seen, path)
        for condition in conditions:
            if start is not None and not condition.varying:
                start = self._starts[seen].extend(start, condition, "branch")
        return start.point if start else None

    def _goal(self, question: Question, conditions: list[Term], extreme: bool) -> Goal:
        seen, access = question.seen, question.access
        buffers = question.launch.buffers if question.launch else ()
        tensors = [(buffer.shape.numel, types.element_size(buffer.element)) for buffer in buffers if buffer.shape]
        mask = question.term.mask
        sizes = seen.symbols_in(mask)
        counts = [shape.numel for shape in {seen.shapes[symbol][1]: None for symbol in sizes if symbol in seen.shapes}]
        totals = [symbol for symbol in sizes if symbol.kind == "total"]  # a byte each
        raw = access.offset if access and not (access.buffer and access.buffer.shape) else None

        def memory(point: Point) -> int:
            ranges = Ranges(point, {})
            passed = sum([max(ranges.of(count)[1], 0) * size for count, size in tensors])
            if raw is not None:
                passed += Ranges(point, goal.bounds).of(raw)[1]
            return max([passed, *map(point.value, totals), *[2 * point.value(count) for count in counts]])

        goal = Goal(question.term, question.limit, conditions, question.spans, memory, marginal=question.marginal)
        goal.bounds = self._bounds(tuple([condition for condition in conditions if condition.varying]))
        goal.has_a_free_grid = question.launch is not None and question.launch.site is None
        goal.most_memory = goal.most_memory if extreme else self.gpu_memory
        return goal

    def _can_exceed(self, seen: Observations, path: Path, span: Term, needed: int) -> bool:
        """Whether the host lets a buffer be this large: one answer serves all the offsets into it."""
        key = (path, span, needed)
        if key not in self._reachable:
            start = self.start(seen, path)
            goal = Goal(span, needed, list(start.conditions)) if start else None
            # Buffers whose sizes are tied grow together.
            point = self._roomy.get(path)
            if start and goal and not (point and goal.progress(point) >= 1):
                point = Search(seen, goal, start.point, extreme=True).run()
            self._reachable[key] = point is not None
            if point is not None:
                self._roomy[path] = point
        return self._reachable[key]

    def _attempt(
        self, question: Question, start: Start, conditions: list[Term], extreme: bool = False
    ) -> tuple[Search, Evidence | None]:
        search = Search(question.seen, self._goal(question, conditions, extreme), start.point, extreme)
        failures = self._failures[question.term, question.limit, question.marginal, extreme]
        if doomed := next((failure for failure in failures if failure.dooms(search.goal)), None):
            return doomed, None
        earlier = self._witnesses.setdefault(question.seen, [])
        point = search.adopt(earlier[-3:]) if not extreme and not question.marginal else None
        if point is None and (point := search.run()) and not extreme:
            earlier.append(point)
        self._found[question.seen] += [point] if point and point not in self._found[question.seen][-_RECENT:] else []
        self.spent += search.repairer.spent
        failures += [] if point else [search]
        return search, Evidence(question, search, point) if point else None

    def _after_other_wraps(self, question: Question, start: Start, demands: _Demands) -> Evidence | None:
        _, evidence = self._attempt(question, start, [*demands.hard, *demands.usual])
        if evidence is not None:
            found = evidence.found
            evidence.hidden_by = [hazard for condition, hazard in demands.fits.items() if not found.value(condition)]
            causes = demands.in_threads.values()
            evidence.hidden_by += [cause for cause in causes if evidence.value(cause.term, found) > _clear_of(cause)]
        return evidence

    def _at_extremes(
        self, question: Question, start: Start, demands: _Demands, after_others: bool = False
    ) -> Evidence | None:
        search, evidence = self._attempt(question, start, [*demands.hard, *demands.fits], extreme=True)
        if evidence is None and after_others and not search.blockers.isdisjoint(demands.fits):
            _, evidence = self._attempt(question, start, demands.hard, extreme=True)
            if evidence is not None:
                evidence.lower("low", "only an extreme input triggers it, and another value wraps first")
        elif evidence is not None:
            # The first search may have spent its memory on a size that it did not need.
            ordinary = Search(question.seen, self._goal(question, demands.all, False), start.point, False)
            if point := ordinary.adopt([evidence.point]):
                return Evidence(question, ordinary, point)
            if count := counts.flat_count(evidence):
                evidence.lower("medium", f"it takes a very large `{count.name}`, which seems to count all the items")
            elif question.is_foreseen:
                evidence.lower("medium", "it takes one very long axis, though the kernel's 64-bit types provide for it")
            else:
                evidence.lower("low", "only an extreme input triggers it")
        return evidence

    def _without_long_axes(self, evidence: Evidence, start: Start, demands: _Demands) -> Evidence:
        shorter = [terms.less(axis, terms.const(_LONG_AXIS)) for axis in _long_axes(evidence)]
        if not shorter:
            return evidence
        evidence.lower("medium", "it takes one axis of 2^27 or more, which other sizes seldom leave room for")
        return self._attempt(evidence.question, start, [*demands.all, *shorter])[1] or evidence

    def _with_likely_rows(self, evidence: Evidence, start: Start, demands: _Demands) -> Evidence:
        """Where no check ties a tensor to the others, its rows could be made as wide as the fault needs."""
        question = evidence.question
        widths = question.access.buffer.row_widths if question.access and question.access.buffer else {}
        likely = [widths[stride] for stride in widths.keys() & terms.parts(question.term)] if widths else []
        if evidence.confidence != "high" or not likely:
            return evidence
        conditions = [*demands.all, *sorted(likely, key=lambda condition: condition.mask)]
        if all(map(evidence.found.value, likely)):
            evidence.search.goal.conditions += likely  # so that the example keeps to them as it is made smaller
            return evidence
        evidence.lower("medium", "it takes rows that are far wider than the part of them that the kernel covers")
        return self._attempt(question, start, conditions)[1] or evidence

    def has_exceeded(self, seen: Observations, path: Path, term: Term, limit: int) -> bool:
        """Whether a recent witness takes the path and the term past the limit, so that no proof can succeed."""
        points = [point for point in self._found[seen][-_RECENT:] if Ranges(point, {}).of(term)[1] > limit]
        if not points:
            return False
        conditions = [part for fact in path.since() if fact.kind in ("branch", "check") for part in fact.parts]
        bounds = self._bounds(tuple([condition for condition in conditions if condition.varying]))
        return any(
            Ranges(point, bounds).of(term)[1] > limit and all(c.varying or point.value(c) for c in conditions)
            for point in points
        )

    def also_triggers(self, evidence: Evidence, question: Question) -> bool:
        """Whether the input that was found for one question also answers another, with at most a change of branch."""
        point = evidence.found
        if Ranges(point, {}).of(question.term)[1] <= question.limit:
            return False
        start = self.start(question.seen, question.arrival)
        if start is None:
            return False
        goal = self._goal(question, _Demands(question, question.facts(), start).hard, extreme=True)
        mended = Repairer(question.seen, extreme=True).repair(point, goal.conditions, -1, attempts=2)
        return mended is not None and goal.progress(mended) >= 1

    def at_any_size(self, question: Question) -> Evidence | None:
        """One search, for what takes an extreme input if it happens at all."""
        start = self.start(question.seen, question.arrival)
        facts = question.facts()
        evidence = self._at_extremes(question, start, _Demands(question, facts, start), True) if start else None
        if start and evidence and evidence.rank:
            confidence.weigh(evidence, facts, start, self.gpu_memory)
        return evidence

    def answer(self, question: Question, settle_for_low: bool = True) -> Evidence | None:
        seen, launch = question.seen, question.launch
        if launch and not all(self._can_exceed(seen, launch.path, span, needed) for span, needed in question.spans):
            return None
        start = self.start(seen, question.arrival)
        if start is None:
            return None
        facts = question.facts()
        demands = _Demands(question, facts, start)
        search, evidence = self._attempt(question, start, demands.all)
        blockers = search.blockers
        if evidence is None and (not blockers.isdisjoint(demands.fits) or (demands.in_threads and search.came_close)):
            evidence = self._after_other_wraps(question, start, demands)
        held_back = search.capped or not blockers.isdisjoint(demands.usual)
        if evidence is None and held_back and settle_for_low and not self.over_budget:
            evidence = self._at_extremes(question, start, demands)
        if evidence is None:
            return None
        if evidence.rank and not evidence.hidden_by:
            evidence = self._without_long_axes(self._with_likely_rows(evidence, start, demands), start, demands)
        confidence.weigh(evidence, facts, start, self.gpu_memory)
        return evidence
