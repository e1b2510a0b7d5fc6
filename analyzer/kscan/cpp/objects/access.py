"""Places: members, elements and what pointers point at. Reading and writing them."""

from __future__ import annotations

from collections.abc import Sequence

from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, cpp_types, fresh
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Argument, Memory, Place, Routine, Routines
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import lists, tensors
from kscan.cpp.resolve import constants, records, templates
from kscan.symbolic import arithmetic, hazards, induction, inputs, shapes, terms, types
from kscan.symbolic.grids import AXES
from kscan.symbolic.integers import BOOL, INT32, UINT32, IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.merge import guessed
from kscan.symbolic.observations import Sighting, Use
from kscan.symbolic.terms import Symbol, SymbolKind, Term
from kscan.symbolic.types import Type
from kscan.symbolic.values import (
    Buffer,
    Cell,
    Int,
    Items,
    Object,
    Pack,
    Pointer,
    Real,
    Reference,
    Shape,
    Sizes,
    Tensor,
    Unknown,
    Value,
    shape_of,
)

_AN_ARRAY = Buffer("", local=True)


def read(m: Machine, place: Place | None) -> Value:
    if isinstance(place, Cell):
        return place.value or Unknown("")
    if not isinstance(place, Memory):
        return place or Unknown("")
    pointer, buffer = place.pointer, place.pointer.buffer
    if m.launch is not None:
        hazards.access(m, pointer, place.node)
    if buffer.last_stored is not None and isinstance(pointer.element, IntType):
        return guessed(buffer.last_stored)  # what some other thread has put there
    if buffer.local or isinstance(pointer.element, types.RealType):
        return fresh.value(m, pointer.element, buffer.name, "opaque")
    if pointer.offset not in buffer.loads:
        buffer.loads[pointer.offset] = fresh.value(m, pointer.element, f"{buffer.name}[i]", "loaded")
    return buffer.loads[pointer.offset]


def within_bounds(m: Machine, name: str, value: Value) -> None:
    """A variable's name can say how large it gets."""
    if isinstance(value, Int) and value.term.mask and not value.term.varying:
        limits = m.models.limits(name)
        if limits.stated is not None:
            m.assume(terms.at_most(value.term, terms.const(limits.stated)))
        if limits.usual is not None and not _grows_with_a_tensor(m, value.term):
            m.assume(terms.at_most(value.term, terms.const(limits.usual)), "usual")
        if limits.least is not None and value.term.op in ("symbol", "pick"):
            m.assume(terms.at_most(terms.const(limits.least), value.term), "usual")


def _grows_with_a_tensor(m: Machine, term: Term) -> bool:
    """`numel / size` does, whatever it is called, and so does the first extent of a tensor."""
    place = m.seen.shapes.get(term) if isinstance(term, Symbol) else None
    if place is not None:
        return place[2] == 0
    return term.op == "/" and term.args[0].op == "extents" and term.args[0].args[0] is terms.ZERO


def store(m: Machine, place: Place | None, value: Value, target: ir.Node, source: ir.Node) -> Value:
    if isinstance(place, Cell):
        value = convert.copied(convert.convert(m, value, place.type, source, place.declared))
        m.stores += [(place, target)] if m.loop_depth else []
        if place.among is not None:
            _store_somewhere(m, place, place.among, value)
        else:
            m.write(place, value)
        for cell in place.within.cells.values() if place.within else ():
            m.write(cell, fresh.value(m, place.type, "", "opaque"))  # any of them may have changed
        if isinstance(target, (ir.Name, ir.Member)):
            m.name_size(target.name if isinstance(target, ir.Member) else target.parts[-1], value)
        if isinstance(target, ir.Member):
            within_bounds(m, target.name, value)
            if target.name in AXES and place.type is types.AUTO:
                place.declared = m.site(source)  # for a note on a launch
    elif isinstance(place, Memory):
        pointer = place.pointer
        pointer.buffer.written = True
        if m.launch is not None:
            hazards.access(m, pointer, place.node)
        value = convert.convert(
            m, value, pointer.element, source, Location(m.scope.unit, target, m.scope.function, "field")
        )
        if not pointer.buffer.local:
            hazards.escape(m, value, "stored", target, pointer.buffer.name)
        elif isinstance(value, Int) and m.launch is not None:
            pointer.buffer.last_stored = value
    elif isinstance(place, Items):  # `std::tie`
        for position, cell in place.cells.items():
            like = value.like if isinstance(value, Unknown) else None
            part = (
                lists.item(m, value, terms.const(position or 0)) if isinstance(value, Items) else Unknown("", like=like)
            )
            store(m, cell, part, target, source)
    elif isinstance(place, Object) and isinstance(value, Object):  # through a pointer
        for name, cell in value.fields.items():
            m.write(place.fields.setdefault(name, Cell(None, cell.type, cell.declared)), cell.value)
    elif isinstance(value, Pointer):
        hazards.access(m, value, target)
    kept = m.launch is not None and not isinstance(target, ir.Name) and not m.quiet
    if kept and isinstance(value, Real) and value.rounded_from is not None and value.type == value.exact_in:
        m.seen.roundings.append(Sighting(value.rounded_from, m.site(target), m.path, m.activation, value.type))
    return value


def _store_somewhere(m: Machine, cell: Cell, items: Items, value: Value) -> None:
    """At a position that is not known. Unless a loop fills the array, any other element may be read next."""
    m.write(cell, guessed(value) if isinstance(value, Int) and cell.position is None else value)
    for other in items.cells.values():
        if other is not cell and isinstance(other.value, Int):
            induction.forget(m, other)


def member(m: Machine, owner: Value, node: ir.Member) -> Place:
    name = node.name
    if isinstance(owner, Reference):
        owner = read(m, owner.cell)
    if isinstance(owner, Pointer):
        owner = read(m, Memory(owner, node))
    elif isinstance(owner, Items) and isinstance(owner.element, RecordType):  # an array, through `->`
        owner = lists.item(m, owner, terms.ZERO)
    if isinstance(owner, Object):
        if name in owner.fields:
            return owner.fields[name]
        if isinstance(owner.type, RecordType):
            found = records.member_of_type(m, owner.type, name, templates.template_arguments(m, node.arguments), owner)
            if found is not None and not isinstance(found, Type):
                return found
        if name in AXES and owner.type == cpp_types.DIM3:
            owner.unset.setdefault(name, inputs.integer(m, f"{owner.name}.{name}", UINT32, owner.unset_kind))
        value = owner.unset.setdefault(name, Unknown(f"{owner.name}.{name}".lstrip("."), owner.is_input))
        return owner.fields.setdefault(name, Cell(value))
    if isinstance(owner, Tensor):
        return tensors.member(m, owner, name, [], node)
    if isinstance(owner, Items) and name in ("first", "second"):
        return lists.cell_at(owner, terms.const(name == "second"))
    if isinstance(owner, Unknown):
        return _unknown_member(m, owner, name)
    return Unknown(name)


def _unknown_member(m: Machine, owner: Unknown, name: str) -> Place:
    if name not in owner.members:
        value: Value = Unknown(f"{owner.name}.{name}", owner.is_input, owner.derived_from)
        if lane := cpp_types.INT_VECTORS.get(owner.type):
            value = inputs.integer(m, f"{owner.name}.{name}", lane, "scalar" if owner.is_input else "opaque")
        owner.members[name] = Cell(constants.device_property(m, name) or value)
    return owner.members[name]


def element(m: Machine, base: Place | None, index: Value, node: ir.Node) -> Place:
    value = read(m, base)
    if isinstance(value, Reference):
        return value.cell
    if isinstance(value, Object) and isinstance(value.type, RecordType):
        owner, operators = records.members_named(value.type, "operator[]")
        if operators:
            unused = [taint for taint in getattr(index, "taints", ()) if not taint.hazard.uses]
            place = _subscript(m, records.methods(owner, operators, (), value), [Argument(node, index)], node)
            if m.launch is not None and isinstance(place, Unknown):  # an iterator, whose own indexing was not followed
                unseen = [taint for taint in unused if not taint.hazard.uses]
                hazards.record(m, unseen, Use("address", m.site(node), m.path, m.launch))
            return place
    if isinstance(value, Object) and isinstance(index, Int) and index.taints and m.launch is not None:
        hazards.access(m, arithmetic.advance(m.array_behind(value), index), node)
    if isinstance(value, (Object, Real)):
        return value
    number = convert.to_offset(m, index)
    if isinstance(value, Pointer):
        return Memory(arithmetic.advance(value, number), node)
    if isinstance(value, Items):
        if m.launch is not None and number.taints:
            use = Use("address", m.site(node), m.path, m.launch, buffer=_AN_ARRAY, within_buffer=True)
            hazards.record(m, [taint for taint in number.taints if taint.hazard.minor or taint.covered], use)
        return lists.cell_at(value, number.term, base.declared if isinstance(base, Cell) else None)
    if isinstance(value, Sizes):
        found = shapes.size_at(m, value, number.term)
        if not number.term.varying and number.term.low > 0 and m.launch is None:
            m.assume(terms.less(number.term, lists.length(m, value)), "implied")
        return found
    if isinstance(value, Tensor):
        return _tensor_element(m, value, number, node)
    if m.launch is None and isinstance(value, Unknown):
        key = number.term.constant
        name = f"{value.name}[{'i' if key is None else key}]"
        is_shape = m.models.is_a("shape_accessors", value.name.rpartition(".")[2].removesuffix("()"))
        return value.members.setdefault(
            key, Cell(Unknown(name, value.is_input, value.derived_from, value.like, sized=is_shape))
        )
    # Whatever it is, device code indexes it.
    pointer = convert.convert(m, value, types.PointerType(types.AUTO), node)
    if not isinstance(pointer, Pointer):
        return Unknown("")
    pointer.buffer.name = pointer.buffer.name or dump.text(node).partition("[")[0].lstrip("*")
    return Memory(arithmetic.advance(pointer, number), node)


def _tensor_element(m: Machine, tensor: Tensor, index: Int, node: ir.Node) -> Place:
    shape = shape_of(tensor)
    if m.launch is not None:
        hazards.record(
            m,
            index.taints,
            Use("address", m.site(node), m.path, m.launch, tensor.name, tensor.buffer, within_buffer=True),
        )
    if tensor.index_type is not None and (shape.rank.high <= 1 or not shape.dims):
        element_type = tensor.buffer.element
        return Memory(
            Pointer(tensor.buffer, element_type, terms.mul(index.term, terms.const(element_type.byte_size()))), node
        )
    inner = Shape(terms.sub(shape.rank, terms.ONE), shape.dims[1:])
    buffer = tensor.buffer if tensor.index_type else Buffer(tensor.name, tensor.buffer.element, inner)
    return Tensor(tensor.name, Cell(inner), buffer, tensor.index_type)


def dereference(m: Machine, place: Place | None, node: ir.Node) -> Place:
    value = read(m, place)
    if isinstance(value, Tensor) or (isinstance(value, (Unknown, Int)) and m.launch is None):
        return place if isinstance(place, Cell) and isinstance(value, Tensor) else value
    if isinstance(value, Object) and isinstance(value.type, RecordType) and m.launch and dump.text(node) != "*this":
        owner, operators = records.members_named(value.type, "operator*")
        if unary := [item for item in operators if isinstance(item, ir.Function) and not item.parameters]:
            return m.call(records.methods(owner, [*unary], (), value), [], node)
    return element(m, value, Int(terms.ZERO, INT32), node)


def address(m: Machine, place: Place | None) -> Value:
    if isinstance(place, Memory):
        return place.pointer
    value = read(m, place)
    if isinstance(place, Cell) and isinstance(value, Object) and value.type == cpp_types.DIM3:
        return Reference(place)
    if isinstance(place, Cell) and isinstance(value, (Int, Real, Pointer, Unknown)):
        return value if isinstance(value, Unknown) and value.is_used else Reference(place)
    return value


def clobber(m: Machine, argument: Argument, kind: SymbolKind = "opaque") -> None:
    """A function that is not followed may write through the pointer it gets."""
    if isinstance(argument.value, Reference):
        cell = argument.value.cell
        if isinstance(cell.type, (IntType, types.PointerType)) and cell.type is not BOOL:
            m.write(cell, fresh.value(m, cell.type, dump.text(argument.node).lstrip("&"), kind))


def arguments(m: Machine, nodes: Sequence[ir.Node]) -> list[Argument]:
    found = []
    for node in nodes:
        place = m.locate(node)
        value = read(m, place)
        if isinstance(value, Pack):
            found += [Argument(node, inner) for inner in value.values]
        else:
            found.append(Argument(node, value, place if isinstance(place, Cell) else None))
    return found


def _subscript(m: Machine, callee: Routines, args: list[Argument], node: ir.Node) -> Place:
    """A call that may be assigned to, as `T& operator[](int i) { return items[i]; }` can."""
    routine = callee.options[0]
    body = routine.function.body if isinstance(routine, Routine) else None
    last = body.statements[0] if body and len(body.statements) == 1 else None
    if not isinstance(routine, Routine) or not isinstance(last, ir.Jump) or not isinstance(last.value, ir.Index):
        return m.call(callee, args, node)
    parameters, index = routine.function.parameters, last.value.index
    if len(parameters) != 1 or not isinstance(index, ir.Name) or index.parts != (parameters[0].name,):
        return m.call(callee, args, node)
    with m.within(routine.scope):
        items = m.locate(last.value.base) if isinstance(last.value.base, ir.Name) else None
    if isinstance(items, Cell) and isinstance(items.value, Items):
        return element(m, items, args[0].value, node)
    return m.call(callee, args, node)
