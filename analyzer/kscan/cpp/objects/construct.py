"""Build objects from constructor arguments and braced lists."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, cpp_types, fresh
from kscan.cpp.machine.cpp_types import ArrayType, LibraryType, RecordType
from kscan.cpp.machine.cpp_values import Argument
from kscan.cpp.machine.machine import Machine
from kscan.cpp.objects import access, lists
from kscan.cpp.resolve import records
from kscan.symbolic import hazards, inputs, terms, types
from kscan.symbolic.integers import INT32, IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.types import PointerType, RealType, Type
from kscan.symbolic.values import Int, Items, Object, Real, Reference, Sizes, Value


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
            return _tuple(m, type_, arguments) if type_.kind == "tuple" else _list(m, type_, arguments, node, target)
        if values:
            return convert.convert(m, values[0], type_, arguments[0].node, target)
    if values and cpp_types.holds_device_memory(m.models, type_):
        hazards.escape(m, values[0], "length", arguments[0].node, _name(target))
        inputs.take_as_size(m, values[0].term if isinstance(values[0], Int) else terms.ZERO)
        if len(values) == 1:
            return fresh.value(m, type_, _name(target), "opaque")
    if isinstance(type_, (IntType, RealType, PointerType)) or (len(values) == 1 and isinstance(values[0], (Int, Real))):
        value, source = (values[0], arguments[0].node) if values else (Int(terms.ZERO, INT32), node)
        return convert.convert(m, value, type_, source, target)
    if not values or isinstance(type_, LibraryType):
        return fresh.value(m, type_, _name(target), "opaque")
    if type_ is types.AUTO:
        return values[0] if len(values) == 1 else convert.list_of(m, values)
    if type_ in cpp_types.INT_VECTORS and len(values) > 1:
        return convert.make_vector(m, arguments, cpp_types.INT_VECTORS[type_])
    name = type_.name.partition("<")[0].rpartition("::")[2] if isinstance(type_, types.UnknownType) else _name(target)
    return m.call_unfollowed(name, arguments, node)


def _tuple(m: Machine, type_: LibraryType, arguments: list[Argument]) -> Value:
    declared = [item if isinstance(item, Type) else types.AUTO for item in type_.arguments]
    if len(declared) != len(arguments):
        declared = [types.AUTO] * len(arguments)
    return convert.list_of(
        m, [convert.convert(m, a.value, t, a.node) for a, t in zip(arguments, declared, strict=True)]
    )


def _list(m: Machine, type_: LibraryType, arguments: list[Argument], node: ir.Node, target: Location | None) -> Value:
    element, first = fresh.element_type(type_), arguments[0].value if arguments else None
    braced = isinstance(node, ir.Braces) and not node.parenthesized
    if isinstance(first, (Items, Sizes, Reference)) and (not braced or len(arguments) == 1):
        if isinstance(element, IntType):
            return _copy_of_integers(m, element, arguments) or fresh.value(m, type_, _name(target), "opaque")
        if isinstance(first, (Items, Sizes)) and not (
            braced and (isinstance(element, RecordType) or getattr(element, "kind", "") == "list")
        ):
            return lists.as_items(m, first) if isinstance(first, Sizes) else convert.copied(first)
    if isinstance(first, Int) and not braced and (type_.kind == "list" or len(arguments) == 2):
        made = fresh.items(m, element, _name(target), "opaque", first.term)  # `(count)` or `(count, filler)`
        if arguments[1:]:
            filler = convert.convert(m, arguments[1].value, element, arguments[1].node)
            made.make = lambda _: convert.copied(filler)
        return made
    if not arguments and type_.arguments[1:]:  # an array, whose type gives its length
        return fresh.value(m, type_, _name(target), "opaque")
    return convert.list_of(m, [convert.convert(m, a.value, element, a.node) for a in arguments], element)


def _copy_of_integers(m: Machine, element: IntType, arguments: list[Argument]) -> Items | None:
    """Of another list, or of the stretch between two iterators."""
    first = arguments[0]
    if isinstance(first.value, Items) and len(arguments) == 1:
        source: Value | None = convert.copied(first.value)
    else:
        sizes = lists.between(m, first, arguments[1] if arguments[1:] else None)
        source = sizes and lists.as_items(m, sizes)
    if not isinstance(source, Items):
        return None
    for cell in source.cells.values() if source.element is not element else ():
        cell.value, cell.type = convert.convert(m, access.read(m, cell), element, first.node), element
    source.element = element
    return source


def base_initializer(m: Machine, target: ir.Node, args: ir.Node) -> bool:
    """Run `Base(a, b)` in a constructor's list of initializers, if that is what this is."""
    this = m.activation.routine.this if m.activation else None
    if not isinstance(target, ir.Member) or not isinstance(this, Object) or not isinstance(this.type, RecordType):
        return False
    if target.owner.lo != target.owner.hi:  # an initializer's `this` is not written
        return False
    named = m.lookup(ir.Name(target.lo, target.hi, (target.name,), (None,))) if this.type.bases else None
    for base in this.type.bases if isinstance(named, RecordType) else ():
        if isinstance(named, RecordType) and base.node is named.node and base.node.name in base.node.by_name:
            constructors = records.methods(base, base.node.by_name[base.node.name], (), this)
            m.call(constructors, access.arguments(m, args.items if isinstance(args, ir.Braces) else [args]), args)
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
