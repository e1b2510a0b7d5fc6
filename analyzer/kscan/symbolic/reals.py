"""The integer part of a real number, so that a clamp in floating point bounds the index that is made of it."""

from __future__ import annotations

from kscan.symbolic import terms
from kscan.symbolic.state import State
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Int, Real

_EXACT_IN_A_FLOAT = 1 << 24


def integer_part(m: State, value: Int | Real) -> Term:
    if isinstance(value, Int):
        return value.term
    if value.ratio:
        return terms.binary("/", *value.ratio)
    if value.integer_part is None:
        value.integer_part = _worked_out(m, value)
    return value.integer_part


def _worked_out(m: State, value: Real) -> Term:
    if value.made_of:
        op, operands = value.made_of
        first, *others = (part if isinstance(part, Term) else integer_part(m, part) for part in operands)
        return terms.select(first, *others) if op == "select" else terms.binary(op, first, *others)
    same = value.origin or value.rounded_from
    return integer_part(m, same) if same else m.unknown_number()


def _rounded_up(number: Term) -> Term:
    """No less than an integer becomes as a `float`: `INT_MAX - 1` becomes 2^31."""
    return terms.add(number, terms.binary("/", number, terms.const(_EXACT_IN_A_FLOAT)))


def compare(m: State, op: str, a: Int | Real, b: Int | Real) -> Term:
    """The search may take either branch. A proof learns which integer part is no larger."""
    outcome = m.flag("")
    if op not in ("==", "!="):
        small, large = (a, b) if op[0] == "<" else (b, a)
        x, y = integer_part(m, small), integer_part(m, large)
        # Only against an integer does a strict comparison carry over to the integer parts.
        strict = op[-1] != "="
        holds = terms.less(x, y) if strict and isinstance(large, Int) else terms.at_most(x, y)
        fails = terms.less(y, x) if not strict and isinstance(small, Int) else terms.at_most(y, x)
        if isinstance(large, Int) and y.high > _EXACT_IN_A_FLOAT:
            holds = terms.at_most(x, _rounded_up(y))
        if isinstance(small, Int) and x.high > _EXACT_IN_A_FLOAT:
            fails = terms.at_most(y, _rounded_up(x))
        m.seen.implied_by[outcome] = fails, holds
    return outcome
