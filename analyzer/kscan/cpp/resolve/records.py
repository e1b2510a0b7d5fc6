"""Structs: instantiating them, and finding their members."""

from __future__ import annotations

import re

from kscan.cpp.index.units import Unit
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, cpp_types, fresh
from kscan.cpp.machine.cpp_types import RecordType
from kscan.cpp.machine.cpp_values import Arguments, Meaning, Routine, Routines, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import templates
from kscan.symbolic import budgets, inputs
from kscan.symbolic.integers import IntType
from kscan.symbolic.locations import Location
from kscan.symbolic.types import Type
from kscan.symbolic.values import Cell, Int, Object, Unknown, Value

_ASSIGNS = re.compile(r"\s*(?:[-+*/]?=(?!=)|\+\+)")
_IN_ANOTHER_NAME = re.compile(r"[\w.>]")
_TAKES_ADDRESS = re.compile(r"(?:[(,]\s*&|>>)\s*$")
_NEAR = 40  # characters


def measure(m: Machine, record: RecordType) -> None:
    record.size = 2  # while its fields are resolved, one of which may point to it
    if not fresh.is_settings(record):
        fields = [member for member in record.node.members if isinstance(member, ir.Variable) and not member.static]
        with m.within(record_scope(record, None)):
            record.size = max(sum(m.resolve_type(member.type).byte_size() for member in fields), 1)


def instantiate(m: Machine, records: list[tuple[ir.Record, Scope]], arguments: Arguments) -> RecordType:
    key = (records[0][0], records[0][1].record, *map(templates.identity, arguments))
    if key in m.memo.records:
        return m.memo.records[key]
    node, home = next((pair for pair in records if pair[0].specialization is None), records[0])
    scope = home.inner()
    for special, special_home in records:
        trial = special_home.inner()
        if special.specialization is not None and templates.matches(
            m, special.specialization, arguments, special.template, trial
        ):
            node, scope = special, trial
            break
    templates.bind_template(m, node.template, arguments if node.specialization is None else (), scope)
    record = m.memo.records[key] = RecordType(node, scope, arguments)
    link_bases(m, record)
    return record


def link_bases(m: Machine, record: RecordType) -> None:
    with m.within(record.scope):
        bases = [m.lookup(base, want_type=True) for base in record.node.bases if isinstance(base, ir.Name)]
    direct = [base for base in bases if isinstance(base, RecordType) and base is not record]
    record.bases = tuple(dict.fromkeys(ancestor for base in direct for ancestor in (base, *base.bases)))[
        : budgets.LOOKUP_DEPTH
    ]


def members_named(record: RecordType, word: str) -> tuple[RecordType, list[ir.Declaration]]:
    if word in record.node.by_name:
        return record, record.node.by_name[word]
    for owner in record.bases:
        if found := owner.node.by_name.get(word):
            return owner, found
    return record, []


def member_of_type(
    m: Machine, record: RecordType, word: str, arguments: Arguments, this: Value | None
) -> Meaning | None:
    owner, found = members_named(record, word)
    if not found:
        return None
    if word == owner.node.name:
        return owner if not arguments else None
    first = found[0]
    if isinstance(first, ir.Variable) and not first.static:
        return field(m, this, owner, first) if isinstance(this, Object) else Unknown(word)
    if isinstance(first, ir.Function):
        return methods(owner, found, arguments, this)
    key = (owner, word, *map(templates.identity, arguments))
    if key not in m.memo.members:
        m.memo.members[key] = None  # so that a member that refers to itself is unknown
        if m.lookup_depth <= budgets.LOOKUP_DEPTH:
            m.lookup_depth += 1
            m.memo.members[key] = meaning_of(m, [(item, record_scope(owner, None)) for item in found], arguments)
            m.lookup_depth -= 1
    return m.memo.members[key]


def record_scope(record: RecordType, this: Value | None) -> Scope:
    scope = record.scope.inner()
    scope.record, scope.this = record, this
    return scope


def methods(owner: RecordType, found: list[ir.Declaration], arguments: Arguments, this: Value | None) -> Routines:
    scope = record_scope(owner, this)
    functions = [item for item in found if isinstance(item, ir.Function)]
    return Routines(
        ir.declared_name(found[0]), tuple(Routine(item, scope, None, arguments, this) for item in functions)
    )


def field(m: Machine, target: Object, owner: RecordType, node: ir.Variable) -> Cell:
    if node.name not in target.fields:
        site = Location(owner.scope.unit, node, None, "field")
        with m.within(record_scope(owner, None)):
            type_ = m.resolve_type(node.type)
            if node.name not in target.unset:
                target.unset[node.name] = _unset_field(m, target, node, type_, site)
        target.fields[node.name] = Cell(convert.copied(target.unset[node.name]), type_, site)
    return target.fields[node.name]


def _unset_field(m: Machine, target: Object, node: ir.Variable, type_: Type, site: Location) -> Value:
    value = m.evaluate(node.value) if node.value is not None and not target.is_input else None
    if not isinstance(value, Int):
        value = fresh.value(m, type_, f"{target.name}.{node.name}".lstrip("."), target.unset_kind)
        value = inputs.may_be_size(m, value) if isinstance(value, Int) else value
    return Int(value.term, type_, (), site) if isinstance(value, Int) and isinstance(type_, IntType) else value


def meaning_of(m: Machine, found: list[tuple[ir.Declaration, Scope]], arguments: Arguments) -> Meaning | None:
    """Of the declarations of one name, at file scope or as a static member."""
    node, scope = found[0]
    structs = [(item, home) for item, home in found if isinstance(item, ir.Record)]
    if structs and all(method in structs[0][0].by_name for method in m.tables.names["tensor_methods"]):
        return cpp_types.TENSOR
    if structs:
        return instantiate(m, structs, arguments)
    if isinstance(node, ir.Variable):
        node, scope = next((pair for pair in found if getattr(pair[0], "value", None)), found[0])
    if isinstance(node, ir.Template):
        scope = scope.inner()
        templates.bind_template(m, node.parameters, arguments, scope)
        node = node.declaration
    with m.within(scope):
        if isinstance(node, ir.Alias):
            return m.resolve_type(node.type)
        if isinstance(node, ir.Variable) and node.on_device and node.value is None:
            return _device_variable(m, node)
        return _static_variable(m, node) if isinstance(node, ir.Variable) else None


def _device_variable(m: Machine, node: ir.Variable) -> Meaning | None:
    """One cell, from whichever file it is named. Until a copy into it is seen, it holds sizes of unknown origin."""
    if (node,) not in m.memo.globals:
        type_ = m.resolve_type(node.type)
        value = fresh.value(m, type_, node.name, "external")
        if lane := cpp_types.INT_VECTORS.get(type_):
            lanes = {axis: Cell(inputs.integer(m, f"{node.name}.{axis}", lane, "external"), lane) for axis in "xyzw"}
            value = Object(type_, node.name, fields=lanes)
        m.memo.globals[node,] = Cell(value, type_, Location(m.scope.unit, node, None, "field"))
    return m.memo.globals[node,]


def _is_assigned(unit: Unit, variable: ir.Variable) -> bool:
    """After its declaration, or through its address."""
    if variable.value is None:
        return True
    code = unit.code
    uses = re.compile(rf"{re.escape(variable.name)}\b").finditer(code, variable.value.hi)
    return any(
        _TAKES_ADDRESS.search(code, max(use.start() - _NEAR, 0), use.start())
        or (_ASSIGNS.match(code, use.end()) and not _IN_ANOTHER_NAME.match(code, use.start() - 1))
        for use in uses
    )


def _static_variable(m: Machine, node: ir.Variable) -> Cell:
    type_ = m.resolve_type(node.type)
    site = Location(m.scope.unit, node, m.scope.function, "field")
    if not node.type.constant and isinstance(type_, IntType) and _is_assigned(m.scope.unit, node):
        return Cell(inputs.may_be_size(m, inputs.integer(m, node.name, type_, "opaque")), type_, site)
    if node.value is None or not (node.static or node.type.constant or isinstance(node.value, ir.Braces)):
        return Cell(fresh.value(m, type_, node.name, "opaque"), type_, site)
    value = node.value.items[0] if isinstance(node.value, ir.Braces) and len(node.value.items) == 1 else node.value
    cell = Cell(convert.convert(m, m.evaluate(value), type_, value, site), type_, site)
    if node.type.constant and node.static and cell.value is not None:
        inputs.note_constant(m, cell.value)
    return cell
