"""Bound an entry's arguments, one product of sizes at a time, until its sites are safe.

A witness suggests the product. The bound on it is the largest under which the site can be proved safe.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kscan.judge import examples
from kscan.judge.examples import thresholds
from kscan.judge.examples.thresholds import Threshold
from kscan.judge.sizes.sites import Knowing, OpenSite, Run
from kscan.judge.witnesses import WitnessFinder
from kscan.symbolic import budgets, terms
from kscan.symbolic.terms import Term

_ATTEMPTS_PER_SITE = 2
_SLACK = 4  # how far from the witness's own threshold a proof is sought


@dataclass(eq=False)
class Clause:
    threshold: Threshold
    most: int
    site: OpenSite
    proved: bool = True

    @property
    def product(self) -> str:
        return " * ".join(factor.name for factor in self.threshold.factors())

    @property
    def facts(self) -> list[Term]:
        """An empty input does no work, so the sizes are positive."""
        positive = [terms.less(terms.ZERO, size) for size in self.threshold.sizes]
        return [*positive, terms.at_most(self.threshold.product, terms.const(self.most))]


def _within(run: Run, clauses: Sequence[Clause]) -> Knowing:
    return Knowing(run, [fact for clause in clauses for fact in clause.facts])


def _threshold(finder: WitnessFinder, site: OpenSite) -> Threshold | None:
    if site.question is None:
        return None
    evidence = finder.answer(site.question) or finder.at_any_size(site.question)
    if evidence is None or evidence.search.unmet:
        return None
    return thresholds.at(evidence.search, examples.point_of(evidence))


def _clause(run: Run, earlier: list[Clause], site: OpenSite, threshold: Threshold) -> Clause:
    def holds(most: int) -> bool:
        return _within(run, [*earlier, Clause(threshold, most, site)]).is_safe(site)

    guess = threshold.most
    low, high = (guess, guess * _SLACK) if holds(guess) else (max(guess // _SLACK, 1), guess)
    if low != guess and not holds(low):
        return Clause(threshold, guess, site, proved=False)
    middle = guess + 1 if low == guess else guess - 1  # the guess is mostly right, or one off
    while high - low > 1:
        low, high = (middle, high) if holds(middle) else (low, middle)
        middle = (low + high) // 2
    return Clause(threshold, low, site)


def _without_implied(run: Run, clauses: list[Clause]) -> list[Clause]:
    kept = list(clauses)
    for clause in reversed(clauses):
        others = [other for other in kept if other is not clause]
        prover = _within(run, others).prover
        if others and prover.bound(prover.assumptions(clause.site.path), clause.threshold.product, clause.most):
            kept = others
    return kept


def bounding(run: Run, sites: Sequence[OpenSite], gpu_memory: int) -> tuple[list[Clause], list[OpenSite]]:
    """The bounds for some of a run's sites, and those of the sites that they may not cover."""
    finder, clauses, attempts = WitnessFinder(gpu_memory), list[Clause](), Counter[object]()
    known, left = _within(run, ()), []
    for site in sites:
        is_given_up = attempts[site.key, site.limit] >= _ATTEMPTS_PER_SITE or len(clauses) >= budgets.LIMITS_PER_ENTRY
        if not is_given_up and clauses and known.is_safe(site):
            continue
        left.append(site)
        attempts[site.key, site.limit] += 1
        if not is_given_up and not finder.over_budget and (threshold := _threshold(finder, site)):
            clause = _clause(run, clauses, site, threshold)
            if not any(other.product == clause.product and other.most <= clause.most for other in clauses):
                clauses = _without_implied(run, [*clauses, clause])
                known = _within(run, clauses)
    return clauses, left


def find(run: Run, gpu_memory: int) -> tuple[list[Clause], list[OpenSite], list[str]]:
    """The bounds, and the sites and the code left out that are still undecided within them."""
    general = _within(run, ())
    clauses, left = bounding(run, [site for site in run.sites if not general.is_safe(site)], gpu_memory)
    known = _within(run, clauses)
    reasons = [reason for path, reason in run.seen.left_out if not known.rules_out(path)]
    return clauses, [site for site in left if not known.is_safe(site)], reasons
