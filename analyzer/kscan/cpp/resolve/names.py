"""Look names up through scopes, structs and the project, and resolve types."""

from __future__ import annotations

import re

from kscan.cpp.index.units import Definition
from kscan.cpp.ir import dump
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine import cpp_types
from kscan.cpp.machine.cpp_types import ArrayType, LibraryType, RecordType
from kscan.cpp.machine.cpp_values import Arguments, Meaning, Routine, Routines, Scope
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import constants, library_types, records, templates
from kscan.symbolic import budgets, integers, terms, types
from kscan.symbolic.integers import INT32, IntType
from kscan.symbolic.types import PointerType, RealType, Type, UnknownType
from kscan.symbolic.values import Cell, Int, Value

_LONGEST_LOCAL_ARRAY = 1 << 14
_KEYWORDS = cpp_types.KEYWORDS | {"int": INT32, "bool": integers.BOOL, "unsigned int": integers.UINT32}

_SCOPED_ENUM = re.compile(r"\s*enum\s+(class|struct)\b")


def file_scope(definition: Definition) -> Scope:
    return Scope(None, definition.unit, definition.chunk.scope)


def resolve_type(m: Machine, node: ir.TypeName) -> Type:
    found: Meaning | None = None
    base = node.base
    if node.of_expression:
        found = type_of(m.evaluate(base))
    elif isinstance(base, ir.Name):
        found = _KEYWORDS.get(base.parts[0]) or lookup(m, base, want_type=True)
    if not isinstance(found, Type) or (m.task.known_types and isinstance(found, UnknownType)):
        spelling = dump.text(base)
        if not isinstance(found, Type) and isinstance(base, ir.Name) and _is_likely_an_int(m, base):
            m.seen.undefined_ints.add(spelling)
        found = m.task.known_types.get(spelling) or (found if isinstance(found, Type) else cpp_types.unknown(spelling))
    if node.pointers and isinstance(found, RecordType) and not found.size:
        records.measure(m, found)
    for _ in range(node.pointers):
        found = PointerType(found)
    for dim in node.dims:
        length = m.evaluate(dim)
        if isinstance(length, Int) and m.launch is not None and not length.term.varying:
            m.assume(terms.at_most(length.term, terms.const(_LONGEST_LOCAL_ARRAY)), "usual")
        found = ArrayType(found, length.term if isinstance(length, Int) else None)
    return found


def _is_likely_an_int(m: Machine, name: ir.Name) -> bool:
    """By its name, for a type from outside the tree. A member of a template's parameter could be anything."""
    word = name.parts[-1]
    is_named_so = m.models.is_a("index_types", word) or m.models.is_a("int_types", word)
    is_dependent = len(name.parts) > 1 and (name.arguments[0] or _in_scopes(m, name.parts[0], None))
    return is_named_so and not (is_dependent or any(name.arguments) or m.models.is_a("wide_types", word))


def type_of(value: Value) -> Type:
    found = getattr(value, "type", None)
    if isinstance(found, Type) and found is not types.AUTO:
        return found
    element = getattr(value, "element", None)
    return PointerType(element) if isinstance(element, Type) else types.AUTO


def lookup(m: Machine, name: ir.Name, want_type: bool = False) -> Meaning | None:
    parts = name.parts
    if len(parts) == 1:
        word, listed = parts[0], name.arguments[0]
        found = _in_scopes(m, word, listed)
        if found is not None and (not want_type or isinstance(found, Type)):
            return found
        if m.launch is not None and word in m.launch.builtins:
            return m.launch.builtins[word]
        return _global(m, (), word, listed, want_type)
    owner: Meaning | None = None
    for position, (part, listed) in enumerate(zip(parts, name.arguments, strict=True)):
        last = position == len(parts) - 1
        if isinstance(owner, RecordType):
            owner = records.member_of_type(m, owner, part, templates.template_arguments(m, listed), _this(m, owner))
        elif isinstance(owner, LibraryType) and owner.kind != "enum":
            owner = library_types.library_member(m, owner, part)
        elif isinstance(owner, (IntType, RealType)) and part == "type":
            continue
        elif isinstance(owner, UnknownType):
            return None
        elif position == 0:
            owner = _in_scopes(m, part, listed) or _global(m, (), part, listed, True)
        else:
            owner = _global(m, parts[:position], part, listed, want_type or not last)
    return owner


def local(m: Machine, name: str) -> Cell | None:
    scope: Scope | None = m.scope
    while scope is not None and name not in scope.names:
        scope = scope.parent
    found = scope.names[name] if scope else None
    return found if isinstance(found, Cell) else None


def _this(m: Machine, record: RecordType) -> Value | None:
    scope: Scope | None = m.scope
    while scope is not None and scope.this is None:
        scope = scope.parent
    return scope.this if scope and scope.record and (record == scope.record or record in scope.record.bases) else None


def _in_scopes(m: Machine, word: str, listed: tuple[ir.Node, ...] | None) -> Meaning | None:
    scope: Scope | None = m.scope
    while scope is not None:
        if word in scope.names:
            return scope.names[word]
        if scope.record is not None:
            if word == "this":
                return scope.this
            if records.members_named(scope.record, word)[1]:
                found = records.member_of_type(
                    m, scope.record, word, templates.template_arguments(m, listed), scope.this
                )
                if found is not None:
                    return found
        scope = scope.parent
    return None


def _global(
    m: Machine, qualifier: tuple[str, ...], word: str, listed: tuple[ir.Node, ...] | None, want_type: bool
) -> Meaning | None:
    scope = m.scope
    key = (scope.unit, scope.namespace, qualifier, word, want_type)
    if listed is None and key in m.memo.globals:
        return m.memo.globals[key]
    if m.lookup_depth > budgets.LOOKUP_DEPTH:
        return None
    m.lookup_depth += 1
    try:
        found = _find_global(m, qualifier, word, templates.template_arguments(m, listed), want_type)
    finally:
        m.lookup_depth -= 1
    if listed is None:
        m.memo.globals[key] = found
    return found


def _find_global(
    m: Machine, qualifier: tuple[str, ...], word: str, arguments: Arguments, want_type: bool
) -> Meaning | None:
    if keyword := cpp_types.KEYWORDS.get(word) or integers.from_keywords(word, m.scope.unit.long_bits):
        return keyword
    if constant := constants.named(m, word):
        return constant
    if modelled := library_types.modelled_type(m, qualifier, word, arguments):
        return modelled
    if "std" in qualifier or (qualifier and m.models.is_a("closed_namespaces", qualifier[0])):
        return None
    found = definitions(m, qualifier, word, want_type)
    for definition in found:
        matters = definition.unit is m.task.unit or isinstance(definition.node, ir.Variable)
        if matters and definition.unit.depends_on_target(definition.chunk):
            m.varies_by_target.add((definition.unit, definition.chunk.start))
    if not found:
        return None
    if not isinstance(found[0].node, (ir.Function, ir.Instantiation)):
        return records.meaning_of(m, [(item.node, file_scope(item)) for item in found], arguments)
    functions = [(item, item.node) for item in found if isinstance(item.node, ir.Function)]
    return Routines(word, tuple(Routine(node, file_scope(item), item, arguments) for item, node in functions))


def definitions(m: Machine, qualifier: tuple[str, ...], word: str, want_type: bool = False) -> list[Definition]:
    """The declarations that a name may refer to, likeliest first."""
    key = (m.scope.unit, m.scope.namespace, m.entry_unit, qualifier, word, want_type)
    if key not in m.task.definitions:
        m.task.definitions[key] = _search(m, qualifier, word, want_type)
    return m.task.definitions[key]


def _is_of_a_scoped_enum(item: Definition) -> bool:
    """Only the enum's own name can qualify it."""
    return isinstance(item.node, ir.Variable) and _SCOPED_ENUM.match(item.unit.code, item.chunk.start) is not None


def _search(m: Machine, qualifier: tuple[str, ...], word: str, want_type: bool) -> list[Definition]:
    unit, namespace = m.scope.unit, m.scope.namespace

    def usable(found: list[Definition]) -> list[Definition]:
        if want_type:
            return [item for item in found if isinstance(item.node, (ir.Record, ir.Alias, ir.Template))]
        return [
            item
            for item in found
            if not (
                isinstance(item.node, ir.Function)
                and item.node.qualifier
                and not qualifier
                and item.node.qualifier[-1][:1].isupper()
            )
        ]

    found = usable(m.index.visible(unit, word))
    for other in (m.entry_unit, m.task.unit, m.task.outermost):
        if not found and other and other is not unit:
            found = usable(m.index.visible(other, word))
    if qualifier and word != "type":
        inside = [
            item
            for item in found
            if qualifier[-1] in item.chunk.scope + item.chunk.names + getattr(item.node, "qualifier", ())
        ]
        # A namespace may be an alias, or opened by a macro; but a type of another library is not ours.
        found = inside or [item for item in found if not (want_type or _is_of_a_scoped_enum(item))]

    def distance(item: Definition) -> tuple[bool, bool, int, int]:
        shared = sum(a == b for a, b in zip(item.chunk.scope, namespace, strict=False))
        opt_ins = item.unit.opt_ins(item.chunk.start) if isinstance(item.node, ir.Alias) else 0
        further = [part for part in item.chunk.scope[shared:] if part]
        is_in_sight = not further or bool(qualifier) or bool(unit.brings_in & {(further[-1], ""), (further[-1], word)})
        return item.unit is not unit, not is_in_sight, len(further), opt_ins

    return sorted(found, key=distance) if len(found) > 1 else found


def stub(m: Machine, name: str) -> Routine | None:
    """The function of this file's call graph that a dispatch stub leads to."""
    target = m.task.graph.aliases.get(name)
    if target is None or not isinstance(target.node, ir.Function):
        return None
    return Routine(target.node, file_scope(target), target, is_stub=True)
