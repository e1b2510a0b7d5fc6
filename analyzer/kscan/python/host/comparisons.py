"""Equality and membership of the values that are not numbers."""

from __future__ import annotations

from functools import reduce

from kscan.python.host import sequences
from kscan.python.machine import convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import NONE, Constant, Dims, Dtype, Float, Free, Library, Number, Row, Table
from kscan.symbolic import shapes, terms
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Value

_MOST_CHOICES = 255


def _code(m: Machine, text: object) -> Term:
    return m.strings.setdefault(text, terms.const(min(len(m.strings), _MOST_CHOICES)))


def _is_string(m: Machine, value: Free, text: object) -> Term:
    if value.choice is None:
        usual = value.default if isinstance(value.default, str) else text
        value.choice = m.symbol(value.name, "flag", 0, _MOST_CHOICES, _code(m, usual).low)
    return terms.equal(value.choice, _code(m, text))


def _sequences_equal(m: Machine, a: Value, b: Value) -> Term:
    left, right = sequences.listed(m, a), sequences.listed(m, b)
    if left is not None and right is not None:
        pairs = (equal(m, x, y) for x, y in zip(left, right, strict=False))
        return reduce(terms.both, pairs, terms.const(int(len(left) == len(right))))
    first, second = sequences.as_shape(m, [a]), sequences.as_shape(m, [b])
    return shapes.same_shape(first, second) if first and second else m.unknown_truth()


def _equal(m: Machine, a: Value, b: Value) -> Term:
    if a is b and not isinstance(a, Float):
        return terms.TRUE
    if a is NONE or b is NONE:
        return convert.is_none(m, b if a is NONE else a)
    for one, other in ((a, b), (b, a)):
        match one, other:
            case Number(), Number() | Free():
                return terms.equal(one.term, convert.number(m, other).term)
            case Constant(), Constant():
                return terms.const(int(one.value == other.value))
            case Free(), Constant():
                return _is_string(m, one, other.value)
            case Free(), Library():
                return _is_string(m, one, other.name)
            case Library(), Library() if one.name == other.name:
                return terms.TRUE
            case Dtype(), _ if code := convert.dtype(m, other):
                return terms.equal(one.code, code)
            case Row() | Dims(), Row() | Dims():
                return _sequences_equal(m, one, other)
            case Free(number=Number()), Free():
                return terms.equal(convert.number(m, one).term, convert.number(m, other).term)
    return m.unknown_truth()


def equal(m: Machine, a: Value, b: Value) -> Term:
    return convert.test(m, a, lambda left: convert.test(m, b, lambda right: _equal(m, left, right)))


def contains(m: Machine, container: Value, value: Value) -> Term:
    if isinstance(container, Table) and isinstance(value, Constant) and value.value in container.entries:
        return terms.TRUE
    items = sequences.listed(m, container)
    if items is None:
        return m.unknown_truth()
    # The search tries the last alternative first.
    return reduce(terms.either, (equal(m, value, item) for item in reversed(items)), terms.FALSE)
