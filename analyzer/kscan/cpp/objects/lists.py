"""Arrays, vectors, tuples, and the size lists of tensors."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument, Place
from kscan.cpp.machine.machine import Machine
from kscan.symbolic import induction, inputs, shapes, terms
from kscan.symbolic.integers import BOOL, INT64, UINT64
from kscan.symbolic.locations import Location
from kscan.symbolic.merge import guessed, merge
from kscan.symbolic.terms import MAX_RANK, Term
from kscan.symbolic.values import Cell, Int, Items, Object, Reference, Shape, Sizes, Unknown, Value

_DEEPEST_ELEMENT = 2


def length(m: Machine, value: Items | Sizes) -> Term:
    if isinstance(value, Sizes):
        return terms.sub(value.stop, value.start)
    return inputs.as_int(m, value.length.value or Unknown("")).term


def cell_at(items: Items, index: Term, declared: Location | None = None) -> Cell:
    position = index.constant
    cell = items.cells.get(position)
    if cell is None:
        stand_in = items.cells.get(None) if position is not None else next(iter(items.cells.values()), None)
        value = _at(stand_in, index) if stand_in else None
        numbers = [
            known.value for key, known in items.cells.items() if key is not None and isinstance(known.value, Int)
        ]
        if position is None and len(numbers) > 1 and list(items.cells) == list(range(len(numbers))):
            taints = tuple(taint for number in numbers for taint in number.taints)
            picked = Int(terms.pick(index, tuple(n.term for n in numbers)), numbers[0].type, taints)
            return Cell(picked, items.element, declared, among=items)
        if stand_in and position is not None:
            value = _one_of_all(stand_in.value, stand_in.position, index)
        elif isinstance(value, Int) and stand_in and stand_in.position is None:
            value = guessed(value)  # one element stands for the others
        cell = items.cells[position] = Cell(value or items.make(position), items.element, declared)
        cell.among = items if position is None else None
    if position is None and index.op == "below":
        cell.value, cell.position = _at(cell, index), index
    elif position is None and cell.position is not None:
        return Cell(_at(cell, index), items.element, declared, within=items)
    return cell


def _one_of_all(value: Value | None, number: Term | None, index: Term, depth: int = 0) -> Value | None:
    """A copy of the element that stands for all, so that what is learnt of this one is not taken to hold of others."""
    if isinstance(value, Int):
        if number is None:
            return guessed(value)
        term = terms.substitute(value.term, number, index)
        alike = term is value.term and term.op != "const"
        return Int(terms.up_to(term) if alike else term, value.type, value.taints, value.declared)
    if not isinstance(value, (Object, Items)) or depth > _DEEPEST_ELEMENT:
        return value
    copy = convert.copied(value)
    assert isinstance(copy, (Object, Items))
    for cell in (copy.fields if isinstance(copy, Object) else copy.cells).values():
        cell.value = _one_of_all(cell.value, number, index, depth + 1)
    return copy


def _at(cell: Cell, index: Term) -> Value | None:
    """After `for (i...) a[i] = f(i)`, `a[2]` is `f(2)`."""
    value = cell.value
    if cell.position is None or cell.position is index or not isinstance(value, Int):
        return value
    return Int(terms.at_position(value.term, cell.position, index), value.type, value.taints, value.declared)


def item(m: Machine, items: Items | Sizes, index: Term) -> Value:
    return shapes.size_at(m, items, index) if isinstance(items, Sizes) else cell_at(items, index).value or Unknown("")


def as_shape(m: Machine, value: Value) -> Shape | None:
    """The shape that a list of sizes describes."""
    if isinstance(value, Int):
        return Shape(terms.ONE, (value.term,))
    if not isinstance(value, (Items, Sizes)):
        return None
    if (
        isinstance(value, Sizes)
        and value.start is terms.ZERO
        and value.stop is value.shape.rank
        and not value.stride_unit
    ):
        return shapes.row_major(value.shape)
    rank = length(m, value)
    count = MAX_RANK if rank.constant is None else min(rank.constant, 2 * MAX_RANK)
    return Shape(rank, tuple(inputs.as_int(m, item(m, value, terms.const(axis))).term for axis in range(count)))


def as_items(m: Machine, sizes: Sizes) -> Items:
    return Items(
        INT64,
        Cell(Int(length(m, sizes), UINT64)),
        {axis: Cell(shapes.size_at(m, sizes, terms.const(axis))) for axis in range(MAX_RANK)},
        lambda _: Int(terms.ONE, INT64),
    )


def same_items(m: Machine, a: Items | Sizes, b: Items | Sizes) -> Term:
    x, y = as_shape(m, a), as_shape(m, b)
    return shapes.same_shape(x, y) if x and y else m.flag("")


def between(m: Machine, first: Argument, last: Argument | None) -> Sizes | None:
    """The integers of a whole list, or those from one of its iterators up to another."""
    value = first.value
    if isinstance(value, Sizes):
        stop = last.value.start if last and isinstance(last.value, Sizes) else value.stop
        return Sizes(value.shape, value.start, stop, value.stride_unit, value.buffer)
    items = value.within if isinstance(value, Reference) else value
    if not isinstance(items, Items) or not (shape := as_shape(m, items)):
        return None
    ends = _position(m, first.node, shape.rank), _position(m, last.node, shape.rank) if last else shape.rank
    if ends[0] is None or ends[1] is None:
        return Sizes(shapes.guessed(shape), terms.ZERO, shape.rank)
    return Sizes(shape, ends[0], ends[1])


def _position(m: Machine, iterator: ir.Node, count: Term) -> Term | None:
    """An iterator's value does not keep its position, so that is read from the way it is written."""
    if isinstance(iterator, ir.Binary) and iterator.op in ("+", "-"):
        start = _position(m, iterator.left, count)
        return start and terms.binary(iterator.op, start, inputs.as_int(m, m.evaluate(iterator.right)).term)
    if isinstance(iterator, ir.Call) and isinstance(iterator.callee, ir.Member):
        return count if m.tables.list_members.get(iterator.callee.name) == "end" else terms.ZERO
    return terms.ZERO if isinstance(m.evaluate(iterator), Items) else None


def partial_product(m: Machine, meaning: str, items: Items | Sizes, axis: Term) -> Value:
    """Of the sizes before an axis, or from it on."""
    shape = as_shape(m, items)
    assert shape is not None
    ends = (terms.ZERO, axis) if meaning == "product_before" else (axis, shape.rank)
    return Int(terms.extents(*ends, shape.dims), INT64)


def method(m: Machine, owner: Items | Sizes, name: str, arguments: list[Argument]) -> Place:
    count, meaning = length(m, owner), m.tables.list_members.get(name)
    numbers = [argument.value.term for argument in arguments if isinstance(argument.value, Int)]
    match meaning:
        case "rank":
            return Int(count, UINT64)
        case "is_empty":
            return Int(terms.equal(count, terms.ZERO), BOOL)
        case "item" | "back":
            index = terms.sub(count, terms.ONE) if meaning == "back" else numbers[0] if numbers else terms.ZERO
            return cell_at(owner, index) if isinstance(owner, Items) else item(m, owner, index)
        case "same_shape" if arguments and isinstance(other := arguments[0].value, (Items, Sizes)):
            return Int(same_items(m, owner, other), BOOL)
        case "flag":
            return Int(m.flag(name, owner), BOOL)
        case "numel":
            return partial_product(m, "product_from", owner, terms.ZERO)
        case "product_before" | "product_from" if numbers:
            return partial_product(m, meaning, owner, numbers[0])
    if isinstance(owner, Sizes):
        return _of_sizes(m, owner, meaning, numbers)
    if meaning == "contains" and numbers and count.constant:
        found = terms.FALSE
        for cell in owner.cells.values():
            found = terms.either(terms.equal(numbers[0], inputs.as_int(m, cell.value or Unknown("")).term), found)
        return Int(found, BOOL)
    if meaning in ("begin", "end"):
        return Reference(cell_at(owner, terms.below(count) if count.high > 1 else terms.ZERO), owner)
    if meaning == "append" and arguments:
        _append(m, owner, count, arguments)
    elif meaning == "resize" and numbers:
        m.write(owner.length, Int(numbers[0], UINT64))
    elif meaning == "rearrange":
        induction.forget(m, Cell(owner))
        induction.forget(m, owner.length)
    return owner


def _of_sizes(m: Machine, owner: Sizes, meaning: str | None, numbers: list[Term]) -> Value:
    if meaning == "end":
        return Sizes(owner.shape, owner.stop, owner.stop, owner.stride_unit, owner.buffer)
    if meaning in ("slice", "slice_between") and numbers:  # the second number is a length, or an end
        start = terms.add(owner.start, numbers[0])
        stop = terms.add(start if meaning == "slice" else owner.start, numbers[1]) if numbers[1:] else owner.stop
        return Sizes(owner.shape, start, stop, owner.stride_unit, owner.buffer)
    return as_items(m, owner) if meaning == "like" else owner


def _append(m: Machine, owner: Items, count: Term, arguments: list[Argument]) -> None:
    first = arguments[0]
    if arguments[1:]:  # those of a constructor
        value = m.construct(owner.element, arguments, first.node, None)
    else:
        value = convert.copied(convert.convert(m, first.value, owner.element, first.node))
    if m.loop_depth:
        m.write(owner.cells.setdefault(None, Cell(None)), value)
        m.write(owner.length, Int(terms.estimate(m.symbol("", "flag", 0, 64, 1), 0), UINT64))
        return
    if count.constant is None and owner.cells:
        for position, cell in owner.cells.items():
            if position is not None:
                m.write(cell, merge(terms.equal(count, terms.const(position)), value, cell.value))
    else:
        m.write(owner.cells.setdefault(count.constant, Cell(None, owner.element)), value)
    m.write(owner.length, Int(terms.add(count, terms.ONE), UINT64))
