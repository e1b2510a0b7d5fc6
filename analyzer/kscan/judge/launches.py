"""Give every launch of a file an outcome, on each platform that it is built for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest

from kscan.judge import stand_ins
from kscan.judge.entries import Entry, why_undecided
from kscan.judge.evidence import Evidence, Question
from kscan.judge.operations import Operations
from kscan.judge.proofs import Proofs
from kscan.judge.survey import Survey
from kscan.judge.witnesses import WitnessFinder
from kscan.symbolic import budgets, grids
from kscan.symbolic.observations import Launch, Observations
from kscan.symbolic.terms import ONE, Term

_Seen = tuple[Observations, Launch]
_Limits = list[tuple[str, Term, int]]


@dataclass
class Excess:
    """A launch dimension that passes a limit."""

    launch: Launch
    what: str
    evidence: Evidence
    siblings: list[Launch]  # with the same grid


def _varied(launches: list[_Seen]) -> list[_Seen]:
    """The first from each entry point, then the last, then the second, and so on."""
    by_entry = defaultdict(list)
    for pair in launches:
        by_entry[pair[0]].append(pair)
    queues = [dict.fromkeys(chain.from_iterable(zip(pairs, pairs[::-1], strict=True))) for pairs in by_entry.values()]
    return [pair for pair in chain.from_iterable(zip_longest(*queues)) if pair]


def _sizes(launches: list[_Seen], unbounded: dict[_Seen, _Limits]) -> Iterator[tuple[Observations, Term]]:
    """Of each launch, the first extent that has no bound, or any if all have one."""
    return ((seen, unbounded[seen, launch][0][1] if (seen, launch) in unbounded else ONE) for seen, launch in launches)


class Launches:
    def __init__(self, survey: Survey, finder: WitnessFinder, proofs: Proofs, operations: Operations) -> None:
        self._survey, self._finder, self._proofs, self._operations = survey, finder, proofs, operations
        self._entries: dict[tuple[int, int], Entry] = {}
        self.excesses = {platform: list(self._judge(platform)) for platform in survey.platforms}
        for entry in self._entries.values():
            self._note_wrapped_shape(entry)

    def _note_wrapped_shape(self, entry: Entry) -> None:
        """A bound is on the true value, and the launch gets the wrapped one."""
        path = self._survey.unit.path
        shaping = (hazard for launch in entry.launches for hazard in launch.shaped_by if hazard.site.unit.path == path)
        if entry.outcome != "fault" and (root := next(filter(None, map(self._operations.root_of, shaping)), None)):
            entry.outcome, entry.evidence, entry.own_finding = "fault", root.evidence, False

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def _by_grid(self, platform: str) -> Iterable[list[_Seen]]:
        """A run for another platform stands in, if its entry point was not run for this one."""
        runs, found = self._survey.runs, defaultdict(list)
        entered = {seen.entry for seen in runs if platform in seen.platforms}
        for seen in runs:
            for launch in seen.launches if platform in seen.platforms or seen.entry not in entered else ():
                site, spans = launch.site, seen.only_within
                if (
                    not site
                    or site.unit.path != self._survey.unit.path
                    or not site.unit.is_built_for(platform, site.node.lo)
                ):
                    continue
                if spans is None or any(span.lo == site.node.lo for span in spans):
                    grid = launch.shape_sites[0]
                    found[grid.node.lo if grid.unit is site.unit else site.node.lo].append((seen, launch))
        return found.values()

    def _judge(self, platform: str) -> Iterator[Excess]:
        """At most one excess for each grid."""
        for launches in self._by_grid(platform):
            unbounded = {pair: found for pair in launches if (found := self._unbounded(*pair, platform))}
            own = [pair for pair in launches if platform in pair[0].platforms and not pair[0].stands_in]
            best, hidden = self._search(platform, own, unbounded, launches)
            if not (best or hidden) and stand_ins.is_blind(_sizes(own, unbounded)):
                own = [pair for pair in launches if platform in pair[0].platforms and pair[0].for_callers]
                best, hidden = self._search(platform, own, unbounded, launches)
            for (seen, launch), limits in unbounded.items():
                entry = self._entry(launch)
                if entry.outcome == "fault":
                    continue
                if (seen, launch) in own and (evidence := best.evidence if best else hidden):
                    entry.outcome, entry.evidence = "fault", evidence
                    entry.own_finding = best is not None and entry is self._entry(best.launch)
                elif entry.outcome == "safe" and not self._is_bounded_by_type(entry, seen, launch, limits):
                    entry.outcome = "undecided"
                    entry.cause, entry.reason = why_undecided(seen, limits[0][1], launch, not self._finder.over_budget)
            if best is not None:
                yield best

    def _is_bounded_by_type(self, entry: Entry, seen: Observations, launch: Launch, limits: _Limits) -> bool:
        for _, term, limit in limits:
            if (proof := self._proofs.launch_by_type(seen, launch, term, limit)) is None:
                return False
            entry.proof = proof
        return True

    def _entry(self, launch: Launch) -> Entry:
        assert launch.site is not None
        return self._entries.setdefault((launch.site.node.lo, launch.site.node.hi), Entry(launch.site, "safe"))

    def _unbounded(self, seen: Observations, launch: Launch, platform: str) -> _Limits:
        entry, found = self._entry(launch), []
        entry.kernels.add(launch.kernel)
        entry.launches.append(launch)
        if launch.wrapper and entry.outcome == "safe":
            entry.outcome, entry.cause = "undecided", "outside"
            entry.reason = f"`{launch.wrapper}` is only taken to launch a kernel with this grid"
        if "cuda" not in self._survey.platforms and entry.outcome == "safe" and self._may_be_tall(seen, launch):
            entry.outcome, entry.cause = "undecided", "device"
            entry.reason = "its grid may pass 65,535 blocks along y or z, which some AMD GPUs run and others refuse"
        for what, term, limit in grids.limits(launch, platform):
            proof = self._proofs.of_launch(seen, launch, term, limit)
            if proof is None:
                found.append((what, term, limit))
            elif entry.proof is None or (proof.bound and not entry.proof.bound):
                entry.proof = proof
        return found

    def _may_be_tall(self, seen: Observations, launch: Launch) -> bool:
        sizes = zip(launch.grid[1:], grids.MAX_GRID[1:], strict=True)
        return any(self._proofs.of_launch(seen, launch, size, most) is None for size, most in sizes)

    def _search(
        self, platform: str, candidates: list[_Seen], unbounded: dict[_Seen, _Limits], sharing: list[_Seen]
    ) -> tuple[Excess | None, Evidence | None]:
        """The surest excess; and the evidence for a wrap that comes before an excess and hides it."""
        best: Excess | None = None
        hidden = None
        for seen, launch in [pair for pair in _varied(candidates) if pair in unbounded][: budgets.ATTEMPTS_PER_SITE]:
            for what, term, limit in unbounded[seen, launch]:
                if best is not None and best.evidence.confidence == "high":
                    return best, hidden
                question = Question(seen, term, limit, launch.path, launch.path, launch, launch.shaped_by)
                question.conditions = seen.built_for_rocm if platform == "rocm" else ()
                evidence = self._finder.answer(question, settle_for_low=best is None)
                if evidence and evidence.hidden_by:
                    own = (cause for cause in evidence.hidden_by if cause.site.unit.path == self._survey.unit.path)
                    hidden = next((root.evidence for root in map(self._operations.root_of, own) if root), hidden)
                elif evidence and (best is None or evidence.rank > best.evidence.rank):
                    best = Excess(launch, what, evidence, [other for _, other in sharing])
        return best, hidden
