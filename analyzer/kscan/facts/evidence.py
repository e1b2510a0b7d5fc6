"""Look for a witness, and judge how sure it makes us."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from math import prod

from kscan.arith import terms
from kscan.arith.integers import INT64
from kscan.arith.terms import Symbol, Term
from kscan.evaluate import types
from kscan.evaluate.observations import Hazard, Launch, Observations, Use
from kscan.evaluate.paths import Path, common_ancestor
from kscan.evaluate.values import Buffer
from kscan.findings import CONFIDENCE_RANK, Confidence, Witness
from kscan.solve.point import Point, Ranges, bounds_from
from kscan.solve.search import GROWING, Goal, Search, Start, Starts

_WORK_PER_FILE = 25_000


@dataclass
class Question:
    """Can `term` pass `limit` for an input that takes these paths?"""

    seen: Observations
    term: Term
    limit: int
    origin: Path  # where the value is computed
    arrival: Path  # where it does harm
    launch: Launch | None
    causes: Sequence[Hazard] = ()  # earlier values that lead here, and that must not have wrapped
    spans: Sequence[tuple[Term, int]] = ()
    conditions: Sequence[Term] = ()
    access: Use | None = None
    marginal: bool = False

    def facts(self) -> list[Path]:
        # Only a wrap that comes first can hide this one.
        later = self.arrival.since(common_ancestor(self.origin, self.arrival))
        earlier = [fact for fact in self.origin.since() if fact.hazard is None or fact.hazard in self.causes]
        return earlier + [fact for fact in later if fact.kind != "fits"]


@dataclass
class Evidence:
    question: Question
    search: Search
    found: Point
    confidence: Confidence = "high"
    doubt: str = ""
    hidden_by: list[Hazard] = field(default_factory=list)  # these wrap first, on any input that triggers it

    @property
    def rank(self) -> int:
        return CONFIDENCE_RANK[self.confidence]

    def lower(self, confidence: Confidence, doubt: str) -> None:
        if CONFIDENCE_RANK[confidence] < self.rank:
            self.confidence, self.doubt = confidence, doubt

    @property
    def at_the_edge(self) -> bool:
        return self.search.went_to_the_edge

    @cached_property
    def point(self) -> Point:
        return self.found if self.at_the_edge else self.search.polish(self.found)

    def value(self, term: Term, point: Point | None = None) -> int:
        return Ranges(point or self.point, self.search.goal.bounds).of(term)[1]

    @cached_property
    def witness(self) -> Witness:
        seen, point, launch = self.question.seen, self.point, self.question.launch
        grown = [symbol for symbol in point.differences(self.search.start) if point.value(symbol) > 2]
        values: dict[str, int] = {}
        shapes: dict[str, tuple[int, ...]] = {}
        for symbol in sorted(grown, key=lambda symbol: (not symbol.mask & self.question.term.mask, symbol.mask)):
            if symbol in seen.shapes:
                name, shape, axis = seen.shapes[symbol]
                if axis < point.value(shape.rank):
                    sizes = shapes.setdefault(
                        name or "tensor", tuple(map(point.value, shape.dims[: point.value(shape.rank)]))
                    )
                    values.update({f"{name or 'tensor'}.size({axis})": size for axis, size in enumerate(sizes)})
            elif symbol.kind in GROWING and symbol.name:
                values[symbol.name] = point.value(symbol)
        memory = max(self.search.goal.memory(point), sum(buffer_bytes(self.question.launch, point).values()))
        if launch and not memory:
            memory = prod(map(self.value, (*launch.grid, *launch.block)))  # each thread has a byte to work on
        return Witness(
            values=values,
            bytes=min(memory, INT64.maximum),
            shapes=shapes,
            reaches=min(self.value(self.question.term), INT64.maximum),
            limit=self.question.limit,
        )


def _tensor_bytes(buffer: Buffer, point: Point) -> int:
    assert buffer.shape is not None
    size = types.element_size(buffer.element)
    return max(Ranges(point, {}).of(buffer.shape.numel)[1], 0) * size


def _reach(use: Use, point: Point) -> int:
    """The bytes that a raw buffer needs for one access."""
    if use.offset is None or use.buffer is None:
        return 0
    if use.bounds is None:
        use.bounds = bounds_from(part for fact in use.path.since() for part in fact.parts if part.varying)
    return max(Ranges(point, use.bounds).of(use.offset)[1], 0) + types.size_of(use.buffer.element)


def buffer_bytes(launch: Launch | None, point: Point) -> dict[Buffer, int]:
    if launch is None:
        return {}
    sizes = {buffer: _tensor_bytes(buffer, point) for buffer in launch.buffers if buffer.shape}
    for use in launch.accesses:
        if use.buffer is not None:
            sizes[use.buffer] = max(sizes.get(use.buffer, 0), _reach(use, point))
    return sizes


class Prover:
    def __init__(self, gpu_memory: int) -> None:
        self.gpu_memory = gpu_memory
        self._starts: dict[Observations, Starts] = {}
        self.spent = 0
        self._witnesses: dict[Observations, list[Point]] = {}
        self._reachable: dict[tuple[Path, Term, int], bool] = {}
        self._failures: defaultdict[object, list[Search]] = defaultdict(list)
        self._bounds = cache(bounds_from)

    @property
    def tired(self) -> bool:
        """Past this much work on one file, second opinions and low-confidence findings are done without."""
        return self.spent > _WORK_PER_FILE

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
        raw = access.offset if access and access.buffer and not access.buffer.shape else None

        def memory(point: Point) -> int:
            ranges = Ranges(point, {})
            passed = sum([max(ranges.of(count)[1], 0) * size for count, size in tensors])
            if raw is not None:
                passed += Ranges(point, goal.bounds).of(raw)[1]
            return max([passed, *map(point.value, totals), *[2 * point.value(count) for count in counts]])

        goal = Goal(question.term, question.limit, conditions, question.spans, memory, marginal=question.marginal)
        goal.bounds = self._bounds(tuple([condition for condition in conditions if condition.varying]))
        goal.most_memory = goal.most_memory if extreme else self.gpu_memory
        return goal

    def _can_exceed(self, seen: Observations, path: Path, span: Term, needed: int) -> bool:
        """Whether the host lets a buffer be this large: one answer serves all the offsets into it."""
        key = (path, span, needed)
        if key not in self._reachable:
            start = self.start(seen, path)
            goal = Goal(span, needed, list(start.conditions)) if start else None
            self._reachable[key] = bool(start and goal and Search(seen, goal, start.point, extreme=True).run())
        return self._reachable[key]

    def answer(self, question: Question, settle_for_low: bool = True) -> Evidence | None:
        seen, launch = question.seen, question.launch
        if launch and not all(self._can_exceed(seen, launch.path, span, needed) for span, needed in question.spans):
            return None
        start = self.start(seen, question.arrival)
        if start is None:
            return None
        facts = question.facts()
        on_arrival = set(question.arrival.since())
        hard = [*start.conditions, *question.conditions]
        for fact in facts:
            if fact.kind in ("branch", "check", "implied"):
                hard += [part for part in fact.parts if part.varying or fact not in on_arrival]
        usual = [fact.condition for fact in facts if fact.kind == "usual"]
        fits = {fact.condition: fact.hazard for fact in facts if fact.kind == "fits" and fact.hazard}
        in_threads = {
            terms.at_most(cause.term, terms.const(cause.limit * 3 // 4)): cause
            for cause in question.causes
            if cause.term.varying and cause.term.high > cause.limit and cause.activation and cause.activation.launch
        }

        def attempt(conditions: list[Term], extreme: bool) -> tuple[Search, Evidence | None]:
            search = Search(seen, self._goal(question, conditions, extreme), start.point, extreme)
            failures = self._failures[question.term, question.limit, question.marginal, extreme]
            if doomed := next((failure for failure in failures if failure.dooms(search.goal)), None):
                return doomed, None
            earlier = self._witnesses.setdefault(seen, [])
            point = search.adopt(earlier[-3:]) if not extreme and not question.marginal else None
            if point is None and (point := search.run()) and not extreme:
                earlier.append(point)
            self.spent += search.repairer.spent
            failures += [] if point else [search]
            return search, Evidence(question, search, point) if point else None

        search, evidence = attempt([*hard, *usual, *fits, *in_threads], False)
        if evidence is None and (not search.blockers.isdisjoint(fits) or (in_threads and search.came_close)):
            _, evidence = attempt([*hard, *usual], False)
            if evidence is not None:
                evidence.hidden_by = [
                    hazard for condition, hazard in fits.items() if not evidence.found.value(condition)
                ]
                evidence.hidden_by += [
                    c for c in in_threads.values() if evidence.value(c.term, evidence.found) > c.limit * 3 // 4
                ]
        if (
            evidence is None
            and settle_for_low
            and not self.tired
            and (search.capped or not search.blockers.isdisjoint(usual))
        ):
            _, evidence = attempt([*hard, *fits], True)
            if evidence is not None:
                evidence.lower("low", "only an extreme input triggers it")
        if evidence is not None:
            self._judge(evidence, facts, start)
        return evidence

    def _judge(self, evidence: Evidence, facts: list[Path], start: Start) -> None:
        question, point = evidence.question, evidence.found
        seen, launch = question.seen, question.launch
        large = [symbol for symbol in point.assigned if symbol.kind in GROWING and point.value(symbol) > 2]
        grown = sum(symbol.mask for symbol in large)
        if not large:
            evidence.lower("low", "no size of the input has a part in it")
        elif evidence.confidence != "low" and evidence.witness.bytes > self.gpu_memory:
            evidence.lower("low", "it needs more memory than the GPU has")
        if launch and launch.dead:
            evidence.lower("low", "nothing but tests launches the kernel")
        if launch and launch.site is None:
            evidence.lower("medium", "the launch is not in the tree")
        if launch and launch.wrapper:
            evidence.lower("medium", f"`{launch.wrapper}` is taken to launch the kernel")
        if seen.doubt:
            evidence.lower("medium", seen.doubt)
        if evidence.search.unmet or any(condition.mask & grown for condition in start.dropped):
            evidence.lower("medium", "a check on the way was not understood")
        mask = 0
        for fact in facts:
            mask |= fact.condition.mask if fact.kind in ("branch", "check", "doubt") else 0
        for symbol in evidence.search.repairer.symbols(mask, point):
            if symbol.about & grown:
                evidence.lower("medium", f"`{symbol.name}` may refuse the input")
        for symbol in large:
            # An index into a tensor can be as large as the tensor; anything else that is loaded is a guess.
            if symbol.kind == "loaded" and not (
                question.spans and question.conditions and symbol.mask & question.term.mask
            ):
                evidence.lower("medium", f"it needs a large value in `{symbol.name}`")
            elif symbol.kind == "field" or symbol.mask & seen.strangers & question.term.mask:
                evidence.lower("medium", f"what sets `{symbol.name}` is not known")
        for symbol in _decisive(question.term, evidence):
            name = f"`{symbol.name}`" if symbol.name else "an operand"
            evidence.lower("medium", f"the value of {name} is a guess")


def _decisive(term: Term, evidence: Evidence) -> list[Symbol]:
    """The opaque symbols that the result hangs on."""
    point, goal = evidence.found, evidence.search.goal
    opaque = [symbol for symbol in evidence.search.repairer.symbols(term.mask, point) if symbol.kind == "opaque"]
    reached = goal.value(point)
    return [s for s in opaque if any(goal.value(point.moved(s, v)) * 16 < reached for v in (1, min(s.high, 1 << 14)))]
