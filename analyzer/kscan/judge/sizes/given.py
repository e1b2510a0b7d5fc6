"""Decide one input, and how far it could grow.

Arguments that are not given are free: `safe` holds whatever they are, and a fault needs no more of them
than the checks do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Literal

from kscan.findings import Headroom
from kscan.judge.sizes.arguments import Arguments, Inputs
from kscan.judge.sizes.sites import Knowing, OpenSite, Run
from kscan.solve.point import Point, bounds_from
from kscan.solve.repair import Repairer
from kscan.solve.search import Goal, Starts
from kscan.symbolic import terms
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import Symbol

_Outcome = Literal["safe", "fault", "undecided", "refused"]
# Judge every site; or end at the first that is not safe; or do that among those that have ended an answer before.
_Effort = Literal["all", "first", "suspects"]


@dataclass
class Answer:
    faults: list[OpenSite] = field(default_factory=list)
    undecided: list[OpenSite] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # arguments that the undecided sites depend on
    refusal: Path | None = None  # set if every run refuses it

    @property
    def outcome(self) -> _Outcome:
        if self.refusal:
            return "refused"
        return "fault" if self.faults else "undecided" if self.undecided or self.left_out else "safe"


class Decider:
    def __init__(self, runs: Sequence[Run], gpu_memory: int) -> None:
        self._runs = [(run, Arguments(run.seen), Starts(run.seen)) for run in runs]
        self._memory = gpu_memory
        self.arguments = [arguments for _, arguments, _ in self._runs]
        self._suspects: dict[Run, dict[OpenSite, None]] = {run: {} for run in runs}  # unsafe for an earlier input

    def answer(self, inputs: Inputs, effort: _Effort = "all") -> Answer:
        in_full = effort == "all"
        answer, refusals, failed = Answer(), [], set[object]()
        for run, arguments, starts in self._runs:
            given = arguments.values(inputs)
            facts = [terms.equal(symbol, terms.const(value)) for symbol, value in given.items()]
            known = Knowing(run, facts, max(map(prod, inputs.values())))
            if refusal := _refusal(run, known):
                refusals.append(refusal)
                continue
            answer.left_out += [reason for path, reason in run.seen.left_out if not known.rules_out(path)]
            for site in list(self._suspects[run]) if effort == "suspects" else run.sites:
                if not in_full and answer.outcome != "safe":
                    return answer
                if (site.key, site.limit) in failed or known.is_safe(site):
                    continue
                if not in_full:
                    self._suspects[run][site] = None
                if in_full and _fails(site, given, starts):
                    answer.faults.append(site)
                    failed.add((site.key, site.limit))
                else:
                    answer.undecided.append(site)
                    answer.missing += _missing(site, arguments, inputs, known)
        answer.refusal = refusals[0] if len(refusals) == len(self._runs) else None
        return answer

    def headroom(self, inputs: Inputs, outcome: _Outcome) -> tuple[Headroom | None, list[OpenSite]]:
        """Along the first number of the first input, with the tensors that start with it; and what fails past it."""
        name, (given, *_) = next(iter(inputs.items()))
        tensors = {other for other in inputs if any(other in arguments.tensors for arguments in self.arguments)}
        alike = [other for other in inputs if other in tensors and inputs[other][0] == given]
        most_allowed = min((a.scalars[name].high for a in self.arguments if name in a.scalars), default=terms.HUGE)
        if outcome not in ("safe", "fault") or given < 1 or most_allowed <= 1:
            return None, []

        def resized(together: Sequence[str], value: int) -> Inputs:
            return {**inputs, **{other: (value, *inputs[other][1:]) for other in together}}

        def accepted(together: Sequence[str], step: int) -> bool:
            nearby = given + step if outcome == "safe" else given - step
            return 0 < nearby <= most_allowed and not self.answer(resized(together, nearby), "suspects").refusal

        # A check may tie the tensors together, or allow only multiples of some number.
        choices = [[name, *alike], *([name, *alike[:cut], *alike[cut + 1 :]] for cut in range(len(alike))), [name]]
        steps = [1 << power for power in range(9) if given % (1 << power) == 0]
        together, step = next(((t, s) for s in steps for t in choices if accepted(t, s)), (choices[0], 1))
        elements = sum(prod(inputs[other][1:]) for other in {*together} & tensors)
        end = min(most_allowed, max(self._memory // elements, given) if elements else terms.HUGE) // step

        def is_safe(multiple: int, effort: _Effort = "suspects") -> bool:
            return self.answer(resized(together, multiple * step), effort).outcome == "safe"

        # Few sites set the limit, so it is sought for those that have failed, and only then tried on the rest.
        low, high = (given // step, end + 1) if outcome == "safe" else (0, given // step)
        while (most := _last(is_safe, low, high)) > low and not is_safe(most, "first"):
            high = most
        past = self.answer(resized(together, (most + 1) * step)) if most < end else Answer()
        size = f"{name}.size(0)" if name in tensors else name if len(inputs[name]) == 1 else f"{name}[0]"
        unlimited: Literal["memory", "refused"] = "memory" if elements else "refused"
        then = unlimited if past.outcome == "safe" else past.outcome
        return Headroom(size=size, given=given, most=most * step, then=then), past.faults


def _last(holds: Callable[[int], bool], low: int, high: int) -> int:
    """The largest number below `high` for which it holds, as it does for `low`."""
    while high - low > 1:
        far_apart = high > 4 * low + 4
        middle = 1 << (low.bit_length() + high.bit_length()) // 2 - 1 if far_apart else (low + high) // 2
        middle = min(max(middle, low + 1), high - 1)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def _refusal(run: Run, known: Knowing) -> Path | None:
    """A check that the input fails, or else the one condition that keeps it from everything that the entry does."""
    seen = run.seen
    if seen.end is not None and (fact := known.obstacle(seen.end)):
        return fact
    paths = [*(launch.path for launch in seen.launches), *(path for path, _ in seen.left_out)]
    obstacles = {known.obstacle(path) for path in paths}
    checks = [fact for fact in obstacles if fact and fact.kind == "check"]
    if None in obstacles or not (len(obstacles) == 1 or checks):
        return None
    return min(checks, key=lambda fact: fact.depth) if checks else obstacles.pop()


def _fails(site: OpenSite, given: dict[Symbol, int], starts: Starts) -> bool:
    question = site.question
    start = starts.of(question.arrival) if question else None
    if question is None or start is None:
        return False
    repairer = Repairer(question.seen, extreme=True)
    facts = (fact for fact in question.facts() if fact.kind in ("branch", "check", "implied"))
    conditions = [*(part for fact in facts for part in fact.parts), *question.conditions]
    conditions = [condition for condition in conditions if condition not in start.dropped]
    frozen = sum(symbol.mask for symbol in given)
    point = repairer.repair(Point(start.point.assigned | given), conditions, -1, frozen, attempts=48)
    if point is None or any(point.value(symbol) != value for symbol, value in given.items()):
        return False
    goal = Goal(question.term, question.limit, conditions, question.spans)
    goal.bounds = bounds_from(condition for condition in conditions if condition.varying)
    guesses = [symbol for symbol in repairer.symbols(question.term.mask, point) if symbol.kind == "opaque"]
    return all(goal.progress(option) >= 1 for option in (point, *(point.moved(symbol, 1) for symbol in guesses)))


def _missing(site: OpenSite, arguments: Arguments, inputs: Inputs, known: Knowing) -> list[str]:
    decided = known.prover.assumptions(site.path).interval
    sizes = {name: shape.numel for name, shape in arguments.tensors.items()} | arguments.scalars
    return [
        name
        for name, size in sizes.items()
        if size.mask & site.term.mask and name.partition("[")[0] not in inputs and decided(size)[1] > 1 << 16
    ]
