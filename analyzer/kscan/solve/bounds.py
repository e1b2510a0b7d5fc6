"""Prove that a term stays at or below a limit, for every input and thread.

Intervals settle most terms, but forget that operands are related. For the rest, the term is multiplied
out, and one factor after another is replaced by something that is no smaller: a thread number by its
count, a guarded value by its guard, a quotient times its divisor by the dividend, a product of sizes by
the check on it. It ends when intervals suffice. A choice that the facts leave open is split into cases.

Factors are taken not to be negative, as sizes and offsets are not. A failed proof shows nothing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import reduce
from math import floor, prod
from typing import NamedTuple

from kscan.solve import polynomials
from kscan.solve.assumptions import Assumptions, is_positive
from kscan.solve.polynomials import Monomial, Polynomial
from kscan.symbolic import budgets, terms
from kscan.symbolic.observations import Observations
from kscan.symbolic.paths import Path, conjuncts
from kscan.symbolic.terms import Symbol, Term

_MOST_MONOMIALS = 24
_MOST_FACTORS = 16
_DEEPEST_QUOTIENT = 5
Rewrite = tuple[Monomial, Polynomial, Path | None]  # these factors are at most that, because of a fact


class Bound(NamedTuple):
    most: int
    term: Term
    assumptions: Assumptions
    facts: tuple[Path, ...] = ()  # that the rewriting used

    @property
    def reason(self) -> Path | None:
        """The fact that it rests on most."""
        facts = [*self.facts[::-1], *filter(None, [self.assumptions.reason_for(self.term)])]
        return min(facts, key=lambda fact: (fact.kind != "check", fact.condition.varying), default=None)

    @property
    def rests_on_memory(self) -> bool:
        return any(symbol.kind == "extent" for symbol in self.assumptions.seen.symbols_in(self.term.mask))


def _is_manageable(polynomial: Polynomial) -> bool:
    return len(polynomial) <= _MOST_MONOMIALS and all(len(monomial) <= _MOST_FACTORS for monomial in polynomial)


class _Algebra:
    """The polynomials of terms, under one set of assumptions."""

    def __init__(self, assumptions: Assumptions, uniform: _Algebra | None) -> None:
        self.assumptions = assumptions
        self.uniform = uniform or self
        self._expanded: dict[Term, Polynomial] = {}
        self._checks: list[Rewrite] | None = None

    def expand(self, term: Term) -> Polynomial:
        if term.op == "const":
            return polynomials.constant(term.low)
        owner = self if term.varying else self.uniform
        if term not in owner._expanded:
            owner._expanded[term] = polynomials.atom(term)
            guarded = term.varying and term in self.assumptions.upper
            if not guarded and _is_manageable(found := owner.opened(term)):
                owner._expanded[term] = found
        return owner._expanded[term]

    def opened(self, term: Term) -> Polynomial:
        """Equal to the term, and in terms of its parts where that is possible."""
        known, op, args = self.assumptions, term.op, term.args
        low, high = known.interval(term)
        if low == high:
            return polynomials.constant(low)
        if op in ("+", "-"):
            return polynomials.add(self.expand(args[0]), self.expand(args[1]), 1 if op == "+" else -1)
        if op == "*":
            return polynomials.multiply(self.expand(args[0]), self.expand(args[1]))
        if op == "<<" and args[1].op == "const":
            return self.expand(terms.mul(args[0], terms.binary("<<", terms.ONE, args[1])))
        if op == "extents" and (dims := self._dims(term)) is not None:
            return reduce(polynomials.multiply, map(self.expand, dims), polynomials.constant(1))
        chosen = known.same.get(term) or self._chosen(term)
        return self.expand(chosen) if chosen else polynomials.atom(term)

    def _chosen(self, term: Term) -> Term | None:
        known, op, args = self.assumptions, term.op, term.args
        if op == "estimate":
            return args[0] if known.is_exact(term) else None
        if op == "pick":
            low, high = known.interval(args[0])
            return terms.pick(terms.const(low), args[1:]) if low == high else None
        if op not in ("select", "min", "max"):
            return None
        taken = known.decides(args[0] if op == "select" else terms.less(*args))
        return None if taken is None else args[-2 if taken == (op != "max") else -1]

    def _dims(self, extents: Term) -> tuple[Term, ...] | None:
        (start, last_start), (stop, last_stop) = map(self.assumptions.interval, extents.args[:2])
        dims = extents.args[2:]
        if start != last_start:
            return None
        if stop == last_stop:
            return dims[max(start, 0) : max(stop, 0)]
        return dims[max(start, 0) :] if self.assumptions.runs_to_the_rank(extents) else None

    @property
    def checks(self) -> list[Rewrite]:
        """Each product of sizes that a fact bounds, with what it is at most."""
        if self._checks is None:
            self._checks = self._find_checks()
        return self._checks

    def _find_checks(self) -> list[Rewrite]:
        found: list[Rewrite] = []
        for term, bound, fact in self.assumptions.limits:
            excess = polynomials.add(self.expand(term), self.expand(bound), -1)
            for monomial, coefficient in excess.items():
                if monomial and coefficient > 0 and (len(monomial) > 1 or len(excess) > 2 or () not in excess):
                    share = -1 if coefficient == 1 else Fraction(-1) / coefficient
                    found.append((monomial, polynomials.add({monomial: 1}, excess, share), fact))
        return found


class _Proof:
    def __init__(self, algebra: _Algebra, work: int) -> None:
        self.algebra, self.known, self.work = algebra, algebra.assumptions, work
        self.choices: list[Term] = []  # that the facts left open
        self.facts: list[Path] = []

    def _size(self, monomial: Monomial) -> int:
        return prod([max(self.known.interval(factor)[1], 0) for factor in monomial])

    def _least(self, monomial: Monomial) -> int:
        lows = [self.known.interval(factor)[0] for factor in monomial]
        return lows[0] if len(lows) == 1 and monomial[0].args else prod([max(low, 0) for low in lows])

    def most(self, polynomial: Polynomial, limit: int, spent: frozenset[object] = frozenset()) -> int | None:
        rising = {m: c * self._size(m) for m, c in polynomial.items() if c > 0}
        total = floor(sum(rising.values()) + sum([c * self._least(m) for m, c in polynomial.items() if c < 0]))
        if total <= limit:
            return total
        roomier = polynomials.first_value_above(polynomial, limit) - 1
        for key, (factors, by, fact) in self._rewrites(rising, spent):
            self.work -= 1
            if self.work < 0:
                return None
            if (found := self.most(polynomials.replaced(polynomial, factors, by), roomier, spent | {key})) is not None:
                self.facts += [fact] if fact else []
                return min(found, limit)
        return None

    def _rewrites(self, rising: Polynomial, spent: frozenset[object]) -> Iterator[tuple[object, Rewrite]]:
        """Threads and iterations first, from the outside in. Then the largest product of sizes."""
        varying = [(factor, m) for m in rising for factor in m if factor.varying and factor not in spent]
        if varying:
            factor, monomial = max(varying, key=lambda pair: (pair[0].height, rising[pair[1]]))
            yield from ((factor, rewrite) for rewrite in self._above(factor, monomial))
            yield factor, ((factor,), polynomials.atom(factor), None)
            return
        largest = max(rising, key=rising.__getitem__, default=())
        yield from self._checked(largest, spent)
        for factor in sorted(set(largest) - spent, key=lambda factor: (factor.height, factor.mask), reverse=True):
            yield from ((factor, rewrite) for rewrite in self._above(factor, largest))

    def _checked(self, monomial: Monomial, spent: frozenset[object]) -> Iterator[tuple[object, Rewrite]]:
        """A check on a product covers any of its factors too, since the others are at least 1."""
        usable = []
        for checked, most, fact in (*self.algebra.uniform.checks, *self._memory(monomial)):
            others = polynomials.without(checked, monomial)
            covered = polynomials.without(checked, others)
            if covered and (covered, fact) not in spent and all(map(is_positive, others)):
                usable.append(((covered, fact), (covered, most, fact)))
        return iter(sorted(usable, key=lambda pair: -len(pair[1][0])))

    def _memory(self, monomial: Monomial) -> list[Rewrite]:
        """A tensor's extents together fit in memory. That alone keeps nothing below 2^32."""
        places = [self.known.seen.shapes.get(factor) for factor in monomial if isinstance(factor, Symbol)]
        shapes = Counter(place[1] for place in places if place)
        most = polynomials.constant(self.known.memory)
        return [(tuple(sorted(shape.dims, key=id)), most, None) for shape, count in shapes.items() if count > 1]

    def _above(self, factor: Term, monomial: Monomial) -> Iterator[Rewrite]:
        expand, op, args, own = self.algebra.expand, factor.op, factor.args, (factor,)
        if op in ("/", ">>"):
            yield from self._above_quotient(factor, monomial)
        for limit in self.known.upper.get(factor, ())[::-1] if factor.varying else ():
            yield own, expand(limit.bound), limit.fact
        if (opened := self.algebra.opened(factor)) != polynomials.atom(factor):
            yield own, opened, None
        elif op in ("below", "%"):
            yield own, expand(terms.sub(args[-1], terms.ONE)), None
            yield from [(own, expand(args[0]), None)] if op == "%" else []
        elif op in ("min", "&"):
            yield from ((own, expand(side), None) for side in args if op == "min" or side.high >= 0)
        elif op in ("|", "^"):
            yield own, expand(terms.add(*args)), None
        elif op in ("pick", "extents", "select", "max"):
            self.choices.append(factor)
            dims = [dim for dim in args[1 + (op == "extents") :] if dim is not terms.ONE]
            if op in ("pick", "extents") and all(dim.low > 0 for dim in dims):
                yield own, expand(reduce(terms.mul, dims, terms.ONE)), None

    def _divisor(self, quotient: Term) -> Polynomial:
        divisor = quotient.args[1]
        return self.algebra.expand(divisor if quotient.op == "/" else terms.binary("<<", terms.ONE, divisor))

    def _counts(self, term: Term, depth: int = _DEEPEST_QUOTIENT) -> Iterator[tuple[Polynomial, Path | None]]:
        """What a term stays below. An index below `n * c * h` gives a coordinate `index / h / c` below `n`."""
        if term.op in ("/", ">>"):
            for count, fact in self._counts(term.args[0], depth - 1) if depth else ():
                if (share := polynomials.exact_quotient(count, self._divisor(term))) is not None:
                    yield share, fact
            return
        for limit in self.known.upper.get(term, ())[::-1]:
            yield polynomials.add(self.algebra.expand(limit.bound), polynomials.constant(1)), limit.fact
        if term.op in ("below", "%"):
            end = term.args[-1]
            yield self.algebra.expand(end.args[0] if end.op == "min" else end), None
        if term.op == "%" and depth:
            yield from self._counts(term.args[0], depth - 1)

    def _above_quotient(self, quotient: Term, monomial: Monomial) -> Iterator[Rewrite]:
        for count, fact in self._counts(quotient) if quotient.varying else ():
            yield (quotient,), polynomials.add(count, polynomials.constant(-1)), fact
        below, whole = self._divisor(quotient), self.algebra.expand(quotient.args[0])
        if len(below) == 1 and (pair := next(iter(below.items())))[1] > 0:
            factors, coefficient = pair
            shared = polynomials.without(factors, polynomials.without(factors, monomial))
            share = whole if coefficient == 1 else polynomials.add({}, whole, Fraction(1) / coefficient)
            yield (quotient, *shared), share, None
        else:
            yield (quotient,), whole, None


class Prover:
    """For the terms of one run."""

    def __init__(self, seen: Observations, memory: int, given: Sequence[Term] = ()) -> None:
        known = Assumptions(seen, memory).extended([(fact, None) for fact in given])
        self._assumptions: dict[Path | None, Assumptions] = {None: known}
        self._algebras: dict[Assumptions, _Algebra] = {}
        self._cases: dict[tuple[Assumptions, Term], Assumptions] = {}
        self._bounds: dict[tuple[Assumptions, Term, int], Bound | None] = {}
        self._work = 0

    def assumptions(self, path: Path) -> Assumptions:
        if path not in self._assumptions:
            facts = []
            fact: Path | None = path
            while fact is not None and fact not in self._assumptions:
                facts += [fact] if fact.kind in ("branch", "check", "implied") and fact.certain else []
                fact = fact.parent
            stated = [(part, each) for each in reversed(facts) for part in each.parts if part.op != "const"]
            self._assumptions[path] = self._assumptions[fact].extended(stated)
        return self._assumptions[path]

    def supposing(self, known: Assumptions, condition: Term) -> Assumptions:
        if (known, condition) not in self._cases:
            self._cases[known, condition] = known.extended([(part, None) for part in conjuncts(condition)])
        return self._cases[known, condition]

    def by_intervals(self, known: Assumptions, term: Term, limit: int) -> Bound | None:
        most = known.interval(term)[1]
        return Bound(most, term, known) if most <= limit else None

    def bound(self, known: Assumptions, term: Term, limit: int) -> Bound | None:
        known = known if term.varying else known.uniform
        key = (known, term, limit)
        if key not in self._bounds:
            self._work = budgets.REWRITES_PER_PROOF
            self._bounds[key] = self._prove(known, term, limit, budgets.CASE_SPLITS)
        return self._bounds[key]

    def _algebra(self, known: Assumptions) -> _Algebra:
        if known not in self._algebras:
            self._algebras[known] = _Algebra(known, None if known.uniform is known else self._algebra(known.uniform))
        return self._algebras[known]

    def _prove(self, known: Assumptions, term: Term, limit: int, splits: int) -> Bound | None:
        if found := self.by_intervals(known, term, limit):
            return found
        algebra = self._algebra(known)
        proof = _Proof(algebra, budgets.REWRITES_PER_CASE)
        most = proof.most(algebra.expand(term), limit)
        if most is not None:
            return Bound(most, term, known, tuple(proof.facts[::-1]))
        self._work -= budgets.REWRITES_PER_CASE - proof.work
        condition = _open_question(known, proof.choices, term) if splits and self._work > 0 else None
        if condition is None:
            return None
        bounds = []
        for case in (condition, terms.negate(condition)):
            if not (narrower := self.supposing(known, case)).contradictory:
                if (found := self._prove(narrower, term, limit, splits - 1)) is None:
                    return None
                bounds.append(found)
        return max(bounds, key=lambda bound: bound.most, default=None)


def _open_question(known: Assumptions, choices: list[Term], term: Term) -> Term | None:
    """A condition that decides one of the choices, or that brings a check on the term's sizes into force."""
    for choice in choices:
        if choice.op in ("select", "max"):
            return choice.args[0] if choice.op == "select" else terms.less(*choice.args)
        for index in choice.args[: 1 + (choice.op == "extents")]:
            for symbol in known.seen.symbols_in(index.mask):
                low, high = known.interval(symbol)
                if 0 < high - low <= terms.MAX_RANK:
                    return terms.less(symbol, terms.const((low + high + 1) // 2))
    sizes = term.mask & known.seen.sizes
    return next((a for a, b, _ in reversed(known.alternatives) if b.op in ("<", "not") and b.mask & sizes), None)
