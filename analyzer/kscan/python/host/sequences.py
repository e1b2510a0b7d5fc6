"""Tuples, lists and shapes: their items, lengths and joins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from kscan.python.machine import conventions, convert
from kscan.python.machine.machine import Machine
from kscan.python.machine.values import (
    NONE,
    Constant,
    Dims,
    Either,
    Free,
    Range,
    Row,
    Spread,
    Table,
    Tensor,
    exact,
    join,
)
from kscan.symbolic import shapes, terms
from kscan.symbolic.terms import MAX_RANK, SymbolKind, Term
from kscan.symbolic.values import Cell, Shape, Value

MOST_UNROLLED = 32


def dims_of(shape: Shape) -> Dims:
    return Dims(shape, terms.ZERO, shape.rank)


def _count(dims: Dims) -> Term:
    return terms.sub(dims.stop, dims.start)


def note_axis(m: Machine, shape: Shape, position: Term) -> Term:
    """The code asks for an axis, so the tensor has it."""
    needed = -position.low if position.high < 0 else position.high + 1
    m.ranks[shape.rank] = max(m.ranks[shape.rank], needed)
    return shapes.checked_axis(m, shape, position)


def stride(m: Machine, tensor: Tensor, axis: Term) -> Term:
    shape = convert.shape_of(m, tensor)
    position = note_axis(m, shape, axis)
    is_innermost = axis.constant == -1 and tensor.strides is None
    found = terms.ONE if is_innermost else shapes.extent(convert.strides_of(m, tensor), position)
    if found.mask:
        conventions.limit_innermost(m, convert.shape_of(m, tensor.base) if tensor.strides and tensor.base else shape)
    if (dense := convert.is_dense(m, tensor)) is not terms.TRUE:
        estimates = (tensor.base or tensor).estimates
        found = estimates.setdefault(found, terms.estimate(found, 0))
        m.seen.exact_if[found] = [dense]
    if found.mask:
        m.seen.strides[found] = shapes.extent(shape, position)
        m.strides[shape] |= {found: axis.high} if tensor.strides is None else {}
    return found


def member(owner: Free, key: object, name: str, kind: SymbolKind | None = None) -> Value:
    cell = owner.members.setdefault(key, Cell(None))
    cell.value = cell.value or Free(name, kind or owner.kind, True, derived_from=owner.derived_from)
    return cell.value


def listed(m: Machine, value: Value) -> tuple[Value, ...] | None:
    """The items, where their number is known."""
    match value := convert.present(m, value):
        case Row():
            return value.items
        case Dims() if (count := _count(value).constant) is not None:
            return tuple(item(m, value, terms.const(position)) for position in range(count))
        case Table(rest=None):
            return tuple(map(Constant, value.entries))
        case Range() if all(part.term.op == "const" for part in (value.start, value.stop, value.step)):
            numbers = range(value.start.term.low, value.stop.term.low, value.step.term.low or 1)
            return None if numbers[MOST_UNROLLED:] else tuple(map(exact, numbers))
    return None


def unpacked(m: Machine, value: Value, count: int) -> tuple[Value, ...]:
    """The code takes it to have this many items."""
    value = convert.present(m, value)
    if isinstance(value, Either):
        sides = zip(unpacked(m, value.then, count), unpacked(m, value.otherwise, count), strict=True)
        return tuple(join(value.condition, a, b) for a, b in sides)
    if isinstance(value, Dims) and value.owner is not None:
        shape = convert.shape_of(m, value.owner, count)
        value = value if value.of_strides else dims_of(shape)
    elif isinstance(value, Dims):
        m.assume(terms.equal(_count(value), terms.const(count)), "implied")
    return tuple(item(m, value, terms.const(position)) for position in range(count))


def length(m: Machine, value: Value) -> Term:
    value = convert.present(m, value)
    if isinstance(value, Dims):
        return _count(value)
    if (items := listed(m, value)) is not None:
        return terms.const(len(items))
    if isinstance(value, Free) and value.is_list:
        return convert.number(m, member(value, len, f"len({value.name})", "setting")).term
    if isinstance(value, Either):
        return terms.select(value.condition, length(m, value.then), length(m, value.otherwise))
    return shapes.extent(convert.shape_of(m, convert.tensor(m, value)), terms.ZERO)


def item(m: Machine, value: Value, position: Term) -> Value:
    match value:
        case Dims(of_strides=True, owner=Tensor() as owner):
            return exact(stride(m, owner, position))
        case Dims():
            axis = terms.add(value.stop if position.high < 0 else value.start, position)
            if value.owner is not None:
                note_axis(m, value.shape, position)
                if position.constant == -1:
                    conventions.limit_innermost(m, convert.shape_of(m, value.owner))
            return exact(shapes.extent(value.shape, axis))
        case Row(items=items) if position.op == "const":
            return items[position.low] if -len(items) <= position.low < len(items) else Free()
        case Row(items=[*others, last]):
            for at, other in enumerate(others):
                last = join(terms.equal(position, terms.const(at)), other, last)
            return last
        case Free():
            return member(value, position, f"{value.name}[{'i' if position.mask else position.low}]")
    return Free()


def sliced(m: Machine, value: Value, start: Term | None, stop: Term | None, step: Term | None) -> Value:
    items, ends = listed(m, value), (start, stop, step)
    if items is not None and all(end is None or end.op == "const" for end in ends) and step is not terms.ZERO:
        begin, end, stride = (part.low if part else None for part in ends)
        return Row(items[begin:end:stride])
    if not isinstance(value, Dims) or step is not None:
        return Free()
    first, last = (end and terms.add(value.stop if end.high < 0 else value.start, end) for end in (start, stop))
    if stop is not None and stop.low > 0:
        m.assume(terms.at_most(stop, _count(value)), "implied")
    return Dims(value.shape, first or value.start, last or value.stop)


def as_whole_shape(m: Machine, value: Value) -> Shape | None:
    """Of a stretch of sizes, or of an argument that is one."""
    if isinstance(value, Free) and value.kind == "scalar" and value.number is None and value.tensor is None:
        cell = value.members.setdefault(Shape, Cell(None))
        cell.value = cell.value or convert.shape_of(m, Tensor(value.name, Cell(None), Cell(None), value.kind))
        assert isinstance(cell.value, Shape)
        return cell.value
    return _whole(value) if isinstance(value, Dims) else None


def product(m: Machine, value: Value) -> Term:
    shape = as_whole_shape(m, value) or as_shape(m, [value])
    return shape.numel if shape else convert.number(m, Free()).term


def _whole(dims: Dims) -> Shape:
    if dims.start is terms.ZERO and dims.stop is dims.shape.rank:
        return dims.shape
    rest = (shapes.extent(dims.shape, terms.add(dims.start, terms.const(at))) for at in range(len(dims.shape.dims)))
    count = _count(dims)
    return Shape(count, tuple(rest)[: max(count.high, 0)], terms.extents(dims.start, dims.stop, dims.shape.dims))


def _concatenated(a: Shape, b: Shape) -> Shape:
    rank = terms.add(a.rank, b.rank)
    positions = map(terms.const, range(min(rank.high, MAX_RANK + 1)))
    dims = tuple(
        terms.select(terms.less(at, a.rank), shapes.extent(a, at), shapes.extent(b, terms.sub(at, a.rank)))
        for at in positions
    )
    return Shape(rank, dims, None if rank.op == "const" else terms.mul(a.numel, b.numel))


def as_shape(m: Machine, values: Sequence[Value]) -> Shape | None:
    """Of `f(a, b)`, `f((a, b))` or `f(*x.shape[:-1], b)`. None where the rank is not known."""
    parts = []
    for value in values:
        value = convert.present(m, value.values if isinstance(value, Spread) else value)
        if isinstance(value, Dims):
            parts.append(_whole(value))
        elif isinstance(value, Row) and (inner := as_shape(m, [*value.items, exact(1)][: len(value.items) or 1])):
            parts.append(inner)
        elif isinstance(value, Either) and isinstance(value.then, Row | Dims):
            then, otherwise = (convert.new_tensor(as_shape(m, [side])) for side in (value.then, value.otherwise))
            parts.append(convert.shape_of(m, convert.tensor(m, Either(value.condition, then, otherwise))))
        elif value is NONE or (isinstance(value, Free) and m.models.is_a("shape_names", value.name)):
            if (whole := as_whole_shape(m, value)) is None:
                return None
            parts.append(whole)
        else:
            parts.append(Shape(terms.ONE, (convert.number(m, value).term,)))
    return reduce(_concatenated, parts) if parts else None


def built(m: Machine, values: Sequence[Value]) -> Value:
    """A tuple, some of whose parts may be spread."""
    spreads = [value.values for value in values if isinstance(value, Spread)]
    if not spreads:
        return Row(tuple(values))
    shape = as_shape(m, values) if all(isinstance(spread, Dims) for spread in spreads) else None
    return dims_of(shape) if shape else Free()


def spread(m: Machine, value: Value) -> tuple[Value, ...]:
    items = listed(m, value)
    return (Spread(convert.present(m, value)),) if items is None else items


def fitted(m: Machine, values: Sequence[Value], count: int) -> list[Value]:
    """With each spread given an equal share of the places that the other values leave."""
    spreads = sum(isinstance(value, Spread) for value in values)
    share = max(count - len(values) + spreads, 0) // max(spreads, 1)
    return [inner for v in values for inner in (unpacked(m, v.values, share) if isinstance(v, Spread) else (v,))]
