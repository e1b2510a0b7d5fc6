"""Python's own arithmetic, which never wraps."""

from __future__ import annotations

from kscan.python.machine import convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import FLOAT, Float, Free, exact
from kscan.symbolic import terms
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Value

_USUAL_GROUP = 32


def _negated(term: Term) -> Term | None:
    if term.op == "-" and term.args[0] is terms.ZERO:
        return term.args[1]
    return terms.const(-term.low) if term.op == "const" and term.low < 0 else None


def _floor_divided(a: Term, b: Term) -> Term:
    """`-(-a // b)` rounds up, where the core's division would round towards zero."""
    top, bottom = _negated(a), _negated(b)
    if (top is None) == (bottom is None):
        return terms.binary("/", a, b)
    return terms.sub(terms.ZERO, terms.ceil_div(top or a, bottom or b))


def _note_group(m: Machine, count: Term, size: Term) -> None:
    """A number that cuts all of a tensor's elements into groups is seldom 1."""
    is_whole = count.op == "extents" or (count.op == "*" and (count.mask & m.seen.sizes).bit_count() > 1)
    if is_whole and isinstance(size, terms.Symbol) and size.kind in ("scalar", "external"):
        m.feature_counts[size] = _USUAL_GROUP


def operate(m: Machine, op: str, a: Term, b: Term) -> Term:
    if op == "//":
        _note_group(m, a, b)
        return _floor_divided(a, b)
    if op == "%" and (top := _negated(a)):
        return terms.binary("%", terms.sub(b, terms.binary("%", top, b)), b)
    if op == "-" and a is terms.ZERO and (opposite := _negated(b)):
        return opposite
    if op != "**":
        return terms.apply(op, a, b)
    if a.constant == 2:
        return terms.binary("<<", terms.ONE, b)
    if b.op == "const" and 0 <= b.low <= 64:
        result = terms.ONE
        for _ in range(b.low):
            result = terms.mul(result, a)
        return result
    return convert.number(m, Free(derived_from=a.mask | b.mask)).term


def _ratio(m: Machine, value: Value) -> tuple[Term, Term] | None:
    return value.ratio if isinstance(value, Float) else (convert.number(m, value).term, terms.ONE)


def real(m: Machine, op: str, a: Value, b: Value) -> Value:
    """A quotient is kept as one, since it may be rounded back to a size."""
    if op not in ("*", "/") or FLOAT in (a, b) or not (left := _ratio(m, a)) or not (right := _ratio(m, b)):
        return FLOAT
    top, bottom = right[::-1] if op == "/" else right
    return Float((terms.mul(left[0], top), terms.mul(left[1], bottom)))


def rounded_up(m: Machine, value: Value) -> Value:
    return exact(terms.ceil_div(*value.ratio)) if isinstance(value, Float) and value.ratio else convert.number(m, value)
