"""Build objects from constructor arguments and braced lists."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, cpp_types, fresh
from kscan.cpp.machine.cpp_types import ArrayType, LibraryType, RecordType
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access, lists
from kscan.cpp.resolve import records
from kscan.symbolic import terms, types
from kscan.symbolic.integers import INT32, IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.types import PointerType, RealType, Type
from kscan.symbolic.values import Int, Items, Object, Real, Sizes, Value


def from_braces(m: Machine, type_: Type, node: ir.Braces, target: Location | None) -> Value:
    return construct(m, type_, access.arguments(m, node.items), node, target)


def _name(target: Location | None) -> str:
    return target.node.name if target and isinstance(target.node, ir.Variable) else ""


def construct(m: Machine, type_: Type, arguments: list[Argument], node: ir.Node, target: Location | None) -> Value:
    values = [argument.value for argument in arguments]
    if isinstance(type_, RecordType):
        return _record(m, type_, arguments, node, _name(target))
    if isinstance(type_, ArrayType):
        converted = [convert.convert(m, argument.value, type_.element, argument.node, target) for argument in arguments]
        return convert.list_of(m, converted, type_.element)
    if isinstance(type_, LibraryType):
        if type_.kind == "dim3" and not (values and isinstance(values[0], Object)):
            made = convert.make_dim3(m, values, m.site(node))
            for cell, argument in zip(made.fields.values(), arguments, strict=False):
                cell.declared = argument.cell.declared if argument.cell else None
            return made
        if type_.kind in ("list", "sizes", "tensors", "tuple"):
            element = fresh.element_type(type_)
            of_lists = isinstance(node, ir.Braces) and isinstance(element, LibraryType) and element.kind == "list"
            if values and isinstance(values[0], (Items, Sizes)) and type_.kind != "tuple" and not of_lists:
                return lists.as_items(m, values[0]) if isinstance(values[0], Sizes) else convert.copied(values[0])
            if type_.kind != "tuple" and values and isinstance(values[0], Int) and not isinstance(element, IntType):
                return fresh.items(m, element, _name(target), "opaque", values[0].term)
            return convert.list_of(m, values, fresh.element_type(type_) if type_.kind != "tuple" else types.AUTO)
        if values:
            return convert.convert(m, values[0], type_, arguments[0].node, target)
    if isinstance(type_, (IntType, RealType, PointerType)) or (len(values) == 1 and isinstance(values[0], (Int, Real))):
        value, source = (values[0], arguments[0].node) if values else (Int(terms.ZERO, INT32), node)
        return convert.convert(m, value, type_, source, target)
    if not values or isinstance(type_, LibraryType):
        return fresh.value(m, type_, _name(target), "opaque")
    if type_ is types.AUTO:
        return values[0] if len(values) == 1 else convert.list_of(m, values)
    if type_ in cpp_types.INT_VECTORS and len(values) > 1:
        return convert.make_vector(m, arguments)
    name = type_.name.partition("<")[0].rpartition("::")[2] if isinstance(type_, types.UnknownType) else _name(target)
    return m.call_unfollowed(name, arguments, node)


def base_initializer(m: Machine, target: ir.Node, args: ir.Braces) -> bool:
    """Run `Base(a, b)` in a constructor's list of initializers, if that is what this is."""
    this = m.activation.routine.this if m.activation else None
    if not isinstance(target, ir.Member) or not isinstance(this, Object) or not isinstance(this.type, RecordType):
        return False
    named = m.lookup(ir.Name(target.lo, target.hi, (target.name,), (None,))) if this.type.bases else None
    for base in this.type.bases if isinstance(named, RecordType) else ():
        if isinstance(named, RecordType) and base.node is named.node and base.node.name in base.node.by_name:
            constructors = records.methods(base, base.node.by_name[base.node.name], (), this)
            m.call(constructors, access.arguments(m, args.items), args)
            return True
    return False


def _record(m: Machine, type_: RecordType, arguments: list[Argument], node: ir.Node, name: str) -> Value:
    if len(arguments) == 1 and isinstance(original := arguments[0].value, Object) and original.type is type_:
        return convert.copied(original)
    made = Object(type_, name)
    constructors = type_.node.by_name.get(type_.node.name, [])
    if any(
        isinstance(member, ir.Function) and (member.lower_body or (member.parameters and arguments))
        for member in constructors
    ):
        m.call(records.methods(type_, constructors, (), made), arguments, node)
        return made
    fields = [member for member in type_.node.members if isinstance(member, ir.Variable) and not member.static]
    if isinstance(node, ir.Braces) and node.designators:
        by_name = {member.name: member for member in fields}
        pairs = [
            (by_name[key], value) for key, value in zip(node.designators, arguments, strict=False) if key in by_name
        ]
    else:
        pairs = list(zip(fields, arguments, strict=False))
    for member, argument in pairs:
        access.store(m, records.field(m, made, type_, member), argument.value, node, argument.node)
    return made
