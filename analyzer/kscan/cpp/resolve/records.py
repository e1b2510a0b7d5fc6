"""Structs: instantiating them, and finding their members."""

from __future__ import annotations

from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import convert, inputs, types
from kscan.cpp.machine.machine import DEEPEST_LOOKUP, Machine
from kscan.cpp.machine.types import RecordType, Type
from kscan.cpp.machine.values import Arguments, Cell, Int, Meaning, Object, Routine, Routines, Scope, Unknown, Value
from kscan.cpp.resolve import names
from kscan.symbolic.integers import IntType
from kscan.symbolic.observations import Location


def measure(m: Machine, record: RecordType) -> None:
    record.size = 2  # while its fields are resolved, one of which may point to it
    if not inputs.is_settings(record):
        outer, m.scope = m.scope, record_scope(record, None)
        fields = [member for member in record.node.members if isinstance(member, ir.Variable) and not member.static]
        record.size = max(sum(types.size_of(names.resolve_type(m, member.type)) for member in fields), 1)
        m.scope = outer


def _key(argument: Type | Value) -> object:
    return argument.term if isinstance(argument, Int) else argument


def matches(
    m: Machine,
    pattern: tuple[ir.Node, ...],
    arguments: Arguments,
    template: tuple[ir.TemplateParameter, ...],
    scope: Scope,
) -> bool:
    """Whether a specialisation is for these arguments. Binds its own parameters in `scope`."""
    free = {parameter.name for parameter in template}
    outer, m.scope = m.scope, scope
    try:
        for node, argument in zip(pattern, arguments, strict=False):
            name = node.base if isinstance(node, ir.TypeName) and not node.pointers else node
            if isinstance(name, ir.Name) and name.parts[0] in free and len(name.parts) == 1:
                scope.names[name.parts[0]] = argument if isinstance(argument, Type) else Cell(argument)
            elif _key(names.template_argument(m, node)) != _key(argument):
                return False
        return bool(arguments)
    finally:
        m.scope = outer


def instantiate(m: Machine, records: list[tuple[ir.Record, Scope]], arguments: Arguments) -> RecordType:
    key = (records[0][0], records[0][1].record, *map(_key, arguments))
    if key in m.memo.records:
        return m.memo.records[key]
    node, home = next((pair for pair in records if pair[0].specialization is None), records[0])
    scope = home.inner()
    for special, special_home in records:
        trial = special_home.inner()
        if special.specialization is not None and matches(
            m, special.specialization, arguments, special.template, trial
        ):
            node, scope = special, trial
            break
    names.bind_template(m, node.template, arguments if node.specialization is None else (), scope)
    record = m.memo.records[key] = RecordType(node, scope, arguments)
    link_bases(m, record)
    return record


def link_bases(m: Machine, record: RecordType) -> None:
    outer, m.scope = m.scope, record.scope
    bases = [names.lookup(m, base, want_type=True) for base in record.node.bases if isinstance(base, ir.Name)]
    m.scope = outer
    direct = [base for base in bases if isinstance(base, RecordType) and base is not record]
    record.bases = tuple(dict.fromkeys(ancestor for base in direct for ancestor in (base, *base.bases)))[
        :DEEPEST_LOOKUP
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
    key = (owner, word, *map(_key, arguments))
    if key not in m.memo.members:
        m.memo.members[key] = None  # so that a member that refers to itself is unknown
        if m.lookup_depth <= DEEPEST_LOOKUP:
            m.lookup_depth += 1
            m.memo.members[key] = names.meaning_of(m, [(item, record_scope(owner, None)) for item in found], arguments)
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
    cell = target.fields.get(node.name)
    if cell is None:
        outer, m.scope = m.scope, record_scope(owner, None)
        type_ = names.resolve_type(m, node.type)
        site = Location(owner.scope.unit, node, None, "field")
        if node.name not in target.unset:
            name = f"{target.name}.{node.name}".lstrip(".")
            default = m.evaluate(node.value) if node.value is not None and not target.is_input else None
            value = default if isinstance(default, Int) else inputs.fresh(m, type_, name, target.unset_kind)
            target.unset[node.name] = (
                Int(value.term, type_, (), site) if isinstance(value, Int) and isinstance(type_, IntType) else value
            )
        m.scope = outer
        cell = target.fields[node.name] = Cell(convert.copied(target.unset[node.name]), type_, site)
    return cell
