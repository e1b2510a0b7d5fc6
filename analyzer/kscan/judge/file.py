"""Everything that the rules may ask about one file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kscan.judge import wraps
from kscan.judge.evidence import Evidence, Question
from kscan.judge.launches import Excess, Launches
from kscan.judge.operations import Operations
from kscan.judge.proofs import Proofs
from kscan.judge.survey import Survey
from kscan.judge.witnesses import WitnessFinder
from kscan.options import DEFAULT_GPU_MEMORY
from kscan.solve.point import Point
from kscan.symbolic import budgets, paths, terms
from kscan.symbolic.integers import common_type
from kscan.symbolic.merge import alternatives
from kscan.symbolic.observations import Hazard, Observations, Sighting
from kscan.symbolic.types import RealType
from kscan.symbolic.values import Real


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


class FileFacts:
    def __init__(self, survey: Survey, gpu_memory: int) -> None:
        self.survey, self.unit = survey, survey.unit
        self._runs = [seen for seen in survey.runs if not seen.stands_in]
        self._finder = WitnessFinder(gpu_memory)
        # What a larger GPU would allow is still worth a finding, of low confidence.
        self.proofs = Proofs(max(gpu_memory, DEFAULT_GPU_MEMORY))
        operations = Operations(survey.unit, survey.runs, self._finder, self.proofs)
        self._launches = Launches(survey, self._finder, self.proofs, operations)
        self.wraps = operations.wraps
        self.entries = [*operations.entries, *self._launches.entries]

    def launches_past(self, platform: str) -> list[Excess]:
        return self._launches.excesses.get(platform, [])

    def host_extremes(self) -> Iterator[Overload]:
        sites = defaultdict(list)
        for seen in self._runs:
            for hazard in seen.hazards if "rocm" in seen.platforms else ():
                if hazard.kind == "minmax" and self._finder.feasible(seen, hazard.path, seen.built_for_rocm):
                    sites[hazard.site.node.lo, hazard.site.node.hi].append((seen, hazard))
        for candidates in sites.values():
            best: Overload | None = None
            for seen, hazard in candidates[: budgets.ATTEMPTS_PER_SITE]:
                if not hazard.operands:
                    best = best or Overload(seen, hazard, None)
                elif best is None or best.evidence is None or best.evidence.confidence != "high":
                    path, causes = hazard.path, wraps.upstream(hazard)
                    question = Question(seen, hazard.term, hazard.limit, path, path, None, causes)
                    question.conditions = seen.built_for_rocm
                    evidence = self._finder.answer(question)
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
                        if paths.follows_from(maximum.path, same_number) is False:
                            continue
                        point = self._finder.feasible(seen, rounding.path, [*branches, same_number])
                        if point is not None and (same_number.varying or point.value(same_number)):
                            reported.add(maximum.site.node.lo)
                            yield Mismatch(seen, maximum, rounding, point)
