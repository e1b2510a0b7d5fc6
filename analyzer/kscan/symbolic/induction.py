"""Variables that a loop changes.

A body is evaluated once, for an iteration number that stands for all iterations. A variable that
grows by the same step each time is its first value plus that number of steps, which covers
counters, running offsets and advancing pointers alike. Any other variable is forgotten: the search
keeps its first value, so that no witness rests on an iteration that may not happen, and a proof
knows only its type.
"""

from __future__ import annotations

from kscan.symbolic import arithmetic, inputs, shapes, terms
from kscan.symbolic.merge import guessed, union
from kscan.symbolic.observations import Taint
from kscan.symbolic.state import State
from kscan.symbolic.terms import Term
from kscan.symbolic.values import Cell, Int, Items, Object, Pointer, Tensor, Value, shape_of

_LIKELY_TRIPS = terms.const(2)
_DEEPEST_MEMBER = 3


def unknown_trips() -> Term:
    return terms.estimate(_LIKELY_TRIPS, 0)


def trips(start: Term, stop: Term, step: Term, inclusive: bool = False) -> Term:
    """Of a counter that rises."""
    return terms.ceil_div(terms.add(terms.sub(stop, start), terms.const(inclusive)), step)


def advanced(first: Value, step: Int, count: Term, taints: tuple[Taint, ...] = ()) -> Value:
    distance = Int(terms.mul(count, step.term), step.type, union(step.taints, taints))
    if isinstance(first, Pointer):
        return arithmetic.advance(first, distance)
    assert isinstance(first, Int)
    return Int(terms.add(first.term, distance.term), first.type, union(first.taints, distance.taints), first.declared)


def product_of_extents(first: Term, before: Term, after: Term, ranges: dict[Term, tuple[Term, Term]]) -> Term | None:
    """The value after all trips, if one trip multiplies it by the extent that a counter picks, or may do so."""
    product = after
    if after.op == "select" and before in after.args[1:]:
        product = after.args[2 if after.args[1] is before else 1]
    for size in product.args if product.op == "*" else ():
        if size.op == "pick" and size.args[0] in ranges and terms.mul(before, size) is product:
            whole = terms.mul(first, terms.extents(*ranges[size.args[0]], size.args[1:]))
            return whole if product is after else terms.binary("min", terms.estimate(after, 1), whole)
        copied = size.args[0] if size.op == "estimate" else size
        if copied.op == "pick" and copied.args[0].op == "below" and terms.mul(before, size) is after:
            # An earlier loop has put the extents in a list.
            return terms.estimate(terms.mul(first, terms.extents(terms.ZERO, copied.args[0].args[0], copied.args[1:])))
    return None


def product_of_sizes(m: State, first: Term, before: Term, after: Term) -> Term | None:
    """If a trip multiplies it by an element of a list that the input gives, or that is named so, that is a shape."""
    size = after.args[after.args[0] is before] if after.op == "*" and before in after.args else None
    symbols = m.seen.symbols_in(size.mask) if size else []
    lists = [(s.name.partition("[")[0], s.kind) for s in symbols if "[" in s.name]
    listed = [name for name, kind in lists if kind in terms.GROWING or m.models.is_a("shape_accessors", name)]
    if not listed or first.op != "const":
        return None
    count = m.symbol(f"the product of {listed[0]}", "total", 1, terms.HUGE, 1)
    m.seen.external |= count.mask
    return terms.mul(first, count)


def forget_shape(m: State, cell: Cell) -> None:
    """The cell is given another tensor on each trip."""
    if isinstance(old := cell.value, Tensor) and old.index_type is None:
        m.write(cell, inputs.tensor(old.name, shapes.guessed(shape_of(old)), old.buffer.element))


def forget(m: State, cell: Cell, depth: int = 0) -> None:
    """The cell, or what it holds, changes in a way that is not modelled."""
    value = cell.value
    if isinstance(value, Int):
        m.write(cell, guessed(value))
    elif isinstance(value, (Object, Items)) and depth < _DEEPEST_MEMBER:
        for inner in (value.fields if isinstance(value, Object) else value.cells).values():
            forget(m, inner, depth + 1)
