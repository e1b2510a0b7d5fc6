"""Copies of memory, by which sizes travel into `__constant__` variables, device structs and arrays."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access, lists
from kscan.symbolic import hazards, induction, terms
from kscan.symbolic.values import Cell, Int, Items, Object, Pointer, Reference, Sizes, Unknown, Value


def copy(m: Machine, meaning: str, args: list[Argument], node: ir.Call) -> None:
    """How much is copied, and what else writes there, is not followed. So what arrives is a guess."""
    name = node.callee.parts[-1] if isinstance(node.callee, ir.Name) else ""
    if meaning == "copy_range":
        m.call_unfollowed(name, args, node)
        if len(args) == 3 and (sizes := lists.between(m, args[0], args[1])):
            _write(m, args[2], sizes, args[0].node)
        return
    target, source = args[:2]
    value = source.value
    if isinstance(value, Reference):
        value = value.within or access.read(m, value.cell)
    if meaning == "host_copy":
        m.call_unfollowed(name, [target, Argument(source.node, value), *args[2:]], node)
    else:
        hazards.escape(m, value, "argument", source.node, name)
        for argument in (target, *args[2:]):
            hazards.escape(m, argument.value, "length", argument.node, "")
        access.clobber(m, target, "external")  # a count that is copied back from the device
    induction.forget(m, Cell(target.value))
    if meaning == "copy_to_symbol" and target.cell is not None and not isinstance(target.value, (Reference, Items)):
        target = Argument(target.node, Reference(target.cell))
    if isinstance(source.value, (Reference, Object, Items, Sizes)):
        _write(m, target, value, source.node)


def _write(m: Machine, target: Argument, value: Value, source: ir.Node) -> None:
    arrived = Cell(lists.as_items(m, value) if isinstance(value, Sizes) else convert.copied(value))
    induction.forget(m, arrived)
    place, value = target.value, access.read(m, arrived)
    if isinstance(place, Reference) and place.within:
        place = place.within
    if isinstance(place, Pointer):
        _upload(place, value)
    elif isinstance(place, Items) and isinstance(value, Items):
        for position, cell in value.cells.items():
            if position is not None and cell.value is not None:
                access.store(m, lists.cell_at(place, terms.const(position)), cell.value, target.node, source)
    elif isinstance(place, Object) and isinstance(value, Object):
        access.store(m, place, value, target.node, source)
        place.unset_kind, place.unset = value.unset_kind, value.unset  # the fields that are yet to be read
    elif isinstance(place, Reference) and _keeps_its_meaning(value, access.read(m, place.cell)):
        access.store(m, place.cell, value, target.node, source)


def _keeps_its_meaning(value: Value, replaced: Value) -> bool:
    """Not if its bytes are read as another type."""
    if isinstance(value, Int) and isinstance(replaced, Int):
        return value.type.bits == replaced.type.bits
    return isinstance(replaced, (Unknown, type(value)))


def _upload(pointer: Pointer, value: Value) -> None:
    cells = value.cells if isinstance(value, Items) else {0: Cell(value)}
    for position, cell in cells.items():
        if position is not None and isinstance(cell.value, (Int, Object)):
            step = terms.const(position * cell.value.type.byte_size())
            pointer.buffer.loads[terms.add(pointer.offset, step)] = cell.value
