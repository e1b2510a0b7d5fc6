"""The sites of a whole run that some input may break."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from kscan.findings import Harm
from kscan.judge import harms, wraps
from kscan.judge.evidence import Question
from kscan.judge.operations import is_site
from kscan.judge.proofs import Proofs
from kscan.symbolic import grids, terms
from kscan.symbolic.integers import UNRESOLVED
from kscan.symbolic.locations import Location
from kscan.symbolic.observations import Hazard, Launch, Observations
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Term


@dataclass(eq=False)
class OpenSite:
    """One instance of an operation, or one limit of a launch."""

    place: Location
    path: Path
    term: Term
    limit: int
    question: Question | None  # None if no input could show it to fail, as where a type is unknown
    harm: Harm
    hazard: Hazard | None = None
    launch: Launch | None = None

    @property
    def key(self) -> tuple[str, int, int]:
        return self.place.unit.path, self.place.node.lo, self.place.node.hi


def count_places(sites: Iterable[OpenSite]) -> int:
    """The operations of one statement count once."""
    return len({(site.key[0], site.place.unit.statement_start(site.key[1])) for site in sites})


class Run:
    """Its tensors are taken to be contiguous, since a shape is all that is said of them."""

    def __init__(self, seen: Observations, memory: int) -> None:
        self.seen, self.memory = seen, memory
        for conditions in seen.exact_if.values():
            conditions.append(terms.TRUE)
        self._proofs = Proofs(memory)

    @cached_property
    def sites(self) -> list[OpenSite]:
        """Those that wrap by themselves come first, and the sums around them last."""
        found = (site for site in (*self._operations(), *self._launches()) if site.term.high > site.limit)
        return sorted(found, key=lambda site: bool(site.hazard and site.hazard.minor))

    def _operations(self) -> Iterator[OpenSite]:
        seen = self.seen
        for hazard in seen.hazards:
            reach, path = self._proofs.reach(hazard), hazard.path
            question: Question | None = None
            harm: Harm = "wrong-result"
            if hazard.kind == "minmax":
                if not hazard.operands or "rocm" not in seen.platforms:
                    continue
                question = Question(seen, hazard.term, hazard.limit, path, path, None, wraps.upstream(hazard))
            elif not is_site(hazard, reach):
                continue
            elif hazard.term.high > hazard.limit and _has_known_types(hazard):
                whole = replace(hazard, uses=reach.uses)
                whole.limit = hazard.limit
                for use in wraps.chosen_uses(whole)[:1]:
                    question, harm = wraps.question_for(seen, whole, use), harms.of_wrap(whole, use)
            yield OpenSite(hazard.site, path, hazard.term, hazard.limit, question, harm, hazard=hazard)

    def _launches(self) -> Iterator[OpenSite]:
        for launch in self.seen.launches:
            for _, term, limit in grids.limits(launch, self.seen.platforms[0]):
                question = Question(self.seen, term, limit, launch.path, launch.path, launch, launch.shaped_by)
                if launch.site is not None:
                    yield OpenSite(launch.site, launch.path, term, limit, question, "refused", launch=launch)


def _has_known_types(hazard: Hazard) -> bool:
    source = hazard.operands[0].type if hazard.kind == "narrowing" else hazard.type
    return hazard.kind != "handover" and UNRESOLVED not in (hazard.type, source)


class Knowing:
    """What can be proved of a run, given some facts about its input."""

    def __init__(self, run: Run, facts: Sequence[Term], memory: int = 0) -> None:
        self._seen, self._proofs = run.seen, Proofs(max(run.memory, memory), facts)
        self.prover = self._proofs.prover(run.seen)
        self._obstacles: dict[Path | None, Path | None] = {None: None}

    def is_bounded(self, site: OpenSite) -> bool:
        if site.launch is not None:
            return self._proofs.of_launch(self._seen, site.launch, site.term, site.limit) is not None
        return site.hazard is not None and self._proofs.of(self._seen, site.hazard) is not None

    def is_safe(self, site: OpenSite) -> bool:
        if self.rules_out(site.path) or self.is_bounded(site):
            return True
        arrivals = [use.path for use, _ in self._proofs.reach(site.hazard).uses] if site.hazard else []
        reads = self._proofs.reach(site.hazard).reads if site.hazard else []
        return bool(arrivals) and all(map(self.rules_out, (*arrivals, *reads)))

    def rules_out(self, path: Path) -> bool:
        fact = self.obstacle(path)
        return fact is not None and fact.certain

    def obstacle(self, path: Path) -> Path | None:
        """The first check or condition on a path that the input fails."""
        pending = []
        fact: Path | None = path
        while fact is not None and fact not in self._obstacles:
            pending.append(fact)
            fact = fact.parent
        found = self._obstacles[fact]
        for fact in reversed(pending):
            if found is None and fact.parent is not None and fact.kind in ("branch", "check", "implied"):
                uniform = [part for part in fact.parts if not part.varying]
                if uniform and False in map(self.prover.assumptions(fact.parent).decides, uniform):
                    found = fact
            self._obstacles[fact] = found
        return found
