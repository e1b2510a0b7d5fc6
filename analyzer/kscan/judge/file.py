"""Everything that the rules may ask about one file. Each answer is worked out once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

from kscan.judge import wraps
from kscan.judge.evidence import Evidence, Question
from kscan.judge.prover import Prover
from kscan.judge.wraps import Wrap
from kscan.solve.point import Point
from kscan.symbolic import terms
from kscan.symbolic.integers import common_type
from kscan.symbolic.locations import SourceUnit
from kscan.symbolic.merge import alternatives
from kscan.symbolic.observations import Hazard, Launch, Observations, Sighting
from kscan.symbolic.terms import Term
from kscan.symbolic.types import RealType
from kscan.symbolic.values import Real

_ATTEMPTS_PER_SITE = 6
Limits = Callable[[Launch], Iterator[tuple[str, Term, int]]]


@dataclass
class Excess:
    """A launch dimension that passes a limit."""

    launch: Launch
    what: str
    evidence: Evidence
    siblings: list[Launch]  # with the same grid


@dataclass
class Mismatch:
    """A number that goes into an absolute maximum as it is, and into memory rounded."""

    seen: Observations
    maximum: Sighting
    rounding: Sighting
    point: Point

    @property
    def is_narrower(self) -> bool:
        """Known, rather than guessed from two template parameters that may differ."""
        return isinstance(self.rounding.type, RealType)

    @property
    def stored_type(self) -> str:
        return getattr(self.rounding.type, "name", "a narrower type")


@dataclass
class Overload:
    """A host `min` or `max` with an operand that is not an `int`."""

    seen: Observations
    hazard: Hazard
    evidence: Evidence | None  # None for floating point

    @property
    def operand_type(self) -> str:
        types = [operand.type for operand in self.hazard.operands if operand.type.bits <= 64]
        return common_type(types[0], types[-1]).name if types else "double"


def _number(value: Real) -> Real:
    return value.origin or value


def _varied(launches: list[tuple[Observations, Launch]]) -> list[tuple[Observations, Launch]]:
    """A few of a site's launches: the first from each entry point, then the last, then the second, and so on."""
    by_entry = defaultdict(list)
    for pair in launches:
        by_entry[pair[0]].append(pair)
    queues = [dict.fromkeys(chain.from_iterable(zip(pairs, pairs[::-1], strict=True))) for pairs in by_entry.values()]
    return [pair for pair in chain.from_iterable(zip_longest(*queues)) if pair][:_ATTEMPTS_PER_SITE]


class FileFacts:
    def __init__(self, unit: SourceUnit, runs: list[Observations], gpu_memory: int) -> None:
        self.unit = unit
        self._runs = runs
        self._prover = Prover(gpu_memory)

    @cached_property
    def wraps(self) -> list[Wrap]:
        return wraps.prove(self._prover, self._runs)

    def _built_for_rocm(self, seen: Observations) -> list[Term]:
        return list(map(terms.negate, seen.not_for_rocm))

    def launches_past(self, platform: str, limits: Limits) -> Iterator[Excess]:
        """At most one for each grid in this file. `limits` names each quantity and its largest value."""
        sites = defaultdict(list)
        for seen in self._runs:
            for launch in seen.launches if platform in seen.platforms else ():
                if (
                    launch.site
                    and launch.site.unit.path == self.unit.path
                    and launch.site.unit.is_built_for(platform, launch.site.node.lo)
                ):
                    grid = launch.shape_sites[0]
                    sites[grid.node.lo if grid.unit is launch.site.unit else launch.site.node.lo].append((seen, launch))
        for launches in sites.values():
            best: Excess | None = None
            for seen, launch in _varied(launches):
                for what, term, limit in limits(launch):
                    if term.high > limit and (best is None or best.evidence.confidence != "high"):
                        question = Question(seen, term, limit, launch.path, launch.path, launch, launch.shaped_by)
                        question.conditions = self._built_for_rocm(seen) if platform == "rocm" else ()
                        evidence = self._prover.answer(question, settle_for_low=best is None)
                        if evidence and not evidence.hidden_by and (best is None or evidence.rank > best.evidence.rank):
                            best = Excess(launch, what, evidence, [other for _, other in launches])
            if best is not None:
                yield best

    def host_extremes(self) -> Iterator[Overload]:
        sites = defaultdict(list)
        for seen in self._runs:
            for hazard in seen.hazards if "rocm" in seen.platforms else ():
                if hazard.kind == "minmax" and self._prover.feasible(seen, hazard.path, self._built_for_rocm(seen)):
                    sites[hazard.site.node.lo, hazard.site.node.hi].append((seen, hazard))
        for candidates in sites.values():
            best: Overload | None = None
            for seen, hazard in candidates[:_ATTEMPTS_PER_SITE]:
                if not hazard.operands:
                    best = best or Overload(seen, hazard, None)
                elif best is None or best.evidence is None or best.evidence.confidence != "high":
                    path, causes = hazard.path, wraps.upstream(hazard)
                    question = Question(seen, hazard.term, hazard.limit, path, path, None, causes)
                    question.conditions = self._built_for_rocm(seen)
                    evidence = self._prover.answer(question)
                    if (
                        evidence
                        and not evidence.hidden_by
                        and (not best or not best.evidence or evidence.rank > best.evidence.rank)
                    ):
                        best = Overload(seen, hazard, evidence)
            if best is not None:
                yield best

    def maxima_before_rounding(self) -> Iterator[Mismatch]:
        reported = set()
        for seen in self._runs:
            stored = defaultdict(list)
            for rounding in seen.roundings:
                for condition, value in alternatives(rounding.value):
                    if value.exact_in != rounding.type:  # else it was rounded already on that path
                        stored[_number(value)].append((condition, rounding))
            for maximum in seen.maxima:
                if maximum.site.unit.path != self.unit.path:
                    continue
                for taken, value in alternatives(maximum.value):
                    for condition, rounding in stored.get(_number(value), ()):
                        if maximum.site.node.lo in reported:
                            break
                        branches = [fact.condition for fact in maximum.path.since() if fact.kind in ("branch", "check")]
                        same_number = terms.both(taken, condition)
                        point = self._prover.feasible(seen, rounding.path, [*branches, same_number])
                        if point is not None and (same_number.varying or point.value(same_number)):
                            reported.add(maximum.site.node.lo)
                            yield Mismatch(seen, maximum, rounding, point)
