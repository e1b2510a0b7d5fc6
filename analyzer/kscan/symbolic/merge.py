"""Join the values that a variable has on two paths."""

from __future__ import annotations

from kscan.symbolic import budgets, terms
from kscan.symbolic.integers import UNRESOLVED, common_type
from kscan.symbolic.observations import Taint
from kscan.symbolic.terms import Term
from kscan.symbolic.values import (
    Buffer,
    Cell,
    Int,
    Items,
    Object,
    Pointer,
    Real,
    Shape,
    Sizes,
    Tensor,
    Unknown,
    Value,
    shape_of,
)

_MOST_OPTIONS = 8


def union(a: tuple[Taint, ...], b: tuple[Taint, ...]) -> tuple[Taint, ...]:
    if not a or not b or a is b:
        return a or b
    return tuple(dict.fromkeys(a + b))[-budgets.TAINTS_PER_VALUE :]


def guessed(number: Int) -> Int:
    """The same for the search, and anything that its type holds for a proof."""
    low, high = max(number.type.minimum, -1), min(number.type.maximum, terms.HUGE)
    if number.term.op == "estimate" and number.term.high >= high:
        return Int(terms.estimate(number.term.args[0], low, high), number.type, number.taints, number.declared)
    return Int(terms.estimate(number.term, low, high), number.type, number.taints, number.declared)


def astray(pointer: Pointer) -> Pointer:
    """The same for the search, and into any buffer for a proof."""
    return Pointer(pointer.buffer, pointer.element, pointer.offset, pointer.taints, ambiguous=True)


def alternatives(value: Real) -> tuple[tuple[Term, Real], ...]:
    """The numbers that a value can be, each with its condition."""
    return value.options or ((terms.TRUE, value),)


def _shapes(condition: Term, a: Shape, b: Shape) -> Shape:
    if a is b:
        return a
    count = max(len(a.dims), len(b.dims))
    left, right = (shape.dims + (terms.ONE,) * (count - len(shape.dims)) for shape in (a, b))
    dims = tuple(terms.select(condition, x, y) for x, y in zip(left, right, strict=True))
    inner_axis = b.inner_axis if a.channels_last is terms.FALSE else a.inner_axis
    layout = terms.select(condition, a.channels_last, b.channels_last), inner_axis
    return Shape(terms.select(condition, a.rank, b.rank), dims, terms.select(condition, a.numel, b.numel), *layout)


def _cells(condition: Term, a: Cell | None, b: Cell | None, depth: int) -> Cell:
    either = a or b
    assert either is not None
    value = merge(condition, a.value if a else None, b.value if b else None, depth + 1)
    return Cell(value, either.type, either.declared, 0, either.position)


def merge(condition: Term, a: Value | None, b: Value | None, depth: int = 0) -> Value | None:
    """`a` where the condition holds, else `b`. What is known wins over what is not, as a guess."""
    if a is b or b is None or depth > 3:
        return a
    if a is None:
        return b
    if isinstance(a, Int) and isinstance(b, Int):
        type_ = a.type if a.type is b.type or b.type is UNRESOLVED else common_type(a.type, b.type)
        return Int(terms.select(condition, a.term, b.term), type_, union(a.taints, b.taints), a.declared)
    if isinstance(a, Real) and isinstance(b, Real):
        sides = ((condition, a), (terms.negate(condition), b))
        options = [(terms.both(taken, inner), real) for taken, side in sides for inner, real in alternatives(side)]
        return Real(a.type, options=tuple(options[:_MOST_OPTIONS]), made_of=("select", (condition, a, b)))
    if isinstance(a, Pointer) and isinstance(b, Pointer):
        offset, ambiguous = terms.select(condition, a.offset, b.offset), a.ambiguous or b.ambiguous
        return Pointer(a.buffer, a.element, offset, union(a.taints, b.taints), ambiguous or a.buffer is not b.buffer)
    if isinstance(a, Shape) and isinstance(b, Shape):
        return _shapes(condition, a, b)
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        shape = _shapes(condition, shape_of(a), shape_of(b))
        dense_if = [terms.select(condition, x, y) for x in a.buffer.dense_if for y in b.buffer.dense_if]
        buffer = Buffer(a.buffer.name, a.buffer.element, shape, dense_if=dense_if)
        return Tensor(a.name, Cell(shape), buffer, a.index_type, a.results)
    if isinstance(a, Sizes) and isinstance(b, Sizes):
        start, stop = terms.select(condition, a.start, b.start), terms.select(condition, a.stop, b.stop)
        return Sizes(_shapes(condition, a.shape, b.shape), start, stop, a.stride_unit, a.buffer)
    if isinstance(a, Object) and isinstance(b, Object):
        fields = {
            name: _cells(condition, a.fields.get(name), b.fields.get(name), depth) for name in {**a.fields, **b.fields}
        }
        return Object(a.type, a.name, a.unset_kind, fields, a.unset)
    if isinstance(a, Items) and isinstance(b, Items):
        cells = {key: _cells(condition, a.cells.get(key), b.cells.get(key), depth) for key in {**a.cells, **b.cells}}
        return Items(a.element, _cells(condition, a.length, b.length, depth), cells, a.make)
    if joined := a.joined(condition, b):
        return joined
    null = isinstance(a, Int) and not isinstance(b, Unknown)
    kept, other = (
        (b, a) if isinstance(a, Unknown) or null or (isinstance(a, Items) and isinstance(b, Pointer)) else (a, b)
    )
    if isinstance(kept, Pointer) and not isinstance(other, Int):
        return astray(kept)
    return guessed(kept) if isinstance(kept, Int) else kept
