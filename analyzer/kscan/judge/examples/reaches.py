"""How far a kernel indexes each of its buffers, as a term of the input alone.

Offsets are taken not to be negative. Where a part of one is not understood, the reach comes out too small.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from kscan.solve.point import Bounds, bounds_from
from kscan.symbolic import terms, types
from kscan.symbolic.observations import Launch, Use
from kscan.symbolic.paths import Path
from kscan.symbolic.terms import ONE, ZERO, Term
from kscan.symbolic.values import Buffer

_RISING = ("+", "*", "min", "max", "<<")


def larger(a: Term, b: Term) -> Term:
    return terms.binary("max", a, b)


def _least(term: Term, done: dict[Term, Term]) -> Term:
    if not term.varying:
        return term
    if term not in done:
        first, *rest = [_least(arg, done) for arg in term.args]
        rises = term.op in _RISING or (term.op in ("/", ">>", "-") and not term.args[1].varying)
        done[term] = terms.binary(term.op, first, *rest) if rises else first if term.op == "estimate" else ZERO
    return done[term]


def _holds_a_quotient(term: Term, depth: int = 4) -> bool:
    return term.op == "/" or (
        depth > 0 and term.op in ("+", "*") and any(_holds_a_quotient(a, depth - 1) for a in term.args if a.varying)
    )


class _Threads:
    """Those that some guards let through."""

    def __init__(self, bounds: Bounds, least: dict[Term, Term]) -> None:
        self._bounds, self._least, self._most = bounds, least, dict[Term, Term]()

    def most(self, term: Term) -> Term:
        if not term.varying:
            return term
        if term not in self._most:
            found = self._most[term] = self._unguarded(term)
            for upper, limit in self._bounds.get(term, ()):
                found = terms.binary("min", found, self.most(limit)) if upper else found
            self._most[term] = found
        return self._most[term]

    def _unguarded(self, term: Term) -> Term:
        op, args, most = term.op, term.args, self.most
        if op in _RISING:
            return terms.binary(op, most(args[0]), most(args[1]))
        if op == "-" and args[0].varying and _holds_a_quotient(args[1]):  # a remainder, written out
            return ZERO
        if op in ("-", ">>", "/"):
            right = _least(args[1], self._least)
            return terms.binary(op, most(args[0]), larger(right, ONE) if op == "/" and args[1].varying else right)
        if op in ("%", "&"):
            return terms.binary("min", most(args[0]), terms.sub(most(args[1]), terms.const(op == "%")))
        if op == "below":
            return terms.sub(most(args[0]), ONE)
        if op == "select":
            options = most(args[1]), most(args[2])
            return terms.binary("min", *options) if args[0].varying else terms.select(args[0], *options)
        return most(args[0]) if op in ("estimate", "|", "^") else ZERO


def of_accesses(launch: Launch, accesses: Iterable[Use]) -> dict[Buffer, Term]:
    """In elements. An access counts only for the inputs that take its branch."""
    found: dict[Buffer, Term] = {}
    least: dict[Term, Term] = {}
    guarded: dict[Path, tuple[_Threads, Term]] = {}
    alike: dict[tuple[Term, ...], _Threads] = {}
    for use in accesses:
        if use.buffer is None or use.offset is None or not use.offset.varying:
            continue
        branch = use.path.last_branch()
        if branch not in guarded:
            facts = use.path.since(launch.path)
            guards = tuple([part for fact in facts for part in fact.parts if part.varying])
            taken = [part for fact in facts if fact.kind == "branch" for part in fact.parts if not part.varying]
            if guards not in alike:
                alike[guards] = _Threads(bounds_from(guards), least)
            guarded[branch] = alike[guards], reduce(terms.both, taken, terms.TRUE)
        threads, condition = guarded[branch]
        is_typed = use.buffer.element not in (types.AUTO, types.VOID)
        element = use.element_size if is_typed else max(use.element_size, use.width)
        end = terms.add(threads.most(use.offset), terms.const(max(use.width, element)))
        reach = terms.select(condition, terms.binary("/", end, terms.const(element)), ZERO)
        found[use.buffer] = larger(found[use.buffer], reach) if use.buffer in found else reach
    return found


def of_launch(launch: Launch) -> dict[Buffer, Term]:
    if launch.reaches is None:
        launch.reaches = of_accesses(launch, dict.fromkeys([*launch.accesses, *launch.first_accesses.values()]))
    return launch.reaches
